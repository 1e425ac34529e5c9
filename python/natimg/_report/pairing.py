"""The units of two models, paired, for the page that compares them."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from natimg import plot
from natimg._report.figures import CaptionedFigures, blank
from natimg._utils.types import Array
from natimg.analysis._matching import Matches
from natimg.plot._canvas import LAYER_COLORS, chart

_N_SHOWN = 14


class PairedLayer(NamedTuple):
    number: int
    matches: Matches
    pictures: tuple[Array, Array] | None  # of all the units of each model

    @property
    def share_back(self) -> float:
        return float(np.mean(self.matches.correlation > self.matches.nearest))

    @property
    def median(self) -> float:
        return float(np.median(self.matches.correlation))

    @property
    def median_nearest(self) -> float:
        return float(np.median(self.matches.nearest))

    @property
    def pairs(self) -> list[tuple[int, int, float]]:
        return list(zip(self.matches.first, self.matches.second, self.matches.correlation))


def figures(layers: list[PairedLayer], letters: tuple[str, str]) -> CaptionedFigures:
    name = "pairs-" + "".join(letters)
    yield (
        name,
        "How alike the pairs are",
        "Each layer's pairs, from the most alike. Where the line lies well above the dashes, which "
        "are for neighbors within the first model, the same units were learned twice.",
        _correlations(layers),
    )
    for layer in layers:
        if layer.pictures is not None:
            yield (
                f"{name}-{layer.number}",
                f"Pairs in layer {layer.number}",
                "The best stimuli of pairs from the most alike to the least, with their numbers "
                "and correlation. A unit may prefer the negative of its partner's stimulus.",
                _pairs(layer.matches, layer.pictures, letters),
            )


def _correlations(layers: list[PairedLayer]) -> Figure:
    figure = blank(5, 3.2)
    labels = {"xlabel": "share of pairs", "ylabel": "correlation of responses"}
    ax = chart(figure.add_subplot(), xlim=(0, 1), ylim=(0, 1.02), **labels)
    for layer, color in zip(layers, LAYER_COLORS * len(layers)):
        _, _, correlation, nearest = layer.matches
        shares = (np.arange(len(correlation)) + 0.5) / len(correlation)
        ax.plot(shares, correlation, color=color, label=f"layer {layer.number}")
        ax.plot(shares, np.sort(nearest)[::-1], "--", color=color, linewidth=0.8)
    figure.legend(frameon=False, loc="outside right upper")
    return figure


def _pairs(matches: Matches, pictures: tuple[Array, Array], letters: tuple[str, str]) -> Figure:
    ranks = np.unique(np.linspace(0, len(matches.first) - 1, _N_SHOWN).round().astype(int))
    places = (np.arange(len(ranks)) + 0.5) / len(ranks)
    figure = blank(9, 2.1)
    rows = zip(figure.subplots(2, 1), pictures, (matches.first, matches.second), letters)
    for ax, own, units, letter in rows:
        plot.images(own[units[ranks]], columns=len(ranks), signed=True, ax=ax)
        ax.text(-0.01, 0.5, letter, ha="right", va="center", transform=ax.transAxes)
        for place, unit in zip(places, units[ranks]):
            ax.text(place, 1.05, str(unit), ha="center", transform=ax.transAxes)
    for place, correlation in zip(places, matches.correlation[ranks]):
        ax.text(place, -0.3, f"{correlation:.2f}", ha="center", transform=ax.transAxes)
    return figure
