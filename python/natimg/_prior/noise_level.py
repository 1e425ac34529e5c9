"""How much white noise an image has."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from natimg._data.stack import Array

_SIDE = 7
_MOST_PATCHES = 200_000


def estimate_sigma(image: Array) -> float:
    """The noise's standard deviation, from the principal components of small patches.

    Images fill few of them, so the weakest hold noise alone. Those scatter evenly about its
    variance: take the most of them whose mean is no more than their median (Chen et al., 2015).
    """
    image = np.atleast_3d(image)
    colours = image[..., : 1 if image.shape[2] < 3 else 3]
    side = min(_SIDE, min(image.shape[:2]) // 4)
    if side < 3:
        raise ValueError(
            f"an image of shape {image.shape[:2]} is too small to estimate sigma: give it"
        )
    step = int(np.ceil(np.sqrt(colours.size / _MOST_PATCHES)))
    windows = sliding_window_view(colours, (side, side), (0, 1))[::step, ::step]  # type: ignore[call-overload]
    patches = windows.reshape(-1, side * side).astype(np.float64)
    if not np.isfinite(patches).all():
        raise ValueError("the image holds NaN or infinite values")
    # Blank borders and burnt-out skies have no noise, and would dilute the rest.
    if len(varied := patches[np.ptp(patches, axis=1) > 0]) < 2:
        return 0.0
    variances = np.linalg.eigvalsh(np.cov(varied.T))
    tails = (variances[:n] for n in range(len(variances), 0, -1))
    noise = next(tail for tail in tails if tail.mean() <= np.median(tail))
    return float(np.sqrt(max(noise.mean(), 0)))
