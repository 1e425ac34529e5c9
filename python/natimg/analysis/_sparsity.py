"""How often units are active, and how sparse their outputs are."""

from typing import Any, NamedTuple

import numpy as np

from natimg._base.limits import check_kind
from natimg._base.types import Array
from natimg._models.layered import LayeredModel
from natimg._models.three_layer import ThreeLayerModel
from natimg.analysis._subject import ratio


class Measured(NamedTuple):
    """Along the last axis, `lifetime` has an entry a unit, and `population` one an input."""

    lifetime: Array
    population: Array


def activity(model: ThreeLayerModel, patches: Any) -> dict[str, Measured]:
    """The shares of outputs above threshold, for "L2" and "L3"."""
    check_kind(model, ThreeLayerModel)
    responses = model.responses(patches)
    above = {"L2": responses.y2 > -model.bias2_, "L3": responses.y3 > -model.bias3_}
    return {name: Measured(on.mean(axis=0), on.mean(axis=1)) for name, on in above.items()}


def sparsity_indices(values: Array) -> Array:
    """S1 (Gini), S2 and S3 of each row of non-negative values, as (3, rows); NaN for zeros."""
    ranked = np.sort(np.atleast_2d(values), axis=-1).astype(np.float64)
    if ranked.min() < 0:
        raise ValueError("sparsity indices are defined for values that are not negative")
    m = ranked.shape[-1]
    gini = 1 - 2 * ratio(ranked @ (1 - (np.arange(m) + 0.5) / m), ranked.sum(axis=-1))
    evenness = ratio(ranked.mean(axis=-1), np.sqrt(np.vecdot(ranked, ranked) / m))
    return np.array([gini, 1 - evenness**2, 1 - evenness])


def sparsity(model: LayeredModel, patches: Any) -> dict[str, Measured]:
    """S1 to S3 for "L1", "sq", "pool", "L2" and "L3", if there is one.

    As in the paper, layer 1 is each filter and its negative, half-wave rectified.
    """
    responses = model.responses(patches)
    first = np.maximum(np.hstack([responses.y1, -responses.y1]), 0)
    outputs = {"L1": first, "sq": first**2, "pool": np.expm1(responses.y2), "L2": responses.y2}
    if isinstance(model, ThreeLayerModel):
        outputs["L3"] = responses.y3
    return {
        name: Measured(sparsity_indices(y.T), sparsity_indices(y)) for name, y in outputs.items()
    }
