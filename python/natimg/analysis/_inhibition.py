"""What the negative weights of the upper layers do."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.stats import linregress

from natimg._models.energy_model import EnergyModel
from natimg._utils.limits import check_choice
from natimg._utils.types import Array
from natimg.analysis._fields import ReceptiveField, fields_of, receptive_fields
from natimg.analysis._gabor_fits import GaborFits, fit_gabors
from natimg.analysis._layers import (
    LayerKey,
    numbered,
    output_of,
    pooling_weights,
    upper_filters,
    upper_number,
)
from natimg.analysis._numbers import angle_between, correlation, ratio
from natimg.analysis._optimal import optimal_patterns
from natimg.analysis._pooling import pool_means
from natimg.analysis._subject import model_subject
from natimg.layers._gain import gain_of
from natimg.layers._stacks import layer_named, with_layer


class Removal(NamedTuple):
    """The result of `remove_inhibition`, which describes its fields."""

    drop: Array
    before: Array
    after: Array


def remove_inhibition(
    model: EnergyModel, basis: Literal["pca", "units"] = "pca", *, layer: LayerKey | None = None
) -> Removal:
    """Map a layer's receptive fields with and without its negative weights.

    Parameters
    ----------
    model, layer
        As in `optimal_patterns`.
    basis : {"pca", "units"}
        "pca" zeroes the layer's own negative weights, as the paper does, though the signs of
        principal components are arbitrary. "units" zeroes those on the units of the layer below.

    Returns
    -------
    drop : (units,) array
        The share of each unit's peak response that is lost.
    before, after : 1-D arrays
        The best response at every location of every field, relative to that field's peak.

    Examples
    --------
    >>> analysis.remove_inhibition(model).drop.shape
    (50,)
    """
    number, model = upper_number(model, layer), numbered(model)
    check_choice("basis", basis, ("pca", "units"))
    return removal_of(model, basis, number, receptive_fields(model, layer=number))


def removal_of(
    model: EnergyModel, basis: str, number: int, fields: Sequence[ReceptiveField]
) -> Removal:
    """`fields` are those of the intact layer."""
    filters = upper_filters(model, number)
    intact = model_subject(model, output_of(model, number, rectified=False))
    gain = gain_of(layer_named(intact.stack, filters.name))  # with the filters folded into it
    if basis == "pca":
        weights = np.maximum(filters.weights, 0) @ filters.whitening
    else:
        weights = np.maximum(gain.projection, 0)
    if gain.remove_dc:  # the kernels then need rows that sum to zero
        weights = weights - weights.mean(axis=1, keepdims=True)
    gain = replace(gain, projection=weights)
    lesioned = replace(intact, stack=with_layer(intact.stack, gain.to_layer(filters.name)))
    peaks_before, before = _peaks_and_profiles(fields)
    peaks_after, after = _peaks_and_profiles(fields_of(lesioned))
    return Removal(1 - ratio(peaks_after, peaks_before), before, after)


def _peaks_and_profiles(fields: Sequence[ReceptiveField]) -> tuple[Array, Array]:
    """Each field's peak, and the best response at every location as a share of that."""
    maps = [field.excitation.max(axis=2).ravel() for field in fields]
    peaks = np.array([own.max() for own in maps])
    profiles = [own / peak for own, peak in zip(maps, peaks) if peak > 0]
    return peaks, np.concatenate([np.empty(0), *profiles])


def inhibition_angles(fields: Sequence[ReceptiveField]) -> Array:
    """The angle between each unit's most and least preferred orientations.

    Parameters
    ----------
    fields : list
        The result of `receptive_fields`.

    Returns
    -------
    (units,) array
        From 0 to 90 degrees. It is NaN for a unit that lacks excitation or inhibition.

    Examples
    --------
    >>> analysis.inhibition_angles(fields).shape
    (50,)
    """
    return np.array([angle_between(field.preferred, field.least_preferred) for field in fields])


class OpponentPairs(NamedTuple):
    """The result of `opponent_pairs`, which describes its fields."""

    most: Array
    least: Array
    angle: Array
    correlation: Array
    slope: float
    p_value: float


def opponent_pairs(
    model: EnergyModel, patches: Any, fits: GaborFits | None = None
) -> OpponentPairs:
    """Relate the angle between the two pools that a layer-3 unit opposes to their correlation.

    Parameters
    ----------
    model : fitted model of patches
        Its layer 3 must have filters on the pools, as in `ThreeLayerModel`.
    patches : array
    fits : named tuple, optional
        The result of `fit_gabors` for the model, which is otherwise computed here.

    Returns
    -------
    most, least : (units,) arrays of int
        The most and the least active pool of each unit's optimal pattern.
    angle, correlation : (units,) arrays
        The angle between those pools' orientations, and their correlation over the patches.
    slope, p_value : float
        The slope of the regression of correlation on angle, and its p-value.

    Examples
    --------
    >>> analysis.opponent_pairs(model, patches, fits).angle.shape
    (50,)
    """
    return opponent_pairs_in(model, numbered(model).transform(patches, 2), fits)


def opponent_pairs_in(model: EnergyModel, y2: Array, fits: GaborFits | None) -> OpponentPairs:
    patterns = optimal_patterns(numbered(model), layer=3)
    most, least = patterns.argmax(axis=1), patterns.argmin(axis=1)
    orientation, _ = pool_means(pooling_weights(model), fits or fit_gabors(model))
    angle = angle_between(orientation[most], orientation[least])
    r = correlation(y2[:, most], y2[:, least])
    known = np.isfinite(r)
    if known.sum() < 3 or not np.ptp(angle[known]):
        return OpponentPairs(most, least, angle, r, np.nan, np.nan)
    line = linregress(angle[known], r[known])
    return OpponentPairs(most, least, angle, r, float(line.slope), float(line.pvalue))
