"""How much white noise an image has."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dctn

from natimg._base.types import Array
from natimg._restoration.planes import unknown

_SIDE = 8
_MOST_PATCHES = 100_000
_SMOOTHEST_SHARE, _FEWEST_PATCHES = 0.05, 1000


def estimate_sigma(image: Any) -> float:
    """The standard deviation of an image's white noise, in the image's units.

    It is measured in the high frequencies of the patches whose low frequencies are weakest. The
    noise in the two bands is independent, so choosing by one does not bias the other.
    """
    pixels = np.atleast_3d(np.asarray(image))
    if pixels.ndim > 3:
        raise ValueError(f"shape {pixels.shape} is not that of an image")
    colours = slice(0, 1 if pixels.shape[2] < 3 else 3)
    return sigma_of(pixels[..., colours], unknown(image, pixels)[..., colours])


def sigma_of(pixels: Array, missing: Array) -> float:
    """For (height, width, bands), from the patches that have no missing value."""
    if min(pixels.shape[:2]) < _SIDE:
        raise ValueError(f"shape {pixels.shape[:2]} is too small to estimate sigma")
    step = int(np.ceil(np.sqrt(pixels.size / _MOST_PATCHES)))
    windows, gaps = (
        sliding_window_view(array, (_SIDE, _SIDE), (0, 1))[::step, ::step]
        for array in (pixels, missing)
    )
    patches = windows[~gaps.any(axis=(3, 4))].astype(np.float64)
    if not len(patches):
        raise ValueError("too many values are missing to estimate sigma: give it")
    unit = np.abs(patches).max() or 1  # so that no square overflows
    patches /= unit
    # Blank borders and clipped skies have lost their noise, and would be chosen first.
    low, high = patches.min(axis=(1, 2)), patches.max(axis=(1, 2))
    whole = (low > low.min()) & (high < high.max()) & (high > low)
    if whole.sum() >= _FEWEST_PATCHES:
        patches = patches[whole]
    power, band = dctn(patches, axes=(1, 2), norm="ortho") ** 2, np.indices((_SIDE, _SIDE)).sum(0)
    order = np.argsort(power[:, (band > 0) & (band < _SIDE - 1)].sum(axis=1))
    smoothest = order[: max(int(_SMOOTHEST_SHARE * len(order)), _FEWEST_PATCHES)]
    return float(unit * np.sqrt(power[smoothest][:, band >= _SIDE].mean()))
