"""What a report shows of a hierarchy: a section for each stage, and what changes between them."""

from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from natimg import analysis, plot
from natimg._models.energy_model import EnergyModel
from natimg._models.random_twin import random_twin
from natimg._report.convolutional import ConvolutionalContents, as_pictures, sheet_of
from natimg._report.figures import CaptionedFigures, blank, in_rows
from natimg._report.tables import Headline, written
from natimg._report.units import Units
from natimg._utils.types import Array
from natimg.analysis._cortex.recording import even_sample, sampled_units
from natimg.analysis._cortex.shape_and_texture import ShapeAndTexture
from natimg.analysis._invariance import Invariance
from natimg.analysis._numbers import over_known
from natimg.layers._filters import first_conv_filters
from natimg.plot._canvas import BLUE, GRAY, chart, shades

_UNITS_SHOWN, _BEST_SHOWN, _INPUTS_SHOWN = 12, 7, 4
_INDICES = {
    "texture_index": "texture index",
    "angle_index": "angle index",
    "curvature_index": "curvature index",
}
_INPUTS_NOTE = "Each number is its strongest weight on a unit below, over the largest of all."


class StagewiseContents(ConvolutionalContents):
    """The gratings of V1 would take hours on fields this wide, so only V2's probes are run."""

    first_columns = ("layer", "unit")

    def __init__(self, model: EnergyModel, patches: Any) -> None:
        super().__init__(model, patches)
        self.probed_layers = []
        self.keys = {number: self.layer_key(number) for number in self.stacks}

    # ---- Measurements ----

    @cached_property
    def _twin(self) -> EnergyModel:
        return random_twin(self.model, 0, images=self.searched * self.model.contrast_)

    @cached_property
    def _invariance(self) -> Invariance:
        return analysis.invariance(self.model, layer=list(self.keys.values()), twin=self._twin)

    @cached_property
    def _probes(self) -> dict[str, dict[int, ShapeAndTexture]]:
        return {
            label: {n: analysis.shape_and_texture(model, layer=key) for n, key in self.keys.items()}
            for label, model in (("learned", self.model), ("random_twin", self._twin))
        }

    def _numbers(self, label: str, number: int) -> dict[str, float]:
        found = self._invariance if label == "learned" else self._invariance.twin
        assert found is not None
        numbers = {f"{name}_tolerance": own[number - 1, 1] for name, own in found.tolerance.items()}
        numbers["selectivity"] = found.selectivity[number - 1]
        probed = self._probes[label][number]
        numbers |= {name: over_known(np.median, getattr(probed, name)) for name in _INDICES}
        return {name: float(value) for name, value in numbers.items() if np.isfinite(value)}

    def summary(self) -> dict[str, Any]:
        stages = {
            f"layer{number}": {label: self._numbers(label, number) for label in self._probes}
            for number in self.stacks
        }
        return self.figures | {"stages": stages}

    def headlines(self) -> list[tuple[Headline, str]]:
        lines = super().headlines()
        for number in self.stacks:
            own, twin = (self._numbers(label, number) for label in self._probes)
            for name, label in (("shift_tolerance", "tolerance to 2 pixels"), ("selectivity",) * 2):
                if name in own and name in twin:
                    text = f"{written(own[name])} (random twin: {written(twin[name])})"
                    lines.append(
                        (Headline(f"layer{number}_{name}", f"Stage {number}: {label}"), text)
                    )
        return lines

    # ---- The table of units ----

    def _upper_units(self, number: int, n_below: int) -> Units:
        probed, n_units = self._probes["learned"][number], self.stacks[number].n_outputs
        columns = {f"cortex_{name}": np.full(n_units, np.nan) for name in _INDICES}
        for name in _INDICES:
            columns[f"cortex_{name}"][probed.units] = getattr(probed, name)
        return Units(number, columns, self._inputs(number), _INPUTS_NOTE, curves=probed.curves)

    # ---- Figures ----

    def sections(self) -> dict[str, CaptionedFigures]:
        stages = {f"Stage {number}": self._stage(number) for number in self.stacks}
        return stages | {"From stage to stage": self._across_stages()}

    def _stage(self, number: int) -> CaptionedFigures:
        if number == 1:
            yield (
                "filters",
                "The filters",
                "Mid-gray is zero. Each works at every pixel, and gives a map for either sign.",
                sheet_of(as_pictures(first_conv_filters(self.stack)), columns=16, signed=True),
            )
        below = " Last are the optimal images of the units below that excite it most."
        yield (
            f"layer{number}",
            f"Units of stage {number}",
            "Each row is a unit: its optimal image, and then the pieces of different crops that "
            f"excite it most, away from their edges.{below * (number > 1)} These units are evenly "
            "spaced in number, and the page of each unit has the same for all the others.",
            self._gallery(number),
        )

    def _gallery(self, number: int) -> Figure:
        detailed = sampled_units(self.stacks[number].n_outputs)
        shown = even_sample(len(detailed), _UNITS_SHOWN)
        groups = [
            _shades_of(self._optimal(number)[shown, None], signed=True),
            _shades_of(self._best_fields(number, detailed[shown], _BEST_SHOWN), signed=False),
        ]
        inputs = self._inputs(number) if number > 1 else None
        if inputs is not None:
            known_below = sampled_units(inputs.shape[1])
            strongest = np.argsort(-inputs[detailed[shown]][:, known_below])[:, :_INPUTS_SHOWN]
            groups.append(_shades_of(self._optimal(number - 1)[strongest], signed=True))
        return sheet_of(_side_by_side(groups)[None], columns=1, signed=False)

    def _across_stages(self) -> CaptionedFigures:
        yield (
            "invariance",
            "Tolerance and selectivity",
            "Tolerance is 1 if a change of the image leaves the responses as they were. The dotted "
            "lines are the random twin's: what they reach too is due to the architecture.",
            in_rows(plot.invariance, self._invariance),
        )
        yield (
            "shape-and-texture",
            "Textures, angles and arcs",
            "The median unit of each stage, with the quartiles. Above 0, it prefers textures to "
            "noise of the same spectrum, or a bent line to a straight one, as in V2 and V4.",
            self._indices_figure(),
        )
        yield (
            "training",
            "Training",
            "The objective's loss for each stage's own energy model.",
            in_rows(plot.training, self.model),
        )

    def _indices_figure(self) -> Figure:
        figure, numbers = blank(9, 2.8), np.array(list(self.stacks))
        for ax, (name, label) in zip(figure.subplots(1, len(_INDICES)), _INDICES.items()):
            chart(ax, xlabel="stage", ylabel=label, xticks=numbers).axhline(0, color="k", lw=0.5)
            ax.set_xlim(numbers[0] - 0.5, numbers[-1] + 0.5)
            for (key, probes), color, offset in zip(self._probes.items(), (BLUE, GRAY), (-1, 1)):
                quartiles = [_quartiles(getattr(probed, name)) for probed in probes.values()]
                low, middle, high = np.transpose(quartiles)
                errors, text = [middle - low, high - middle], key.replace("_", " ")
                ax.errorbar(numbers + 0.06 * offset, middle, errors, fmt="o-", c=color, label=text)
        figure.legend(
            *figure.axes[0].get_legend_handles_labels(),
            loc="outside upper right",
            ncols=2,
            frameon=False,
        )
        return figure


def _quartiles(values: Array) -> Array:
    known = values[np.isfinite(values)]
    return np.quantile(known, [0.25, 0.5, 0.75]) if len(known) else np.full(3, np.nan)


def _shades_of(pictures: Array, signed: bool) -> Array:
    """(rows, columns, height, width, channels), each picture on its own scale from 0 to 1."""
    return np.array([[shades(picture, signed) for picture in row] for row in pictures])


def _side_by_side(groups: list[Array]) -> Array:
    """One picture, with a row for each unit and a wide gap between the groups."""
    side, blocks = max(group.shape[2] for group in groups), []
    for group in groups:
        before, after = (side - group.shape[2]) // 2, (side - group.shape[2] + 1) // 2 + 1
        padding = [(0, 0), (0, 0), (before, after), (0, 1), (0, 0)]
        block = np.vstack([np.hstack(row) for row in np.pad(group, padding, constant_values=1)])
        blocks.append(np.pad(block, [(0, 0), (0, side // 3), (0, 0)], constant_values=1))
    return np.hstack(blocks)
