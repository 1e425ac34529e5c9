"""What the values at a pixel mean, and the colors that a viewer shows for them."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from natimg._utils.types import Array

# "negative" is gray in which zero is white. A "mask" goes with a picture, and is none itself.
Colors = Literal["gray", "negative", "rgb", "cmyk", "mask"]
_N_COLORS = {"gray": 1, "negative": 1, "rgb": 3, "cmyk": 4, "mask": 1}


@dataclass(frozen=True)
class Bands:
    """The last axis of stored pixels: first the colors, then alpha and any further bands."""

    count: int
    colors: Colors
    alpha: int | None = None  # the band that holds it
    premultiplied: bool = False
    maximum: int | None = None  # the value of white, where the file states it
    palette: Array | None = field(default=None, compare=False)  # (values, 3), to show gray in

    @classmethod
    def usual(cls, count: int, maximum: int | None = None) -> "Bands":
        """Three or four start with RGB. None is alpha, which only a file can declare."""
        return cls(count, "rgb" if count in (3, 4) else "gray", maximum=maximum)

    @classmethod
    def of_picture(cls, count: int, maximum: int | None = None) -> "Bands":
        """For formats such as PNG, in which a second or fourth band is always alpha."""
        return replace(cls.usual(count, maximum), alpha=count - 1 if count in (2, 4) else None)

    @property
    def n_colors(self) -> int:
        return _N_COLORS[self.colors]

    @property
    def further(self) -> list[int]:
        """The bands that a viewer does not show, such as infrared."""
        return [band for band in range(self.n_colors, self.count) if band != self.alpha]

    @property
    def n_channels(self) -> int:
        """When it is read in color."""
        is_gray = self.n_colors == 1 and self.palette is None
        return (1 if is_gray else 3) + len(self.further)

    def white(self, dtype: np.dtype[Any]) -> float:
        return self.maximum or full_scale(dtype)


def full_scale(dtype: np.dtype[Any]) -> float:
    """The value of white. No image format has 64-bit integers, so they count as plain numbers."""
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" and dtype.itemsize < 8 else 1.0


def band(pixels: Array, bands: Bands, number: int) -> Array:
    """One band as float32, in which white is 1."""
    values = pixels[..., number].astype(np.float32, order="C")
    values /= np.float32(bands.white(pixels.dtype))
    return values


def shown(pixels: Array, bands: Bands, *, further: bool = False) -> list[Array]:
    """Gray, or red, green and blue, as they would look on white paper. White is 1."""
    if bands.palette is not None:
        return shown(bands.palette[pixels[..., 0]], Bands.usual(3))
    planes = [band(pixels, bands, number) for number in range(bands.n_colors)]
    if bands.colors == "negative":
        planes = [1 - planes[0]]
    elif bands.colors == "cmyk":
        *inks, black = planes
        planes = [(1 - ink) * (1 - black) for ink in inks]
    if further:
        planes += [band(pixels, bands, number) for number in bands.further]
    if bands.alpha is None:
        return planes
    alpha = band(pixels, bands, bands.alpha)
    if bands.premultiplied:
        return [np.minimum(plane, alpha) + (1 - alpha) for plane in planes]
    return [np.where(alpha > 0, plane, 0) * alpha + (1 - alpha) for plane in planes]
