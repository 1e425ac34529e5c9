"""What the loop minimises: a kernel, with the batches and noise that each step gives it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np

import natcore
from natimg._base.types import Array
from natimg._layers.energy import balanced_error
from natimg._training.feed import Feed, Pool
from natimg._training.run import Run

# Samples whose residual is below this are subsampled, without bias, in the weights' gradients.
THINNING = 0.2
UNSEEN = 1 << 62  # noise from this sample on is for held-out figures; training never gets so far
_FEWEST_HELD_OUT_NOISE = 5000


class Objective(Protocol):
    def loss(self, stack: natcore.Stack, step: int | None, gradient: Array) -> float:
        """Fill in the gradient for one step, or for all of this rank's data if `step` is None."""

    def assess(self, stack: natcore.Stack) -> dict[str, float]:
        """Figures on held-out data, for the history."""


@dataclass
class Batches:
    """The samples that an objective learns from, and those that it is judged on."""

    run: Run
    feed: Feed
    held_out: Array

    def take(self, step: int | None) -> tuple[Pool, Array | None, int]:
        """A pool of samples, the rows of it for this step or None for all, and their number."""
        if step is None:
            everything = self.feed.everything()
            return everything, None, len(everything)
        pool, index = self.feed.batch(step)
        return pool, index, len(index)

    def draws(self, noise: natcore.Noise, step: int | None, count: int) -> natcore.Noise:
        """The `count` noise samples that are this rank's in this step."""
        turn = (step or 0) * self.run.team.size + self.run.team.rank
        return replace(noise, first=turn * count)


# Samples of noise for a step, and the rows of them to use, given the draws and the step's data.
NoiseSource = Callable[[int, natcore.Noise, int, Pool, Array | None], tuple[Pool, Array | None]]


@dataclass
class Contrast:
    """Noise-contrastive estimation. The kernel draws the noise, unless `source` gives it."""

    batches: Batches
    noise: natcore.Noise
    noise_ratio: float
    bfloat16: bool = False
    quartets: bool = False
    source: NoiseSource | None = None
    held_out_noise: Array | None = None

    def loss(self, stack: natcore.Stack, step: int | None, gradient: Array) -> float:
        data, index, n_data = self.batches.take(step)
        n_noise = max(1, round(self.noise_ratio * n_data))
        draws = self.batches.draws(self.noise, step, n_noise)
        given, given_index = None, None
        if self.source is not None:
            given, given_index = self.source(step or 0, draws, n_noise, data, index)
        return natcore.nce(
            stack,
            data,
            draws,
            n_noise if given is None else None,
            index=index,
            noise_samples=given,
            noise_index=given_index,
            gradient=gradient,
            bfloat16=self.bfloat16,
            thinning=0 if step is None else THINNING,
            quartets=self.quartets,
        ).value

    def assess(self, stack: natcore.Stack) -> dict[str, float]:
        held_out = self.batches.held_out
        if self.held_out_noise is None:
            count = max(len(held_out), _FEWEST_HELD_OUT_NOISE)
            unseen = replace(self.noise, first=UNSEEN)
            self.held_out_noise = natcore.draw_noise(unseen, count, stack.n_inputs, stack.dtype)
        data = self._logits(stack, held_out)
        noise = self._logits(stack, self.held_out_noise)
        shift = np.log(self.noise_ratio)
        data_loss = np.logaddexp(0, shift - data).mean()
        noise_loss = self.noise_ratio * np.logaddexp(0, noise - shift).mean()
        return {
            "held_out_loss": float(data_loss + noise_loss),
            "held_out_error": balanced_error(data, noise),
        }

    def _logits(self, stack: natcore.Stack, x: Array) -> Array:
        log_p = natcore.log_density(stack, x)
        return log_p if self.noise.radius else log_p + np.vecdot(x, x) / 2


@dataclass
class ConditionalContrast:
    """Conditional NCE: each sample against `n_draws` copies of itself with noise of `sigma`."""

    batches: Batches
    noise: natcore.Noise
    sigma: float
    n_draws: int
    bfloat16: bool = False

    def loss(self, stack: natcore.Stack, step: int | None, gradient: Array) -> float:
        data, index, n_data = self.batches.take(step)
        return natcore.conditional_nce(
            stack,
            data,
            self.sigma,
            noise=self.batches.draws(self.noise, step, n_data * self.n_draws),
            n_draws=self.n_draws,
            index=index,
            gradient=gradient,
            bfloat16=self.bfloat16,
            thinning=0 if step is None else THINNING,
        ).value

    def assess(self, stack: natcore.Stack) -> dict[str, float]:
        unseen = replace(self.noise, first=UNSEEN)
        found = natcore.conditional_nce(
            stack, self.batches.held_out, self.sigma, noise=unseen, n_draws=2, gradient=False
        )
        return {"held_out_loss": found.value}


@dataclass
class ScoreMatching:
    batches: Batches
    form: Literal["euclidean", "spherical", "denoising"]
    sigma: float | None = None
    noise: natcore.Noise = natcore.Noise()  # noqa: RUF009  (it is frozen)
    n_draws: int = 1
    bfloat16: bool = False
    image_side: int | None = None

    def loss(self, stack: natcore.Stack, step: int | None, gradient: Array) -> float:
        data, index, n_data = self.batches.take(step)
        return natcore.score_matching(
            stack,
            data,
            self.form,
            index=index,
            sigma=self.sigma,
            noise=self.batches.draws(self.noise, step, n_data * self.n_draws),
            n_draws=self.n_draws,
            image_side=self.image_side,
            gradient=gradient,
            bfloat16=self.bfloat16,
        ).value

    def assess(self, stack: natcore.Stack) -> dict[str, float]:
        found = natcore.score_matching(
            stack,
            self.batches.held_out,
            self.form,
            sigma=self.sigma,
            noise=replace(self.noise, first=UNSEEN),
            n_draws=self.n_draws,
            image_side=self.image_side,
            gradient=False,
        )
        return {"held_out_loss": found.value}
