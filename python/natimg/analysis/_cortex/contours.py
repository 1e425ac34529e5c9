"""Tuning to angles and to arcs: light or dark lines of one length, bent by different amounts."""

from functools import lru_cache

import numpy as np
from scipy.spatial import KDTree

from natimg._utils.types import Array
from natimg.analysis._cortex.disks import Disk
from natimg.analysis._cortex.recording import CUT_OFF, Curves, Probed, Recording
from natimg.analysis._numbers import ratio

_OPENINGS = np.arange(30, 181, 30.0)  # between an angle's arms; the last is a straight line
_TURNS = np.arange(0, 181, 30.0)  # along an arc; the first is a straight line
_CLEAR_BEND = 90  # degrees from straight, at which the indices start to count a line as bent
_N_DIRECTIONS = 12
_LENGTH = 0.7  # of the patch's side
_LINE_SIGMA = 1.0  # pixels
_LEAST_SIDE = 16
_MARGIN, _STEP, _MOST_PLACES = 4, 2, 11  # for the lines' middles, about the units' places
_N_POINTS = 200  # along each half of a line
_VALUES = ("preferred_angle", "angle_index", "preferred_curvature", "curvature_index")


def places_near(disks: list[Disk | None], sides: tuple[int, int]) -> list[Array]:
    """The rows, and the columns, for the lines' middles."""
    places = np.array([(disk.row, disk.column) for disk in disks if disk is not None])
    return [_middles(along, side) for along, side in zip(places.T, sides)]


def probe_with_contours(recording: Recording, middles: list[Array]) -> Probed:
    """A curve has the best response to each bend, over places, directions and both signs."""
    n_units = len(recording.units)
    if min(recording.sides) < _LEAST_SIDE or not middles:
        return Probed({name: np.full(n_units, CUT_OFF) for name in _VALUES}, {})
    height, width = recording.sides
    canvases = _canvases(recording.sides)
    best = np.zeros((len(canvases), n_units))
    for row in middles[0]:
        for column in middles[1]:
            lines = canvases[..., height - row :, width - column :][..., :height, :width]
            for sign in (1,) if recording.subject.is_even else (1, -1):
                best = np.maximum(best, recording(sign * lines).max(axis=1))
    angles, arcs = best[: len(_OPENINGS)].T, best[len(_OPENINGS) :].T
    values = {
        "preferred_angle": _preferred(_OPENINGS, angles),
        "angle_index": _bend_index(180 - _OPENINGS, angles),
        "preferred_curvature": _preferred(_TURNS, arcs),
        "curvature_index": _bend_index(_TURNS, arcs),
    }
    curves = {
        "angle": Curves("angle between two lines (°)", _OPENINGS, angles),
        "curvature": Curves("turn along an arc (°)", _TURNS, arcs),
    }
    return Probed(values, curves)


def _preferred(points: Array, curves: Array) -> Array:
    return np.where(curves.any(axis=1), points[curves.argmax(axis=1)], np.nan)


def _bend_index(bends: Array, curves: Array) -> Array:
    """(B - S) / (B + S), for the best clearly bent line and the best straight one."""
    bent, straight = curves[:, bends >= _CLEAR_BEND].max(axis=1), curves[:, bends.argmin()]
    return ratio(bent - straight, bent + straight)


def _middles(places: Array, side: int) -> Array:
    low, high = max(places.min() - _MARGIN, _STEP), min(places.max() + _MARGIN, side - 1 - _STEP)
    count = min(round((high - low) / _STEP) + 1, _MOST_PLACES)
    return np.linspace(low, high, max(count, 1)).round().astype(int)


@lru_cache(maxsize=1)
def _canvases(sides: tuple[int, int]) -> Array:
    """(angles and then arcs, directions, rows, columns), twice a patch's size, with each line's
    middle in the middle. Points in the plane are complex numbers."""
    along = np.linspace(0, 1, _N_POINTS)
    headings = [np.full(_N_POINTS, (180 - opening) / 2) for opening in _OPENINGS]
    headings += [along * turn / 2 for turn in _TURNS]
    step = _LENGTH * min(sides) / 2 / _N_POINTS
    halves = np.cumsum(step * np.exp(1j * np.radians(headings)), axis=1)
    lines = np.hstack([halves, -halves.conj()])

    down, right = np.indices(2 * np.array(sides)) - np.reshape(sides, (2, 1, 1))
    turns = np.exp(2j * np.pi * np.arange(_N_DIRECTIONS) / _N_DIRECTIONS)
    pixels = turns[:, None, None] * (right + 1j * down)
    canvases = []
    for line in lines:
        tree = KDTree(_as_pairs(line))
        distances, _ = tree.query(_as_pairs(pixels), distance_upper_bound=5 * _LINE_SIGMA)
        canvases.append(np.exp(-((distances / _LINE_SIGMA) ** 2) / 2))
    return np.array(canvases, np.float32)


def _as_pairs(points: Array) -> Array:
    return np.stack([points.real, points.imag], axis=-1)
