"""How preferred orientation varies within a field: Anzai et al.'s (2007) measurement, with the
stimuli and criteria by which Hosoya and Hyvärinen (2015) made it on a model."""

import numpy as np

from natimg._data.geometry import Geometry
from natimg._utils.types import Array
from natimg.analysis._cortex.recording import CUT_OFF, ORIENTATIONS, Probed, Recording
from natimg.analysis._gratings import evenly, gratings
from natimg.analysis._numbers import angle_between

_SIDE, _STEP = 12, 4  # of the square gratings, and between their places
_MOST_PLACES = 12  # along a side
_FREQUENCIES = (1 / 4, 1 / 6, 1 / 8)
_N_PHASES = 4
_CONCENTRATIONS = np.geomspace(0.25, 32, 8)  # of the von Mises curves
_GOOD_FIT = 0.5
_STRONG = 0.5  # of the highest peak


def probe_local_orientations(recording: Recording) -> Probed:
    """The patch must hold two gratings side by side. A unit needs two places that pass."""
    largest = np.full(len(recording.units), CUT_OFF)
    if min(recording.sides) >= 2 * _SIDE:
        for unit, responses in enumerate(_responses(recording)):
            best_frequency = responses.max(axis=(0, 2)).argmax()
            preferred = _clear_preferences(responses[:, best_frequency])
            differences = angle_between(preferred[:, None], preferred)
            largest[unit] = differences.max() if len(preferred) > 1 else np.nan
    return Probed({"local_orientations": largest}, {})


def _responses(recording: Recording) -> Array:
    """(units, places, frequencies, orientations), as means over phase."""
    square, phases = Geometry(rows=_SIDE, columns=_SIDE), evenly(_N_PHASES, 360)
    small = np.array([gratings(square, f, ORIENTATIONS, phases) for f in _FREQUENCIES])
    small = small.reshape(*small.shape[:3], _SIDE, _SIDE)
    tops, lefts = map(_corners, recording.sides)
    responses = []
    for top in tops:
        for left in lefts:
            stimuli = np.zeros((*small.shape[:3], *recording.sides), np.float32)
            stimuli[..., top : top + _SIDE, left : left + _SIDE] = small
            responses.append(recording(stimuli).mean(axis=2))
    return np.moveaxis(np.array(responses), -1, 0)


def _corners(side: int) -> Array:
    count = min((side - _SIDE) // _STEP + 1, _MOST_PLACES)
    return np.linspace(0, side - _SIDE, count).round().astype(int)


def _clear_preferences(curves: Array) -> Array:
    """The peaks of von Mises fits to (places, orientations), where they are good and high.

    A fit's height and floor are linear, so its best shape is the one that correlates most.
    """
    centers, concentrations = (each.ravel() for each in np.meshgrid(range(180), _CONCENTRATIONS))
    cosines = np.cos(2 * np.radians(ORIENTATIONS - centers[:, None]))
    shapes = np.exp(concentrations[:, None] * (cosines - 1))
    shape_means = shapes.mean(axis=1)
    shapes -= shape_means[:, None]
    shape_norms = np.linalg.norm(shapes, axis=1)

    deviations = curves - curves.mean(axis=1, keepdims=True)
    projections = deviations @ shapes.T / shape_norms
    best, explained = projections.argmax(axis=1), projections.max(axis=1)
    peaks = curves.mean(axis=1) + explained / shape_norms[best] * (1 - shape_means[best])
    is_good = explained**2 > _GOOD_FIT * np.sum(deviations**2, axis=1)
    is_strong = peaks >= _STRONG * peaks[is_good].max(initial=0)
    return centers[best[is_good & is_strong]]
