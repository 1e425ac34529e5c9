"""Which units of one fit come back in another."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from natimg._data.in_memory import as_numbers
from natimg._utils.types import Array
from natimg.analysis._numbers import ratio


class Matches(NamedTuple):
    """The result of `match_units`, which describes its fields."""

    first: Array
    second: Array
    correlation: Array
    nearest: Array


def match_units(first: Array, second: Array) -> Matches:
    """Pair the units of two layers one to one, so that their responses correlate most in sum.

    If both layers have negative responses, a unit also matches its own negative. A unit that never
    varies correlates with nothing.

    Parameters
    ----------
    first, second : (samples, units) arrays
        Two layers' responses to the same samples, such as ``model.transform(patches, layer=2)``.

    Returns
    -------
    first, second, correlation : (pairs,) arrays
        The indices of the two units and their correlation, starting with the most alike pair.
    nearest : (pairs,) array
        A level for chance: the first unit's largest correlation with another unit of its own layer.

    Examples
    --------
    >>> responses = np.random.default_rng(0).random((100, 3))
    >>> found = analysis.match_units(responses, responses[:, [2, 0, 1]])
    >>> sorted(zip(found.first.tolist(), found.second.tolist()))
    [(0, 1), (1, 2), (2, 0)]
    """
    first, second = as_numbers(first).astype(float), as_numbers(second).astype(float)
    if first.ndim != 2 or second.ndim != 2 or len(first) != len(second) or len(first) < 2:
        raise ValueError(
            "expected two layers' responses to the same samples, as (samples, units); "
            f"got shapes {first.shape} and {second.shape}"
        )
    if not (np.isfinite(first).all() and np.isfinite(second).all()):
        raise ValueError("the responses hold NaN or infinite values")
    own, other = _standardized(first), _standardized(second)
    between, within = own.T @ other, own.T @ own
    if first.min() < 0 and second.min() < 0:
        between, within = np.abs(between), np.abs(within)
    np.fill_diagonal(within, 0)
    rows, columns = linear_sum_assignment(between, maximize=True)
    order = np.argsort(-between[rows, columns], kind="stable")
    rows, columns = rows[order], columns[order]
    return Matches(rows, columns, between[rows, columns], within[rows].max(axis=1))


def _standardized(responses: Array) -> Array:
    deviations = (responses - responses.mean(axis=0)) * (np.ptp(responses, axis=0) > 0)
    return np.nan_to_num(ratio(deviations, np.linalg.norm(deviations, axis=0)))
