"""The shapes of simple cells' fields, by reverse correlation with a complete set of gratings."""

import numpy as np

from natimg._utils.types import Array
from natimg.analysis._cortex.recording import CUT_OFF, Probed, Recording
from natimg.analysis._gabor_fits import GOOD_FIT, fit_gabors

_SIGMAS_ACROSS = 4  # of a field that the patch shows whole


def probe_field_shapes(recording: Recording, is_simple: Array) -> Probed:
    """Other units have no linear field, and those that no Gabor function fits have no shape."""
    shapes = np.full((2, len(is_simple)), np.nan)
    if is_simple.any():
        fits = fit_gabors(_linear_fields(recording)[is_simple])
        is_whole = _SIGMAS_ACROSS * np.maximum(fits.width, fits.length) <= max(recording.sides)
        measured = np.where(is_whole, [fits.nx, fits.ny], CUT_OFF)
        shapes[:, is_simple] = np.where(fits.r_squared >= GOOD_FIT, measured, np.nan)
    return Probed({"field_width": shapes[0], "field_length": shapes[1]}, {})


def _linear_fields(recording: Recording) -> Array:
    """(units, rows, columns). The gratings are Hartley's, whose transform is its own inverse."""
    n_rows, n_columns = recording.sides
    down, right = np.indices(recording.sides)
    across = np.arange(n_columns)[:, None, None] * right / n_columns
    differences = []
    for cycles_down in range(n_rows):
        cycles = np.float32((cycles_down * down / n_rows + across) % 1)
        gratings = np.cos(2 * np.pi * cycles - np.pi / 4)
        differences.append(recording(gratings) - recording(-gratings))
    spectra = np.fft.fft2(np.moveaxis(np.array(differences), -1, 0))
    return spectra.real - spectra.imag
