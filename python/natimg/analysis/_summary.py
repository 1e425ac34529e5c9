"""All analyses of one model on one set of patches, each computed once, and their summary."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from natimg._data.geometry import RGB
from natimg._data.rows import without_flat
from natimg._models.energy_model import EnergyModel
from natimg._models.recipes.health import copied_units, dead_units, overlaps
from natimg._utils.types import Array
from natimg.analysis._color import BLUE_YELLOW, RED_GREEN, ColorTuning, color_tuning
from natimg.analysis._distinct import distinct_best
from natimg.analysis._fields import ReceptiveField, homogeneity, receptive_fields
from natimg.analysis._gabor_fits import GaborFits, fit_gabors
from natimg.analysis._inhibition import (
    OpponentPairs,
    Removal,
    inhibition_angles,
    opponent_pairs_in,
    removal_of,
)
from natimg.analysis._layers import (
    POOL,
    THIRD,
    depth_of,
    has_pools,
    is_signed,
    numbered,
    patch_of,
    pooling_weights,
    reads_pools,
    thresholds_of,
    upper_layers,
)
from natimg.analysis._motion import DIRECTIONAL_ABOVE, MotionTuning, motion_tuning
from natimg.analysis._numbers import ANGLE_BINS, angle_between, correlation, over_known
from natimg.analysis._optimal import optimal_images
from natimg.analysis._pooling import (
    MaxCorrelation,
    largest_pooled,
    max_correlation_in,
    pooling_similarity,
    pooling_zero,
)
from natimg.analysis._sparsity import Measured, activity_in, sparsity_in
from natimg.analysis._tuning import Tuning, tuning_curves

N_PATCHES = 10_000
_FEWEST_PATCHES = 10
_LOW_CONTRAST = 0.2
_BACKGROUND, _ASCENT_STEPS = 0.9, 80  # for optimal images
_HOMOGENEOUS_BELOW = 30  # degrees
_INHOMOGENEOUS_ABOVE = 60


@dataclass
class UpperFindings:
    """About one layer above the filters and their pools."""

    model: EnergyModel
    number: int
    alive: Array

    @cached_property
    def fields(self) -> list[ReceptiveField]:
        return receptive_fields(self.model, layer=self.number)

    @cached_property
    def tuning(self) -> Tuning:
        return tuning_curves(self.model, layer=self.number)


class Findings:
    def __init__(self, model: EnergyModel, patches: Any) -> None:
        self.model = model = numbered(model)
        if not hasattr(model, "filters_"):
            raise ValueError("this needs a model whose first layer, after gain control, is Linear")
        self.depth = depth_of(model)
        self.has_pools, self.reads_pools = has_pools(model), reads_pools(model)
        self.is_of_images = model.geometry_ is not None
        self.has_color = self.is_of_images and patch_of(model).channels > 1
        self.has_motion = self.is_of_images and patch_of(model).frames > 1
        self.thresholds = thresholds_of(model)
        self.patches = model.as_rows(patches).sample(N_PATCHES, 0).read()
        if model.preprocessing_.remove_dc:
            self.patches = without_flat(self.patches)
        if len(self.patches) < _FEWEST_PATCHES:
            raise ValueError(f"too few patches to analyze: {len(self.patches)} that are not flat")
        self.responses = model.responses(self.patches)
        self.preprocessed = model.preprocessing_.apply(self.patches)  # untapered, for densities
        self.upper: dict[int, UpperFindings] = {}
        for number in upper_layers(model):
            outputs = getattr(self.responses, f"y{number}")
            self.upper[number] = UpperFindings(model, number, alive=~dead_units(outputs))
        self._pictures: dict[int, Array] = {}

    @cached_property
    def pooling(self) -> Array:
        return pooling_weights(self.model)

    @cached_property
    def alive(self) -> Array:
        """Of the pools."""
        return ~dead_units(self.responses.y2)

    def pictures(self, number: int) -> Array:
        """What excites each unit of a layer most, shaped like patches."""
        if number == 1:
            return self.model.features_.reshape(-1, *patch_of(self.model).shape)
        if number not in self._pictures:
            is_still = patch_of(self.model).frames == 1
            how: dict[str, Any] = {"natural": True} if is_still else {"noise": _BACKGROUND}
            self._pictures[number] = optimal_images(
                self.model, layer=number, n_steps=_ASCENT_STEPS, **how
            )
        return self._pictures[number]

    def best(self, number: int, n: int, units: Array) -> Array:
        """The numbers of those units' strongest patches, of which no two are near copies."""
        outputs = getattr(self.responses, f"y{number}").T[units]
        ranking = np.argsort(-outputs, axis=1, kind="stable")
        return distinct_best(ranking, self.patches, patch_of(self.model), n)

    @cached_property
    def fits(self) -> GaborFits:
        return fit_gabors(self.model)

    @cached_property
    def pool_tuning(self) -> Tuning:
        return tuning_curves(self.model, layer=POOL)

    @property
    def pool_f1_f0(self) -> Array:
        """At each pool's best grating, which moves if the model sees motion."""
        return (self.motion[2] if self.has_motion else self.pool_tuning).f1_f0

    @cached_property
    def color(self) -> dict[int, ColorTuning]:
        return {n: color_tuning(self.model, layer=name) for n, name in self._outputs.items()}

    @cached_property
    def motion(self) -> dict[int, MotionTuning]:
        return {n: motion_tuning(self.model, layer=name) for n, name in self._outputs.items()}

    @property
    def _outputs(self) -> dict[int, str]:
        """What is probed in each layer."""
        outputs = {number: f"y{number}" for number in range(1, self.depth + 1)}
        return outputs | {2: POOL} if self.has_pools else outputs

    @cached_property
    def max_correlation(self) -> MaxCorrelation:
        return max_correlation_in(self.pooling, self.responses)

    @cached_property
    def sparsity(self) -> dict[str, Measured]:
        return sparsity_in(self.model, self.responses)

    def gini(self, number: int) -> Array:
        """Of each unit in a layer, over the patches."""
        index = self.sparsity[f"L{number}"].lifetime[0]
        # A signed unit counts twice in the sparsity: as it is, and negated.
        return index.reshape(2, -1).mean(axis=0) if is_signed(self.model, number) else index

    @cached_property
    def activity(self) -> dict[str, Measured]:
        return activity_in(self.model, self.responses)

    @cached_property
    def removals(self) -> dict[str, Removal]:
        """Of layer 3's inhibition, by basis."""
        fields = self.upper[3].fields
        return {basis: removal_of(self.model, basis, 3, fields) for basis in ("pca", "units")}

    @cached_property
    def opponents(self) -> OpponentPairs:
        return opponent_pairs_in(self.model, self.responses.y2, self.fits)

    def summary(self) -> dict[str, Any]:
        model = self.model
        metrics = {
            "n_patches": len(self.patches),
            "variance_kept": model.variances_[: model.n_components_].sum() / model.variances_.sum(),
            **(self._pooling_metrics() if self.has_pools else {}),
            **model.metrics(self.patches),
        }
        for number in range(1, self.depth + 1):
            metrics[f"gini_layer{number}"] = over_known(np.mean, self.gini(number))
        for number, layer in self.upper.items():
            metrics[f"layer{number}_alive"] = layer.alive.mean()
        if self.thresholds:
            metrics |= self._activity_metrics()
        if self.is_of_images:
            metrics["gabor_r_squared"] = np.median(self.fits.r_squared)
            metrics |= self._cell_metrics() if self.has_pools else {}
            for layer in self.upper.values():
                metrics |= self._field_metrics(layer)
        if self.has_color:
            metrics |= self._color_metrics()
        if self.has_motion:
            metrics |= self._motion_metrics()
        plain = {key: np.asarray(value).item() for key, value in metrics.items()}
        return {key: value if np.isfinite(value) else None for key, value in plain.items()}

    def _pooling_metrics(self) -> dict[str, Any]:
        y1, y2 = self.responses.y1, self.responses.y2
        with_signs = correlation(y2, largest_pooled(self.pooling, y1))[self.alive]
        return {
            "pooling_zero": pooling_zero(self.model),
            "max_correlation": over_known(np.median, self.max_correlation.learned),
            "max_correlation_random": over_known(np.median, self.max_correlation.random),
            "max_correlation_signed": over_known(np.median, with_signs),
            "layer2_alive": self.alive.mean(),
            "layer2_copies": copied_units(self.pooling).sum(),
            "layer2_overlap": overlaps(self.pooling).max(),
        }

    def _cell_metrics(self) -> dict[str, Any]:
        f1_f0 = self.pool_f1_f0
        complex_cells = self.alive & (f1_f0 < 1)
        alike = pooling_similarity(self.pooling[complex_cells], self.fits)
        return {
            "simple_cells": np.mean(self.alive & (f1_f0 >= 1)),
            "complex_cells": complex_cells.mean(),
            **{f"pooled_{name}": value for name, value in alike._asdict().items()},
        }

    def _color_metrics(self) -> dict[str, Any]:
        metrics = {
            f"layer{number}_color": over_known(lambda index: np.mean(index > 0), own.color_index)
            for number, own in self.color.items()
        }
        filters = self.color[1]
        is_colored = filters.color_index > 0
        metrics["luminance_frequency"] = _median(filters.luminance_frequency[~is_colored])
        metrics["color_frequency"] = _median(filters.color_frequency[is_colored])
        if patch_of(self.model).channels == RGB:
            for name, hue in (("red_green", RED_GREEN), ("blue_yellow", BLUE_YELLOW)):
                members = is_colored & (angle_between(filters.preferred_hue, hue) < 45)
                metrics[f"{name}_filters"] = float(members.mean())
                metrics[f"{name}_frequency"] = _median(filters.color_frequency[members])
        return metrics

    def _motion_metrics(self) -> dict[str, Any]:
        metrics: dict[str, Any] = {}
        for number, own in self.motion.items():
            index = own.direction_index
            metrics[f"layer{number}_direction_index"] = _median(index)
            metrics[f"layer{number}_directional"] = over_known(_share_directional, index)
        if self.has_pools:
            pools = self.motion[2]
            is_directional = pools.direction_index > DIRECTIONAL_ABOVE
            metrics["motion_energy_pools"] = np.mean(is_directional & (pools.f1_f0 < 1))
        return metrics | {
            "speed": _median(self.motion[1].speed),
            "temporal_frequency": _median(self.motion[1].temporal_frequency),
        }

    def _activity_metrics(self) -> dict[str, Any]:
        # The paper's thresholds are biases, which are minus the levels that outputs must pass.
        lowest_level = min(levels.min() for levels in self.thresholds.values())
        metrics = {"thresholds_negative": lowest_level > 0}
        for number in self.thresholds:
            lifetime, population = self.activity[f"L{number}"]
            metrics[f"layer{number}_active"] = lifetime.mean()
            metrics[f"layer{number}_active_spread"] = lifetime.std()
            metrics[f"layer{number}_active_population_spread"] = population.std()
        return metrics

    def _field_metrics(self, layer: UpperFindings) -> dict[str, Any]:
        """Layer 3 has all of the paper's metrics, whose names do not give its number."""
        shares = _homogeneity_shares(layer.fields)
        if layer.number != THIRD or not self.reads_pools:
            return {f"layer{layer.number}_{name}": share for name, share in shares.items()}
        faint_fields = receptive_fields(self.model, layer=3, contrast=_LOW_CONTRAST)
        faint_shares = _homogeneity_shares(faint_fields)
        drop = self.removals["pca"].drop
        median_drop = over_known(np.median, drop)
        return {
            **shares,
            "homogeneous_pairs": homogeneity(layer.fields).pairs[_HOMOGENEOUS_BELOW],
            **{f"{name}_low_contrast": share for name, share in faint_shares.items()},
            "inhibition_drop": median_drop,
            "inhibition_drop_spread": over_known(np.median, np.abs(drop - median_drop)),
            "inhibition_drop_unit_basis": over_known(np.median, self.removals["units"].drop),
            "inhibition_angle_mode": over_known(_fullest_bin, inhibition_angles(layer.fields)),
            "opponent_correlation": over_known(np.mean, self.opponents.correlation),
            "opponent_slope": self.opponents.slope,
            "opponent_p_value": self.opponents.p_value,
        }


def _median(values: Array) -> float:
    return over_known(np.median, values)


def _share_directional(indices: Array) -> float:
    return float(np.mean(indices > DIRECTIONAL_ABOVE))


def _homogeneity_shares(fields: list[ReceptiveField]) -> dict[str, float]:
    largest = homogeneity(fields).largest
    return {
        "homogeneous": over_known(lambda angles: np.mean(angles < _HOMOGENEOUS_BELOW), largest),
        "inhomogeneous": over_known(lambda angles: np.mean(angles > _INHOMOGENEOUS_ABOVE), largest),
    }


def _fullest_bin(angles: Array) -> float:
    counts, edges = np.histogram(angles, ANGLE_BINS)
    centers = (edges[:-1] + edges[1:]) / 2
    return float(centers[counts.argmax()])


def summarize(model: EnergyModel, patches: Any) -> dict[str, Any]:
    """The numbers in a report's summary.json, except for the comparison with cortex.

    Parameters
    ----------
    model : fitted model of patches
    patches : array or PatchStream
        Up to 10,000 of them are used.

    Returns
    -------
    dict
        The numbers by name, with None for any that is undefined.

    Examples
    --------
    >>> round(analysis.summarize(model, patches)["pooling_zero"], 2)
    0.97
    """
    return Findings(model, patches).summary()
