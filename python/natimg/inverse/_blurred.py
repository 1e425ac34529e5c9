"""Pictures that were blurred by a known kernel."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.fft import irfft2, next_fast_len, rfft2
from scipy.ndimage import gaussian_filter, maximum_filter

import natcore
from natimg._utils.types import Array
from natimg.inverse._kernels import kernel_of
from natimg.inverse._measurement import Mapped

# Near a saturated value: how fast doubt rises with the share of its light that may be a lamp's,
# the width in which misses are averaged, and the multiple of them that is allowed.
_SUSPICION, _MISS_BLUR, _ALLOWANCE = 30, 2, 2
_NEAR_SIDE, _NEAR_ERROR = 15, 0.034  # pixels; of half the range
# A frequency is known if the blur leaves it above the noise, which is at least a photograph's
# rounding. Those near the limit of a wide blur are coarse, and stronger than the picture's average.
_ROUNDING, _COARSE_GAIN, _LEAST_SHARE_SEEN = 0.005, 10, 1 / 64


class Blurred(Mapped):
    """An image that was convolved with a kernel, and then got white noise.

    Its borders hold light from outside it, so a solver restores a larger picture and crops that.

    Parameters
    ----------
    image, sigma
        As in `Noisy`.
    kernel
        As in `natimg.deblur`.

    Examples
    --------
    >>> inverse.Solver().solve(inverse.Blurred(noisy, np.ones((1, 5)), sigma=0.1)).shape
    (64, 64)
    """

    _most_iterations = 5
    _usual_steps, _momentum = 6, 0.3
    _last_level, _last_error = 2.0, 1.0

    def __init__(self, image: Any, kernel: Any, sigma: Any = 0) -> None:
        self._observe(image, sigma)
        weights = kernel_of(kernel, self._observed.shape[:2]).astype(self._observed.dtype)
        self._reach = tuple(side - 1 for side in weights.shape)
        self._margins = [(side - 1 - side // 2, side // 2) for side in weights.shape]
        self._start = np.pad(self._observed, [*self._margins, (0, 0)], "edge")
        self._fast_sides = [next_fast_len(side, real=True) for side in self._start.shape[:2]]
        self._transfer = rfft2(weights, self._fast_sides)[..., None]
        self._power = np.abs(self._transfer) ** 2

    def _filtered(self, picture: Array, transfer: Array) -> Array:
        options = {"s": self._fast_sides, "axes": (0, 1), "workers": natcore.build_info().threads}
        spectrum = rfft2(picture, **options)
        spectrum *= transfer
        return irfft2(spectrum, overwrite_x=True, **options)

    def _forward(self, picture: Array) -> Array:
        (top, left), (height, width, _) = self._reach, picture.shape
        return self._filtered(picture, self._transfer)[top:height, left:width]

    def _backward(self, observed: Array) -> Array:
        (top, left), (height, width, _) = self._reach, self._start.shape
        placed = np.pad(observed, [(top, 0), (left, 0), (0, 0)])
        return self._filtered(placed, self._transfer.conj())[:height, :width]

    def _there_and_back(self, observed: Array) -> Array:
        height, width, _ = observed.shape
        return self._filtered(observed, self._power)[:height, :width]

    def _preconditioner(self, ridge: Array) -> Callable[[Array], Array]:
        """It is exact for an even ridge and a picture that wraps round."""
        height, width, _ = self._observed.shape
        least, typical_power = ridge.min(), self._power.mean() / 10
        weights = np.sqrt((least + typical_power) / (ridge + typical_power))
        inverse = 1 / (self._power + least)

        def roughly_solved(observed: Array) -> Array:
            return weights * self._filtered(weights * observed, inverse)[:height, :width]

        return roughly_solved

    @cached_property
    def _unknown_scale(self) -> float:
        faintest_seen = max(self._typical_deviation / (self._spread or 1), _ROUNDING) / _COARSE_GAIN
        return max(float(np.mean(self._power > faintest_seen**2)), _LEAST_SHARE_SEEN) ** -0.5

    def _cropped(self, picture: Array) -> Array:
        (top, _), (left, _) = self._margins
        height, width, _ = self._observed.shape
        return picture[top : top + height, left : left + width]

    def _finished(self, picture: Array) -> Array:
        return self._cropped(super()._finished(picture))


class Saturated(Blurred):
    """A blurred image in which some values only say that the light was at least that bright.

    A lamp may be far brighter than the prior allows, and its light also falls on values nearby.
    Those are trusted only as far as they have been fitted, which keeps ringing from spreading.
    The image is in multiples of half its range.
    """

    _most_iterations = 6  # since the trust in the values is so uneven

    def __init__(self, is_saturated: Array, image: Array, kernel: Array, sigma: Array) -> None:
        super().__init__(image, kernel, sigma)
        self._is_saturated = is_saturated
        # JPEG's errors are largest in the blocks that hold a lamp's edge.
        is_near = maximum_filter(is_saturated, _NEAR_SIDE, axes=(0, 1))
        self._deviations = np.maximum(self._deviations, is_near * np.float32(_NEAR_ERROR))
        # For each sharp pixel, the share of its light that falls on saturated values.
        self._overlap = self._backward(is_saturated.astype(image.dtype))
        from_lamps = self._forward((self._overlap > 0.5).astype(image.dtype))
        self._doubt = np.clip(_SUSPICION * from_lamps + is_saturated, 0, 1)

    def _uncertainty(self, miss: Array) -> Array:
        excess = np.where(self._is_saturated, np.minimum(miss, 0), 0)  # which is no error
        local_miss = np.sqrt(gaussian_filter((miss - excess) ** 2, _MISS_BLUR, axes=(0, 1)))
        return (
            np.hypot(self._deviations, _ALLOWANCE * self._doubt * local_miss) - _SUSPICION * excess
        )

    def _finished(self, picture: Array) -> Array:
        white = self._observed.min(axis=(0, 1), where=self._is_saturated, initial=np.inf)
        sharp = super()._finished(picture)
        return np.maximum(sharp, white, where=self._cropped(self._overlap) > 0.8, out=sharp)
