"""Following a Python function by a spline, which the kernels can run and a file can hold."""

from dataclasses import dataclass, replace

import numpy as np

import natcore
from natcore._stack import MAX_KNOTS
from natimg._utils.types import Array
from natimg.layers._layer import TermFunction
from natimg.layers._terms import curves

# Errors are shares of the range of the function's values over the data.
GOOD_ERROR, WORST_ERROR = 2e-4, 1e-2
_SLOPE_COUNTS = (12, 20, 32, 48, 80, MAX_KNOTS)  # each slope costs time in every pass
_MARGIN = 1.5  # outputs grow in training, and other data reach further
_MARGIN_WEIGHT = 0.1
_N_POINTS = 1500


@dataclass(frozen=True, eq=False)
class Spline:
    """A fitted term as a function, which stands for the one that it was made from."""

    term: natcore.Term

    def __call__(self, outputs: Array) -> Array:
        first_unit = replace(self.term, coefficients=self.term.coefficients[:1])
        return curves(first_unit, np.ravel(outputs)).reshape(np.shape(outputs))


def tabulated(function: TermFunction, outputs: Array) -> natcore.Term:
    """The same spline for each unit, with few knots, over the range of (samples, units) outputs."""
    low, high = _range_of(outputs)
    for n_slopes in _SLOPE_COUNTS:
        term = _least_squares(function, low, high, n_slopes)
        error = spline_error(term, function, outputs)
        if error <= GOOD_ERROR:
            break
    if error > WORST_ERROR:
        raise ValueError(
            f"a spline cannot follow it from {low:.3g} to {high:.3g}, where the layer's outputs "
            f"lie: it misses by {error:.0%} of the function's range. Use a smoother function"
        )
    slopes = np.repeat(term.coefficients, outputs.shape[1], axis=0)
    return replace(term, coefficients=slopes.astype(outputs.dtype))


def spline_error(term: natcore.Term, function: TermFunction, outputs: Array) -> float:
    """The largest, over the range of the outputs. A constant is no error."""
    points = np.linspace(*_range_of(outputs), _N_POINTS)
    values = _values(function, points)
    if not np.isfinite(values).all():
        where = points[~np.isfinite(values)][0]
        raise ValueError(f"it is not finite at {where:.3g}, which the layer's outputs reach")
    if not np.ptp(values):
        raise ValueError(f"it is constant from {points[0]:.3g} to {points[-1]:.3g}")
    return float(np.ptp(Spline(term)(points) - values) / 2 / np.ptp(values))


def _range_of(outputs: Array) -> tuple[float, float]:
    return min(float(outputs.min()), 0), max(float(outputs.max()), 1e-3)


def _values(function: TermFunction, points: Array) -> Array:
    with np.errstate(all="ignore"):
        values = np.asarray(function(points.copy()))
    if values.shape != points.shape or values.dtype.kind not in "fiub":
        raise ValueError(
            f"it must give a real number for each value of an array, but for shape {points.shape} "
            f"it gave {values.dtype} of shape {values.shape}"
        )
    return values.astype(np.float64)


def _least_squares(function: TermFunction, low: float, high: float, n_slopes: int) -> natcore.Term:
    points = np.linspace(_MARGIN * low, _MARGIN * high, _N_POINTS)
    # The spline is straight up to its first knot, so that lies a step before the first point.
    spacing = float(np.ptp(points)) / (n_slopes - 1)
    basis = natcore.Term(
        "spline", np.eye(n_slopes), knot_spacing=spacing, first_knot=float(points[0]) - spacing
    )
    values = _values(function, points)
    is_finite = np.isfinite(values)
    weights = np.where((low <= points) & (points <= high), 1, _MARGIN_WEIGHT) * is_finite
    design = np.vstack([curves(basis, points), np.ones(_N_POINTS)]).T
    targets = np.where(is_finite, values, 0)
    solution = np.linalg.lstsq(design * weights[:, None], targets * weights)[0]
    return replace(basis, coefficients=solution[None, :n_slopes])
