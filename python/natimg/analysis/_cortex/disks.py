"""Disks of drifting grating, and the first search for each unit's best one."""

from typing import NamedTuple

import numpy as np

from natimg._utils.types import Array
from natimg.analysis._cortex.recording import ORIENTATIONS, Recording
from natimg.analysis._fields import grid_of, shown

PHASES = np.radians(np.arange(8) * 45)
_EDGE = 2.0  # pixels over which a disk fades; a sharp rim would excite units of every frequency
_SEARCHED_FREQUENCIES = (0.04, 0.065, 0.1, 0.16, 0.25, 0.38)
_SIGMA_IN_CYCLES = 0.4
_LEAST_SIGMA = 1.5  # pixels
_MOST_SIGMAS_ACROSS = 24  # a side, which bounds the number of places
_SPACING = 1.5  # sigmas
_ROUNDING = 1e-6  # of the largest output


class Disk(NamedTuple):
    """In pixels, cycles a pixel and degrees. Any one of these may be an array of values."""

    row: float
    column: float
    frequency: float | Array
    orientation: float | Array
    diameter: float | Array
    contrast: float | Array = 1.0

    def frames(self, sides: tuple[int, int]) -> Array:
        """(values, phases, rows, columns)"""
        row, column, frequency, orientation, diameter, contrast = (
            np.reshape(np.float32(value), (-1, 1, 1)) for value in self
        )
        down, right = np.indices(sides, np.float32)
        down, right, turn = down - row, right - column, np.radians(orientation)
        wave = 2 * np.pi * frequency * (down * np.cos(turn) + right * np.sin(turn))
        depth = np.clip((diameter / 2 - np.hypot(down, right)) / _EDGE + 0.5, 0, 1)
        aperture = contrast * np.sin(np.pi / 2 * depth) ** 2
        parts = np.stack([aperture * np.cos(wave), aperture * np.sin(wave)], axis=1)
        mixing = np.array([np.cos(PHASES), -np.sin(PHASES)], np.float32).T
        return (mixing @ parts.reshape(len(parts), 2, -1)).reshape(-1, len(PHASES), *sides)


def search(recording: Recording) -> list[Disk | None]:
    """A disk near each unit's best, from grids of Gabor stimuli; None if no stimulus excites it."""
    n_units, side = len(recording.units), max(recording.sides)
    found: list[Disk | None] = [None] * n_units
    peaks = np.zeros(n_units)
    for frequency in _SEARCHED_FREQUENCIES:
        sigma = max(_SIGMA_IN_CYCLES / frequency, _LEAST_SIGMA, side / _MOST_SIGMAS_ACROSS)
        sigma = min(sigma, side / 4)
        grid = grid_of(recording.subject, frequency, sigma, len(ORIENTATIONS), None, _SPACING)
        # Gabor stimuli are weaker than disks, so a rise counts here even if it stays below zero.
        rises = shown(recording.subject, grid).responses - recording.resting
        means = np.maximum(rises, 0).mean(axis=3)
        highest = means.max(axis=(0, 1, 2))
        for unit in np.flatnonzero(highest > peaks):
            turn = means[..., unit].max(axis=(0, 1)).argmax()
            row, column = _center(means[:, :, turn, unit], grid.rows, grid.columns)
            found[unit] = Disk(row, column, frequency, ORIENTATIONS[turn], 4 * sigma)
        peaks = np.maximum(peaks, highest)
    least = _ROUNDING * np.maximum(peaks.max(), np.abs(recording.resting))
    return [disk if responds else None for disk, responds in zip(found, peaks > least)]


def _center(responses: Array, rows: Array, columns: Array) -> tuple[float, float]:
    """Of the highest hill in a map, to less than a step of its grid."""
    peak_row, peak_column = np.unravel_index(responses.argmax(), responses.shape)
    down, right = np.indices(responses.shape)
    is_near = np.hypot(down - peak_row, right - peak_column) < 2.5
    weights = is_near * np.maximum(responses - responses.max() / 4, 0)
    weights = weights / weights.sum()
    return float(weights.sum(axis=1) @ rows), float(weights.sum(axis=0) @ columns)
