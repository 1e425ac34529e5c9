"""The taper that takes a model's responses smoothly to zero with a sample's contrast.

Fixed gain control would raise the faintest trace to full strength. natcore applies the taper, in
`stack/taper.h`; here are its threshold, and its curve for outputs that are computed elsewhere.
"""

import warnings
from typing import Any

import numpy as np

import natcore
from natimg._utils.types import Array
from natimg.layers._whitening import Whitening

# Of the training samples' RMS contrast. For photographs that is about half a gray level in 255.
# More would weaken smooth skies, and less would let one stray gray level through in small patches.
TAPER_FRACTION = 0.015
_MOST_FAINT = 0.25  # of the patches that are not flat; in photographs it is about 0.01


def taper_contrast(whitening: Whitening) -> float:
    """The RMS contrast below which responses are tapered, in the units of the training samples."""
    variances = whitening.variances
    # Features of vectors may each have their own units, and the largest must not decide alone.
    typical = variances.mean() if whitening.remove_dc else variances.min()
    n_features = whitening.matrix.shape[1]
    return TAPER_FRACTION * float(np.sqrt(typical * whitening.rank / n_features))


def warn_if_faint(rows: Array, stack: natcore.Stack) -> None:
    """Images in far smaller units than those of training look nearly blank to the model."""
    settings = stack.layers[0].settings
    if not (settings.get("taper_contrast") and settings["remove_dc"]):
        return
    with np.errstate(over="ignore", invalid="ignore"):
        contrasts = np.sqrt(np.var(rows - rows[:, :1], axis=1, dtype=np.float64))
    varying = contrasts[contrasts > 0]
    if varying.size and np.mean(varying < settings["taper_contrast"]) > _MOST_FAINT:
        warnings.warn(
            f"much of the input has under {TAPER_FRACTION:.1%} of the training contrast, so its "
            "responses taper toward zero. If it is not nearly blank, give it in the units of "
            "training; uint8 is divided by 255, and uint16 by 65,535",
            stacklevel=3,
        )


def taper(scaled: Any) -> Any:
    """A factor for each centered sample, in units of `taper_contrast`: an array or a tensor."""
    # One value this large is enough for a factor of 1, and larger ones could overflow.
    enough = float(scaled.shape[-1])
    energy = (scaled.clip(-enough, enough) ** 2).mean(-1).clip(max=1.0)
    return (energy**2 * (3 - 2 * energy))[..., None]


def taper_of_rows(rows: Array, whitening: Whitening) -> Array:
    """The same for raw samples."""
    centered = rows.astype(np.float64)
    if whitening.remove_dc:
        centered -= centered[:, :1]  # so that a large offset costs no digits
        centered -= centered.mean(axis=1, keepdims=True)
    if whitening.mean is not None:
        centered -= whitening.mean
    return taper(centered / taper_contrast(whitening)).astype(rows.dtype)
