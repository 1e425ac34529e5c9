"""What a report shows of a model of patches."""

from functools import cached_property
from math import ceil
from typing import Any

import numpy as np

from natimg import analysis
from natimg._models.energy_model import EnergyModel
from natimg._models.recipes.health import copied_units, dead_units, problems_of
from natimg._report import model_figures
from natimg._report.columns import columns_by_layer, first_columns
from natimg._report.contents import Check, Contents
from natimg._report.figures import CaptionedFigures
from natimg._report.photograph import coarse, photograph_for
from natimg._report.tables import Headline, headlines
from natimg._report.units import N_BEST, Units
from natimg._utils.types import Array
from natimg.analysis._cortex.recording import MOST_UNITS, Curves
from natimg.analysis._layers import has_upper_filters, layer_weights, patch_of
from natimg.analysis._summary import Findings
from natimg.layers._pool import Pool
from natimg.layers._stacks import layer_named
from natimg.plot._canvas import in_rgb

_MOST_ACTIVE = 0.45  # of the inputs; a unit that is above threshold more often detects nothing
_FILTER_NOTE = "The image that excites it most. Mid-gray is zero."
_OPTIMAL_NOTE = "The faint pattern that excites it most in a background of noise, shown by itself."
_POOLS_NOTE = "It sums the squares of these filters. Each number is a weight, over the largest."
_WEIGHTS_NOTE = "It sums these units of the layer below. Each number is a weight, over the largest."
_PATTERN_NOTE = (
    "The pattern of the layer below that excites it most. Each number says how far a unit is above "
    "or below its mean there, over the largest."
)


class ModelContents(Contents):
    def __init__(self, model: EnergyModel, patches: Any) -> None:
        self.found = found = Findings(model, patches)
        self.model = found.model
        self.is_compared = found.reads_pools
        self.first_columns = first_columns(found)
        self.probed_layers, self.photograph = [], None
        if found.is_of_images:
            self.probed_layers = range(1, found.depth + 1)
            self.photograph = photograph_for(patch_of(model), found.patches)

    @cached_property
    def figures(self) -> dict[str, Any]:
        return self.found.summary()

    def headlines(self) -> list[tuple[Headline, str]]:
        return list(headlines(self.figures, self.found.depth))

    def sections(self) -> dict[str, CaptionedFigures]:
        return model_figures.sections(self.found)

    def health(self) -> list[Check]:
        depth = self.found.depth
        return [self._check(number) for number in range(min(2, depth), depth + 1)]

    def _check(self, number: int) -> Check:
        found, figures = self.found, self.figures
        outputs = getattr(found.responses, f"y{number}")
        is_top = number == found.depth
        error = figures.get(f"layer{number}_error", figures.get("joint_error") if is_top else None)
        weights = layer_weights(self.model, number)
        facts = [
            f"{1 - dead_units(outputs).mean():.0%} of {outputs.shape[1]} units alive",
            f"{copied_units(weights).sum()} copied",
        ]
        if error is not None:
            facts.append(f"error against noise {error:.2f}")
        problems = problems_of(error, outputs, weights)
        term = layer_named(self.model.stack_, f"y{number}").term
        # With a gain of its own, a unit may well be useful on every input.
        if term is not None and term.phi == "threshold":
            active = figures[f"layer{number}_active"]
            facts.append(f"{active:.0%} active")
            if active > _MOST_ACTIVE:
                problems.append(f"its units are above threshold on {active:.0%} of the inputs")
            if n_always := np.sum(found.thresholds[number] <= 0):
                problems.append(f"{n_always} of its units are always above threshold")
        return Check(f"Layer {number}", facts, problems)

    def _units(self) -> list[Units]:
        found = self.found
        layers = [Units(number, columns) for number, columns in columns_by_layer(found).items()]
        stack = self.model.stack_
        for layer in layers[1:]:
            below = stack.layers[stack.position(f"y{layer.number - 1}") + 1]
            if has_upper_filters(self.model, layer.number):
                layer.inputs = analysis.optimal_patterns(self.model, layer=layer.number)
                layer.inputs_note = _PATTERN_NOTE
            elif "weights" in below.learned:
                layer.inputs = below.learned["weights"]
                layer.inputs_note = _POOLS_NOTE if below.kind == Pool.kind else _WEIGHTS_NOTE
        if found.is_of_images:
            for layer in layers:
                self._illustrate(layer)
        return layers

    def _illustrate(self, layer: Units) -> None:
        found, patch, number, units = self.found, patch_of(self.model), layer.number, layer.detailed
        layer.pictures = in_rgb(found.pictures(number)[units], patch)
        layer.pictures_note = _FILTER_NOTE if number == 1 else _OPTIMAL_NOTE
        best = found.patches[found.best(number, N_BEST, units)]
        layer.best = np.array([in_rgb(own, patch) for own in best])
        layer.maps = self._maps(layer)
        if number in found.upper:
            layer.fields = [found.upper[number].fields[unit] for unit in units]
        if found.has_color:
            color = found.color[number]
            layer.curves["hue"] = Curves("hue (°)", color.hues, color.hue_curves[units])
        if found.has_motion:
            motion = found.motion[number]
            curves = motion.direction_curves[units]
            layer.curves["direction"] = Curves("direction of motion (°)", motion.directions, curves)

    def _maps(self, layer: Units) -> Array:
        assert self.photograph is not None
        is_still = patch_of(self.model).frames == 1
        frames = self.photograph.frames
        stride = ceil((len(layer) / MOST_UNITS) ** 0.5)  # which bounds the memory
        maps = self.model.feature_maps(
            frames[0] if is_still else frames, layer.number, stride, "same"
        )
        maps = maps[layer.detailed]
        return coarse(maps if is_still else maps[:, maps.shape[1] // 2])
