"""Angles, and arithmetic that gives NaN for dead units."""

from collections.abc import Callable
from typing import Any

import numpy as np

from natimg._utils.types import Array

ANGLE_BINS = np.arange(0, 91, 15)


def angle_between(a: Any, b: Any) -> Array:
    """From 0 to 90 degrees."""
    return np.abs((np.asarray(a) - b + 90) % 180 - 90)


def correlation(a: Array, b: Array) -> Array:
    """Of each column of `a` with the same one of `b`; NaN where one does not vary."""
    a = a - a.mean(axis=0, dtype=float)
    b = b - b.mean(axis=0, dtype=float)
    norms = np.sqrt((a * a).sum(axis=0) * (b * b).sum(axis=0))
    return ratio((a * b).sum(axis=0), norms)


def ratio(top: Any, bottom: Any) -> Array:
    """NaN where the divisor is zero, as it is for dead units."""
    top, bottom = np.broadcast_arrays(top, bottom)
    return np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom != 0)


def known(values: Array) -> Array:
    return values[np.isfinite(values)]


def over_known(statistic: Callable[[Array], Any], values: Array) -> float:
    """A statistic of the values that are not NaN."""
    values = known(values)
    return float(statistic(values)) if len(values) else np.nan
