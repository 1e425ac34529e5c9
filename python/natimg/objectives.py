"""What fitting an `EnergyModel` minimizes. Subclass `Objective` for one of your own."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

import natcore
from natimg._train.batches import Batch
from natimg._utils.limits import MAX_DRAWS, check_choice, check_count, check_positive
from natimg.layers._energy import balanced_error, log_odds
from natimg.layers._linear import Linear, linear
from natimg.layers._pool import Pool

__all__ = ["NCE", "Batch", "ConditionalNCE", "DenoisingScoreMatching", "Objective", "ScoreMatching"]

# Samples whose residual is below this are subsampled, without bias, in the weights' gradients.
THINNING = 0.2
_FEWEST_HELD_OUT_NOISE = 5000
_DIFFERENCE_STEP = 0.05  # in whitened units; float32 is too coarse for a much smaller one


class Objective(ABC):
    """The base class of objectives. A subclass needs only `loss`.

    Most losses are functions of log densities. Their gradient is then that of
    `natcore.mean_log_density`, with the loss's derivative in each log density as its weight.

    Examples
    --------
    >>> class Logistic(objectives.Objective):
    ...     def loss(self, stack, batch):
    ...         both = np.vstack([batch.data, batch.draw_noise(len(batch))])
    ...         signs = np.repeat([1, -1], len(batch))
    ...         margins = signs * natcore.log_density(stack, both)
    ...         slopes = -signs * np.exp(-np.logaddexp(0, margins))
    ...         found = natcore.mean_log_density(stack, both, weights=slopes)
    ...         return np.mean(np.logaddexp(0, -margins)), found.gradient
    >>> small = natimg.sample_patches([photo], 5000, 6, rng=0)
    >>> kit = [layers.GainControl(20), layers.Linear(16), layers.Pool(8, term="threshold")]
    >>> own = natimg.EnergyModel(kit, Logistic(), n_steps=200, random_state=0).fit(small)
    >>> own.score(small) > 0.55
    True
    """

    @abstractmethod
    def loss(self, stack: natcore.Stack, batch: Batch) -> tuple[Any, ...]:
        """The mean loss on a batch, and its gradient in the parameters.

        Parameters
        ----------
        stack : natcore.Stack
            The model's layers as they are in this step. They take `batch.data`.
        batch : Batch

        Returns
        -------
        loss : float
        gradient : array of length ``stack.size``, laid out as ``stack.flatten()``
            A `natcore.Loss` serves for both.
        """

    def evaluate(self, stack: natcore.Stack, batch: Batch) -> dict[str, float]:
        """Figures on the held-out samples, for `history_`. They must include "held_out_loss"."""
        return {"held_out_loss": float(self.loss(stack, batch)[0])}


def _thinning(batch: Batch) -> float:
    return 0 if batch.step is None else THINNING


@dataclass(frozen=True)
class NCE(Objective):
    """Noise-contrastive estimation: logistic regression of data against noise of a known density.

    It is the only objective here that also learns the constant of the log density.

    Parameters
    ----------
    noise_ratio : float
        Noise samples for each data sample.

    References
    ----------
    M. U. Gutmann and A. Hyvärinen (2012), Noise-contrastive estimation of unnormalized statistical
    models, with applications to natural image statistics.

    Examples
    --------
    >>> objectives.NCE(noise_ratio=4)
    NCE(noise_ratio=4)
    """

    noise_ratio: float = 2.0

    def __post_init__(self) -> None:
        check_positive("noise_ratio", self.noise_ratio)

    def loss(self, stack: natcore.Stack, batch: Batch) -> natcore.Loss:
        n_noise = max(1, round(self.noise_ratio * len(batch)))
        draws = batch.noise(n_noise)
        given, given_index = None, None
        if batch.source.noise_source is not None:
            given, given_index = batch.source.noise_source(batch, draws, n_noise)
        return natcore.nce(
            stack,
            batch.samples,
            draws,
            n_noise if given is None else None,
            index=batch.index,
            noise_samples=given,
            noise_index=given_index,
            gradient=batch.gradient,
            bfloat16=batch.bfloat16,
            thinning=_thinning(batch),
            quartets=batch.source.quartets,
        )

    def evaluate(self, stack: natcore.Stack, batch: Batch) -> dict[str, float]:
        source = batch.source
        if source.held_out_noise is None:
            count = max(len(batch), _FEWEST_HELD_OUT_NOISE)
            unseen = batch.noise(count)
            source.held_out_noise = natcore.draw_noise(unseen, count, stack.n_inputs, stack.dtype)
        data = log_odds(stack, source.held_out, source.noise)
        noise = log_odds(stack, source.held_out_noise, source.noise)
        shift = np.log(self.noise_ratio)
        data_loss = np.logaddexp(0, shift - data).mean()
        noise_loss = self.noise_ratio * np.logaddexp(0, noise - shift).mean()
        return {
            "held_out_loss": float(data_loss + noise_loss),
            "held_out_error": balanced_error(data, noise),
        }


@dataclass(frozen=True)
class ConditionalNCE(Objective):
    """Conditional noise-contrastive estimation: each sample against noisy copies of itself.

    Parameters
    ----------
    sigma : float
        The standard deviation of the noise in each whitened component.
    n_draws : int
        Copies of each sample, up to 64.

    References
    ----------
    C. Ceylan and M. U. Gutmann (2018), Conditional noise-contrastive estimation of unnormalised
    models.

    Examples
    --------
    >>> objectives.ConditionalNCE(sigma=0.3)
    ConditionalNCE(sigma=0.3, n_draws=2)
    """

    sigma: float = 0.5
    n_draws: int = 2

    def __post_init__(self) -> None:
        check_positive("sigma", self.sigma)
        check_count("n_draws", self.n_draws, MAX_DRAWS)

    def loss(self, stack: natcore.Stack, batch: Batch) -> natcore.Loss:
        n_draws = 2 if batch.is_held_out else self.n_draws
        return natcore.conditional_nce(
            stack,
            batch.samples,
            self.sigma,
            noise=batch.noise(len(batch) * n_draws),
            n_draws=n_draws,
            index=batch.index,
            gradient=batch.gradient,
            bfloat16=batch.bfloat16,
            thinning=_thinning(batch),
        )


@dataclass(frozen=True)
class DenoisingScoreMatching(Objective):
    """Denoising score matching: the score at a noisy copy of a sample should point back to it.

    Parameters
    ----------
    sigma : float
        The standard deviation of the noise in each whitened component.
    n_draws : int
        Copies of each sample, up to 64. They come in pairs with opposite noise, most of which then
        cancels in the gradient.

    References
    ----------
    P. Vincent (2011), A connection between score matching and denoising autoencoders.

    Examples
    --------
    >>> objectives.DenoisingScoreMatching()
    DenoisingScoreMatching(sigma=0.2, n_draws=2)
    """

    sigma: float = 0.2
    n_draws: int = 2

    def __post_init__(self) -> None:
        check_positive("sigma", self.sigma)
        check_count("n_draws", self.n_draws, MAX_DRAWS)

    def loss(self, stack: natcore.Stack, batch: Batch) -> natcore.Loss:
        return _denoising(stack, batch, self.sigma, self.n_draws, batch.gradient, batch.bfloat16)


@dataclass(frozen=True)
class ScoreMatching(Objective):
    """Score matching: the gradient of the log density should be that of the data's own density.

    It is exact for `Linear` and then a `Pool` with the only term. For any other stack, the trace of
    the Hessian is estimated by a finite difference along a random direction.

    Parameters
    ----------
    spherical : bool
        If gain control puts the samples on a sphere, match scores along it, which estimates the
        density consistently. False also counts the radial part, and needs the exact form.

    References
    ----------
    A. Hyvärinen (2005), Estimation of non-normalized statistical models by score matching.

    Examples
    --------
    >>> objectives.ScoreMatching()
    ScoreMatching(spherical=True)
    """

    spherical: bool = True

    def __post_init__(self) -> None:
        check_choice("spherical", self.spherical, (True, False))

    def loss(self, stack: natcore.Stack, batch: Batch) -> natcore.Loss:
        is_on_sphere = bool(batch.source.noise.radius)
        kinds = [layer.kind for layer in stack.layers]
        if kinds == [Linear.kind, Pool.kind] and stack.layers[0].term is None:
            form: Any = "spherical" if self.spherical and is_on_sphere else "euclidean"
            return natcore.score_matching(
                stack, batch.samples, form, index=batch.index, gradient=batch.gradient
            )
        if is_on_sphere and not self.spherical:
            raise ValueError("spherical=False needs just Linear and then a Pool with the only term")
        # With a pair of opposite and faint noises, the denoising loss is that finite difference,
        # plus the loss of a flat density.
        flat = natcore.Stack([linear(np.zeros((1, stack.n_inputs), stack.dtype))])
        offset = _denoising(flat, batch, _DIFFERENCE_STEP, 2, gradient=False).value
        found = _denoising(stack, batch, _DIFFERENCE_STEP, 2, batch.gradient)
        return natcore.Loss(found.value - offset, found.gradient)


def _denoising(
    stack: natcore.Stack,
    batch: Batch,
    sigma: float,
    n_draws: int,
    gradient: Any,
    bfloat16: bool = False,
) -> natcore.Loss:
    return natcore.score_matching(
        stack,
        batch.samples,
        "denoising",
        index=batch.index,
        sigma=sigma,
        noise=batch.noise(len(batch) * n_draws),
        n_draws=n_draws,
        gradient=gradient,
        bfloat16=bfloat16,
    )


BUILT_IN = (NCE, ConditionalNCE, DenoisingScoreMatching, ScoreMatching)
