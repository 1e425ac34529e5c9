"""Which pixels a mask marks, be it in memory or a file."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from natimg._base.types import Array
from natimg._data.bands import Bands
from natimg._data.in_memory import as_pixels
from natimg._data.loading import read_stored
from natimg._data.luminance import to_luminance


def marked(mask: Any) -> Array:
    """(height, width) of bool: where a mask is not black or, on a transparent layer, opaque."""
    if isinstance(mask, str | os.PathLike):
        stacks, _ = read_stored(Path(mask).expanduser())
        (pixels, bands, _), *others = stacks
        if len(pixels) > 1 or any(frames.bands.colours != "mask" for frames in others):
            raise ValueError(f"the mask {mask} holds several images, and must be one")
        return _marked(pixels[0], bands)
    pixels, stated_bands = as_pixels(mask)
    if pixels.dtype.kind not in "fiub" or pixels.ndim not in (2, 3) or not pixels.size:
        raise ValueError(f"the mask has shape {pixels.shape} and type {pixels.dtype}: not an image")
    pixels = np.atleast_3d(np.asarray(pixels))
    return _marked(pixels, stated_bands or Bands.usual(pixels.shape[2]))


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
    """Every label marks, but not the faint, uneven values of a JPEG's ripples or a soft edge."""
    is_bright = values > values.max() / 2
    is_dim = (values > 0) & ~is_bright
    n_faint = np.sum(values[is_dim] <= values.max() / 8)
    n_uneven = np.sum(is_dim & (values != np.roll(values, 1, axis=1)))
    is_soft = min(n_faint, n_uneven) > is_dim.sum() / 2 and len(np.unique(values)) > 3
    return is_bright if is_soft or values.min() > 0 else values > 0
