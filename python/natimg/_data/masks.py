"""Which pixels a mask marks, be it an array or a file."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from natimg._base.types import Array
from natimg._data.bands import Bands
from natimg._data.loading import read_stored
from natimg._data.luminance import to_luminance

_MOST_LABELS = 16


def marked(mask: Any) -> Array:
    """(height, width) of bool: where a mask is light or, on a transparent layer, opaque."""
    if isinstance(mask, str | os.PathLike):
        stacks, _ = read_stored(Path(mask).expanduser())
        (pixels, bands, _), *others = stacks
        if len(pixels) > 1 or any(frames.bands.colours != "mask" for frames in others):
            raise ValueError(f"the mask {mask} holds several images, and must be one")
        return _marked(pixels[0], bands)
    pixels = np.asarray(mask)
    if pixels.dtype.kind not in "fiub" or pixels.ndim not in (2, 3) or not pixels.size:
        raise ValueError(f"the mask has shape {pixels.shape} and type {pixels.dtype}: not an image")
    pixels = np.atleast_3d(pixels)
    return _marked(pixels, Bands.usual(pixels.shape[2]))


def _marked(pixels: Array, bands: Bands) -> Array:
    if pixels.dtype.kind == "f":
        pixels = np.where(np.isfinite(pixels), pixels, 1)  # NaN marks, as it does in `bool`
    light = _is_light(np.abs(to_luminance(pixels[None], bands, "linear")[0]))
    if bands.alpha is None:
        return light
    alpha = pixels[..., bands.alpha]
    opaque = alpha > alpha.max() / 2
    if opaque.all():
        return light
    # Holes that were rubbed out of a dark sheet would mean the opposite.
    if opaque.mean() > 0.5 and not light[opaque].all():
        raise ValueError(
            "the mask is mostly opaque and dark, with some transparency, so the holes could be "
            "either: save it without transparency, with the holes white on black"
        )
    return opaque


def _is_light(values: Array) -> Array:
    """Above half the lightest, which ignores a JPEG's ripples. Labels such as 1, 2, 3 all mark."""
    levels = np.unique(values)
    lightest = levels[-1]
    are_labels = 2 < len(levels) <= _MOST_LABELS + 1 and levels[0] == 0
    if are_labels and levels[1] * _MOST_LABELS >= lightest:
        return values > 0
    return values > lightest / 2
