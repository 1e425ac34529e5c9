"""From stored pixel values to luminance, or to channels of color."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from natimg._io.bands import Bands, shown
from natimg._utils.types import Array

Luminance = Literal["linear", "log", "srgb"]
LUMINANCES = ("linear", "log", "srgb")

# Brightness and two color differences. It is orthonormal, so white noise stays white.
_OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
LUMA = (0.299, 0.587, 0.114)  # Rec. 601, for values as stored
_LIGHT = (0.2126, 0.7152, 0.0722)  # Rec. 709, for decoded light


def opponent_mixing(n_channels: int) -> Array:
    """Rows that take RGB to brightness and color differences. Other channels stay as they are."""
    return _OPPONENT if n_channels == len(_OPPONENT) else np.eye(n_channels)


def luma(rgb: Array) -> Array:
    """From (..., 3) to (..., 1). Floats keep their precision."""
    return rgb @ np.array(LUMA, np.result_type(rgb.dtype, np.float32))[:, None]


def to_luminance(pixels: Array, bands: Bands, mode: str) -> NDArray[np.float32]:
    """(n, height, width) from (n, height, width, bands)."""
    return to_channels(pixels, bands, mode, 1)[..., 0]


def to_channels(pixels: Array, bands: Bands, mode: str, n_channels: int) -> NDArray[np.float32]:
    """(n, height, width, channels). One is luminance. More are the colors and then any further
    bands, or else gray in each. A pixel of which any band is masked becomes NaN."""
    missing, pixels = np.ma.getmask(pixels), np.ma.filled(pixels, 0)
    with np.errstate(over="ignore", invalid="ignore"):
        planes = shown(pixels, bands, further=n_channels > 1)
        if mode == "srgb":
            planes = [_decode_srgb(plane) for plane in planes]
        if n_channels == 1 and len(planes) > 1:
            planes = [_mixed(planes, _LIGHT if mode == "srgb" else LUMA)]
    if len(planes) == 1:
        planes *= n_channels
    values = np.stack(planes, axis=-1) if n_channels > 1 else planes[0][..., None]
    if pixels.dtype.kind == "f" and not np.isfinite(values).all():
        if not np.isfinite(pixels).all():
            raise ValueError("it holds NaN or infinite values")
        largest = pixels.flat[np.abs(pixels).argmax()]
        raise ValueError(f"it holds {largest:g}, which is beyond float32: is that a no-data value?")
    values = _take_log(values) if mode == "log" else values
    if missing.any():
        values[missing.any(axis=-1)] = np.nan
    return values


def _mixed(planes: list[Array], weights: tuple[float, float, float]) -> Array:
    """Measured from green, so that a gray picture stored as RGB keeps its exact values."""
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
    dimmest = images.min(axis=(1, 2, 3), where=images > 0, initial=np.inf, keepdims=True)
    return np.log(np.maximum(images, np.where(np.isfinite(dimmest), dimmest / 2, 1)))
