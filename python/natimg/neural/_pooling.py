"""Feature maps, averaged over the cells of a grid. Only the averages are ever held."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from natimg._models.sliding_window import cell_weights
from natimg._utils.limits import check_memory
from natimg._utils.types import Array
from natimg.analysis._extractors import Extractor
from natimg.neural._stimuli import Stimuli


@dataclass
class PooledFeatures:
    """Features are (images, units, grid, grid), or (images, units, 1, 1) if there are no maps.

    A layer with negative outputs counts twice, for its two rectified halves: averaged as they are,
    they would cancel. `is_signed` says which do, and is found by the first call of `of`.
    """

    extractors: Sequence[Extractor]
    grid: int
    is_signed: list[bool] | None = None

    def of(self, stimuli: Stimuli, label: str | None = None) -> Array:
        """With a progress bar, if there is a `label` for it."""
        first = self._halves(stimuli[0][None])
        n_bytes = 2 * len(stimuli) * sum(half.nbytes for pair in first for half in pair)
        check_memory("holding the features", n_bytes, ": choose a smaller grid or layer")
        # Pages of zeros take no memory until they are written, as those of unsigned layers are not.
        halves = [
            [np.zeros((len(stimuli), *h.shape[1:]), np.float32) for h in pair] for pair in first
        ]
        has_negatives, start = [False] * len(halves), 0
        with tqdm(total=len(stimuli), desc=label, disable=not label, unit=" images") as bar:
            for images in stimuli.batches():
                rows = slice(start, start + len(images))
                for number, (positive, negative) in enumerate(self._halves(images)):
                    halves[number][0][rows] = positive
                    if negative.any():
                        halves[number][1][rows], has_negatives[number] = negative, True
                start += len(images)
                bar.update(len(images))
        self.is_signed = self.is_signed or has_negatives
        return self._joined(halves)

    def _halves(self, images: Array) -> list[list[Array]]:
        pooled = []
        for extractor in self.extractors:
            maps = np.asarray(extractor.maps(images), np.float32)
            if not np.isfinite(maps).all():
                raise ValueError("the features hold NaN or infinite values")
            positive = self._cell_means(np.maximum(maps, 0))
            negative = self._cell_means(np.maximum(-maps, 0)) if maps.min() < 0 else 0 * positive
            pooled.append([positive, negative])
        return pooled

    def _weights(self, maps_shape: tuple[int, ...]) -> list[Array]:
        """For the rows and for the columns, as (cells, places)."""
        grid = 1 if maps_shape[-2:] == (1, 1) else self.grid
        return [cell_weights(count, grid) for count in maps_shape[-2:]]

    def _cell_means(self, maps: Array) -> Array:
        down, across = self._weights(maps.shape)
        by_columns = (maps.reshape(-1, maps.shape[-1]) @ across.T).reshape(*maps.shape[:3], -1)
        return down @ by_columns

    def _joined(self, halves: list[list[Array]]) -> Array:
        assert self.is_signed is not None
        parts = []
        for (positive, negative), is_signed in zip(halves, self.is_signed):
            parts += (
                [positive, negative]
                if is_signed
                else [np.subtract(positive, negative, out=positive)]
            )
        if len({part.shape[2:] for part in parts}) > 1:
            raise ValueError("layers with maps and layers without cannot be used together")
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def gradient(self, image: Array, weights: Array, rng: np.random.Generator) -> Array:
        """That of ``sum(weights * features)`` in one image."""
        assert self.is_signed is not None
        total = np.zeros(image.shape)
        for extractor, is_signed in zip(self.extractors, self.is_signed):
            maps = extractor.maps(image[None])[0]
            own, weights = np.split(weights, [len(maps) * (1 + is_signed)])
            down, across = self._weights(maps.shape)
            grads = down.T @ own @ across
            if is_signed:
                of_positive, of_negative = np.split(grads, 2)
                grads = np.where(maps > 0, of_positive, -of_negative)
            total += extractor.backward(image, grads.astype(np.float32), rng)
        return total
