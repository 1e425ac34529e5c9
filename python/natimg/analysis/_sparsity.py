"""How often units are active, and how sparse their outputs are."""

from typing import Any, NamedTuple

import numpy as np

from natimg._data.in_memory import as_numbers
from natimg._models.energy_model import EnergyModel
from natimg._utils.types import Array
from natimg.analysis._layers import depth_of, has_pools, is_signed, numbered, thresholds_of
from natimg.analysis._numbers import ratio


class Measured(NamedTuple):
    """Along the last axis, `lifetime` has an entry a unit, and `population` one an input."""

    lifetime: Array
    population: Array


def activity(model: EnergyModel, patches: Any) -> dict[str, Measured]:
    """The shares of outputs that are above their units' thresholds.

    Parameters
    ----------
    model : fitted model of patches
        It must have a layer whose term is a threshold.
    patches : array

    Returns
    -------
    dict of named tuples
        The keys are "L2", "L3" and so on. `lifetime` has each unit's share of the patches, and
        `population` each patch's share of the units.

    Examples
    --------
    >>> analysis.activity(model, patches)["L3"].lifetime.shape
    (50,)
    """
    if not thresholds_of(model):
        raise ValueError(
            "this model's units have no thresholds: "
            "this needs a ThreeLayerModel, or a layer whose term is a threshold"
        )
    return activity_in(model, numbered(model).responses(patches))


def activity_in(model: EnergyModel, responses: Any) -> dict[str, Measured]:
    measured = {}
    for number, levels in thresholds_of(model).items():
        above = getattr(responses, f"y{number}") > levels
        measured[f"L{number}"] = Measured(above.mean(axis=0), above.mean(axis=1))
    return measured


def sparsity_indices(values: Array) -> Array:
    """Three indices of sparsity, which are 0 for equal values and near 1 for very sparse ones.

    S1 is the Gini index. With r as the mean over the root mean square, S2 is ``1 - r**2`` and S3 is
    ``1 - r``.

    Parameters
    ----------
    values : (rows, n) array
        They must not be negative.

    Returns
    -------
    (3, rows) array
        S1, S2 and S3 of each row, which are NaN for a row of zeros.

    Examples
    --------
    >>> analysis.sparsity_indices(np.array([[1.0, 1, 1, 1], [0, 0, 0, 1]]))[0].round(2).tolist()
    [0.0, 0.75]
    """
    ranked = np.sort(np.atleast_2d(as_numbers(values)), axis=-1).astype(np.float64)
    if ranked.min() < 0:
        raise ValueError("sparsity indices are defined for values that are not negative")
    m = ranked.shape[-1]
    gini = 1 - 2 * ratio(ranked @ (1 - (np.arange(m) + 0.5) / m), ranked.sum(axis=-1))
    evenness = ratio(ranked.mean(axis=-1), np.sqrt(np.vecdot(ranked, ranked) / m))
    return np.array([gini, 1 - evenness**2, 1 - evenness])


def sparsity(model: EnergyModel, patches: Any) -> dict[str, Measured]:
    """The three `sparsity_indices` of each layer's outputs.

    As in the paper, layer 1 is each filter and its negative, half-wave rectified.

    Parameters
    ----------
    model : fitted model of patches
    patches : array

    Returns
    -------
    dict of named tuples
        The keys are "L1", "sq" (its squares), "pool" (their weighted sums), "L2", and then "L3" and
        so on to the top. `lifetime` is (3, units), and `population` is (3, patches).

    Examples
    --------
    >>> analysis.sparsity(model, patches)["L2"].lifetime.shape
    (3, 100)
    """
    return sparsity_in(model, numbered(model).responses(patches))


def sparsity_in(model: EnergyModel, responses: Any) -> dict[str, Measured]:
    outputs = {}
    for number in range(1, depth_of(model) + 1):
        own = getattr(responses, f"y{number}")
        if is_signed(model, number):
            own = np.maximum(np.hstack([own, -own]), 0)
        outputs[f"L{number}"] = own
        if number == 1 and has_pools(model):
            outputs |= {"sq": own**2, "pool": np.expm1(responses.y2)}
    return {
        name: Measured(sparsity_indices(y.T), sparsity_indices(y)) for name, y in outputs.items()
    }
