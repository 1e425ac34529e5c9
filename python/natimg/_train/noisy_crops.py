"""Denoising score matching for a convolutional stack, at all levels of noise at once."""

from dataclasses import dataclass

import numpy as np

import natcore
from natimg._train.batches import Batch
from natimg._utils.types import Array
from natimg.layers._window import total_stride
from natimg.objectives import Objective

# Levels are spread evenly in this power of themselves. Each then counts about equally in decibels.
_LEVEL_POWER = 0.6
_JUDGED_AT_ONCE = 16


@dataclass
class NoisyCrops(Objective):
    """Each crop is divided by its own level, so the stack always sees noise of deviation 1.

    The loss is the share of that noise's variance which one denoising step leaves.
    """

    shape: tuple[int, int, int]  # of a crop, with its channels
    noise_range: tuple[float, float]

    def loss(self, stack: natcore.Stack, batch: Batch) -> tuple[float, Array]:
        rng = batch.rng
        crops = [_turned(crop, rng) for crop in batch.data.reshape(-1, *self.shape)]
        # An image's far edges can fall anywhere within a stride, and each case must be learned.
        side = self.shape[0]
        height, width = side - rng.integers(min(total_stride(stack), side // 2), size=2)
        noisy, noise = self._corrupted(np.array(crops)[:, :height, :width], rng)
        found = natcore.match_images(
            stack, noisy, -noise, gradient=batch.gradient, bfloat16=batch.bfloat16
        )
        assert found.gradient is not None
        scale = 2 / noisy[0].size
        return scale * found.value, scale * found.gradient

    def evaluate(self, stack: natcore.Stack, batch: Batch) -> dict[str, float]:
        noisy, noise = self._corrupted(batch.data.reshape(-1, *self.shape), batch.rng)
        squares = 0.0
        for first in range(0, len(noisy), _JUDGED_AT_ONCE):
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
