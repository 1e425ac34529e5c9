"""Bringing samples into a model's float type, without losing what the model responds to."""

from typing import Any, NamedTuple

import numpy as np

from natimg._utils.types import Array

_LARGEST_OFFSET = 1024  # times a sample's spread; more would cost float32 half of its digits
ROUNDING = 1e-12  # a spread this far below the values is float64's own error
_USUAL_SIZES = 1e-25, 1e25


class Invariances(NamedTuple):
    """What may be changed in each sample, since the model does not respond to it."""

    offset: bool = False
    scale: bool = False


NO_INVARIANCES = Invariances()


def in_unit_range(pixels: Array) -> Array:
    """uint8 and uint16 as float32 from 0 to 1, and any other type as it is."""
    if pixels.dtype.kind == "u" and pixels.itemsize <= 2:
        return pixels / np.float32(np.iinfo(pixels.dtype).max)
    return pixels


def narrowed(stored: Array, dtype: np.dtype[Any], invariances: Invariances) -> tuple[Array, Array]:
    """The rows in `dtype`, and the numbers of those that are not finite in it.

    uint8 and uint16 are scaled to run from 0 to 1.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        rows = np.ascontiguousarray(stored, dtype)
        if stored.dtype.kind != "f" and stored.itemsize <= 2:
            if stored.dtype.kind == "u":
                rows /= np.iinfo(stored.dtype).max
            return rows, np.empty(0, int)
        # NaN, infinity and extreme scales show in a sum, which is quicker than testing each value.
        sums = np.abs(np.einsum("ij->i", rows))
        suspect = ~((sums > _USUAL_SIZES[0]) & (sums < _USUAL_SIZES[1]))
        if invariances.offset and not np.can_cast(stored.dtype, dtype):
            suspect |= _LARGEST_OFFSET * np.ptp(rows, axis=1) < np.abs(rows[:, 0])
        numbers = np.flatnonzero(suspect)
        if not len(numbers):
            return rows, numbers
        if any(invariances):
            rows = rows.copy() if np.may_share_memory(rows, stored) else rows
            rows[numbers] = _tamed(stored[numbers], invariances)
    return rows, numbers[~np.isfinite(rows[numbers]).all(axis=1)]


def _tamed(rows: Array, invariances: Invariances) -> Array:
    rows = rows.astype(np.float64)
    size = np.abs(rows).max(axis=1, keepdims=True)
    if invariances.scale:
        is_extreme = (size < _USUAL_SIZES[0]) | (size > _USUAL_SIZES[1])
        exponent = np.where(is_extreme, np.frexp(size)[1], 0)
        rows, size = np.ldexp(rows, -exponent), np.ldexp(size, -exponent)
    if invariances.offset:
        spread = np.ptp(rows, axis=1, keepdims=True)
        is_offset = (ROUNDING * size < spread) & (_LARGEST_OFFSET * spread < size)
        rows -= np.where(is_offset, rows[:, :1], 0)
    return rows
