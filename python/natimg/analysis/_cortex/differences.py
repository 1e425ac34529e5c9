"""How far a score is from a baseline's, and whether that is more than noise."""

from typing import NamedTuple

import numpy as np

from natimg.analysis._cortex.scores import Property, interval_of, resampled_scores

BANK, TWIN = "gabor_bank", "random_twin"
BASELINE_LABELS = {BANK: "Gabor bank", TWIN: "random twin"}
_FEWEST_UNITS = 10  # resampling fewer gives intervals that are far too narrow: of one, a point


class Difference(NamedTuple):
    """A score less a baseline's, with 95% limits from resampling the units of both."""

    value: float
    interval: tuple[float, float]

    @property
    def within_noise(self) -> bool:
        return self.interval[0] <= 0 <= self.interval[1]


def differences_between(
    own: dict[str, Property], baseline: dict[str, Property]
) -> dict[str, Difference]:
    """For the properties that have a score in both."""
    names = [name for name in own if not own[name].note and not baseline[name].note]
    return {name: difference(own[name], baseline[name]) for name in names}


def difference(own: Property, baseline: Property) -> Difference:
    assert own.cells is not None
    value = own.score - baseline.score
    # Fewer units give a rougher histogram, which scores lower. Samples of one size cancel that.
    size = min(own.histogram.sum(), baseline.histogram.sum())
    if size < _FEWEST_UNITS:
        return Difference(value, (-1.0, 1.0))
    rng = np.random.default_rng(0)
    ours, theirs = (resampled_scores(p.histogram, own.cells, size, rng) for p in (own, baseline))
    return Difference(value, interval_of(ours - theirs))
