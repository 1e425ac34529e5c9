"""Units' values as a histogram, and how near that is to the cells'."""

from dataclasses import dataclass

import numpy as np

from natimg._utils.types import Array
from natimg.analysis._cortex.cells import Definition
from natimg.analysis._cortex.recording import CUT_OFF
from natimg.analysis._numbers import known

TOO_SMALL, NO_UNITS, NO_COUNTS = "patch too small", "no unit has it", "no published counts"
_N_RESAMPLINGS = 1000
_INTERVAL = (0.025, 0.975)


@dataclass(frozen=True)
class Property:
    """One measurement, on all units.

    Attributes
    ----------
    area, label, source : str
        "V1" or "V2"; the property's name in words; and the paper that the cells are from.
    values : (units,)
        NaN where a unit does not respond, lacks the property, or is `cut_off`.
    cut_off : (units,) bool
        The patch is too small to show it in that unit.
    edges, histogram, cells : arrays
        Bins, the number of units in each, and the published counts or None.
    score, interval : float, and a pair
        From 0 to 1, with 95% limits from resampling the units. They are NaN if there is a `note`.
    note : str
        Why there is no score. It is "patch too small" if more units are cut off than measured.
    """

    area: str
    label: str
    source: str
    values: Array
    cut_off: Array
    edges: Array
    histogram: Array
    cells: Array | None
    score: float
    interval: tuple[float, float]
    note: str


def similarity(histograms: Array, cells: Array) -> Array:
    """1 - KS / KS_max, along the last axis. KS is the largest gap between cumulative histograms,
    and KS_max the largest that any histogram could have."""
    own = np.cumsum(histograms, axis=-1) / np.sum(histograms, axis=-1, keepdims=True)
    theirs = (np.cumsum(cells) / cells.sum())[:-1]
    widest = np.maximum(theirs, 1 - theirs).max()
    return 1 - np.abs(own[..., :-1] - theirs).max(axis=-1) / widest


def resampled_scores(histogram: Array, cells: Array, size: int, rng: np.random.Generator) -> Array:
    """The bootstrap: the scores of samples of that many units, drawn with replacement."""
    return similarity(rng.multinomial(size, histogram / histogram.sum(), _N_RESAMPLINGS), cells)


def interval_of(resampled: Array) -> tuple[float, float]:
    low, high = np.quantile(resampled, _INTERVAL).tolist()
    return low, high


def scored(definition: Definition, probed: Array, rng: np.random.Generator) -> Property:
    cut_off, measured, edges = probed == CUT_OFF, known(probed), definition.edges
    histogram, _ = np.histogram(measured.clip(edges[0], edges[-1]), edges)
    cells = None if definition.cells is None else np.array(definition.cells)
    score, low, high, note = np.nan, np.nan, np.nan, ""
    if cut_off.sum() > len(measured):
        note = TOO_SMALL
    elif not len(measured):
        note = NO_UNITS
    elif cells is None:
        note = NO_COUNTS
    else:
        score = float(similarity(histogram, cells))
        low, high = interval_of(resampled_scores(histogram, cells, len(measured), rng))
    return Property(
        area=definition.area,
        label=definition.label,
        source=definition.source,
        values=np.where(cut_off, np.nan, probed),
        cut_off=cut_off,
        edges=edges.copy(),
        histogram=histogram,
        cells=cells,
        score=score,
        interval=(low, high),
        note=note,
    )
