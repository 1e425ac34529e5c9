"""How units respond to drifting gratings."""

from typing import NamedTuple

import numpy as np

from natimg._utils.types import Array
from natimg.analysis._gratings import evenly, frequencies_for, gratings, responses_to
from natimg.analysis._layers import LayerKey, Shape
from natimg.analysis._numbers import ratio
from natimg.analysis._subject import Target, as_subject, blind_to_discards
from natimg.analysis._tuning import modulation_of

DIRECTIONAL_ABOVE = 0.5  # of the index, where one direction gives three times the other
_N_FREQUENCIES, _N_DIRECTIONS, _N_PHASES = 14, 24, 12
# Half a cycle a frame would only flicker.
_CYCLES_A_FRAME = np.array(
    [0, 0.025, 0.05, 0.075, 0.1, 0.125, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45]
)
_DOWNWARDS = 270  # the direction of a grating at orientation 0


class MotionTuning(NamedTuple):
    """The result of `motion_tuning`, which describes its fields."""

    directions: Array
    direction_curves: Array
    direction: Array
    direction_index: Array
    frequency: Array
    temporal_frequency: Array
    f1_f0: Array

    @property
    def speed(self) -> Array:
        """In pixels a frame."""
        return self.temporal_frequency / self.frequency


def motion_tuning(
    target: Target, *, shape: Shape | None = None, layer: LayerKey | None = None
) -> MotionTuning:
    """Tuning to gray, full-field gratings that drift, with negative responses taken as zero.

    Parameters
    ----------
    target, shape, layer
        As in `gabor_responses`. The target must see video, so `shape` starts with the frames.

    Returns
    -------
    directions, direction_curves : (directions,) and (units, directions) arrays
        Each curve passes through the unit's best grating, which the other fields describe.
    direction, direction_index : (units,) arrays
        The direction is 0 for rightwards and 90 for upwards, and NaN if the grating is still. The
        index is (P - N) / (P + N), for the responses to that direction and to the opposite one.
    frequency, temporal_frequency : (units,) arrays
        In cycles a pixel, and cycles a frame. The result's `speed` is in pixels a frame.
    f1_f0 : (units,) array
        As in `tuning_curves`: near 0 for a unit that ignores phase.

    Examples
    --------
    >>> time, _, column = np.indices((8, 12, 12))
    >>> rightwards = np.cos(2 * np.pi * (column - time) / 6)
    >>> def cell(clips):
    ...     return np.tensordot(clips, rightwards, 3)
    >>> analysis.motion_tuning(cell, shape=(8, 12, 12)).direction.tolist()
    [0.0]
    """
    subject = blind_to_discards(as_subject(target, shape, layer), target)
    patch = subject.geometry
    if patch.frames == 1:
        raise ValueError(f"motion_tuning needs a subject that sees several frames, not {patch}")
    directions, phases = evenly(_N_DIRECTIONS, 360), evenly(_N_PHASES, 360)
    pairs = [(f, rate) for rate in _CYCLES_A_FRAME for f in frequencies_for(patch, _N_FREQUENCIES)]

    def at(pair: tuple[float, float]) -> Array:
        frequency, rate = pair
        stimuli = gratings(patch, frequency, directions - _DOWNWARDS, phases, rate)
        return responses_to(subject, stimuli)

    responses = np.stack([at(pair) for pair in pairs], axis=1)  # (units, pairs, directions, phases)
    means = responses.mean(axis=3)
    units = np.arange(len(means))
    best_pair = means.max(axis=2).argmax(axis=1)
    curves = means[units, best_pair]
    best = curves.argmax(axis=1)
    preferred = curves[units, best]
    opposite = curves[units, (best + _N_DIRECTIONS // 2) % _N_DIRECTIONS]
    frequency, rate = np.where(preferred > 0, np.array(pairs)[best_pair].T, np.nan)
    return MotionTuning(
        directions,
        curves,
        np.where(rate > 0, directions[best], np.nan),
        ratio(preferred - opposite, preferred + opposite),
        frequency,
        rate,
        modulation_of(responses[units, best_pair, best], phases),
    )
