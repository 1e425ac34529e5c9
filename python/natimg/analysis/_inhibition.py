"""What the third layer's negative weights do."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.stats import linregress

from natimg._base.limits import check_choice, check_kind
from natimg._base.types import Array
from natimg._layers.gain import gain_of
from natimg._layers.stacks import layer_named, with_layer
from natimg._models.three_layer import ThreeLayerModel
from natimg.analysis._fields import ReceptiveField, fields_of
from natimg.analysis._gabor_fits import GaborFits, fit_gabors
from natimg.analysis._optimal import optimal_patterns
from natimg.analysis._pooling import pool_means
from natimg.analysis._subject import angle_between, as_subject, correlation, ratio


class Removal(NamedTuple):
    """`drop` is the share of each unit's peak response that is lost. `before` and `after` list the
    best response at every location of every field, relative to that field's peak."""

    drop: Array
    before: Array
    after: Array


def remove_inhibition(model: ThreeLayerModel, basis: Literal["pca", "units"] = "pca") -> Removal:
    """Map the fields again with the negative weights set to zero.

    "pca" zeroes them in `weights3_`, as the paper does, though the signs of principal components
    are arbitrary. "units" zeroes the negative weights on the layer-2 units themselves.
    """
    check_kind(model, ThreeLayerModel)
    check_choice("basis", basis, ("pca", "units"))
    intact = as_subject(model, None, "drive3")
    assert intact.network is not None
    gain = gain_of(layer_named(intact.network, "drive3"))
    if basis == "pca":
        weights = np.maximum(model.weights3_, 0) @ model.whitening2_
    else:
        weights = np.maximum(gain.projection, 0)
    gain = replace(gain, projection=weights - weights.mean(axis=1, keepdims=True))
    lesioned = replace(intact, network=with_layer(intact.network, gain.to_layer("drive3")))
    peaks, relative = [], []
    for subject in (intact, lesioned):
        maps = [field.excitation.max(axis=2).ravel() for field in fields_of(subject)]
        peaks.append(np.array([own.max() for own in maps]))
        relative.append(np.concatenate([[], *(own / own.max() for own in maps if own.max() > 0)]))
    return Removal(1 - ratio(peaks[1], peaks[0]), *relative)


def inhibition_angles(fields: Sequence[ReceptiveField]) -> Array:
    """The angle between each unit's most and least preferred orientations."""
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
    model: ThreeLayerModel, patches: Any, fits: GaborFits | None = None
) -> OpponentPairs:
    """Relate the pools that a unit opposes to their correlation over `patches`."""
    patterns, y2 = optimal_patterns(model), model.responses(patches).y2
    most, least = patterns.argmax(axis=1), patterns.argmin(axis=1)
    orientation, _ = pool_means(model.weights2_, fits or fit_gabors(model))
    angle = angle_between(orientation[most], orientation[least])
    r = correlation(y2[:, most], y2[:, least])
    known = np.isfinite(r)
    if known.sum() < 3 or not np.ptp(angle[known]):
        return OpponentPairs(most, least, angle, r, np.nan, np.nan)
    line = linregress(angle[known], r[known])
    return OpponentPairs(most, least, angle, r, float(line.slope), float(line.pvalue))
