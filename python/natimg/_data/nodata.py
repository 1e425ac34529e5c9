"""Values that stand for "no data". Only a file's own tag or a masked array can say which do."""

import numpy as np

from natimg._io.image_stack import ImageStack
from natimg._utils.types import Array

# Light is not far below zero, and the brightest star or hot pixel still fits a 32-bit counter.
_POSSIBLE_BRIGHTNESS = -999, 1e10
ADVICE_FOR_SAMPLES = "leave out the samples that hold it"


def masked(pixels: Array, mark: float | None) -> np.ma.MaskedArray:
    """Also wherever they have a file's no-data value."""
    if mark is None:
        return np.ma.asarray(pixels)
    with np.errstate(over="ignore"):
        values = np.ma.getdata(pixels)
        return np.ma.masked_array(pixels, np.isnan(values) if np.isnan(mark) else values == mark)


def masked_by_page(pixels: Array, mask: Array) -> np.ma.MaskedArray:
    """Also wherever a TIFF's mask page is zero."""
    return np.ma.masked_array(pixels, np.broadcast_to(mask == 0, pixels.shape))


def read_masked(stack: ImageStack, mask: ImageStack | None, index: Array) -> Array:
    pixels = masked(stack.read(index), stack.metadata.no_data)
    return pixels if mask is None else masked_by_page(pixels, mask.read(index))


def known_values(values: Array) -> Array:
    """Those that are not masked, flat. NumPy's `compressed` takes eight more bytes for each."""
    data = np.ma.getdata(values)
    return data[~np.ma.getmaskarray(values)] if np.ma.is_masked(values) else data.ravel()


def check_no_marks(values: Array, advice: str) -> None:
    """Refuse finite values among which an undeclared mark, such as -9999, swamps all others."""
    values = known_values(values)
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
