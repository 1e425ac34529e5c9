"""All analyses of one model on one set of patches, each computed once, and their summary."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from natimg._base.types import Array
from natimg._data.rows import without_flat
from natimg._models.layered import LayeredModel
from natimg._models.three_layer import ThreeLayerModel
from natimg._recipes.health import copied_units, dead_units
from natimg.analysis import _fields, _gabor_fits, _inhibition, _pooling, _sparsity, _tuning

N_PATCHES = 10_000
LOW_CONTRAST = 0.2
ANGLE_BINS = np.arange(0, 91, 15)


class Findings:
    def __init__(self, model: LayeredModel, patches: Any) -> None:
        self.model: Any = model
        self.is_deep = isinstance(model, ThreeLayerModel)
        self.patches = model._input(patches).sample(N_PATCHES, 0).read()
        if model._removes_dc:
            self.patches = without_flat(self.patches)
        if len(self.patches) < 10:
            raise ValueError(f"too few patches to analyse: {len(self.patches)} that are not flat")
        self.responses = model.responses(self.patches)
        self.alive = ~dead_units(self.responses.y2)

    @cached_property
    def fits(self) -> _gabor_fits.GaborFits:
        return _gabor_fits.fit_gabors(self.model)

    @cached_property
    def tuning2(self) -> _tuning.Tuning:
        return _tuning.tuning_curves(self.model, layer="pool")

    @cached_property
    def tuning3(self) -> _tuning.Tuning:
        return _tuning.tuning_curves(self.model)

    @cached_property
    def max_correlation(self) -> _pooling.MaxCorrelation:
        return _pooling.max_correlation(self.model, self.patches)

    @cached_property
    def sparsity(self) -> dict[str, _sparsity.Measured]:
        return _sparsity.sparsity(self.model, self.patches)

    @cached_property
    def activity(self) -> dict[str, _sparsity.Measured]:
        return _sparsity.activity(self.model, self.patches)

    @cached_property
    def fields(self) -> list[_fields.ReceptiveField]:
        return _fields.receptive_fields(self.model)

    @cached_property
    def removals(self) -> dict[str, _inhibition.Removal]:
        return {b: _inhibition.remove_inhibition(self.model, b) for b in ("pca", "units")}

    @cached_property
    def opponents(self) -> _inhibition.OpponentPairs:
        return _inhibition.opponent_pairs(self.model, self.patches, self.fits)

    def summary(self) -> dict[str, Any]:
        model = self.model
        figures = {
            "n_patches": len(self.patches),
            "variance_kept": model.variances_[: model.n_components_].sum() / model.variances_.sum(),
            "pooling_zero": _pooling.pooling_zero(model),
            "max_correlation": over_known(np.median, self.max_correlation.learned),
            "max_correlation_random": over_known(np.median, self.max_correlation.random),
            "layer2_alive": self.alive.mean(),
            "layer2_copies": copied_units(model.weights2_).sum(),
        }
        for name, measured in self.sparsity.items():
            if name.startswith("L"):
                figures[f"gini_layer{name[1]}"] = over_known(np.mean, measured.lifetime[0])
        if model.patch_shape_ is not None:
            figures.update(self._cells())
        if self.is_deep:
            figures.update(self._thresholds())
            figures.update(self._third_layer() if model.patch_shape_ else {})
        else:
            figures["score_matching_loss"] = -model.score(self.patches)
        plain = {key: np.asarray(value).item() for key, value in figures.items()}
        return {key: value if np.isfinite(value) else None for key, value in plain.items()}

    def _cells(self) -> dict[str, Any]:
        f1_f0 = self.tuning2.f1_f0
        complex_cells = self.alive & (f1_f0 < 1)
        alike = _pooling.pooling_similarity(self.model.weights2_[complex_cells], self.fits)
        return {
            "gabor_r_squared": np.median(self.fits.r_squared),
            "simple_cells": np.mean(self.alive & (f1_f0 >= 1)),
            "complex_cells": complex_cells.mean(),
            **{f"pooled_{name}": value for name, value in alike._asdict().items()},
        }

    def _thresholds(self) -> dict[str, Any]:
        model = self.model
        figures = {"thresholds_negative": max(model.bias2_.max(), model.bias3_.max()) < 0}
        figures |= model._figures(self.responses.x)
        for layer in (2, 3):
            lifetime, population = self.activity[f"L{layer}"]
            figures[f"layer{layer}_active"] = lifetime.mean()
            figures[f"layer{layer}_active_spread"] = lifetime.std()
            figures[f"layer{layer}_active_population_spread"] = population.std()
        return figures

    def _third_layer(self) -> dict[str, Any]:
        figures = {}
        faint = _fields.receptive_fields(self.model, contrast=LOW_CONTRAST)
        for suffix, fields in (("", self.fields), ("_low_contrast", faint)):
            largest = _fields.homogeneity(fields, 0.75).largest
            figures[f"homogeneous{suffix}"] = over_known(lambda a: np.mean(a < 30), largest)
            figures[f"inhomogeneous{suffix}"] = over_known(lambda a: np.mean(a > 60), largest)
        drop = self.removals["pca"].drop
        median = over_known(np.median, drop)

        def fullest_bin(angles: Array) -> float:
            return ANGLE_BINS[np.histogram(angles, ANGLE_BINS)[0].argmax()] + 7.5

        return {
            **figures,
            "inhibition_drop": median,
            "inhibition_drop_spread": over_known(np.median, np.abs(drop - median)),
            "inhibition_drop_unit_basis": over_known(np.median, self.removals["units"].drop),
            "inhibition_angle_mode": over_known(
                fullest_bin, _inhibition.inhibition_angles(self.fields)
            ),
            "opponent_correlation": over_known(np.mean, self.opponents.correlation),
            "opponent_slope": self.opponents.slope,
            "opponent_p_value": self.opponents.p_value,
        }


def over_known(statistic: Callable[[Array], Any], values: Array) -> float:
    """A statistic of the values that are not NaN."""
    known = values[np.isfinite(values)]
    return float(statistic(known)) if len(known) else np.nan


def summarize(model: LayeredModel, patches: Any) -> dict[str, Any]:
    """The figures of a report's summary.json, from up to 10,000 patches. None is undefined."""
    return Findings(model, patches).summary()
