"""The numbers that a report gives for each unit of a model of patches."""

from typing import Any

import numpy as np

from natimg import analysis
from natimg.analysis._layers import THIRD
from natimg.analysis._pooling import pool_means
from natimg.analysis._summary import Findings, UpperFindings

_UNIT_COLUMNS = (
    "layer", "unit", "alive", "bias", "active", "gini", "row", "column", "orientation", "frequency",
    "phase", "nx", "ny", "gabor_r_squared", "n_pooled", "max_correlation", "f1_f0",
    "circular_variance", "largest_difference", "inhibition_angle", "inhibition_drop",
)  # fmt: skip
_COLOR_COLUMNS = ("color_index", "preferred_hue")
_MOTION_COLUMNS = ("direction_index", "direction", "speed", "temporal_frequency")


def first_columns(found: Findings) -> list[str]:
    color = _COLOR_COLUMNS if found.has_color else ()
    motion = _MOTION_COLUMNS if found.has_motion else ()
    return [*_UNIT_COLUMNS, *color, *motion]


def columns_by_layer(found: Findings) -> dict[int, dict[str, Any]]:
    by_layer = {1: _filter_columns(found)}
    if found.has_pools:
        by_layer[2] = _pool_columns(found)
    for number, layer in found.upper.items():
        by_layer[number] = _upper_columns(found, layer)
    for number, levels in found.thresholds.items():
        by_layer[number]["bias"] = -levels
        by_layer[number]["active"] = found.activity[f"L{number}"].lifetime
    for number, columns in by_layer.items():
        if found.has_color:
            columns |= {name: getattr(found.color[number], name) for name in _COLOR_COLUMNS}
        if found.has_motion:
            columns |= {name: getattr(found.motion[number], name) for name in _MOTION_COLUMNS}
    return by_layer


def _filter_columns(found: Findings) -> dict[str, Any]:
    columns = {"gini": found.gini(1)}
    if found.is_of_images:
        for name in ("row", "column", "orientation", "frequency", "phase", "nx", "ny"):
            columns[name] = getattr(found.fits, name)
        columns["gabor_r_squared"] = found.fits.r_squared
    return columns


def _pool_columns(found: Findings) -> dict[str, Any]:
    columns = {
        "alive": found.alive,
        "gini": found.gini(2),
        "n_pooled": np.count_nonzero(found.pooling, axis=1),
        "max_correlation": found.max_correlation.learned,
    }
    if found.is_of_images:
        columns["orientation"], columns["frequency"] = pool_means(found.pooling, found.fits)
        columns["f1_f0"] = found.pool_f1_f0
        columns["circular_variance"] = found.pool_tuning.circular_variance
    return columns


def _upper_columns(found: Findings, layer: UpperFindings) -> dict[str, Any]:
    columns: dict[str, Any] = {"alive": layer.alive, "gini": found.gini(layer.number)}
    if not found.is_of_images:
        return columns
    if layer.number == THIRD and found.reads_pools:
        columns["inhibition_drop"] = found.removals["pca"].drop
    return columns | {
        "orientation": [field.preferred for field in layer.fields],
        "frequency": [field.frequency for field in layer.fields],
        "f1_f0": layer.tuning.f1_f0,
        "circular_variance": layer.tuning.circular_variance,
        "largest_difference": analysis.homogeneity(layer.fields).largest,
        "inhibition_angle": analysis.inhibition_angles(layer.fields),
    }
