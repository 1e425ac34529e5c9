"""The images that were shown: reading them a batch at a time, cropping and resizing."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from natimg._data.geometry import FEW_CHANNELS, RGB
from natimg._data.image_set import ImageSet
from natimg._data.in_memory import as_numbers, as_pixels
from natimg._data.loading import load_in_own_colors
from natimg._data.narrowing import in_unit_range
from natimg._utils.limits import check_count, check_image_size, check_positive
from natimg._utils.types import Array
from natimg.analysis._extractors import ImageForm

Pair = tuple[float, float]
_PIXELS_AT_ONCE = 200_000
_LARGEST_SIDE = 4096
_WHITE, _CLEARLY_ABOVE_ONE = 255, 16
_N_SURVEYED = 32


class Preparation(NamedTuple):
    """What is done to an image before a model sees it. Sizes are (height, width), in pixels."""

    original: tuple[int, int]
    box: tuple[float, float, float, float]  # the crop's top, left, height and width
    size: tuple[int, int]  # after resizing
    pixels_per_degree: float | None  # after resizing
    white: int = 1  # what the values are divided by, if their type does not say

    def __str__(self) -> str:
        top, left, height, width = self.box
        steps = ["{} x {} pixels".format(*self.original)]
        if (height, width) != self.original:
            steps.append(f"cropped to {height:g} x {width:g} from row {top:g}, column {left:g}")
        if self.size != (height, width):
            steps.append("resized to {} x {}".format(*self.size))
        if self.pixels_per_degree:
            steps.append(f"at {self.pixels_per_degree:.4g} pixels a degree")
        if self.white != 1:
            steps.append(f"divided by {self.white}")
        return ", ".join(steps)

    def apply(self, image: Array) -> Array:
        """To (height, width, channels)."""
        top, left, height, width = self.box
        if self.size == (height, width) and top == int(top) and left == int(left):
            return image[int(top) :, int(left) :][: self.size[0], : self.size[1]]
        box = left, top, left + width, top + height
        planes = (Image.fromarray(plane) for plane in np.moveaxis(image, -1, 0))
        resized = [plane.resize(self.size[::-1], Image.Resampling.LANCZOS, box) for plane in planes]
        return np.dstack(list(map(np.asarray, resized))).clip(image.min(), image.max())


@dataclass(frozen=True)
class Framing:
    """The settings of `EncodingModel` that decide a `Preparation`."""

    size: int | tuple[int, int] | None = None
    crop: float | Pair | None = None
    center: Pair = (0, 0)
    pixels_per_degree: float | None = None
    resolution: float | None = None

    def __post_init__(self) -> None:
        for side in () if self.size is None else _pair("size", self.size):
            check_count("size", side, _LARGEST_SIDE)
        for side in () if self.crop is None else _pair("crop", self.crop):
            check_positive("crop", side)
        if np.shape(self.center) != (2,) or not np.isfinite(self.center).all():
            raise ValueError(f"center must be two numbers, down and right; got {self.center!r}")
        for name in ("pixels_per_degree", "resolution"):
            if getattr(self, name) is not None:
                check_positive(name, getattr(self, name))
        if self.resolution and (self.size is not None or not self.pixels_per_degree):
            raise ValueError("resolution takes the place of size, and needs pixels_per_degree")
        if self.crop is None and np.any(self.center):
            raise ValueError("center is that of the crop, so it needs crop")

    def preparation(self, original: tuple[int, int]) -> Preparation:
        unit, whole = self.pixels_per_degree or 1, np.array(original)
        extent = whole if self.crop is None else np.rint(unit * np.array(_pair("crop", self.crop)))
        corner = np.floor((whole - extent) / 2 + unit * np.array(self.center) + 1e-6)
        if (corner < 0).any() or (corner + extent > whole).any() or (extent < 1).any():
            raise ValueError(
                "a crop of {:g} x {:g} pixels from row {:g}, column {:g} does not lie within an "
                "image of {} x {}".format(*extent, *corner, *original)
            )
        size = extent
        if self.resolution:
            size = extent * self.resolution / unit
        elif self.size is not None:
            size = extent * self.size / extent.min() if np.ndim(self.size) == 0 else self.size
        height, width = (max(1, round(side)) for side in size)
        check_image_size(height, width)
        per_degree = self.pixels_per_degree and float(unit * height / extent[0])
        top, left, down, across = map(float, (*corner, *extent))
        return Preparation(original, (top, left, down, across), (height, width), per_degree)


def _pair(name: str, value: Any) -> tuple[Any, ...]:
    if isinstance(value, Real):
        return value, value
    if np.shape(value) != (2,):
        raise ValueError(f"{name} must be a number, or a height and a width; got {value!r}")
    return tuple(value)


class Stimuli:
    """Batches are float32 (n, height, width, channels). Vectors count as one row of pixels."""

    def __init__(self, images: Any, framing: Framing, n_channels: int | None = None) -> None:
        """Gray images are given `n_channels`, or by default one."""
        self.framing = framing
        self._images = _indexable(images)
        self.are_files = isinstance(self._images, ImageSet)
        if not len(self._images):
            raise ValueError("there are no images")
        self._are_gray = self.are_files and self._images.is_gray
        self.are_vectors = np.ndim(self._images[0]) == 1
        first = self._read(0)
        surveyed = map(self._read, range(0, len(self), -(-len(self) // _N_SURVEYED)))
        extremes = np.array([(image.min(), image.max()) for image in surveyed])
        white = 1 if self.are_vectors else white_of(extremes.min(), extremes.max())
        self.range = float(extremes.min()) / white, float(extremes.max()) / white
        self.preparation = framing.preparation(first.shape[:2])._replace(white=white)
        self._n_given = first.shape[2]
        self.shape = (*self.preparation.size, (self._n_given == 1 and n_channels) or self._n_given)

    @property
    def form(self) -> ImageForm:
        return ImageForm(self.shape, self.are_files, self.are_vectors)

    def __len__(self) -> int:
        return len(self._images)

    def _read(self, number: int) -> Array:
        image = in_unit_range(as_numbers(self._images[number]))
        if image.ndim == 3 and image.shape[0] in (1, RGB) and image.shape[2] > FEW_CHANNELS:
            image = np.moveaxis(image, 0, -1)  # as PyTorch has them
        if not 1 <= image.ndim <= 3 or not image.size:
            raise ValueError(
                "images must have shape (n, height, width), with any channels last; "
                f"image {number} has shape {image.shape}"
            )
        with np.errstate(over="ignore"):
            image = np.atleast_3d(image).astype(np.float32)
        if not np.isfinite(image).all():
            raise ValueError(f"image {number} holds NaN or infinite values")
        return image[..., :1] if self._are_gray else image

    def __getitem__(self, number: int) -> Array:
        image = self._read(number)
        is_usual = image.shape[:2] == self.preparation.original
        own = self.preparation if is_usual else self.framing.preparation(image.shape[:2])
        if (*own.size, image.shape[2]) != (*self.shape[:2], self._n_given):
            raise ValueError(
                f"image {number} has shape {image.shape}, and image 0 "
                f"{(*self.preparation.original, self._n_given)}: they need the same channels, and "
                "a crop or size=(height, width) that gives them one size"
            )
        return np.broadcast_to(own.apply(image) / self.preparation.white, self.shape)

    def batches(self) -> Iterator[Array]:
        size = max(1, _PIXELS_AT_ONCE // (self.shape[0] * self.shape[1]))
        for first in range(0, len(self), size):
            yield np.array([self[n] for n in range(first, min(first + size, len(self)))])


def white_of(low: float, high: float) -> int:
    """MATLAB's double(imread(...)) gives floats up to 255, and models take white to be 1."""
    return _WHITE if low >= 0 and _CLEARLY_ABOVE_ONE < high <= _WHITE else 1


def _indexable(images: Any) -> Any:
    """What is on disk stays there."""
    holds_objects = (
        isinstance(getattr(images, "dtype", None), np.dtype) and images.dtype.kind in "OU"
    )
    is_list = isinstance(images, list | tuple) or holds_objects or hasattr(images, "str")
    if is_list and len(images) and isinstance(next(iter(images)), str | os.PathLike):
        return load_in_own_colors(list(images))
    if isinstance(images, str | os.PathLike):
        return load_in_own_colors(images)
    if isinstance(images, ImageSet) or hasattr(images, "chunks"):
        return images
    return list(images) if is_list else np.atleast_1d(as_pixels(images)[0])
