"""Numbering the places where a patch can lie, in all of the images or in a part of them.

Places lie in regions: boxes of frames, rows and columns. For pictures there is a region for each
file or array, and for blocks of frames one for each shot.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from natimg._data.geometry import Geometry
from natimg._data.image_set import ImageSet, sides_of_parts
from natimg._data.shots import shots_of
from natimg._utils.types import Array

Portion = Literal["all", "train", "held-out"]
_HELD_OUT_EVERY = 10
_MANY = 100  # images or shots, of which some can be held out whole


@dataclass(frozen=True)
class Places:
    corners: Array  # (regions, 3): the first place's image, row and column
    counts: Array  # (regions, 3): the number of places along each of those
    among: Portion = "all"  # the images that the first axis counts
    n_left_out: int = 0  # images that have no place in any part

    @property
    def total(self) -> int:
        return int(self.counts.prod(axis=1).sum())

    def locate(self, numbers: Array) -> tuple[Array, Array, Array]:
        """The first image, row and column of each place."""
        starts = np.cumsum([0, *self.counts.prod(axis=1)])
        region = np.searchsorted(starts, numbers, "right") - 1
        _, n_rows, n_columns = self.counts[region].T
        rank, offset = np.divmod(numbers - starts[region], n_rows * n_columns)
        row, column = np.divmod(offset, n_columns)
        first_rank, top, left = self.corners[region].T
        return _member_at(first_rank + rank, self.among), top + row, left + column


def why_left_out(patch: Geometry) -> str:
    """What images are if they have no place for it."""
    small = f"smaller than a {patch.rows} x {patch.columns} patch"
    return f"in shots of under {patch.frames} frames, or {small}" if patch.frames > 1 else small


def places_in(images: ImageSet, patch: Geometry, part: Portion) -> Places:
    sides = sides_of_parts(images)
    if not (sides >= patch.sides).all(axis=1).any():
        raise ValueError(f"all {len(images)} image(s) are {why_left_out(patch.gray_still)}")
    places = (_in_shots if patch.frames > 1 else _in_pictures)(images, sides, patch, part)
    if not places.total:
        few = "clips are too few and too short" if patch.frames > 1 else ""
        raise ValueError(f"the {few or 'images are too few and too small'} to have a {part} part")
    return places


def _in_pictures(images: ImageSet, sides: Array, patch: Geometry, part: Portion) -> Places:
    """Of many, every tenth is held out; of few, a strip at the end of each one's long side."""
    starts, fits = images._starts, (sides >= patch.sides).all(axis=1)
    corners, counts = np.zeros_like(sides), np.maximum(sides - patch.sides + 1, 0)
    long = np.arange(len(sides)), (sides[:, 1] >= sides[:, 0]).astype(int)
    ends = _held_out_ends(sides[long], patch.rows) * fits
    among: Portion = part if len(images) >= _MANY or not ends.any() else "all"
    if among != part:
        corners[long], counts[long] = _along(sides[long], ends, patch.rows, part)
    ranks = _count_before(starts, among)
    return Places(
        np.column_stack([ranks[:-1], corners]),
        np.column_stack([np.diff(ranks) * fits, counts]),
        among,
        n_left_out=int(np.diff(starts)[~fits].sum()),
    )


def _in_shots(images: ImageSet, sides: Array, patch: Geometry, part: Portion) -> Places:
    """Of many, every tenth is held out; of few, the last frames of each."""
    firsts, lengths = np.array([(shot.start, len(shot)) for shot in shots_of(images)]).T
    sides = sides[np.searchsorted(images._starts, firsts, "right") - 1]
    fits = (sides >= patch.sides).all(axis=1) & (lengths >= patch.frames)
    if not fits.any():
        raise ValueError(
            f"no clip has {patch.frames} frames without a cut; the longest has {lengths.max()}. "
            "A clip is a video, a stack, or a folder's numbered pictures of one size"
        )
    n_left_out = int(lengths[~fits].sum())
    firsts, lengths, sides = firsts[fits], lengths[fits], sides[fits]
    ends = _held_out_ends(lengths, patch.frames)
    if len(lengths) >= _MANY or not ends.any():
        ends = np.where(np.arange(len(lengths)) % _HELD_OUT_EVERY, 0, lengths)
    offsets, n_blocks = _along(lengths, ends, patch.frames, part)
    return Places(
        np.column_stack([firsts + offsets, np.zeros_like(sides)]),
        np.column_stack([n_blocks, sides - patch.sides + 1]),
        n_left_out=n_left_out,
    )


def _held_out_ends(lengths: Array, size: int) -> Array:
    """How much of each length to hold out: nothing, if too little would be left."""
    ends = np.maximum(size * 15 // 8, lengths // 9)
    return np.where(lengths - ends < size, 0, ends)


def _along(lengths: Array, ends: Array, size: int, part: Portion) -> tuple[Array, Array]:
    """The first place along an axis, and the number of places."""
    first = lengths - ends if part == "held-out" else np.zeros_like(lengths)
    stop = lengths - ends if part == "train" else lengths
    return first, np.maximum(stop - first - size + 1, 0)


def _count_before(image: Array, among: Portion) -> Array:
    """How many of the images before this one are among those."""
    held_out = (image + _HELD_OUT_EVERY - 1) // _HELD_OUT_EVERY
    return {"all": image, "held-out": held_out, "train": image - held_out}[among]


def _member_at(rank: Array, among: Portion) -> Array:
    """The reverse."""
    if among == "all":
        return rank
    if among == "held-out":
        return rank * _HELD_OUT_EVERY
    return rank + rank // (_HELD_OUT_EVERY - 1) + 1
