"""A layer's term of the log density: where it starts, and its form as curves and as splines."""

from dataclasses import replace

import numpy as np

import natcore
from natimg._utils.types import Array
from natimg.layers._linear import linear

N_KNOTS = 12
_KNOTS_QUANTILE = 0.999


def thresholds(outputs: Array, quantile: float, gain: float | None = None) -> natcore.Term:
    """Each unit counts above that quantile of its outputs. A `gain` is learned from that start."""
    biases = -np.quantile(outputs, quantile, axis=0).astype(outputs.dtype)
    if gain is None:
        return natcore.Term("threshold", biases[:, None])
    return natcore.Term("scaled threshold", np.column_stack([biases, np.full_like(biases, gain)]))


def curves(term: natcore.Term, t: Array) -> Array:
    """Each unit's phi at the points `t`, as (units, points)."""
    identity = linear(np.ones((1, 1)))
    column = np.asarray(t, np.float64)[:, None]
    values = []
    for row in term.coefficients.astype(np.float64):
        unit = replace(identity, term=replace(term, coefficients=row[None]))
        values.append(natcore.log_density(natcore.Stack([unit]), column))
    return np.stack(values)


def first_term(name: str, outputs: Array, quantile: float, gain: float) -> natcore.Term:
    """One of that name to train from. The last two arguments are those of `thresholds`."""
    n_units = outputs.shape[1]
    if name == "root":
        return natcore.Term("root", np.zeros((n_units, 0), outputs.dtype))
    if name == "log cosh":
        return natcore.Term("log cosh", np.full((n_units, 1), gain, outputs.dtype))
    if name == "log":
        return natcore.Term("log", np.full((n_units, 1), gain, outputs.dtype))
    if name == "spline":
        return _as_spline(thresholds(outputs, quantile, gain), outputs)[0]
    return thresholds(outputs, quantile, gain if name == "scaled threshold" else None)


def _as_spline(term: natcore.Term, outputs: Array) -> tuple[natcore.Term, float]:
    """Nearly the same curves, over the range of the outputs, and the constant that they lack."""
    low = min(float(np.quantile(outputs, 1 - _KNOTS_QUANTILE)), 0)
    spacing = (max(float(np.quantile(outputs, _KNOTS_QUANTILE)), 1e-3) - low) / N_KNOTS
    values = curves(term, low + np.arange(N_KNOTS + 1) * spacing)
    slopes = (np.diff(values) / spacing).astype(outputs.dtype)
    spline = natcore.Term("spline", slopes, knot_spacing=spacing, first_knot=low)
    return spline, float(values[:, 0].sum())


def with_splines(stack: natcore.Stack, x: Array) -> natcore.Stack:
    """Nearly the same density, with each term's knots over the range that `x` gives its units."""
    layers, constant = list(stack.layers), stack.constant
    for position, layer in enumerate(stack.layers):
        if layer.term is not None and layer.term.phi != "spline":
            outputs = natcore.forward(stack, x, layer.name).reshape(-1, layer.n_outputs)
            spline, offset = _as_spline(layer.term, outputs)
            layers[position] = replace(layer, term=spline)
            constant += offset * len(outputs) / len(x)  # it is lacking at each place
    return replace(stack, layers=layers, constant=constant)
