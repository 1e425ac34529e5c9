"""Whole frames of one size, for a model to slide over. They are read a box at a time."""

import os
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from natimg._base.types import Array
from natimg._data.bands import Bands
from natimg._data.geometry import RGB, Geometry
from natimg._data.images import (
    ImageSet,
    Reading,
    channels_of,
    read_images,
    sides_of_image,
    sides_of_parts,
    starts_of_parts,
)
from natimg._data.loading import Source, load_images
from natimg._data.luminance import to_channels
from natimg._data.rows import as_numbers
from natimg._data.shots import shots_of

Box = tuple[slice, slice, slice]  # frames, rows and columns


class Footage(NamedTuple):
    """`read` gives (frames, rows, columns, channels), with the channels that the model takes."""

    shape: tuple[int, int, int]
    read: Callable[[Box], Array]

    def only(self, first: int, count: int = 1) -> "Footage":
        """Those frames, or as many of them as there are."""
        kept = range(self.shape[0])[first : first + count]

        def read(box: Box) -> Array:
            frames = kept[box[0]]
            return self.read((slice(frames.start, frames.stop), box[1], box[2]))

        return Footage((len(kept), *self.shape[1:]), read)


def open_like(source: Source, patch: Geometry, reading: Reading) -> ImageSet:
    """Images, read as a model's own were."""
    options: dict[str, Any] = reading._asdict()
    return load_images(source, color=patch.channels > 1, video=patch.frames > 1, **options)


def footage_of(image: Any, patch: Geometry, reading: Reading) -> Footage:
    """One image, or one clip if the patch has several frames: an array, a file or a folder."""
    if isinstance(image, str | os.PathLike):
        name, image = image, open_like(image, patch, reading)
        if patch.frames == 1 and len(image) > 1:
            raise ValueError(f"{name} holds {len(image)} images: give one at a time")
    if isinstance(image, ImageSet) and (patch.frames > 1 or len(image) == 1):
        if len(np.unique(sides_of_parts(image), axis=0)) > 1:
            raise ValueError("the frames of a clip must all be of one size")
        return footage_in(image, range(len(image)), patch)
    if isinstance(image, ImageSet):
        raise ValueError(f"these are {len(image)} images: give one at a time")
    array = as_numbers(image)
    axes = "frames, height, width" if patch.frames > 1 else "height, width"
    frames = array if patch.frames > 1 else array[None]
    if frames.ndim not in (3, 4):
        raise ValueError(f"expected shape ({axes}) or ({axes}, channels), got {array.shape}")
    return footage_of_array(frames, patch)


def footage_of_array(frames: Array, patch: Geometry) -> Footage:
    """From (frames, height, width), with or without a last axis of channels."""
    if frames.ndim == 3:
        frames = frames[..., None]
    n_frames, height, width, n_channels = frames.shape
    convert = _converter(n_channels, patch.channels)
    return Footage((n_frames, height, width), lambda box: convert(frames[box]))


def footage_in(images: ImageSet, numbers: range, patch: Geometry) -> Footage:
    """Some of the images, which are of one size."""
    convert = _converter(channels_of(images), patch.channels)

    def read(box: Box) -> Array:
        frames, rows, columns = box
        pieces = read_images(images, np.array(numbers[frames]))
        return np.concatenate([convert(pixels[:, rows, columns].copy()) for _, pixels in pieces])

    return Footage((len(numbers), *sides_of_image(images, numbers[0])), read)


def scenes_of(images: ImageSet, patch: Geometry) -> list[range]:
    """The runs of images that a patch slides through: shots, or else the images of each file."""
    if patch.frames > 1:
        return shots_of(images)
    return [range(*ends) for ends in pairwise(starts_of_parts(images).tolist())]


def _converter(given: int, wanted: int) -> Callable[[Array], Array]:
    """Grey, RGB and RGBA become grey or RGB, as they do when a file is read."""
    if given == wanted:
        return np.asarray
    if given in (1, RGB, RGB + 1) and wanted in (1, RGB):
        return partial(to_channels, bands=Bands.usual(given), mode="linear", n_channels=wanted)
    raise ValueError(
        f"this model takes images of {wanted} channel(s), on their last axis, and got {given}"
    )
