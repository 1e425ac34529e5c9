"""Units as an electrode meets them: their rates, for any gray and still stimuli.

A raw rate is a unit's output, or zero where that is negative. An evoked rate is the rise above the
raw rate for a blank picture.
"""

from typing import NamedTuple

import numpy as np

from natimg._utils.limits import MAX_PATCH_SIDE
from natimg._utils.types import Array
from natimg.analysis._subject import FunctionSubject, Subject, for_gray_stills

MOST_UNITS = 1000
# Among a probe's values, this marks a unit for which the patch is too small. NaN is undefined.
CUT_OFF = np.inf
ORIENTATIONS = np.arange(12) * 15.0
_PIXELS_AT_ONCE = 1 << 22


class Curves(NamedTuple):
    label: str  # of the points
    points: Array
    responses: Array  # (units, points)


class Probed(NamedTuple):
    """What a probe found: by name, a value for each unit, and any curves that they come from."""

    values: dict[str, Array]
    curves: dict[str, Curves]


def sampled_units(n_units: int) -> Array:
    """All of them, or of very many an even sample."""
    return even_sample(n_units, MOST_UNITS)


def even_sample(n_units: int, most: int) -> Array:
    return np.linspace(0, n_units - 1, min(n_units, most)).round().astype(int)


class Recording:
    def __init__(self, subject: Subject) -> None:
        whole = for_gray_stills(subject)
        self.sides = whole.geometry.sides
        if max(self.sides) > MAX_PATCH_SIDE:
            raise ValueError(
                f"stimuli are at most {MAX_PATCH_SIDE} x {MAX_PATCH_SIDE} pixels, and these units "
                f"take {whole.geometry}: give a function that pads smaller images"
            )
        resting = _resting(whole)
        self.units = sampled_units(len(resting))
        self.resting = resting[self.units]
        self.subject = whole
        if len(self.units) < len(resting):
            self.subject = FunctionSubject(self.sides, lambda x: whole(x)[:, self.units], 1)

    def __call__(self, stimuli: Array) -> Array:
        """Evoked rates, as (..., units), from (..., rows, columns)."""
        return np.maximum(self.raw(stimuli) - np.maximum(self.resting, 0), 0)

    def raw(self, stimuli: Array) -> Array:
        flat = stimuli.reshape(-1, *self.sides)
        size = _PIXELS_AT_ONCE // flat[0].size
        outputs = [self.subject(flat[first : first + size]) for first in range(0, len(flat), size)]
        return np.maximum(np.concatenate(outputs), 0).reshape(*stimuli.shape[:-2], -1)


def _resting(subject: Subject) -> Array:
    """The outputs for a blank picture."""
    blank = np.zeros((1, *subject.geometry.sides), np.float32)
    try:
        with np.errstate(invalid="ignore", divide="ignore"):
            return subject(blank)[0].astype(np.float32)
    except ValueError:  # a function that divides by the contrast has none
        noise = np.random.default_rng(0).uniform(-1, 1, blank.shape)
        return np.zeros(subject(noise).shape[1], np.float32)
