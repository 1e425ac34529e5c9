"""From stored pixel values to luminance."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from natimg._base.types import Array
from natimg._data.bands import Bands, shown

Luminance = Literal["linear", "log", "srgb"]
LUMINANCES = ("linear", "log", "srgb")

_LUMA = (0.299, 0.587, 0.114)  # Rec. 601, for values as stored
_LIGHT = (0.2126, 0.7152, 0.0722)  # Rec. 709, for decoded light


def to_luminance(pixels: Array, bands: Bands, mode: str) -> NDArray[np.float32]:
    """(n, height, width) from (n, height, width, bands)."""
    with np.errstate(over="ignore", invalid="ignore"):
        planes = shown(pixels, bands)
        if mode == "srgb":
            planes = [_decode_srgb(plane) for plane in planes]
        grey = (
            planes[0] if len(planes) == 1 else _mixed(planes, _LIGHT if mode == "srgb" else _LUMA)
        )
    if pixels.dtype.kind == "f" and not np.isfinite(grey).all():
        if not np.isfinite(pixels).all():
            raise ValueError("it holds NaN or infinite values")
        largest = pixels.flat[np.abs(pixels).argmax()]
        raise ValueError(f"it holds {largest:g}, which is beyond float32: is that a no-data value?")
    return _take_log(grey) if mode == "log" else grey


def _mixed(planes: list[Array], weights: tuple[float, float, float]) -> Array:
    """Measured from green, so that a grey picture stored as RGB keeps its exact values."""
    red, green, blue = planes
    return green + weights[0] * (red - green) + weights[2] * (blue - green)


def _decode_srgb(values: NDArray[np.float32]) -> NDArray[np.float32]:
    if values.min() < 0 or values.max() > 1.0001:
        raise ValueError("sRGB decoding needs values from 0 to 1")
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def _take_log(images: NDArray[np.float32]) -> NDArray[np.float32]:
    if images.min() < 0:
        raise ValueError("it has negative values, which have no log luminance")
    # Zero becomes half the image's dimmest light, a floor that does not depend on the units.
    dimmest = images.min(axis=(1, 2), where=images > 0, initial=np.inf, keepdims=True)
    return np.log(np.maximum(images, np.where(np.isfinite(dimmest), dimmest / 2, 1)))
