"""Values that stand for "no data". Only a file's own tag or a masked array can say which do."""

import numpy as np

from natimg._base.types import Array
from natimg._data.stack import Stack

# Light is not far below zero, and the brightest star or hot pixel still fits a 32-bit counter.
_POSSIBLE_BRIGHTNESS = -999, 1e10
ADVICE_FOR_SAMPLES = "leave out the samples that hold it"


def read_masked(stack: Stack, mask: Stack | None, index: Array) -> Array:
    """`stack.read`, masked where it has its file's no-data value, and where `mask` is zero."""
    pixels, mark = stack.read(index), stack.notes.no_data
    missing = np.zeros(pixels.shape, bool)
    if mask is not None:
        missing |= mask.read(index) == 0
    if mark is not None:
        with np.errstate(over="ignore"):
            missing |= np.isnan(pixels) if np.isnan(mark) else pixels == mark
    return np.ma.masked_array(pixels, missing)


def check_no_marks(values: Array, advice: str) -> None:
    """Refuse finite values among which an undeclared mark, such as -9999, swamps all others."""
    values = np.ma.compressed(values)
    mark = max(values.min(initial=0), values.max(initial=0), key=lambda end: abs(float(end)))
    if _POSSIBLE_BRIGHTNESS[0] < float(mark) < _POSSIBLE_BRIGHTNESS[1]:
        return
    others = values[values != mark]
    low, high = (float(others.min()), float(others.max())) if others.size else (0, 0)
    gap = max(low - float(mark), float(mark) - high)
    share = 1 - others.size / values.size
    # The mark's own root-mean-square contribution, against the whole range of the others.
    if 0 < high - low < gap * share**0.5:
        raise ValueError(
            f"the value {mark:g} lies far from all the others ({low:g} to {high:g}), and would "
            f"swamp the result. If it marks missing data, {advice}"
        )
