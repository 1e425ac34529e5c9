"""What the second layer pools."""

from typing import Any, NamedTuple

import numpy as np

from natimg._models.energy_model import EnergyModel
from natimg._models.recipes.health import dead_units
from natimg._utils.types import Array, Seed
from natimg.analysis._gabor_fits import GaborFits
from natimg.analysis._layers import numbered, pooling_weights
from natimg.analysis._numbers import angle_between, correlation, ratio

_ZERO = 1e-9  # of a unit's largest weight
_SELECTED = 1e-4


def pooling_zero(model: EnergyModel) -> float:
    """The share of pooling weights that are below a billionth of their unit's largest.

    Parameters
    ----------
    model : fitted model of patches
        Its layer 1 must be `Linear`, and its layer 2 `Pool`.

    Returns
    -------
    float

    Examples
    --------
    >>> round(analysis.pooling_zero(model), 2)
    0.97
    """
    weights = pooling_weights(model)
    return float(np.mean(weights <= _ZERO * weights.max(axis=1, keepdims=True)))


class MaxCorrelation(NamedTuple):
    """The result of `max_correlation`, which describes its fields."""

    learned: Array
    random: Array


def max_correlation(model: EnergyModel, patches: Any, rng: Seed = 0) -> MaxCorrelation:
    """Each pool's correlation with the largest magnitude among the filters that it pools.

    Those filters have a weight above 0.0001 of the pool's largest.

    Parameters
    ----------
    model
        As in `pooling_zero`.
    patches : array
    rng : int or Generator

    Returns
    -------
    learned, random : (pools,) arrays
        The correlations with the pool's own weights, and with a baseline of uniform random weights
        that have the same sum. Both are with the same maximum. Dead units get NaN.

    Examples
    --------
    >>> found = analysis.max_correlation(model, patches)
    >>> found.learned.shape, bool(np.median(found.learned) > np.median(found.random))
    ((100,), True)
    """
    return max_correlation_in(pooling_weights(model), numbered(model).responses(patches), rng)


def max_correlation_in(weights: Array, responses: Any, rng: Seed = 0) -> MaxCorrelation:
    largest = largest_pooled(weights, np.abs(responses.y1))
    largest[:, dead_units(responses.y2)] = 0
    random = np.random.default_rng(rng).random(weights.shape)
    random *= weights.sum(axis=1, keepdims=True) / random.sum(axis=1, keepdims=True)
    baseline = np.log1p(responses.y1**2 @ random.T)
    return MaxCorrelation(correlation(responses.y2, largest), correlation(baseline, largest))


def largest_pooled(weights: Array, inputs: Array) -> Array:
    """Each unit's largest input among those that it pools, as (samples, units)."""
    by_filter, lowest = np.ascontiguousarray(inputs.T), inputs.min()
    selected = weights > _SELECTED * weights.max(axis=1, keepdims=True)
    return np.array([by_filter[own].max(axis=0, initial=lowest) for own in selected]).T


def check_fits(weights: Array, fits: GaborFits) -> None:
    if len(fits.row) != weights.shape[1]:
        raise ValueError(f"there are {len(fits.row)} Gabor fits for {weights.shape[1]} filters")


def pool_means(weights: Array, fits: GaborFits) -> tuple[Array, Array]:
    """Each unit's orientation and frequency: weighted means of its filters'."""
    check_fits(weights, fits)
    direction = weights @ np.exp(2j * np.radians(fits.orientation))
    orientation = np.degrees(np.angle(direction)) / 2 % 180
    frequency = ratio(weights @ fits.frequency, weights.sum(axis=1))
    return orientation, frequency


class PoolingSimilarity(NamedTuple):
    """The result of `pooling_similarity`, which describes its fields."""

    distance: float
    distance_chance: float
    distance_p: float
    angle: float
    angle_chance: float
    angle_p: float


def pooling_similarity(
    weights: Array, fits: GaborFits, *, n_shuffles: int = 999, rng: Seed = 0
) -> PoolingSimilarity:
    """Test whether the filters that share a pool are more alike than chance would make them.

    A pair of filters counts by the product of its weights, in pools scaled to sum to one.

    Parameters
    ----------
    weights : (pools, filters) array
        A model's ``weights2_``, or a deep one's ``weights_[1]``.
    fits : named tuple
        The result of `fit_gabors` for those filters.
    n_shuffles : int
    rng : int or Generator

    Returns
    -------
    distance, angle : float
        The mean differences in position and orientation within pools, in pixels and degrees.
    distance_chance, angle_chance : float
        The same means with the filters shuffled.
    distance_p, angle_p : float
        The p-values, which are the shares of shuffles that did as well.

    Examples
    --------
    >>> analysis.pooling_similarity(model.weights2_, fits, n_shuffles=99).angle_p
    0.01
    """
    check_fits(weights, fits)
    shares = np.nan_to_num(ratio(weights, weights.sum(axis=1, keepdims=True)))
    together = np.triu(shares.T @ shares, 1)
    first, second = np.nonzero(together)
    if not len(first):
        return PoolingSimilarity(*[np.nan] * 6)
    pair_weights = together[first, second] / together.sum()
    rng, n = np.random.default_rng(rng), len(together)
    orders = [np.arange(n), *(rng.permutation(n) for _ in range(n_shuffles))]
    figures = []
    for differences in (
        np.hypot(fits.row[:, None] - fits.row, fits.column[:, None] - fits.column),
        angle_between(fits.orientation[:, None], fits.orientation),
    ):
        means = np.array([differences[o[first], o[second]] @ pair_weights for o in orders])
        figures += [means[0], means[1:].mean(), np.mean(means <= means[0])]
    return PoolingSimilarity(*map(float, figures))
