"""Writing a .npy file a piece at a time, so that the array is never in memory."""

from collections.abc import Sequence
from math import prod
from typing import Any, BinaryIO

import numpy as np

from natimg._utils.types import Array


def start_array(file: BinaryIO, shape: Sequence[int], dtype: np.dtype[Any]) -> int:
    """Write the header, and return where the values start."""
    header = {"descr": dtype.str, "fortran_order": False, "shape": tuple(map(int, shape))}
    np.lib.format.write_array_header_1_0(file, header)
    return file.tell()


def write_box(
    file: BinaryIO, start: int, shape: Sequence[int], corner: Sequence[int], box: Array
) -> None:
    """Put `box` at that corner of an array of `shape`, whose values begin at byte `start`."""
    steps = [box.itemsize * prod(shape[axis + 1 :]) for axis in range(box.ndim)]
    first = start + sum(index * step for index, step in zip(corner, steps))
    # From the last axis that the box does not fill, its values lie together in the file.
    n_outer = max((axis for axis in range(box.ndim) if box.shape[axis] < shape[axis]), default=0)
    offsets = np.tensordot(steps[:n_outer], np.indices(box.shape[:n_outer]), 1).astype(np.int64)
    runs = np.ascontiguousarray(box).reshape(offsets.size, -1)
    for offset, run in zip(offsets.ravel().tolist(), runs):
        file.seek(first + offset)
        file.write(run.data)
