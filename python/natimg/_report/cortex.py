"""A report's comparison with V1 and V2: its populations, figures and numbers."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from natimg import plot
from natimg._report.figures import CaptionedFigures, in_rows
from natimg.analysis._cortex.cells import PROPERTIES
from natimg.analysis._cortex.differences import BANK, TWIN, Difference
from natimg.analysis._cortex.population import CortexComparison, joined
from natimg.analysis._cortex.scores import NO_UNITS, TOO_SMALL
from natimg.analysis._numbers import over_known

V1_LIKE = "layers1+2"
_SHORT_LABELS = {BANK: "bank", TWIN: "twin"}
_V1_SCORED = [name for name, own in PROPERTIES.items() if own.area == "V1" and own.cells]
_V1_OTHERS = [name for name, own in PROPERTIES.items() if own.area == "V1" and not own.cells]
_V2 = [name for name, own in PROPERTIES.items() if own.area == "V2"]


class Population(NamedTuple):
    label: str
    found: CortexComparison

    def median(self, name: str) -> str:
        """Of a property, as a table shows it."""
        own = self.found.properties[name]
        if own.note in (TOO_SMALL, NO_UNITS):
            return own.note
        return f"{round(over_known(np.median, own.values), 2) + 0:g}"

    @property
    def baselines(self) -> dict[str, "Population"]:
        return {k: Population(_SHORT_LABELS[k], each) for k, each in self.found.baselines.items()}


def populations_of(layers: dict[int, CortexComparison]) -> dict[str, Population]:
    """By their keys in summary.json. V1 has simple and complex cells, like layers 1 and 2."""
    listed = [(f"layer{n}", Population(f"Layer {n}", found)) for n, found in layers.items()]
    if len(listed) > 1:
        listed.insert(2, (V1_LIKE, Population("Layers 1 and 2", joined([layers[1], layers[2]]))))
    return dict(listed)


def summary_of(found: CortexComparison) -> dict[str, Any]:
    baselines = {
        key: _numbers_of(baseline) | {"differences": _plain(found.differences[key])}
        for key, baseline in found.baselines.items()
    }
    return _numbers_of(found) | {"baselines": baselines}


def _plain(differences: dict[str, Difference]) -> dict[str, Any]:
    return {
        name: {"value": own.value, "interval": list(own.interval), "within_noise": own.within_noise}
        for name, own in differences.items()
    }


def _numbers_of(found: CortexComparison) -> dict[str, Any]:
    properties = found.properties
    medians = {name: over_known(np.median, own.values) for name, own in properties.items()}
    return {
        "n_units": len(found.responds),
        "n_silent": int(np.sum(~found.responds)),
        "scores": found.scores,
        "intervals": {name: list(properties[name].interval) for name in found.scores},
        "medians": {name: median for name, median in medians.items() if np.isfinite(median)},
        "n_measured": {name: int(own.histogram.sum()) for name, own in properties.items()},
        "patch_too_small": [name for name, own in properties.items() if own.note == TOO_SMALL],
    }


def v1_figure(populations: dict[str, CortexComparison]) -> Figure:
    return in_rows(plot.cortex, populations, _V1_SCORED)


def v2_figure(populations: dict[str, CortexComparison]) -> Figure:
    return in_rows(plot.cortex, populations, _V2)


V1_CAPTION = (
    "Look for a line that follows the gray cells. The number beside each color is its score in "
    "the table. The last bin of bandwidth holds the units that have no clear orientation."
)
V2_CAPTION = (
    "V2 differs from V1 in its fields of several orientations, and in preferring textures to noise "
    "(an index above 0). Angles of 180° and arcs of 0° are straight lines; an index above 0 means "
    "that a line bent by 90° or more beats them. Photographs stand in for synthetic textures."
)


def figures(populations: dict[str, Population]) -> CaptionedFigures:
    lower = dict(populations[key] for key in ("layer1", "layer2", V1_LIKE) if key in populations)
    layers = dict(each for key, each in populations.items() if key != V1_LIKE)
    yield "cortex-v1", "Layers 1 and 2 beside V1", V1_CAPTION, v1_figure(lower)
    yield "cortex-v2", "Each layer beside V2", V2_CAPTION, v2_figure(layers)
    yield (
        "cortex-contrast",
        "Contrast, and a mask",
        "A linear unit has half its response at half the contrast, and an orthogonal mask does not "
        "suppress it. Gain control moves the first left and the second right. If it is fixed, "
        "responses weaken only when a stimulus is nearly blank, so units lie at the far left.",
        in_rows(plot.cortex, layers, _V1_OTHERS),
    )
