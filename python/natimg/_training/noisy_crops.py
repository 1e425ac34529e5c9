"""Denoising score matching for a convolutional stack, at all levels of noise at once."""

from dataclasses import dataclass

import numpy as np

import natcore
from natimg._base.types import Array
from natimg._layers.window import total_stride
from natimg._training.feed import rows_of
from natimg._training.objectives import Batches

# Levels are spread evenly in this power of themselves. Each then counts about equally in decibels.
_LEVEL_POWER = 0.6
_JUDGED_AT_ONCE = 16


@dataclass
class NoisyCrops:
    """Each crop is divided by its own level, so the stack always sees noise of deviation 1.

    The loss is the share of that noise's variance which one denoising step leaves.
    """

    batches: Batches
    name: str  # of its random numbers
    shape: tuple[int, int, int]  # of a crop, with its channels
    noise_range: tuple[float, float]
    bfloat16: bool

    def loss(self, stack: natcore.Stack, step: int | None, gradient: Array) -> float:
        run = self.batches.run
        rng = run.rng(self.name, run.team.rank, step or 0)
        pool, index, _ = self.batches.take(step)
        crops = [_turned(crop, rng) for crop in rows_of(pool, index).reshape(-1, *self.shape)]
        # An image's far edges can fall anywhere within a stride, and each case must be learned.
        side = self.shape[0]
        height, width = side - rng.integers(min(total_stride(stack), side // 2), size=2)
        noisy, noise = self._corrupted(np.array(crops)[:, :height, :width], rng)
        found = natcore.match_images(
            stack, noisy, -noise, gradient=gradient, bfloat16=self.bfloat16
        )
        gradient *= 2 / noisy[0].size
        return 2 * found.value / noisy[0].size

    def assess(self, stack: natcore.Stack) -> dict[str, float]:
        crops = self.batches.held_out.reshape(-1, *self.shape)
        noisy, noise = self._corrupted(crops, np.random.default_rng(0))
        squares = 0.0
        for first in range(0, len(crops), _JUDGED_AT_ONCE):
            some = slice(first, first + _JUDGED_AT_ONCE)
            scores = natcore.evaluate_images(stack, noisy[some], score=True).score
            squares += np.sum((scores + noise[some]) ** 2, dtype=float)
        return {"held_out_loss": float(squares / noisy.size)}

    def _corrupted(self, crops: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The noisy crops, and their noise. Their levels cover the range evenly."""
        low, high = np.power(self.noise_range, _LEVEL_POWER)
        shares = (rng.permutation(len(crops)) + rng.random(len(crops))) / len(crops)
        levels = ((low + shares * (high - low)) ** (1 / _LEVEL_POWER)).astype(crops.dtype)
        noise = rng.standard_normal(crops.shape, crops.dtype)
        return crops / levels[:, None, None, None] + noise, noise


def _turned(crop: Array, rng: np.random.Generator) -> Array:
    """By one of the square's eight symmetries."""
    crop = np.rot90(crop, int(rng.integers(4)))
    return crop[::-1] if rng.integers(2) else crop
