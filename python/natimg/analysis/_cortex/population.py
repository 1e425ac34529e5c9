"""A population of units that has been measured, with the baselines that it is set beside."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from natimg._utils.types import Array, Seed
from natimg.analysis._cortex.cells import PROPERTIES
from natimg.analysis._cortex.differences import BANK, TWIN, Difference, differences_between
from natimg.analysis._cortex.printing import as_text
from natimg.analysis._cortex.recording import CUT_OFF, Curves, even_sample
from natimg.analysis._cortex.scores import Property, scored


@dataclass(frozen=True, repr=False)
class CortexComparison:
    """What `compare_to_cortex` gives. Print it for a table."""

    properties: dict[str, Property]
    units: Array
    responds: Array
    curves: dict[str, Curves]
    sides: tuple[int, int] = (0, 0)  # of the stimuli; of several layers', the largest
    baselines: dict[str, "CortexComparison"] = field(default_factory=dict)

    @property
    def scores(self) -> dict[str, float]:
        return {name: own.score for name, own in self.properties.items() if not own.note}

    @cached_property
    def differences(self) -> dict[str, dict[str, Difference]]:
        """By baseline, and then by property, for those that have a score in both."""
        return {
            key: differences_between(self.properties, baseline.properties)
            for key, baseline in self.baselines.items()
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({"baselines": {}} | state)  # a pickle may have none

    def __repr__(self) -> str:
        baselines = {key: each.properties for key, each in self.baselines.items()}
        return as_text(self.responds, self.properties, baselines, self.differences)


def properties_of(values: dict[str, Array], rng: Seed) -> dict[str, Property]:
    rng = np.random.default_rng(rng)
    return {name: scored(definition, values[name], rng) for name, definition in PROPERTIES.items()}


def joined(parts: Sequence[CortexComparison], rng: Seed = 0) -> CortexComparison:
    """As one population. It keeps the curves that all parts have at the same points."""
    if len(parts) == 1:
        return parts[0]
    values = {name: np.hstack([_probed(part, name) for part in parts]) for name in PROPERTIES}
    curves = {}
    for name, first in parts[0].curves.items():
        each = [part.curves[name] for part in parts if name in part.curves]
        if len(each) == len(parts) and all(np.array_equal(c.points, first.points) for c in each):
            curves[name] = first._replace(responses=np.vstack([own.responses for own in each]))
    widest = max(parts, key=lambda part: part.sides)
    baselines = {}
    if BANK in widest.baselines:  # once only: copies of its units would narrow the intervals
        baselines[BANK] = widest.baselines[BANK]
    if all(TWIN in part.baselines for part in parts):
        baselines[TWIN] = joined(_twins_in_proportion(parts))
    return CortexComparison(
        properties_of(values, rng),
        np.hstack([part.units for part in parts]),
        np.hstack([part.responds for part in parts]),
        curves,
        widest.sides,
        baselines,
    )


def sample_of(found: CortexComparison, n_units: int) -> CortexComparison:
    """An even sample of at most that many units."""
    chosen = even_sample(len(found.units), n_units)
    if len(chosen) == len(found.units):
        return found
    return replace(
        found,
        properties=properties_of({name: _probed(found, name)[chosen] for name in PROPERTIES}, 0),
        units=found.units[chosen],
        responds=found.responds[chosen],
        curves={
            k: own._replace(responses=own.responses[chosen]) for k, own in found.curves.items()
        },
    )


def _twins_in_proportion(parts: Sequence[CortexComparison]) -> list[CortexComparison]:
    """The same share of each layer: a score depends on the mix of simple and complex cells."""
    share = min(len(part.baselines[TWIN].units) / len(part.units) for part in parts)
    return [sample_of(p.baselines[TWIN], max(1, round(share * len(p.units)))) for p in parts]


def _probed(found: CortexComparison, name: str) -> Array:
    """A property's values as its probe gave them."""
    own = found.properties[name]
    return np.where(own.cut_off, CUT_OFF, own.values)
