"""How much white noise an image has."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dctn

_SIDE = 8
_MOST_PATCHES = 100_000
_SMOOTHEST_SHARE, _FEWEST_PATCHES = 0.05, 1000


def estimate_sigma(image: Any) -> float:
    """The standard deviation of an image's white noise, in the image's units.

    It is measured in the high frequencies of the patches whose low frequencies are weakest. The
    noise in the two bands is independent, so choosing by one does not bias the other.
    """
    image = np.atleast_3d(image)
    if image.ndim > 3 or min(image.shape[:2]) < _SIDE:
        raise ValueError(f"shape {image.shape} is too small to estimate sigma, or not an image")
    colours = image[..., : 1 if image.shape[2] < 3 else 3]
    step = int(np.ceil(np.sqrt(colours.size / _MOST_PATCHES)))
    windows = sliding_window_view(colours, (_SIDE, _SIDE), (0, 1))[::step, ::step]
    patches = windows.reshape(-1, _SIDE, _SIDE).astype(np.float64)
    if not np.isfinite(patches).all():
        raise ValueError("the image holds NaN or infinite values")
    # Blank borders and clipped skies have lost their noise, and would be chosen first.
    low, high = patches.min(axis=(1, 2)), patches.max(axis=(1, 2))
    whole = (low > low.min()) & (high < high.max()) & (high > low)
    if whole.sum() >= _FEWEST_PATCHES:
        patches = patches[whole]
    power, band = dctn(patches, axes=(1, 2), norm="ortho") ** 2, np.indices((_SIDE, _SIDE)).sum(0)
    order = np.argsort(power[:, (band > 0) & (band < _SIDE - 1)].sum(axis=1))
    smoothest = order[: max(int(_SMOOTHEST_SHARE * len(order)), _FEWEST_PATCHES)]
    return float(np.sqrt(power[smoothest][:, band >= _SIDE].mean()))
