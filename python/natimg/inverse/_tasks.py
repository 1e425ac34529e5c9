"""Denoising, deblurring, upscaling and inpainting, for one region of an image."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.ndimage import distance_transform_cdt, gaussian_filter, label, maximum_filter

from natimg._utils.types import Array
from natimg.inverse import _planes as planes
from natimg.inverse._blurred import Blurred, Saturated
from natimg.inverse._clipping import unclipped
from natimg.inverse._noise import COARSE_RINGS, FINE_RINGS, NoiseModel
from natimg.inverse._noisy import Masked
from natimg.inverse._overview import Overview
from natimg.inverse._regions import MARGIN, SIDE, Box, Region, grid_over, regions_around
from natimg.inverse._shrunk import Shrinking, Shrunk, enlarged
from natimg.inverse._solver import Solve

_FEW_PHOTONS, _LIGHT_BLUR = 0.5, 16  # one over the root of their count; and in pixels
_UNOBSERVED_DEVIATION = 1  # of a stand-in for a missing value, in half ranges
_CUBIC_REACH = 2  # small pixels


class Tile(NamedTuple):
    """What a region sees of one group of bands, and its noise there.

    The image is (height, width, channels), and masked where it was not observed.
    """

    image: np.ma.MaskedArray
    noise: NoiseModel
    whole: Overview

    def prepared(self) -> Array:
        """The values, with stand-ins for those that are missing or clipped."""
        return unclipped(planes.filled(self.image), self.whole.bounds, self.noise)

    def typical_deviation(self, ring_weights: Array) -> float:
        return float(np.median(self.noise.deviations(self.image.shape[2], ring_weights)))


class Task(ABC):
    factor: int = 1  # by which the result is larger
    holes: Array | None = None
    denoises: bool = True
    needs_noise = True  # or else it takes an image that is too small for an estimate to have none

    def regions(self, sides: tuple[int, ...]) -> Iterator[Region]:
        return grid_over(sides, SIDE, MARGIN)

    def check(self, no_data: Array) -> None:
        """Refuse an image that cannot be restored. `no_data` is (height, width)."""
        return

    @abstractmethod
    def restored(self, tile: Tile, solve: Solve) -> Array:
        """The whole tile, with one channel if it has one."""

    def restored_alpha(self, alpha: np.ma.MaskedArray) -> Array:
        return planes.filled(alpha)

    def changing(self, box: Box, no_data: Array, unobserved: Array) -> Array:
        """Which values of the result are written, for that box of the image."""
        return ~unobserved[box]


class Denoising(Task):
    def restored(self, tile: Tile, solve: Solve) -> Array:
        noise = tile.noise
        if not noise.sigma:
            return tile.image.data
        values = tile.prepared()
        if values.shape[2] == 1:
            noise = noise.less_texture(2 * tile.whole.half_range)
        means = planes.restored_in_units(
            noise.stabilized(values), noise.sigma, lambda picture: solve(noise.measurement(picture))
        )
        result = noise.unstabilized(means)
        if abs(noise.gain) > _FEW_PHOTONS * noise.sigma:
            # With few photons, any error in the gain shifts the mean, so the data decide that.
            result += gaussian_filter(values - result, _LIGHT_BLUR, axes=(0, 1))
        return result.clip(*tile.whole.bounds.levels)


@dataclass
class Deblurring(Task):
    kernel: Array

    def regions(self, sides: tuple[int, ...]) -> Iterator[Region]:
        margin = MARGIN + max(self.kernel.shape)
        return grid_over(sides, max(SIDE, 2 * margin), margin)

    def restored(self, tile: Tile, solve: Solve) -> Array:
        values, noise, unit = tile.prepared(), tile.noise, tile.whole.half_range
        # Fine JPEG errs by about a level in detail, which the smooth places do not show. Too low a
        # sigma rings, and too high a one costs little.
        least = 1 if noise.is_estimated and tile.image.dtype.kind != "f" else 0
        sigma = np.maximum(noise.as_white(values), least) / unit
        if np.ma.is_masked(tile.image):
            sigma = np.where(tile.image.mask, _UNOBSERVED_DEVIATION, sigma)
        scales = tile.whole.spread, max(tile.typical_deviation(COARSE_RINGS), least) / unit
        is_saturated = values >= tile.whole.saturation_levels
        blurred = partial(Saturated, is_saturated) if is_saturated.any() else Blurred

        def deblurred(picture: Array) -> Array:
            return solve(blurred(picture, self.kernel, sigma)._with_scales(*scales))

        return planes.restored_in_units(values, unit, deblurred)


@dataclass
class Upscaling(Task):
    factor: int
    shrunk_by: Shrinking = "bicubic"
    needs_noise = False

    def regions(self, sides: tuple[int, ...]) -> Iterator[Region]:
        margin = MARGIN // self.factor + _CUBIC_REACH
        return grid_over(sides, SIDE // self.factor, margin)

    def restored(self, tile: Tile, solve: Solve) -> Array:
        values, unit = tile.prepared(), tile.whole.half_range
        picture, center = planes.in_units(values, unit)
        # In a small gray picture, what passes for coarse noise is often texture.
        rings = FINE_RINGS if values.shape[2] == 1 else COARSE_RINGS
        sigma = tile.noise.as_white(values, rings) / unit
        small = Shrunk(picture, self.factor, sigma, shrunk_by=self.shrunk_by)
        large = solve(small._with_scales(tile.whole.spread, tile.typical_deviation(rings) / unit))
        return (center + unit * large.astype(float)).clip(*tile.whole.bounds.levels)

    def restored_alpha(self, alpha: np.ma.MaskedArray) -> Array:
        values = planes.filled(alpha).astype(float)
        return enlarged(values, self.factor).clip(values.min(), values.max())

    def changing(self, box: Box, no_data: Array, unobserved: Array) -> Array:
        """The enlarged alpha reaches into places that were transparent."""
        return ~planes.enlarged_by_repeating(no_data[box], self.factor)


@dataclass
class Inpainting(Task):
    holes: Array
    denoises: bool
    needs_noise = False

    def regions(self, sides: tuple[int, ...]) -> Iterator[Region]:
        """A region deep within a hole comes after its neighbors, so that it sees what they drew."""
        found = list(super().regions(sides) if self.denoises else regions_around(self.holes))
        if any(self.holes[region.seen].all() for region in found):
            depths = distance_transform_cdt(self.holes)
            found.sort(key=lambda region: depths[region.own].min())
        return iter(found)

    def check(self, no_data: Array) -> None:
        is_near_data = maximum_filter(~(no_data | self.holes), 2 * MARGIN + 1)
        numbers, n_holes = label(self.holes)
        if len(np.unique(numbers[self.holes & is_near_data])) < n_holes:
            raise ValueError(
                f"the mask marks a hole that has no data within {MARGIN} pixels, so there is "
                "nothing to fill it from: unmark it, or extend it to the data"
            )

    def restored(self, tile: Tile, solve: Solve) -> Array:
        """The levels of noise follow the contrast around each hole."""
        values, unit = tile.prepared(), tile.whole.half_range
        gaps = np.ma.getmaskarray(tile.image).any(axis=2)
        if gaps.all():
            return values
        picture, center = planes.in_units(values, unit)
        restored = solve(Masked(picture, gaps, tile.noise.as_white(values) / unit))
        return (center + unit * restored.astype(float)).clip(*tile.whole.bounds.levels)

    def changing(self, box: Box, no_data: Array, unobserved: Array) -> Array:
        return self.holes[box][..., None] | (~unobserved[box] & self.denoises)
