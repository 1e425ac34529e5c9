"""Whole frames of one size, for a model to slide over. They are read a box at a time."""

import os
import sys
import warnings
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from natimg._data.geometry import FEW_CHANNELS, RGB, Geometry
from natimg._data.image_set import ImageSet, Reading, read_images
from natimg._data.in_memory import as_numbers
from natimg._data.loading import Source, load_images
from natimg._data.luminance import to_channels
from natimg._data.shots import shots_of
from natimg._io.bands import Bands
from natimg._utils.types import Array

Box = tuple[slice, slice, slice]  # frames, rows and columns


class FrameSource(NamedTuple):
    """`read` gives (frames, rows, columns, channels), with the channels that the model takes."""

    shape: tuple[int, int, int]
    read: Callable[[Box], Array]
    is_stack: bool = False  # of separate images, which each get their own maps

    def only(self, first: int, count: int = 1) -> "FrameSource":
        """Those frames, or as many of them as there are."""
        kept = range(self.shape[0])[first : first + count]

        def read(box: Box) -> Array:
            frames = kept[box[0]]
            return self.read((slice(frames.start, frames.stop), box[1], box[2]))

        return FrameSource((len(kept), *self.shape[1:]), read)


def open_like(source: Source, patch: Geometry, reading: Reading) -> ImageSet:
    """Images, read as a model's own were."""
    options: dict[str, Any] = reading._asdict()
    return load_images(source, color=patch.channels > 1, video=patch.frames > 1, **options)


def frame_source_of(image: Any, patch: Geometry, reading: Reading) -> FrameSource:
    """An image, a stack, or a clip if the patch has several frames: in memory, or in files."""
    check_not_one_rgb_tensor(image, patch)
    if isinstance(image, str | os.PathLike):
        image = open_like(image, patch, reading)
    if isinstance(image, ImageSet):
        if len({part.sides for part in image._parts}) > 1:
            raise ValueError("the frames of a clip, or the images of a stack, must be of one size")
        frame_source = frame_source_in(image, range(len(image)), patch)
        return frame_source._replace(is_stack=patch.frames == 1 and len(image) > 1)
    array = as_numbers(image)
    is_gray_stack = array.ndim == 3 and array.shape[2] > max(FEW_CHANNELS, patch.channels)
    if patch.frames > 1 or array.ndim not in (2, 3) or is_gray_stack:
        return frame_source_of_array(array, patch)
    return frame_source_of_array(np.atleast_3d(array)[None], patch)._replace(is_stack=False)


def check_not_one_rgb_tensor(images: Any, patch: Geometry) -> None:
    """PyTorch puts an image's channels first, where an array has its images."""
    is_tensor = (torch := sys.modules.get("torch")) and torch.is_tensor(images)
    if is_tensor and patch.frames == 1 and images.ndim == 3 and len(images) == RGB:
        raise ValueError(
            f"a tensor of shape {tuple(images.shape)} could be one RGB image or three gray ones: "
            "give tensor[None] for the first, or tensor[:, None] for the second"
        )


def frame_source_of_array(frames: Array, patch: Geometry) -> FrameSource:
    """From (frames, height, width), with any channels last or second, as in a file of arrays."""
    if frames.ndim == 3 and frames.shape[2] > FEW_CHANNELS:
        frames = frames[..., None]
    if frames.ndim != 4:
        raise ValueError(
            f"expected shape (n, height, width), with any channels last, and got {frames.shape}. "
            "Where several images or clips are wanted, put a single one in a list"
        )
    if frames.shape[1] in (1, RGB) and frames.shape[3] > max(FEW_CHANNELS, patch.channels):
        frames = np.moveaxis(frames, 1, -1)
    convert = _converter(frames.shape[3], patch.channels)
    return FrameSource(
        frames.shape[:3], lambda box: convert(frames[box]), is_stack=patch.frames == 1
    )


def frame_source_in(images: ImageSet, numbers: range, patch: Geometry) -> FrameSource:
    """Some of the images, which are of one size."""
    convert = _converter(images._channels, patch.channels)

    def read(box: Box) -> Array:
        frames, rows, columns = box
        pieces = read_images(images, np.array(numbers[frames]))
        return np.concatenate([convert(pixels[:, rows, columns].copy()) for _, pixels in pieces])

    part, _ = images._locate(numbers[0])
    return FrameSource((len(numbers), *images._parts[part].sides), read)


def scenes_of(images: ImageSet, patch: Geometry) -> list[range]:
    """The runs of images that a patch slides through: shots, or else the images of each file."""
    if patch.frames > 1:
        return shots_of(images)
    return [range(*ends) for ends in pairwise(images._starts.tolist())]


def _converter(given: int, wanted: int) -> Callable[[Array], Array]:
    """Gray and RGB become gray or RGB, as they do when a file is read."""
    if given == wanted:
        return np.asarray
    if given not in (1, RGB, RGB + 1) or wanted not in (1, RGB):
        raise ValueError(
            f"this model takes images of {wanted} channel(s), on their last axis, and got {given}"
        )
    if given > RGB:
        warnings.warn(
            "the fourth channel is left out: if it is alpha, give a PIL image", stacklevel=2
        )
    bands = Bands.usual(min(given, RGB))
    return lambda pixels: to_channels(np.ma.masked_invalid(pixels), bands, "linear", wanted)
