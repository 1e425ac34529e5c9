"""Recognizing a camera's raw color mosaic, whose pattern a prior would take for noise."""

import numpy as np
from scipy.fft import fft2

from natimg.inverse._noise_features import sampled_patches

_SIDE, _MOST_PATCHES = 16, 400
_LEAST_PEAK = 30  # times the power at nearby frequencies, in a quarter of the patches


def check_no_mosaic(image: np.ma.MaskedArray) -> None:
    """A pattern that repeats every 2 x 2 pixels has peaks of power at the Nyquist frequencies."""
    patches = sampled_patches(image, _SIDE, _MOST_PATCHES)
    if not patches.size or patches.min() == patches.max():
        return
    patches -= patches[..., :1, :1].copy()
    power = np.abs(fft2(patches / (np.abs(patches).max() or 1))).sum(axis=1) ** 2
    nyquist = _SIDE // 2
    nearby = np.r_[nyquist - 3 : nyquist - 1, nyquist + 2 : nyquist + 4]
    floor = power[:, nearby[:, None], nearby].mean(axis=(1, 2)) + 1e-6
    down = power[:, nyquist, 0] / (power[:, nearby, 0].mean(axis=1) + floor)
    across = power[:, 0, nyquist] / (power[:, 0, nearby].mean(axis=1) + floor)
    diagonal = power[:, nyquist, nyquist] / floor
    # Stripes, as from interlacing, have a peak along one axis only.
    if np.quantile(np.maximum(diagonal, np.minimum(down, across)), 0.75) > _LEAST_PEAK:
        raise ValueError(
            "the image has a pattern that repeats every 2 x 2 pixels, like a raw Bayer mosaic, "
            "which restoring would wipe out: demosaic it first, or split it into its four planes"
        )
