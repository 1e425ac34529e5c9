"""Sets of images that stay on disk until they are needed."""

import os
import warnings
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from operator import index as as_index
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from natimg._base.limits import check_choice, check_positive
from natimg._base.threads import parallel_map
from natimg._base.types import Array, PathLike
from natimg._data.axes import Ambiguous
from natimg._data.containers import Choice, open_array
from natimg._data.formats import READERS, find_files, open_file
from natimg._data.luminance import LUMINANCES, Luminance, to_luminance
from natimg._data.stack import Cache, Stack

Image = NDArray[np.float32]
Source = PathLike | Array | Iterable[PathLike | Array]
_CHUNK_PIXELS = 1 << 21
_SCANNED_PIXELS = 1 << 28  # a larger stack is checked only as it is used


@dataclass(frozen=True)
class Part:
    """A stack, with where it came from. `name` does not change when its folder is moved."""

    stack: Stack
    origin: Path | Array
    name: str
    n_flat: int = 0


@contextmanager
def _naming(origin: Path | Array) -> Iterator[None]:
    name = origin if isinstance(origin, Path) else "an array"
    try:
        yield
    except Ambiguous as error:
        raise Ambiguous(f"{name}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # every decoder has its own
        raise ValueError(f"cannot read {name}: {error or type(error).__name__}") from error


def _chunks(stack: Stack, index: Array) -> list[Array]:
    step = max(1, _CHUNK_PIXELS // (stack.height * stack.width))
    return [index[start : start + step] for start in range(0, len(index), step)]


class ImageSet(Sequence[Image]):
    """What `load_images` returns: a sequence of (height, width) float32 images, read on demand."""

    def __init__(self, parts: list[Part], luminance: str, cache: Cache) -> None:
        self._parts, self._luminance, self._cache = parts, luminance, cache
        self._starts = np.cumsum([0, *(part.stack.count for part in parts)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __repr__(self) -> str:
        return f"<{len(self)} images, {self._luminance} luminance>"

    @overload
    def __getitem__(self, index: int) -> Image: ...
    @overload
    def __getitem__(self, index: slice) -> list[Image]: ...
    def __getitem__(self, index: int | slice) -> Image | list[Image]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        if not -len(self) <= as_index(index) < len(self):
            raise IndexError(f"there are {len(self)} images, so no image {index}")
        index %= len(self)
        part = int(np.searchsorted(self._starts, index, "right")) - 1
        return next(self._read(part, np.array([index - self._starts[part]])))[1][0].copy()

    def _read(self, number: int, index: Array) -> Iterator[tuple[Array, Image]]:
        """Pieces of the rising, distinct `index` into one part, each with its images."""
        part = self._parts[number]
        for chunk in _chunks(part.stack, index):

            def load(chunk: Array = chunk) -> Image:
                with _naming(part.origin):
                    return to_luminance(part.stack.read(chunk), self._luminance)

            # Many patches come from one large image, so keep its luminance for the next call.
            alone = len(chunk) == 1
            yield chunk, self._cache.get((number, int(chunk[0])), load) if alone else load()

    def _checksums(self) -> dict[str, int]:
        sums: dict[str, int] = {}
        sources = {id(part.origin): part for part in self._parts}.values()
        for part, value in zip(sources, parallel_map(checksum, (p.origin for p in sources))):
            name = f"data {part.name}"
            sums[name] = zlib.crc32(str(value).encode(), sums.get(name, 0))
        shapes = [(part.stack.count, part.stack.height, part.stack.width) for part in self._parts]
        ends = [self[0], self[-1]]  # they differ if another array or axis order is chosen
        return {**sums, "data layout": zlib.crc32(repr((shapes, *map(checksum, ends))).encode())}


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


def load_images(
    source: Source,
    *,
    luminance: Luminance = "linear",
    key: str | None = None,
    axes: str | None = None,
    skip_corrupt: bool = False,
    cache_mb: float = 256,
) -> Sequence[Image]:
    """Open images, which are checked now and read again when they are used.

    Parameters
    ----------
    source : path, array, or a list of them
        Files, folders (searched to any depth) and stacks.
    luminance : {"linear", "log", "srgb"}
        Values as stored, their logarithm, or light decoded from sRGB.
    key : str, optional
        The array to read from files that hold several.
    axes : str, optional
        The order of an array's axes, such as "nhw", "hwn" or "nhwc": image, height, width and
        channel. "np" is one flattened square image a row.
    skip_corrupt : bool
        Leave out files that cannot be read, with a warning, instead of raising ValueError.
    cache_mb : float
        Megabytes of decoded images to keep in memory.

    Returns
    -------
    sequence of (height, width) float32 arrays
        Integers are divided by their type's largest value; floats are as stored.
    """
    return open_images(source, luminance, Choice(key, axes), skip_corrupt, cache_mb)


def open_images(
    source: Source, luminance: str, choice: Choice, skip_corrupt: bool, cache_mb: float
) -> ImageSet:
    check_choice("luminance", luminance, LUMINANCES)
    check_positive("cache_mb", cache_mb)
    cache = Cache(cache_mb * 1e6)

    def open_one(named: tuple[Path | Array, str]) -> list[Part] | ValueError:
        origin, name = named
        try:
            with _naming(origin):
                if isinstance(origin, Path):
                    stacks = open_file(origin, cache, choice)
                else:
                    stacks = open_array(origin, choice)
                if not (stacks := [stack for stack in stacks if stack.count]):
                    raise ValueError("it holds no images")
                return [Part(s, origin, name, _count_flat(s, luminance)) for s in stacks]
        except ValueError as error:
            if skip_corrupt and not isinstance(error, Ambiguous):
                return error
            raise

    opened = list(parallel_map(open_one, list(_list_sources(source))))
    parts = [part for found in opened if isinstance(found, list) for part in found]
    errors = [str(found) for found in opened if not isinstance(found, list)]
    if not parts:
        raise ValueError("; ".join(["there are no readable images", *errors[:3]]))
    if errors:
        listed = "; ".join(errors[:5]) + "; ..." * (len(errors) > 5)
        warnings.warn(f"skipped {len(errors)} unreadable file(s): {listed}", stacklevel=3)
    return ImageSet(parts, luminance, cache)


def _list_sources(source: Source) -> Iterator[tuple[Path | Array, str]]:
    for item in [source] if isinstance(source, str | os.PathLike | np.ndarray) else source:
        if not isinstance(item, str | os.PathLike):
            yield np.asarray(item), "array"
        elif (path := Path(item).expanduser().absolute()).is_dir():
            files, unread = find_files(path)
            if unread:
                message = f"left out {len(unread)} picture(s) of other formats, such as {unread[0]}"
                warnings.warn(message, stacklevel=4)
            if not files:
                raise ValueError(f"the folder {item} has no image files ({' '.join(READERS)})")
            yield from ((file, f"file {file.relative_to(path)}") for file in files)
        elif path.exists():
            yield path, f"file {path.name}"
        else:
            raise FileNotFoundError(f"there is no file or folder {item}")


def _count_flat(stack: Stack, luminance: str) -> int:
    """Read the images, which finds damage, and count those that are nearly all one extreme."""
    whole = stack.count * stack.height * stack.width <= _SCANNED_PIXELS
    total = 0
    for chunk in _chunks(stack, np.arange(stack.count) if whole else np.array([stack.count - 1])):
        rows = to_luminance(stack.read(chunk), luminance).reshape(len(chunk), -1)
        ends = rows.min(axis=1, keepdims=True), rows.max(axis=1, keepdims=True)
        at_end = np.maximum(*(np.count_nonzero(rows == end, axis=1) for end in ends))
        total += int(np.count_nonzero(at_end >= 0.9 * rows.shape[1]))
    return total


def read_image(
    path: PathLike,
    *,
    luminance: Luminance = "linear",
    key: str | None = None,
    axes: str | None = None,
) -> Image:
    """Read a file of one image as (height, width) float32, with the options of `load_images`."""
    images = load_images(path, luminance=luminance, key=key, axes=axes)
    if len(images) > 1:
        raise ValueError(f"{path} holds {len(images)} images: use load_images")
    return images[0]


def read_pixels(path: Path, choice: Choice) -> Array:
    """A file's (images, height, width, channels), in its own type."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder: give one file")
    if not path.is_file():
        raise FileNotFoundError(f"there is no file {path}")
    with _naming(path):
        return np.concatenate(
            [s.read(np.arange(s.count)) for s in open_file(path, Cache(0), choice)]
        )
