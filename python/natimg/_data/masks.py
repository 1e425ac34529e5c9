"""Which pixels a mask marks, be it in memory or a file."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from natimg._data.in_memory import as_pixels
from natimg._data.loading import read_stored
from natimg._data.luminance import to_luminance
from natimg._io.bands import Bands
from natimg._io.pillow import open_header
from natimg._utils.types import Array

_MAY_BE_LOSSY_OR_INDEXED = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".gif", ".bmp")


def marked(mask: Any) -> Array:
    """(height, width) of bool: where a mask is not black or, on a transparent layer, opaque."""
    if isinstance(mask, str | os.PathLike):
        path = Path(mask).expanduser()
        (frames, *others), _ = read_stored(path)
        if len(frames.pixels) > 1 or any(each.bands.colors != "mask" for each in others):
            raise ValueError(f"the mask {mask} holds several images, and must be one")
        if path.suffix.lower() not in _MAY_BE_LOSSY_OR_INDEXED:
            return _marked(frames.pixels[0], frames.bands, frames.metadata.lossy_webp)
        with open_header(path) as picture:
            is_labels = _holds_labels(picture)
            is_lossy = picture.format in ("JPEG", "MPO") or frames.metadata.lossy_webp
            return (
                marked(picture) if is_labels else _marked(frames.pixels[0], frames.bands, is_lossy)
            )
    if _holds_labels(mask):
        return np.asarray(mask) > 0
    pixels, stated_bands = as_pixels(mask)
    if pixels.dtype.kind not in "fiub" or pixels.ndim not in (2, 3) or not pixels.size:
        raise ValueError(f"the mask has shape {pixels.shape} and type {pixels.dtype}: not an image")
    pixels = np.atleast_3d(np.asarray(pixels))
    is_lossy = getattr(mask, "format", None) in ("JPEG", "MPO")
    return _marked(pixels, stated_bands or Bands.usual(pixels.shape[2]), is_lossy)


def _holds_labels(mask: Any) -> bool:
    """A palette with no black only tints its numbers."""
    is_indexed = getattr(mask, "mode", None) == "P" and not mask.has_transparency_data
    return bool(is_indexed and np.asarray(mask.convert("RGB")).any(axis=2).all())


def _marked(pixels: Array, bands: Bands, is_lossy: bool) -> Array:
    """Every label marks. Where values are shades, only those over half as light as the lightest."""
    is_shaded = is_lossy
    if pixels.dtype.kind == "f":
        pixels = np.where(np.isfinite(pixels), pixels, 1)  # NaN marks, as it does in `bool`
        is_shaded = bool((pixels % 1).any())
    values = np.abs(to_luminance(pixels[None], bands, "linear")[0])
    light = values > (values.max() / 2 if is_shaded or values.min() > 0 else 0)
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
