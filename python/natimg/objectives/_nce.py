"""Objectives that tell data from noise."""

from dataclasses import dataclass

import numpy as np

import natcore
from natimg._train.batches import Batch
from natimg._train.objective import Objective
from natimg._utils.limits import MAX_DRAWS, check_count, check_positive
from natimg.layers._energy import balanced_error, log_odds
from natimg.objectives import _on_images as on_images

# Samples whose residual is below this are subsampled, without bias, in the weights' gradients.
THINNING = 0.2
LEAST_SIGMA_FOR_INT8 = 0.15  # ten times what rounding adds to a white sample
_FEWEST_HELD_OUT_NOISE = 5000


def _thinning(batch: Batch) -> float:
    return 0 if batch.step is None else THINNING


@dataclass(frozen=True)
class NCE(Objective):
    """Noise-contrastive estimation: logistic regression of data against noise of a known density.

    It is the only objective here that also learns the constant of the log density. For a
    convolutional model the noise is the images with their phases scrambled, so the model learns
    all about them but their power spectrum.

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
        if stack.is_convolutional:
            return on_images.nce(stack, batch, self.noise_ratio)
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
            int8=batch.int8,
            thinning=_thinning(batch),
            quartets=batch.source.quartets,
        )

    def evaluate(self, stack: natcore.Stack, batch: Batch) -> dict[str, float]:
        if stack.is_convolutional:
            return super().evaluate(stack, batch)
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
        The standard deviation of the noise in each whitened component. For a convolutional model,
        it is the norm of a whole image's noise, in units of the images' contrast.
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
        if stack.is_convolutional:
            return on_images.conditional_nce(stack, batch, self.sigma, n_draws)
        return natcore.conditional_nce(
            stack,
            batch.samples,
            self.sigma,
            noise=batch.noise(len(batch) * n_draws),
            n_draws=n_draws,
            index=batch.index,
            gradient=batch.gradient,
            int8=batch.int8 and self.sigma >= LEAST_SIGMA_FOR_INT8,
            thinning=_thinning(batch),
        )
