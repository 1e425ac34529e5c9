"""Images of one size that are read on demand, and the cache that their readers share."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache, cached

from natimg._io.bands import Bands
from natimg._utils.limits import check_image_size
from natimg._utils.types import Array


class ArrayForm(NamedTuple):
    """How images lay in an array. `axes` has a letter for each number of `shape`."""

    name: str | None
    shape: tuple[int, ...]
    axes: str
    attributes: dict[str, Any]


@dataclass(frozen=True)
class ImageMetadata:
    """What a file says besides its pixels, to be said again when they are written back."""

    profile: bytes | None = None
    dpi: tuple[float, float] | None = None
    exif: bytes | None = None
    delays_ms: tuple[float, ...] = ()  # how long an animation shows each frame
    n_plays: int = 0  # of an animation; 0 is forever
    jpeg_subsampling: int = 0  # Pillow's code for it; 0 is none
    lossy_webp: bool = False
    frame_channels: tuple[int, ...] = ()  # where the file stores its channels as frames
    no_data: float | None = None
    png_chunks: tuple[tuple[bytes, bytes], ...] = ()
    tiff_options: dict[str, Any] = field(default_factory=dict)
    imagej: dict[str, Any] | None = None  # its labels, ranges, color tables and drawings
    array: ArrayForm | None = None


class Frames(NamedTuple):
    """A stack in memory, as its file holds it: `pixels` is (n, height, width, bands)."""

    pixels: Array
    bands: Bands
    metadata: ImageMetadata


@dataclass(frozen=True)
class ImageStack:
    """`read` takes rising, distinct image numbers and gives upright (n, height, width, bands).

    It must be picklable: a `functools.partial` of a module's function, and no closure.
    """

    count: int
    height: int
    width: int
    bands: Bands
    read: Callable[[Array], Array]
    metadata: ImageMetadata = field(default_factory=ImageMetadata)
    linked_files: tuple[Path, ...] = ()  # where the pixels are, if not in the file that was opened
    is_film: bool = False  # so its frames are best read one after another
    times: Array | None = field(default=None, compare=False)  # of a film's frames, in any unit

    def __post_init__(self) -> None:
        check_image_size(self.height, self.width)

    def read_all(self) -> Frames:
        pixels = np.require(self.read(np.arange(self.count)), requirements="W")
        return Frames(pixels, self.bands, self.metadata)


class Cache:
    """Decoded files, up to a number of bytes. The two most recent stay whatever their size."""

    def __init__(self, capacity: float) -> None:
        self.capacity = capacity
        entries: Any = LRUCache(capacity, getsizeof=lambda array: min(array.nbytes, capacity / 2))
        # With the condition, threads that want one entry wait for the first to load it.
        remembering = cached(entries, key=lambda key, load: key, condition=threading.Condition())
        self._get = remembering(lambda key, load: load())
        self.for_thread = threading.local()  # where a reader may keep its place in a file

    def __reduce__(self) -> tuple[type, tuple[float]]:
        """A copy starts empty."""
        return Cache, (self.capacity,)

    def get(self, key: Hashable, load: Callable[[], Array]) -> Array:
        return self._get(key, load)


def select(load: Callable[[], Array], index: Array) -> Array:
    """The `read` of a stack that is decoded whole."""
    frames = load()
    return frames if len(index) == len(frames) else frames[index]
