"""The kernel of a blur, from an array, a file or a Gaussian's width."""

import os
from math import ceil
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from natimg._data.in_memory import as_pixels
from natimg._data.loading import read_single
from natimg._data.luminance import to_luminance
from natimg._io.bands import Bands
from natimg._utils.limits import check_positive
from natimg._utils.types import Array

_GAUSSIAN_REACH = 4  # deviations
_LEAST_SUM = 1e-6  # of the magnitudes' sum
_LEAST_SIDE_TO_JUDGE, _FEWEST_TO_JUDGE = 7, 15
_DARK_RING = 0.3  # of the level
_HARMLESS_SHARE = 0.02  # of a kernel's sum, for a background
_LEAST_FALL = 0.03  # of a tail between the rim and the corners, as a share of its whole log fall


def kernel_of(kernel: Any, sides: tuple[int, ...]) -> Array:
    """For an image of those sides. It sums to 1."""
    if isinstance(kernel, Real):
        weights = _gaussian(float(kernel), sides)
    elif isinstance(kernel, str | os.PathLike):
        pixels, bands, _ = read_single(Path(kernel).expanduser(), "the kernel")
        weights = _gray(pixels[0], bands)
    else:
        weights, stated = as_pixels(kernel)
        weights = weights if stated is None else _gray(np.atleast_3d(weights), stated)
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
    weights = weights / weights.sum(dtype=float)
    _check_no_background(weights)
    return weights


def _gaussian(width: float, sides: tuple[int, ...]) -> Array:
    check_positive("a Gaussian kernel's width", width)
    reach = ceil(_GAUSSIAN_REACH * min(width, max(sides)))
    if 2 * reach + 1 > min(sides):
        raise ValueError(f"a Gaussian kernel of width {width:g} is larger than the image, {sides}")
    profile = np.exp(
        -((np.clip(np.arange(-reach, reach + 1), -40 * width, 40 * width) / width) ** 2) / 2
    )
    return np.outer(profile, profile)


def _gray(pixels: Array, bands: Bands) -> Array:
    return pixels[..., 0] if bands.count == 1 else to_luminance(pixels[None], bands, "linear")[0]


def _check_no_background(weights: Array) -> None:
    """A blur's tails keep falling with distance, but a camera's black level stays level."""
    edges = np.concatenate([weights[[0, -1]].ravel(), weights[:, [0, -1]].ravel()])
    if weights.max() - edges.min() < _HARMLESS_SHARE * np.ptp(weights):
        raise ValueError("the kernel is dark on light: invert it, so that black is zero")
    sides = [side for side in weights.shape if side > 1]
    if weights.size < _FEWEST_TO_JUDGE or min(sides) < _LEAST_SIDE_TO_JUDGE:
        return
    rows, columns = np.meshgrid(*(np.linspace(-1, 1, n) for n in weights.shape), indexing="ij")
    outermost_first = weights.ravel()[np.argsort(-np.hypot(rows, columns), axis=None)]
    corners, rim, _ = np.split(outermost_first, [weights.size // 12, weights.size // 5])
    level, inner_level, peak = np.median(corners), np.median(rim), weights.max()
    if level * inner_level <= 0 or abs(level) * weights.size < _HARMLESS_SHARE:
        return
    is_level = abs(np.log(inner_level / level)) < _LEAST_FALL * np.log(peak / abs(level))
    outer = outermost_first[: weights.size // 3]
    has_dark_rings = np.quantile(outer / level, 0.1) < _DARK_RING  # as an Airy pattern does
    if is_level and not has_dark_rings:
        raise ValueError(
            f"the kernel stands on a level background, {level / peak:.1%} as high as its peak, "
            "such as a camera's black level: subtract the background first"
        )
