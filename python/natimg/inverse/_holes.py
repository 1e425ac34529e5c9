"""Boxes around a mask's holes, so that the work of filling them follows their size."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import binary_dilation, find_objects, label

from natimg._utils.types import Array

Box = tuple[slice, ...]
_CELL = 32  # pixels; one cell all round a hole is about what the prior can see of it
_SPARSE = 0.4  # share of a box's cells near a hole, below which it is cut in two
_FEWEST_CELLS = 8  # along a box that is cut


class Region(NamedTuple):
    own: Box  # whose holes are filled
    seen: Box  # with their surroundings

    @property
    def own_within_seen(self) -> Box:
        return tuple(
            slice(own.start - seen.start, own.stop - seen.start)
            for own, seen in zip(self.own, self.seen)
        )


def regions_of(holes: Array) -> Iterator[Region]:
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
    if is_sparse and (end - first)[axis] >= _FEWEST_CELLS:
        is_before = cells[:, axis] < (first + end)[axis] // 2
        yield from _around(cells[is_before], near)
        yield from _around(cells[~is_before], near)
        return
    own = tuple(map(slice, _CELL * first, _CELL * end))
    yield Region(own, tuple(map(slice, _CELL * np.maximum(first - 1, 0), _CELL * (end + 1))))
