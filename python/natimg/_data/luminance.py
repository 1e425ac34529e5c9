"""From stored pixel values to luminance."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Luminance = Literal["linear", "log", "srgb"]
LUMINANCES = ("linear", "log", "srgb")

_LUMA = (0.299, 0.587, 0.114)  # Rec. 601, for values as stored
_LIGHT = (0.2126, 0.7152, 0.0722)  # Rec. 709, for decoded light


def full_scale(dtype: np.dtype[Any]) -> float:
    """The value of white. No image format has 64-bit integers, so they count as plain numbers."""
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" and dtype.itemsize < 8 else 1.0


def to_luminance(pixels: NDArray[Any], mode: str) -> NDArray[np.float32]:
    """(n, height, width) from (n, height, width, channels): grey or RGB, with or without alpha."""
    white, n_channels = np.float32(full_scale(pixels.dtype)), pixels.shape[-1]

    def channel(number: int) -> NDArray[np.float32]:
        with np.errstate(over="ignore"):
            values = pixels[..., number].astype(np.float32, order="C")
        if pixels.dtype.kind == "f" and not np.isfinite(values).all():
            raise ValueError("it holds NaN or infinite values")
        values /= white
        return values

    alpha = channel(-1) if n_channels in (2, 4) else None

    def shown(number: int) -> NDArray[np.float32]:
        values = channel(number) if alpha is None else channel(number) * alpha + (1 - alpha)
        return _decode_srgb(values) if mode == "srgb" else values

    if n_channels < 3:
        grey = shown(0)
    else:
        # Measured from green, so that a grey picture stored as RGB keeps its exact values.
        red, _, blue = _LIGHT if mode == "srgb" else _LUMA
        green = shown(1)
        grey = green + red * (shown(0) - green) + blue * (shown(2) - green)
    return _take_log(grey) if mode == "log" else grey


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
