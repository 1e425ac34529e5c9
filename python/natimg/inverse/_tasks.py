"""Denoising, deblurring, upscaling and inpainting, for one group of an image's bands."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.ndimage import gaussian_filter

from natimg._utils.types import Array
from natimg.inverse import _planes as planes
from natimg.inverse._blurred import Blurred, Saturated
from natimg.inverse._clipping import Bounds, bounds_of, saturated, unclipped
from natimg.inverse._holes import regions_of
from natimg.inverse._noise import COARSE_RINGS, FINE_RINGS, NoiseModel
from natimg.inverse._noisy import Masked
from natimg.inverse._shrunk import Shrinking, Shrunk, enlarged
from natimg.inverse._solver import Solve

_FEW_PHOTONS, _LIGHT_BLUR = 0.5, 16  # one over the root of their count; and in pixels


class Task(ABC):
    """Images are (height, width, channels), and masked where they were not observed."""

    factor: int = 1  # by which the result is larger
    holes: Array | None = None
    denoises: bool = True
    needs_noise = True  # or else it takes an image that is too small for an estimate to have none

    @abstractmethod
    def restored(
        self, image: np.ma.MaskedArray, noise: NoiseModel, solve: Solve
    ) -> planes.Parts: ...

    def restored_alpha(self, alpha: np.ma.MaskedArray) -> Array:
        return planes.filled(alpha)

    def changing(self, no_data: Array, unobserved: Array) -> Array:
        """Which values of the result are written."""
        return ~unobserved


def _prepared(image: np.ma.MaskedArray, noise: NoiseModel) -> tuple[Array, Bounds]:
    """The values with stand-ins for those that are missing or clipped, and the clipping levels."""
    image = image[..., :1] if planes.is_gray(image) else image
    bounds = bounds_of(image)
    return unclipped(planes.filled(image), bounds, noise), bounds


class Denoising(Task):
    def restored(self, image: np.ma.MaskedArray, noise: NoiseModel, solve: Solve) -> planes.Parts:
        if not noise.sigma:
            return
        values, bounds = _prepared(image, noise)
        if values.shape[2] == 1:
            noise = noise.less_texture(float(values.max()) - float(values.min()))
        strips = planes.restored_strips(
            noise.stabilized(values), noise.sigma, lambda picture: solve(noise.measurement(picture))
        )
        strips = ((rows, noise.unstabilized(means)) for rows, means in strips)
        if abs(noise.gain) > _FEW_PHOTONS * noise.sigma:
            # With few photons, any error in the gain shifts the mean, so the data decide that.
            result = np.concatenate([strip for _, strip in strips])
            result += gaussian_filter(values - result, _LIGHT_BLUR, axes=(0, 1))
            strips = (each for each in [((), result)])
        for rows, strip in strips:
            yield rows, strip.clip(*bounds.levels)


@dataclass
class Deblurring(Task):
    kernel: Array

    def restored(self, image: np.ma.MaskedArray, noise: NoiseModel, solve: Solve) -> planes.Parts:
        values, bounds = _prepared(image, noise)
        unit = planes.half_range(values)
        sigma, is_saturated = noise.as_white(values), saturated(values, bounds)
        if noise.is_estimated and image.dtype.kind != "f":
            # Fine JPEG errs by about a level in detail, which the smooth places do not show. Too
            # low a sigma rings, and too high a one costs little.
            sigma = np.maximum(sigma, 1)
        blurred = partial(Saturated, is_saturated) if is_saturated.any() else Blurred
        return planes.restored_strips(
            values, unit, lambda picture: solve(blurred(picture, self.kernel, sigma / unit))
        )


@dataclass
class Upscaling(Task):
    factor: int
    shrunk_by: Shrinking = "bicubic"
    needs_noise = False

    def restored(self, image: np.ma.MaskedArray, noise: NoiseModel, solve: Solve) -> planes.Parts:
        values, bounds = _prepared(image, noise)
        unit = planes.half_range(values)
        picture, center = planes.in_units(values, unit)
        # In a small gray picture, what passes for coarse noise is often texture.
        rings = FINE_RINGS if values.shape[2] == 1 else COARSE_RINGS
        sigma = noise.as_white(values, rings) / unit
        large = solve(Shrunk(picture, self.factor, sigma, shrunk_by=self.shrunk_by))
        yield (), (center + unit * large.astype(float)).clip(*bounds.levels)

    def restored_alpha(self, alpha: np.ma.MaskedArray) -> Array:
        values = planes.filled(alpha).astype(float)
        return enlarged(values, self.factor).clip(values.min(), values.max())

    def changing(self, no_data: Array, unobserved: Array) -> Array:
        """The enlarged alpha reaches into places that were transparent."""
        return ~planes.enlarged_by_repeating(no_data, self.factor)


@dataclass
class Inpainting(Task):
    holes: Array
    denoises: bool
    needs_noise = False

    def restored(self, image: np.ma.MaskedArray, noise: NoiseModel, solve: Solve) -> planes.Parts:
        image, waiting = np.ma.array(image, float, copy=True), self.holes.copy()
        for region in regions_of(np.ones_like(waiting) if self.denoises else self.holes):
            seen = image[region.seen]
            values = self._inpainted(seen, noise, solve)
            is_own = np.zeros_like(waiting[region.seen])
            is_own[region.own_within_seen] = waiting[region.own]
            # The next region continues what this one drew, and so leaves no seam.
            changing = np.where(is_own[..., None] | self.denoises, values, seen.data)
            seen.data[:] = changing
            np.ma.getmaskarray(seen)[is_own] = waiting[region.seen][is_own] = False
            yield region.own, changing[region.own_within_seen]

    def _inpainted(self, image: np.ma.MaskedArray, noise: NoiseModel, solve: Solve) -> Array:
        gaps = np.ma.getmaskarray(image).any(axis=2)
        values, bounds = _prepared(image, noise)
        if gaps.all():
            return values
        unit = planes.half_range(values)
        picture, center = planes.in_units(values, unit)
        restored = solve(Masked(picture, gaps, noise.as_white(values) / unit))
        return (center + unit * restored.astype(float)).clip(*bounds.levels)

    def changing(self, no_data: Array, unobserved: Array) -> Array:
        return self.holes[..., None] | (~unobserved & self.denoises)
