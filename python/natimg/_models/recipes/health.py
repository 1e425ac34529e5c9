"""Signs that a model has not learned."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from natimg._utils.types import Array

NEAR_CHANCE = 0.45
_COPY_COSINE = 0.99
_TOLERATED_SHARE = 0.2


def dead_units(outputs: Array) -> Array:
    """Those whose outputs, (samples, units), vary a hundred times less than is usual."""
    spreads = outputs.std(axis=0)
    return spreads <= max(0.01 * np.quantile(spreads, 0.75), 1e-4)


def overlaps(weights: Array) -> Array:
    """For each unit, the largest cosine between its weights and an earlier unit's."""
    directions = weights / np.maximum(np.linalg.norm(weights, axis=1, keepdims=True), 1e-30)
    return np.tril(directions @ directions.T, -1).max(axis=1)


def copied_units(weights: Array, cosine: float = _COPY_COSINE) -> Array:
    """Those whose weights point the way of an earlier unit's."""
    return overlaps(weights) > cosine


def problems_of(error: float | None, outputs: Array, weights: Array | None) -> list[str]:
    """What is wrong with a layer, in words."""
    problems = []
    if error is not None and error > NEAR_CHANCE:
        problems.append(f"its held-out error, {error:.2f}, is near chance")
    faults = {"dead": dead_units(outputs)}
    if weights is not None:
        faults["copies of others"] = copied_units(weights)
    for fault, units in faults.items():
        if units.mean() > _TOLERATED_SHARE:
            problems.append(f"{units.sum()} of its {len(units)} units are {fault}")
    return problems


def warn_if_unlearned(
    layer: str, error: float | None, outputs: Array, weights: Array | None
) -> None:
    if problems := problems_of(error, outputs, weights):
        warnings.warn(
            f"{layer} has not learned well: {'; '.join(problems)}. "
            "More data, more steps or fewer units may help.",
            ConvergenceWarning,
            stacklevel=5,
        )
