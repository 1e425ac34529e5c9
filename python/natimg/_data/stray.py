"""Values that are no part of a picture: marks for "no data" such as -9999 or -3.4e38."""

import numpy as np

from natimg._base.types import Array

_SMALLEST_MARK = 999
_GAP = 1000  # times the reach of the other values
_OVERWHELMING = 1e9  # nothing can be learned beside such a value
_MOST_SAMPLED = 100_000


def find_stray(values: Array) -> Array | None:
    """Where finite `values` are large, and lie beyond a wide gap from the rest. None if nowhere."""
    low, high = float(values.min()), float(values.max())
    if max(-low, high) < _SMALLEST_MARK:
        return None
    # Each value has one vote, since a mark may cover most of the image. An odd step visits
    # every column of the usual widths.
    step = values.size // _MOST_SAMPLED | 1
    distinct = np.unique(values.flat[::step]).astype(np.float64)
    centre = distinct[np.argsort(np.abs(distinct))[(len(distinct) - 1) // 2]]
    with np.errstate(over="ignore"):
        distances = np.sort(np.abs(distinct - centre))[len(distinct) // 2 :]
        gaps = np.flatnonzero(distances[1:] > _GAP * distances[:-1])
        reach = _GAP * distances[gaps[0] if len(gaps) else -1]
    reach = max(reach, _SMALLEST_MARK / 2)
    if len(distinct) < 3 or centre - reach <= low <= high <= centre + reach:
        return None
    return (values < centre - reach) | (values > centre + reach)


def check_no_stray(samples: Array, *, by_column: bool = False) -> None:
    """Refuse to learn from samples whose statistics a mark would swamp.

    `by_column` is for vectors whose columns may each have their own units.
    """
    stray = find_stray(samples)
    if stray is not None and by_column:
        for column in samples.T:
            check_no_stray(column)
    elif stray is not None and abs(float(mark := example(samples, stray))) >= _OVERWHELMING:
        raise ValueError(
            f"the samples hold {mark:g}, far beyond their other values: if it marks missing "
            "data, crop those places out or fill them in"
        )


def example(values: Array, stray: Array) -> float:
    marks = values[stray].astype(np.float64)
    return float(marks[np.abs(marks).argmax()])
