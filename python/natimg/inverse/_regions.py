"""The parts of an image that are restored one at a time, so that memory stays bounded."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_dilation, find_objects, label

from natimg._utils.types import Array

Box = tuple[slice, ...]
SIDE = 768  # pixels of the result, at most, in a region's own part
MARGIN = 32  # pixels; about what the prior can see around a place
_CELL = MARGIN  # holes are found in squares of this side, and seen with one more all round
_SPARSE = 0.4  # share of a box's cells near a hole, below which it is cut in two
_FEWEST_CELLS = 8  # along a box that is cut


class Region(NamedTuple):
    own: Box  # where its result is kept
    seen: Box  # with the surroundings

    @property
    def own_within_seen(self) -> Box:
        return tuple(
            slice(own.start - seen.start, own.stop - seen.start)
            for own, seen in zip(self.own, self.seen)
        )

    def enlarged(self, factor: int) -> "Region":
        own, seen = (
            tuple(slice(factor * side.start, factor * side.stop) for side in box) for box in self
        )
        return Region(own, seen)


def grid_over(sides: tuple[int, ...], longest: int, margin: int) -> Iterator[Region]:
    """Regions of nearly equal size, which cover an image. They may pass its far edges."""
    along_axes = []
    for length in sides:
        n_regions = -(-length // longest)
        size = -(-length // n_regions)
        along_axes.append([slice(first, first + size) for first in range(0, length, size)])
    for own in product(*along_axes):
        seen = tuple(slice(max(side.start - margin, 0), side.stop + margin) for side in own)
        yield Region(own, seen)


def regions_around(holes: Array) -> Iterator[Region]:
    """They cover every hole. Their boxes may overlap, and may pass the image's far edges."""
    cells = holes
    for axis, length in enumerate(holes.shape):
        cells = np.logical_or.reduceat(cells, np.arange(0, length, _CELL), axis)
    near = binary_dilation(cells, np.ones((3, 3), bool))
    groups, _ = label(near)
    for number, box in enumerate(find_objects(groups), start=1):
        members = np.argwhere(cells[box] & (groups[box] == number))
        yield from _around(members + [side.start for side in box], near)


def _around(cells: Array, near: Array) -> Iterator[Region]:
    """`cells` has a row and a column for each one with a hole."""
    first, end = cells.min(axis=0), cells.max(axis=0) + 1
    axis = np.argmax(end - first)
    is_sparse = near[tuple(map(slice, first, end))].mean() < _SPARSE
    length = (end - first)[axis]
    if (is_sparse and length >= _FEWEST_CELLS) or length * _CELL > SIDE:
        is_before = cells[:, axis] < (first + end)[axis] // 2
        yield from _around(cells[is_before], near)
        yield from _around(cells[~is_before], near)
        return
    own = tuple(map(slice, _CELL * first, _CELL * end))
    yield Region(own, tuple(map(slice, _CELL * np.maximum(first - 1, 0), _CELL * (end + 1))))
