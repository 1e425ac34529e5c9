"""Gratings that fill a patch, and drift if it has frames."""

import numpy as np

from natimg._data.geometry import Geometry
from natimg._utils.types import Array
from natimg.analysis._subject import Subject


def frequencies_for(patch: Geometry, count: int) -> Array:
    """In cycles a pixel, from half a cycle across the patch."""
    return np.geomspace(min(0.5 / max(patch.sides), 0.1), 0.45, count)


def evenly(count: int, degrees: float) -> Array:
    return np.arange(count) * degrees / count


def gratings(
    patch: Geometry, frequency: float, orientations: Array, phases: Array, cycles_a_frame: float = 0
) -> Array:
    """(orientations, phases, frames, rows, columns, 1). At orientation 0, they drift downwards."""
    sizes = patch.frames, patch.rows, patch.columns
    t, r, c = np.indices(sizes) - (np.reshape(sizes, (3, 1, 1, 1)) - 1) / 2
    turn = np.radians(orientations).reshape(-1, 1, 1, 1, 1)
    shift = np.radians(phases).reshape(-1, 1, 1, 1)
    wave = 2 * np.pi * frequency * (r * np.cos(turn) + c * np.sin(turn))
    wave -= 2 * np.pi * cycles_a_frame * t
    return (np.cos(wave) * np.cos(shift) - np.sin(wave) * np.sin(shift))[..., None]


def responses_to(subject: Subject, stimuli: Array, color: Array | None = None) -> Array:
    """(units, orientations, phases), with negative responses taken as zero.

    `color` has the gratings' amplitude in each channel; by default 1.
    """
    colored = stimuli * (np.ones(subject.geometry.channels) if color is None else color)
    responses = subject(colored.reshape(-1, *subject.geometry.full_shape))
    return np.maximum(responses.T.reshape(-1, *stimuli.shape[:2]), 0)
