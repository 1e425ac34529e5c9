"""A layer's term of the log density: where it starts, and its form as curves and as splines."""

from dataclasses import replace

import numpy as np

import natcore
from natimg._base.types import Array
from natimg._layers.linear import linear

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


def with_splines(stack: natcore.Stack, x: Array) -> natcore.Stack:
    """Nearly the same density, with each term's knots over the range that `x` gives its units."""
    layers, constant = list(stack.layers), stack.constant
    for position, layer in enumerate(stack.layers):
        if layer.term is None or layer.term.phi == "spline":
            continue
        outputs = natcore.forward(stack, x, layer.name)
        spacing = max(float(np.quantile(outputs, _KNOTS_QUANTILE)), 1e-3) / N_KNOTS
        values = curves(layer.term, np.arange(N_KNOTS + 1) * spacing)
        slopes = (np.diff(values) / spacing).astype(stack.dtype)
        layers[position] = replace(layer, term=natcore.Term("spline", slopes, knot_spacing=spacing))
        constant += float(values[:, 0].sum())
    return replace(stack, layers=layers, constant=constant)
