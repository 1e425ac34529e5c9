"""Patches cut from images on demand."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from natimg._data.geometry import Geometry
from natimg._data.image_set import Image, ImageSet, read_images
from natimg._data.loading import Source, load_images
from natimg._data.places import Portion, places_in, why_left_out
from natimg._utils.limits import (
    MAX_FEATURES,
    MAX_PATCH_SIDE,
    check_choice,
    check_count,
    check_memory,
)
from natimg._utils.types import Array, Seed

READING = "way of reading files"  # in a fingerprint; the first release wrote none

_MOST_DRAWS = 1000  # for one patch that is clear of no-data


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


def check_patch_size(size: int, frames: int, channels: int) -> None:
    check_count("the patch size", size, MAX_PATCH_SIDE)
    check_count("the number of frames", frames)
    patch = Geometry(frames=frames, rows=size, columns=size, channels=channels)
    if patch.size > MAX_FEATURES:
        raise ValueError(
            f"a patch of {patch} has {patch.size:,} values, and the limit is {MAX_FEATURES:,}"
        )


class PatchStream:
    """Patches as an (n, size, size) array that is never built. Index it, or give it to a model.

    They are spread evenly over all places in all images, in the images' order. None repeats, so
    there are fewer than `n` if the images have fewer places. The exception is a place that holds
    no-data: a random other one stands in for it.

    Parameters
    ----------
    images : what `load_images` takes or returns
    n, size : int
        The number of patches, and the side of each in pixels.
    rng : int or Generator, optional
    mirror : bool
        Draw from the images' left-right mirror images as well.
    part : {"all", "train", "held-out"}
        The last two share no pixel. Of 100 images or more, every tenth is held out; of fewer, a
        strip at the end of each one's long side. Blocks of frames share no frame: of 100 shots or
        more, every tenth is held out; of fewer, the end of each.
    color : bool
        Read files and arrays in color. Images that `load_images` opened are taken as they are.
        In color, the patches are (n, size, size, channels).
    frames : int
        Cut blocks of that many frames, as (n, frames, size, size). None spans two clips, or a cut
        between scenes. A clip is a video, a stack, or a folder's numbered pictures of one size.

    Attributes
    ----------
    shape : tuple of int
        The shape of the array of all its patches.

    Examples
    --------
    >>> stream = natimg.PatchStream([photo], 100_000, 16, rng=0, part="train")
    >>> stream.shape, stream[:5].shape
    ((100000, 16, 16), (5, 16, 16))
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
        color: bool = False,
        frames: int = 1,
    ) -> None:
        check_count("the number of patches", n)
        check_patch_size(size, frames, channels=1)
        check_choice("part", part, ("all", "train", "held-out"))
        if not isinstance(images, ImageSet):
            images = load_images(images, color=color, video=frames > 1)
        if color and images._channels == 1:
            raise ValueError("these images were opened as gray: pass color=True to load_images")
        check_patch_size(size, frames, images._channels)
        self._geometry = Geometry(
            frames=int(frames), rows=int(size), columns=int(size), channels=images._channels
        )
        self._n_wanted, self._part = int(n), part
        self._n_views = 2 if mirror else 1
        self._seed = int(np.random.default_rng(rng).integers(2**63))
        self._spread_over(images)
        self[0]  # so that images with too much no-data fail now, and quickly
        if part != "held-out":
            self._warn()

    def _spread_over(self, images: ImageSet) -> None:
        self._images = images
        self._places = places_in(images, self._geometry, self._part)
        self._total = self._places.total * self._n_views
        self._n = min(self._n_wanted, self._total)

    def _warn(self) -> None:
        of, patch = f"of {len(self._images)} image(s) are", self._geometry
        if n_left_out := self._places.n_left_out:
            warnings.warn(f"{n_left_out} {of} {why_left_out(patch)}: left out", stacklevel=3)
        if n_flat := sum(part.n_flat for part in self._images._parts):
            message = f"{n_flat} {of} flat or saturated; flat patches are not trained on"
            warnings.warn(message, stacklevel=3)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._n, *self._geometry.shape

    def __len__(self) -> int:
        return self._n

    def __repr__(self) -> str:
        size = " x ".join(map(str, self._geometry.shape))
        return f"<{self._n:,} patches of {size} from {self._images!r}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def __getitem__(self, index: Any) -> NDArray[np.float32]:
        if isinstance(index, tuple) and len(index) == 2 and index[1] is Ellipsis:
            index = index[0]  # as scikit-learn asks for a fold
        if isinstance(index, slice):
            _check_room(len(range(self._n)[index]), self._geometry)
        at = np.arange(*index.indices(self._n)) if isinstance(index, slice) else np.asarray(index)
        if at.dtype.kind not in "iu" or isinstance(index, tuple) or at.ndim > 1:
            raise IndexError("a patch stream takes an integer, a slice or a list of integers")
        if at.size and not -self._n <= at.min() <= at.max() < self._n:
            raise IndexError(f"an index is outside the {self._n} patches")
        flat = at.astype(np.int64).ravel() % self._n
        patches = self._cut_clear_of_no_data(spread(flat, self._n, self._total, self._seed))
        return patches if at.ndim else patches[0]

    def _cut_clear_of_no_data(self, places: Array) -> NDArray[np.float32]:
        patches = self._cut(places)
        values = patches.reshape(len(places), self._geometry.size)
        unclear = np.flatnonzero(np.isnan(values.max(axis=1)))
        for draw in range(_MOST_DRAWS):
            if not len(unclear):
                return patches
            patches[unclear] = self._cut(scramble(places[unclear], self._seed + draw) % self._total)
            unclear = unclear[np.isnan(values[unclear].max(axis=1))]
        raise ValueError(
            f"nearly every patch of {self._geometry} (part={self._part!r}) holds no-data: "
            "crop the images to their data, or fill the gaps in with inpaint"
        )

    def _cut(self, places: Array) -> NDArray[np.float32]:
        """Each image is read once, for all the patches and frames that need it."""
        patch = self._geometry
        place, view = np.divmod(places, self._n_views)
        first_image, row, column = self._places.locate(place)
        image = (first_image[:, None] + np.arange(patch.frames)).ravel()
        order = np.argsort(image, kind="stable")
        image = image[order]
        row, column = row[order // patch.frames], column[order // patch.frames]
        out = np.empty((len(image), patch.rows, patch.columns, patch.channels), np.float32)
        for numbers, pixels in read_images(self._images, np.unique(image)):
            own = slice(*np.searchsorted(image, [numbers[0], numbers[-1] + 1]))
            windows = sliding_window_view(pixels, out.shape[1:], (1, 2, 3))[:, :, :, 0]
            out[order[own]] = windows[np.searchsorted(numbers, image[own]), row[own], column[own]]
        out = patch.unfold(out)
        out[view == 1] = out[view == 1, :, :, ::-1]
        return out.reshape(-1, *patch.shape)


def _check_room(n: int, patch: Geometry) -> None:
    check_memory(f"an array of {n:,} patches (a PatchStream needs none)", 4 * n * patch.size)


def sample_patches(
    images: Source | Sequence[Image],
    n: int,
    size: int,
    rng: Seed = None,
    *,
    mirror: bool = False,
    part: Portion = "all",
    color: bool = False,
    frames: int = 1,
) -> NDArray[np.float32]:
    """Cut square patches from images, in random order.

    Parameters
    ----------
    images, n, size, rng, mirror, part, color, frames
        As in `PatchStream`. Patches repeat only if the images have too few places.

    Returns
    -------
    (n, size, size) float32 array
        Color adds a last axis of channels, and `frames` an axis after the first.

    Examples
    --------
    >>> natimg.sample_patches([skimage.data.coffee()], 50, 16, rng=0, color=True).shape
    (50, 16, 16, 3)
    """
    rng = np.random.default_rng(rng)
    stream = PatchStream(
        images, n, size, rng=rng, mirror=mirror, part=part, color=color, frames=frames
    )
    _check_room(n, stream._geometry)
    return stream[rng.permutation(n) % len(stream)]


def fingerprint_of(stream: PatchStream) -> dict[str, Any]:
    """What decides which patches it gives."""
    luminance, shrink_to = stream._images._reading
    return {
        **stream._images._checksums(),
        **({"shrink_to": shrink_to} if shrink_to else {}),
        READING: 3,
        "luminance": luminance,
        "mirror": stream._n_views == 2,
        "choice of patches": [stream._seed, stream._part],
    }
