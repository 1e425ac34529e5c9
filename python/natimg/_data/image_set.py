"""Sets of images that stay on disk until they are needed."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import index as as_index
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from natimg._data.luminance import to_channels
from natimg._data.survey import chunks
from natimg._io.image_stack import Cache, ImageStack
from natimg._io.read_options import naming
from natimg._utils.threads import parallel_map
from natimg._utils.types import Array

Image = NDArray[np.float32]


class Origin(NamedTuple):
    """A file or an array. `position` is that of the source in which it was found."""

    content: Path | Array
    name: str  # it does not change when its folder is moved
    position: int = 0

    def __str__(self) -> str:
        return str(self.content) if isinstance(self.content, Path) else "an array"


@dataclass(frozen=True)
class Part:
    """A stack, with where it came from."""

    stack: ImageStack
    origin: Origin
    first_frame: int  # within its origin
    n_flat: int
    n_gray: int = 0
    shrinking: int = 1  # the side of the squares of pixels that are averaged

    @property
    def sides(self) -> tuple[int, int]:
        return self.stack.height // self.shrinking, self.stack.width // self.shrinking


class Reading(NamedTuple):
    """How stored pixels become images. A model remembers it, to read new files likewise."""

    luminance: str = "linear"
    shrink_to: int | None = None


class ImageSet(Sequence[Image]):
    """What `load_images` returns: a sequence of float32 images, which are read on demand."""

    def __init__(self, parts: list[Part], reading: Reading, cache: Cache, channels: int) -> None:
        self._parts, self._reading, self._cache = parts, reading, cache
        self._channels = channels
        self._starts = np.cumsum([0, *(part.stack.count for part in parts)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __repr__(self) -> str:
        channels = f" in {self._channels} channels" if self._channels > 1 else ""
        return f"<{len(self)} images{channels}, {self._reading.luminance} luminance>"

    @overload
    def __getitem__(self, index: int) -> Image: ...
    @overload
    def __getitem__(self, index: slice) -> list[Image]: ...
    def __getitem__(self, index: int | slice) -> Image | list[Image]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        part, frame = self._locate(index)
        _, images = next(read_images(self, self._starts[[part]] + frame))
        image = (images[0] if self._channels > 1 else images[0, ..., 0]).copy()
        return np.ma.masked_invalid(image) if np.isnan(image.max()) else image

    @property
    def is_gray(self) -> bool:
        """Whether all the images are gray, even if they are read in color."""
        return self._channels == 1 or sum(part.n_gray for part in self._parts) == len(self)

    def source(self, index: int) -> tuple[Path | None, int]:
        """The file that an image came from (None for an array), and its number there, from 0."""
        number, frame = self._locate(index)
        part = self._parts[number]
        content = part.origin.content
        return content if isinstance(content, Path) else None, part.first_frame + frame

    def _locate(self, index: int) -> tuple[int, int]:
        """The part that holds an image, and the image's number in it."""
        if not -len(self) <= as_index(index) < len(self):
            raise IndexError(f"there are {len(self)} images, so no image {index}")
        index %= len(self)
        part = int(np.searchsorted(self._starts, index, "right")) - 1
        return part, int(index - self._starts[part])

    def _load(self, number: int, index: Array) -> Image:
        """Those images of the part with that number."""
        part, mode = self._parts[number], self._reading.luminance
        with naming(part.origin):
            images = to_channels(part.stack.read(index), part.stack.bands, mode, self._channels)
        return shrunk(images, part.shrinking)

    def _linked_files(self) -> list[Path]:
        return [path for part in self._parts for path in part.stack.linked_files]

    def _checksums(self) -> dict[str, int]:
        sums: dict[str, int] = {}
        origins = [part.origin for part in self._parts if part.first_frame == 0]
        origins += [Origin(path, f"linked file {path.name}") for path in self._linked_files()]
        values = parallel_map(checksum, (origin.content for origin in origins))
        for origin, value in zip(origins, values):
            name = f"data {origin.name}"
            sums[name] = zlib.crc32(str(value).encode(), sums.get(name, 0))
        shapes = [(part.stack.count, part.stack.height, part.stack.width) for part in self._parts]
        ends = [self[0], self[-1]]  # they differ if another array or axis order is chosen
        return {**sums, "data layout": zlib.crc32(repr((shapes, *map(checksum, ends))).encode())}


def read_images(images: ImageSet, numbers: Array) -> Iterator[tuple[Array, Image]]:
    """Pieces of the rising, distinct `numbers`, each with its images, in which NaN is no-data."""
    bounds = np.searchsorted(numbers, images._starts)
    for part in np.flatnonzero(np.diff(bounds)).tolist():
        first, own = images._starts[part], numbers[bounds[part] : bounds[part + 1]]
        for chunk in chunks(images._parts[part].stack, own):
            load = partial(images._load, part, chunk - first)
            # Many patches come from one large image, so keep its luminance for the next call.
            yield chunk, images._cache.get(int(chunk[0]), load) if len(chunk) == 1 else load()


def sides_of_parts(images: ImageSet) -> Array:
    """The height and width of the images in each file or array, as (parts, 2)."""
    return np.array([part.sides for part in images._parts])


def shrunk(images: Image, side: int) -> Image:
    """(n, height, width, channels), averaged in squares. Pixels that fill no square are cut."""
    if side == 1:
        return images
    n, height, width, channels = images.shape
    down, across = height // side, width // side
    strips = images[:, : down * side, : across * side].reshape(n, down, side, -1).mean(axis=2)
    return strips.reshape(n, down, across, side, channels).mean(axis=3)


def checksum(source: Path | Any) -> int:
    """Of a file's bytes, or of an array's, a piece at a time."""
    value = 0
    if isinstance(source, Path):
        with source.open("rb") as file:
            while block := file.read(1 << 22):
                value = zlib.crc32(block, value)
    else:
        for start in range(0, len(source), 1024):
            value = zlib.crc32(np.ascontiguousarray(source[start : start + 1024]).data, value)
    return value
