"""Pictures that were blurred by a known kernel."""

import os
from math import ceil
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from scipy.fft import irfft2, next_fast_len, rfft2

import natcore
from natimg._base.limits import check_positive
from natimg._base.types import Array
from natimg._data.loading import read_single
from natimg._data.luminance import to_luminance
from natimg._restoration.measurement import Mapped, as_picture, checked_sigma

_GAUSSIAN_REACH = 4  # deviations
_LEAST_SUM = 1e-6  # of the magnitudes' sum


def kernel_of(kernel: Any, sides: tuple[int, ...]) -> Array:
    """From an array, a file or a Gaussian's width, for an image of those sides. It sums to 1."""
    if isinstance(kernel, Real):
        weights = _gaussian(float(kernel), sides)
    elif isinstance(kernel, str | os.PathLike):
        weights = _from_file(Path(kernel).expanduser())
    else:
        weights = np.asarray(kernel)
    if weights.dtype.kind not in "fiub" or weights.ndim != 2 or not weights.size:
        raise ValueError(
            f"the kernel must be a matrix of numbers, got {weights.dtype} of shape {weights.shape}"
        )
    if weights.shape[0] > sides[0] or weights.shape[1] > sides[1]:
        raise ValueError(f"the kernel, of shape {weights.shape}, is larger than the image, {sides}")
    if not np.isfinite(weights).all():
        raise ValueError("the kernel holds NaN or infinite values")
    weights = weights / (np.abs(weights.astype(float)).max() or 1)
    if abs(weights.sum(dtype=float)) <= _LEAST_SUM * np.abs(weights).sum():
        raise ValueError("the kernel sums to zero, so it is no blur: it loses all brightness")
    return weights / weights.sum(dtype=float)


def _gaussian(width: float, sides: tuple[int, ...]) -> Array:
    check_positive("a Gaussian kernel's width", width)
    reach = ceil(_GAUSSIAN_REACH * min(width, max(sides)))
    if 2 * reach + 1 > min(sides):
        raise ValueError(f"a Gaussian kernel of width {width:g} is larger than the image, {sides}")
    profile = np.exp(
        -((np.clip(np.arange(-reach, reach + 1), -40 * width, 40 * width) / width) ** 2) / 2
    )
    return np.outer(profile, profile)


def _from_file(path: Path) -> Array:
    pixels, bands, _ = read_single(path, "the kernel")
    weights = pixels[0, ..., 0] if bands.count == 1 else to_luminance(pixels, bands, "linear")[0]
    rim = np.concatenate([weights[[0, -1]].ravel(), weights[:, [0, -1]].ravel()])
    if rim.min() == weights.max() > weights.min():
        raise ValueError(f"the kernel {path} is dark on light: invert it, so that black is zero")
    return weights


class Blurred(Mapped):
    """An image that was convolved with `kernel`, as in `deblur`, and then got white noise.

    Its borders hold light from outside it, so a solver restores a larger picture and crops that.

    Examples
    --------
    >>> inverse.Solver().solve(inverse.Blurred(noisy, np.ones((1, 5)), sigma=0.1)).shape
    (64, 64)
    """

    _most_iterations = 10

    def __init__(self, image: Any, kernel: Any, sigma: float = 0) -> None:
        self._observed, self._sigma = as_picture("the image", image), checked_sigma(sigma)
        self._has_channels = np.ndim(image) == 3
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

    def _roughly_solved(self, observed: Array, ridge: float) -> Array:
        """Exactly, for a picture that wraps round."""
        height, width, _ = observed.shape
        return self._filtered(observed, 1 / (self._power + ridge))[:height, :width]

    def _finished(self, picture: Array) -> Array:
        (top, _), (left, _) = self._margins
        height, width, _ = self._observed.shape
        return super()._finished(picture)[top : top + height, left : left + width]
