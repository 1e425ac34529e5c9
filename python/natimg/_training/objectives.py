"""What the loop minimises: a kernel, with the batches and noise that each step gives it."""

from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np

import natcore
from natimg._base.types import Array
from natimg._training.feed import Feed
from natimg._training.run import Run

# Samples whose residual is below this are subsampled, without bias, in the weights' gradients.
THINNING = 0.2


class Objective(Protocol):
    def loss(self, block: natcore.Block, step: int | None, gradient: Array) -> float:
        """Fill in the gradient for one step, or for all of this rank's data if `step` is None."""

    def assess(self, block: natcore.Block) -> dict[str, float]:
        """Figures on held-out data, for the history."""


def _draws(run: Run, noise: natcore.Noise, step: int | None, count: int) -> natcore.Noise:
    return replace(noise, first=((step or 0) * run.team.size + run.team.rank) * count)


@dataclass
class Contrast:
    """Noise-contrastive estimation, against fresh `noise`, or against prepared noise samples."""

    run: Run
    feed: Feed
    held_out: Array
    noise: natcore.Noise
    noise_ratio: float
    bfloat16: bool = False
    quartets: bool = False
    noise_feed: Feed | None = None
    held_out_noise: Array | None = None

    def loss(self, block: natcore.Block, step: int | None, gradient: Array) -> float:
        data, index = (self.feed.everything(), None) if step is None else self.feed.batch(step)
        count = max(1, round(self.noise_ratio * len(data if index is None else index)))
        given, given_index = self.noise_feed.batch(step or 0) if self.noise_feed else (None, None)
        return natcore.nce(
            block,
            data,
            _draws(self.run, self.noise, step, count),
            None if self.noise_feed else count,
            index=index,
            noise_samples=given,
            noise_index=given_index,
            gradient=gradient,
            bfloat16=self.bfloat16,
            thinning=0 if step is None else THINNING,
            quartets=self.quartets,
        ).value

    def assess(self, block: natcore.Block) -> dict[str, float]:
        if self.held_out_noise is None:
            n, d = max(len(self.held_out), 5000), self.held_out.shape[1]
            unseen = replace(self.noise, first=1 << 62)
            self.held_out_noise = natcore.draw_noise(unseen, n, d, self.held_out.dtype)
        data, noise = (
            natcore.log_density(block, x) + (0 if self.noise.radius else np.vecdot(x, x) / 2)
            for x in (self.held_out, self.held_out_noise)
        )
        ratio, shift = self.noise_ratio, np.log(self.noise_ratio)
        loss = np.logaddexp(0, shift - data).mean() + ratio * np.logaddexp(0, noise - shift).mean()
        error = (np.mean(data <= 0) + np.mean(noise > 0)) / 2
        return {"held_out_loss": float(loss), "held_out_error": float(error)}


@dataclass
class ScoreMatching:
    run: Run
    feed: Feed
    held_out: Array
    form: Literal["euclidean", "spherical", "denoising"]
    sigma: float | None = None
    noise: natcore.Noise = natcore.Noise()  # noqa: RUF009  (it is frozen)
    bfloat16: bool = False
    image_side: int | None = None

    def loss(self, block: natcore.Block, step: int | None, gradient: Array) -> float:
        data, index = (self.feed.everything(), None) if step is None else self.feed.batch(step)
        noise = _draws(self.run, self.noise, step, len(data if index is None else index))
        return natcore.score_matching(
            block,
            data,
            self.form,
            index=index,
            sigma=self.sigma,
            noise=noise,
            image_side=self.image_side,
            gradient=gradient,
            bfloat16=self.bfloat16,
        ).value

    def assess(self, block: natcore.Block) -> dict[str, float]:
        unseen = replace(self.noise, first=1 << 62)
        found = natcore.score_matching(
            block,
            self.held_out,
            self.form,
            sigma=self.sigma,
            noise=unseen,
            image_side=self.image_side,
            gradient=False,
        )
        return {"held_out_loss": found.value}
