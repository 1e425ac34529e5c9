"""A block's nonlinearities as curves, and as splines that can be learned."""

import numpy as np

import natcore
from natimg._base.types import Array

N_KNOTS = 12


def curves(block: natcore.Block, t: Array) -> Array:
    """Each unit's phi at the points `t`, as (units, points)."""
    one, column = np.ones((1, 1)), np.asarray(t, np.float64)[:, None]
    units = (
        natcore.Block(one, None, block.phi, row[None], knot_spacing=block.knot_spacing)
        for row in block.coefficients
    )
    return np.stack([natcore.log_density(unit, column) for unit in units])


def as_spline(block: natcore.Block, samples: Array) -> natcore.Block:
    """Nearly the same density, with knots over the range that the samples' outputs cover."""
    if block.phi == "spline":
        return block
    spacing = max(float(np.quantile(natcore.activations(block, samples), 0.999)), 1e-3) / N_KNOTS
    values = curves(block, np.arange(N_KNOTS + 1) * spacing)
    return natcore.Block(
        block.filters,
        block.pooling,
        "spline",
        np.diff(values) / spacing,
        block.constant + float(values[:, 0].sum()),
        knot_spacing=spacing,
    )
