"""What a report asks of a model, whatever its kind."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

from natimg import analysis
from natimg._report.cortex import Population, populations_of, summary_of
from natimg._report.figures import CaptionedFigures
from natimg._report.photograph import Photograph
from natimg._report.tables import Headline
from natimg._report.units import Units
from natimg.analysis._cortex.population import CortexComparison


class Check(NamedTuple):
    """On the health of one layer: what was measured, and what is wrong, in words."""

    label: str
    facts: list[str]
    problems: list[str]


class Contents(ABC):
    model: Any
    probed_layers: Sequence[int]  # those that are compared with the cortex
    first_columns: Sequence[str]  # of units.csv
    is_compared: bool  # with the three-layer paper
    photograph: Photograph | None
    has_baselines = True  # beside the scores against the cortex

    @property
    @abstractmethod
    def figures(self) -> dict[str, Any]:
        """The plain numbers of summary.json."""

    @abstractmethod
    def headlines(self) -> list[tuple[Headline, str]]:
        """The lines of the table of numbers."""

    @abstractmethod
    def health(self) -> list[Check]: ...

    @abstractmethod
    def sections(self) -> dict[str, CaptionedFigures]:
        """In the page's order. No figure is made until it is asked for."""

    @abstractmethod
    def _units(self) -> list[Units]: ...

    def layer_key(self, number: int) -> int | str:
        """What `model` calls the layer of units that has this number."""
        return number

    @cached_property
    def _cortex(self) -> dict[int, CortexComparison]:
        compare = partial(analysis.compare_to_cortex, self.model, baselines=self.has_baselines)
        return {number: compare(layer=self.layer_key(number)) for number in self.probed_layers}

    @cached_property
    def populations(self) -> dict[str, Population]:
        return populations_of(self._cortex)

    def units(self) -> list[Units]:
        layers = self._units()
        for layer in layers:
            if layer.number in self._cortex:
                layer.add_cortex(self._cortex[layer.number])
        return layers

    def summary(self) -> dict[str, Any]:
        cortex = {key: summary_of(each.found) for key, each in self.populations.items()}
        return self.figures | {"cortex": cortex}
