"""The page that sets models side by side."""

from collections.abc import Callable, Sequence
from functools import cached_property
from string import ascii_uppercase
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np

from natimg import analysis
from natimg._data.rows import Rows, without_flat
from natimg._models.energy_model import EnergyModel
from natimg._models.pixel_density import PixelDensity, inner_model
from natimg._report import cortex, pairing
from natimg._report.contents import Check
from natimg._report.cortex import V1_LIKE, Population
from natimg._report.figures import CaptionedFigures
from natimg._report.model import ModelContents
from natimg._report.page import contents_of
from natimg._report.rendering import STYLE, PageFigure, Renderer
from natimg._report.tables import Headline, written
from natimg._report.templating import filled
from natimg._utils.threads import serial_blas
from natimg._utils.types import Array
from natimg.analysis._summary import N_PATCHES

MOST_MODELS = 7  # each has a color
_LIKELIHOOD = Headline("log_likelihood", "Log-likelihood (nats a patch)")
_GOODNESS = ("likelihood", "error", "loss")  # the ends of the keys that head the table
_WHITE = 255


class Candidate(NamedTuple):
    name: str
    model: Any
    cut: Callable[[int | None], Any]  # its samples: patches of that side, or else of its own


class _Entry:
    """One column of the page."""

    def __init__(self, candidate: Candidate, letter: str, others: Sequence[Any]) -> None:
        self.name, self._saved, self._cut = candidate
        self.letter, self.description = letter, self._saved.describe()
        self.model = inner_model(self._saved)
        self.own_settings = _settings_that_differ(
            self.model, [inner_model(each) for each in others]
        )
        self.contents = contents_of(self.model, self._cut(None))

    @cached_property
    def health(self) -> list[Check]:
        return self.contents.health()

    @cached_property
    def numbers(self) -> dict[Headline, str]:
        numbers = dict(self.contents.headlines())
        if isinstance(self._saved, PixelDensity):
            return {_LIKELIHOOD: written(self._likelihood()), **numbers}
        return numbers

    def _likelihood(self) -> float:
        rows = without_flat(Rows(self._cut(None)).sample(N_PATCHES, 0).read())
        if np.allclose(_WHITE * rows, np.rint(_WHITE * rows), atol=1e-3):  # these have no density
            rows = rows + np.random.default_rng(0).uniform(-0.5, 0.5, rows.shape) / _WHITE
        return self._saved.score(rows)

    @cached_property
    def populations(self) -> dict[str, Population]:
        return self.contents.populations

    def samples_shared_with(self, other: "_Entry") -> Array:
        """Patches with the same centers as the other's."""
        if self.model.geometry_ is None:
            return Rows(self._cut(None)).sample(N_PATCHES, 0).read()
        patch = self.model.geometry_
        side = max(patch.rows, other.model.geometry_.rows)
        own = slice((side - patch.rows) // 2, (side - patch.rows) // 2 + patch.rows)
        whole = np.reshape(self._cut(side), (-1, patch.frames, side, side, patch.channels))
        return whole[:, :, own, own].reshape(len(whole), -1)


class _Pairing(NamedTuple):
    title: str
    layers: list[pairing.PairedLayer]
    figures: list[PageFigure]


def _settings_that_differ(model: Any, others: Sequence[Any]) -> list[str]:
    theirs = [other.plain_params() for other in others]
    return [
        f"{name}={value}"
        for name, value in model.plain_params().items()
        if name != "verbose" and any(other.get(name, value) != value for other in theirs)
    ]


def _what_it_sees(model: EnergyModel) -> tuple[Any, ...]:
    """Models can be shown the same samples if this is the same."""
    if model.geometry_ is None:
        return (model.n_features_in_,)
    return model.geometry_.frames, model.shrink_to_


def _paired_layers(first: _Entry, second: _Entry) -> list[pairing.PairedLayer]:
    own, other = first.contents, second.contents
    if not (isinstance(own, ModelContents) and isinstance(other, ModelContents)):
        return []
    if _what_it_sees(first.model) != _what_it_sees(second.model):
        return []
    own_samples, other_samples = (
        first.samples_shared_with(second),
        second.samples_shared_with(first),
    )
    layers = []
    for number in range(1, min(own.found.depth, other.found.depth) + 1):
        matches = analysis.match_units(
            own.model.transform(own_samples, number),
            other.model.transform(other_samples, number),
        )
        pictures = None
        if own.found.is_of_images:
            pictures = own.found.pictures(number), other.found.pictures(number)
        layers.append(pairing.PairedLayer(number, matches, pictures))
    return layers


def _cortex_figures(entries: list[_Entry]) -> CaptionedFigures:
    def of_each(key: str) -> dict[str, Any]:
        return {e.letter: e.populations[key].found for e in entries if key in e.populations}

    if lower := of_each(V1_LIKE):
        yield "cortex-v1", "Layers 1 and 2 beside V1", cortex.V1_CAPTION, cortex.v1_figure(lower)
    if third := of_each("layer3"):
        yield "cortex-v2", "Layer 3 beside V2", cortex.V2_CAPTION, cortex.v2_figure(third)


def compose_comparison(candidates: Sequence[Candidate], source: str) -> bytes:
    """Each model's units are paired with those of the first. `source` names the data."""
    models = [candidate.model for candidate in candidates]
    entries = [_Entry(each, letter, models) for each, letter in zip(candidates, ascii_uppercase)]
    first, *others = entries
    populations: dict[str, list[Population]] = {}
    pairings = []
    with serial_blas(), matplotlib.style.context(STYLE), Renderer() as renderer:
        for other in others:
            layers, letters = _paired_layers(first, other), (first.letter, other.letter)
            figures = renderer.submit(pairing.figures(layers, letters) if layers else [])
            pairings.append(_Pairing(" and ".join(letters), layers, figures))
        for entry in entries:
            for label, found in entry.populations.values():
                populations.setdefault(label, []).append(Population(entry.letter, found))
        cortex_figures = renderer.submit(_cortex_figures(entries))
        lines = list(dict.fromkeys(line for entry in entries for line in entry.numbers))
        return filled(
            "compare.html.jinja",
            title=f"{len(entries)} models side by side",
            source=source,
            entries=entries,
            lines=sorted(lines, key=lambda line: not line.key.endswith(_GOODNESS)),
            populations=populations,
            cortex_figures=cortex_figures,
            pairings=pairings,
        )
