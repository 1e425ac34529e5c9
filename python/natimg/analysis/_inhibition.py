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
    """`drop` is the share of each unit's peak response that is lost. `before` and `after` list the
    best response at every location of every field, relative to that field's peak."""

    drop: Array
    before: Array
    after: Array


def remove_inhibition(
    model: EnergyModel, basis: Literal["pca", "units"] = "pca", *, layer: LayerKey | None = None
) -> Removal:
    """Map the fields of a layer, by default the third, again with no negative weights.

    "pca" zeroes them in the layer's own weights, as the paper does, though the signs of principal
    components are arbitrary. "units" zeroes the negative weights on the units of the layer below.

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

    Examples
    --------
    >>> analysis.inhibition_angles(fields).shape
    (50,)
    """
    return np.array([angle_between(field.preferred, field.least_preferred) for field in fields])


class OpponentPairs(NamedTuple):
    """For each layer-3 unit, the most and least active pools of its optimal pattern, the angle
    between them and their correlation. Then the slope of correlation on angle, and its p-value."""

    most: Array
    least: Array
    angle: Array
    correlation: Array
    slope: float
    p_value: float


def opponent_pairs(
    model: EnergyModel, patches: Any, fits: GaborFits | None = None
) -> OpponentPairs:
    """Relate the pools that a layer-3 unit opposes to their correlation over `patches`.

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
