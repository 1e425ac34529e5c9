"""Responses to gratings, as a physiologist measures them."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from natimg._utils.limits import check_frequency
from natimg._utils.types import Array
from natimg.analysis._gratings import evenly, frequencies_for, gratings, responses_to
from natimg.analysis._layers import LayerKey, Shape
from natimg.analysis._numbers import ratio
from natimg.analysis._subject import Target, as_subject, for_gray_stills

_N_FREQUENCIES, _N_ORIENTATIONS, _N_PHASES = 20, 36, 24


class Tuning(NamedTuple):
    """The result of `tuning_curves`, which describes its fields."""

    orientations: Array
    frequencies: Array
    phases: Array
    orientation_curves: Array
    frequency_curves: Array
    phase_curves: Array
    f1_f0: Array
    circular_variance: Array

    @property
    def best_orientation(self) -> Array:
        return self.orientations[self.orientation_curves.argmax(axis=1)]

    @property
    def best_frequency(self) -> Array:
        return self.frequencies[self.frequency_curves.argmax(axis=1)]


def tuning_curves(
    target: Target, *, shape: Shape | None = None, layer: LayerKey | None = None
) -> Tuning:
    """Tuning to full-field gratings, with negative responses taken as zero.

    Responses are raw rates, as in the published statistics: that to a blank is not subtracted.

    Parameters
    ----------
    target, shape, layer
        As in `gabor_responses`.

    Returns
    -------
    orientations, frequencies, phases : arrays
        The points of the curves, in degrees and cycles a pixel.
    orientation_curves, frequency_curves, phase_curves : (units, points) arrays
        Each passes through the unit's best grating. The first two are means over phase, as for a
        drifting grating, and they peak at the result's `best_orientation` and `best_frequency`.
    f1_f0 : (units,) array
        The modulation ratio F1/F0 is above 1 for a simple cell and near 0 for a complex one. A unit
        that squares its filters responds alike to a grating and its negative, and so stands for two
        cells of opposite sign. Such a unit's F1/F0 is that of one of the pair: the modulated part
        of its response counts in one half-cycle only. One squared filter then has 1.70, and a
        quadrature pair 0.
    circular_variance : (units,) array
        It is 0 for a unit that responds to one orientation only, and 1 for an untuned unit.

    Examples
    --------
    >>> tuning = analysis.tuning_curves(model, layer=1)
    >>> tuning.orientation_curves.shape, bool(np.all(tuning.f1_f0 > 1))
    ((300, 36), True)
    """
    subject = for_gray_stills(as_subject(target, shape, layer, raw=True))
    frequencies = frequencies_for(subject.geometry, _N_FREQUENCIES)
    orientations, phases = evenly(_N_ORIENTATIONS, 180), evenly(_N_PHASES, 360)
    stimuli = (gratings(subject.geometry, f, orientations, phases) for f in frequencies)
    responses = np.stack([responses_to(subject, some) for some in stimuli], axis=1)
    drifting = responses.mean(axis=3)  # (units, frequencies, orientations)
    units = np.arange(len(responses))
    best = drifting.reshape(len(units), -1).argmax(axis=1)
    best_frequency, best_orientation = np.unravel_index(best, drifting.shape[1:])
    by_orientation = drifting[units, best_frequency]
    by_phase = responses[units, best_frequency, best_orientation]
    resultant = np.abs(by_orientation @ np.exp(2j * np.radians(orientations)))
    return Tuning(
        orientations,
        frequencies,
        phases,
        by_orientation,
        drifting[units, :, best_orientation],
        by_phase,
        modulation_of(by_phase, phases),
        1 - ratio(resultant, by_orientation.sum(axis=1)),
    )


def modulation_of(curves: Array, phases: Array) -> Array:
    """F1/F0, from each unit's responses over a cycle."""
    opposite = np.roll(curves, len(phases) // 2, axis=1)
    even = np.abs(curves - opposite).max(axis=1) <= 1e-3 * curves.max(axis=1)
    far_half = np.cos(np.radians(phases - phases[curves.argmax(axis=1), None])) < 1e-9
    one_cell = np.where(even[:, None] & far_half, curves.min(axis=1, keepdims=True), curves)
    return ratio(2 * np.abs(one_cell @ np.exp(1j * np.radians(phases))), one_cell.sum(axis=1))


class Scan(NamedTuple):
    """The result of `circular_grating_scan`, which describes its fields."""

    grating: Array
    responses: Array


def circular_grating_scan(
    target: Target, frequency: float, *, shape: Shape | None = None, layer: LayerKey | None = None
) -> Scan:
    """Slide the units over concentric rings. A simple cell gives stripes; a complex one, a fan.

    Parameters
    ----------
    target, frequency, shape, layer
        As in `gabor_responses`.

    Returns
    -------
    grating : (side, side) array
        The picture of the rings.
    responses : (units, rows, columns) array
        The responses to the patch at each place of that picture.

    Examples
    --------
    >>> scan = analysis.circular_grating_scan(model, 0.2, layer="pool")
    >>> scan.grating.shape, scan.responses.shape
    ((96, 96), (100, 65, 65))
    """
    check_frequency(frequency)
    subject = for_gray_stills(as_subject(target, shape, layer))
    side = max(subject.geometry.sides) + 64
    down, right = np.indices((side, side)) - (side - 1) / 2
    grating = np.cos(2 * np.pi * frequency * np.hypot(down, right))
    rows = [subject(row) for row in sliding_window_view(grating, subject.geometry.sides)]
    return Scan(grating, np.moveaxis(np.array(rows), -1, 0))
