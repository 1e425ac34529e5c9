"""Patches cut from images on demand."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from natimg._base.limits import MAX_PATCH_SIDE, check_choice, check_count, check_memory
from natimg._base.types import Array, Seed
from natimg._data.images import Image, ImageSet, luminance_of, sides_of_parts
from natimg._data.loading import Source, load_images

Portion = Literal["all", "train", "held-out"]
_HELD_OUT_EVERY = 10
_MANY_IMAGES = 100
READING = "way of reading files"  # in a fingerprint; the first release wrote none


def scramble(index: Array, seed: int) -> NDArray[np.int64]:
    """A random 63-bit number for each index, by SplitMix64, so that none need be stored."""
    z = index.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(seed % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        z = (z ^ (z >> np.uint64(shift))) * np.uint64(factor)
    return ((z ^ (z >> np.uint64(31))) >> np.uint64(1)).astype(np.int64)


def spread(index: Array, n: int, total: int, seed: int) -> NDArray[np.int64]:
    """Members of a sample of `n` from `total`: one at random from each of `n` equal stretches."""
    whole, rest = divmod(total, n)
    low, high = (i * whole + i * rest // n for i in (index, index + 1))
    return low + scramble(index, seed) % np.maximum(high - low, 1)


class PatchStream:
    """Patches as an (n, size, size) array that is never built. Index it, or give it to a model.

    They are spread evenly over all places in all images, in the images' order. None repeats, so
    there are fewer than `n` if the images have fewer places.

    Parameters
    ----------
    images : what `load_images` takes or returns
    n, size : int
    rng : int or Generator, optional
    mirror : bool
        Draw from the images' left-right mirror images as well.
    part : {"all", "train", "held-out"}
        The last two share no pixel. Of 100 images or more, every tenth is held out; of fewer, a
        strip at the end of each one's long side.
    """

    def __init__(
        self,
        images: Source | Sequence[Image],
        n: int,
        size: int,
        *,
        rng: Seed = None,
        mirror: bool = False,
        part: Portion = "all",
    ) -> None:
        check_count("the number of patches", n)
        check_count("the patch size", size, MAX_PATCH_SIDE)
        check_choice("part", part, ("all", "train", "held-out"))
        opened = images if isinstance(images, ImageSet) else load_images(images)
        self._n_wanted, self._size, self._part = int(n), size, part
        self._n_views = 2 if mirror else 1
        self._seed = int(np.random.default_rng(rng).integers(2**63))
        n_small = self._spread_over(opened)
        if part != "held-out":
            self._warn(n_small)

    def _spread_over(self, opened: ImageSet) -> int:
        """Number the places in these images, and return how many images are too small for any."""
        self._images, size, part = opened, self._size, self._part
        sides = sides_of_parts(opened)
        fits = sides.min(axis=1) >= size
        if not fits.any():
            raise ValueError(f"all {len(opened)} image(s) are smaller than a {size} x {size} patch")
        self._corner, self._places, self._by_image = _regions(sides, size, part, len(opened))
        counts = np.diff(self._count_before(opened._starts))
        self._starts = np.cumsum([0, *(counts * self._places.prod(axis=1) * fits)])
        self._total = int(self._starts[-1]) * self._n_views
        if not self._total:
            raise ValueError(f"the images are too few and too small to have a {part} part")
        self._n = min(self._n_wanted, self._total)
        return int(np.diff(opened._starts)[~fits].sum())

    def _warn(self, n_small: int) -> None:
        of = f"of {len(self._images)} image(s) are"
        if n_small:
            size = f"{self._size} x {self._size}"
            warnings.warn(f"{n_small} {of} smaller than a {size} patch: left out", stacklevel=3)
        if n_flat := sum(part.n_flat for part in self._images._parts):
            message = f"{n_flat} {of} flat or saturated; flat patches are not trained on"
            warnings.warn(message, stacklevel=3)

    def _count_before(self, image: Array) -> Array:
        """How many of the images before this one are in this part."""
        if not self._by_image:
            return image
        held_out = (image + _HELD_OUT_EVERY - 1) // _HELD_OUT_EVERY
        return held_out if self._part == "held-out" else image - held_out

    def _image_at(self, rank: Array) -> Array:
        if not self._by_image:
            return rank
        if self._part == "held-out":
            return rank * _HELD_OUT_EVERY
        return rank + rank // (_HELD_OUT_EVERY - 1) + 1

    @property
    def shape(self) -> tuple[int, int, int]:
        return self._n, self._size, self._size

    def __len__(self) -> int:
        return self._n

    def __repr__(self) -> str:
        return f"<{self._n:,} patches of {self._size} x {self._size} from {self._images!r}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def __getitem__(self, index: Any) -> NDArray[np.float32]:
        if isinstance(index, tuple) and len(index) == 2 and index[1] is Ellipsis:
            index = index[0]  # as scikit-learn asks for a fold
        if isinstance(index, slice):
            _check_room(len(range(self._n)[index]), self._size)
        at = np.arange(*index.indices(self._n)) if isinstance(index, slice) else np.asarray(index)
        if at.dtype.kind not in "iu" or isinstance(index, tuple) or at.ndim > 1:
            raise IndexError("a patch stream takes an integer, a slice or a list of integers")
        if at.size and not -self._n <= at.min() <= at.max() < self._n:
            raise IndexError(f"an index is outside the {self._n} patches")
        flat = at.astype(np.int64).ravel() % self._n
        patches = self._cut(spread(flat, self._n, self._total, self._seed))
        return patches if at.ndim else patches[0]

    def _cut(self, places: Array) -> NDArray[np.float32]:
        order = np.argsort(places, kind="stable")
        place, view = np.divmod(places[order], self._n_views)
        out = np.empty((len(place), self._size, self._size), np.float32)
        bounds = np.searchsorted(place, self._starts)
        for part in np.flatnonzero(np.diff(bounds)).tolist():
            n_rows, n_columns = self._places[part]
            local = place[bounds[part] : bounds[part + 1]] - self._starts[part]
            rank, offset = np.divmod(local, n_rows * n_columns)
            first = self._images._starts[part]
            image = self._image_at(self._count_before(first) + rank) - first
            row, column = np.divmod(offset, n_columns) + self._corner[part, :, None]
            for numbers, pixels in self._images._read(part, np.unique(image)):
                own = slice(*np.searchsorted(image, [numbers[0], numbers[-1] + 1]))
                windows = sliding_window_view(pixels, out.shape[1:], (1, 2))
                at = np.searchsorted(numbers, image[own]), row[own], column[own]
                out[order[bounds[part] :][own]] = windows[at]
        mirrored = order[view == 1]
        out[mirrored] = out[mirrored, :, ::-1]
        return out

    def _fingerprint(self) -> dict[str, Any]:
        return {
            **self._images._checksums(),
            READING: 2,
            "luminance": luminance_of(self._images),
            "mirror": self._n_views == 2,
            "choice of patches": [self._seed, self._part],
        }


def _check_room(n: int, size: int) -> None:
    check_memory(f"an array of {n:,} patches (a PatchStream needs none)", 4 * n * size**2)


def _regions(sides: Array, size: int, part: str, n_images: int) -> tuple[Array, Array, bool]:
    """Each stack's first place and number of places, and whether images are held out whole."""
    corner, places = np.zeros_like(sides), np.maximum(sides - size + 1, 0)
    long = np.arange(len(sides)), (sides[:, 1] >= sides[:, 0]).astype(int)
    strip = np.maximum(size * 15 // 8, sides[long] // 9)
    strip[(sides[long] - strip < size) | (sides.min(axis=1) < size)] = 0
    by_image = part != "all" and (n_images >= _MANY_IMAGES or not strip.any())
    if part == "train" and not by_image:
        places[long] -= strip
    elif part == "held-out" and not by_image:
        corner[long], places[long] = sides[long] - strip, np.maximum(strip - size + 1, 0)
    return corner, places, by_image


def sample_patches(
    images: Source | Sequence[Image],
    n: int,
    size: int,
    rng: Seed = None,
    *,
    mirror: bool = False,
    part: Portion = "all",
) -> NDArray[np.float32]:
    """Cut `n` patches in random order, as (n, size, size) float32.

    The options are those of `PatchStream`. Patches repeat only if the images have too few places.
    """
    rng = np.random.default_rng(rng)
    stream = PatchStream(images, n, size, rng=rng, mirror=mirror, part=part)
    _check_room(n, size)
    return stream[rng.permutation(n) % len(stream)]


def fingerprint_of(stream: PatchStream) -> dict[str, Any]:
    """What decides which patches it gives."""
    return stream._fingerprint()


def stream_luminance(stream: PatchStream) -> str:
    return luminance_of(stream._images)
