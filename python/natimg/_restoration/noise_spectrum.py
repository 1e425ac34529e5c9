"""Noise that is correlated between neighbouring pixels, as after demosaicing or JPEG.

A spectrum is a deviation for each ring of 8 x 8 cosines. Faint texture has a falling spectrum too.
But noise has about the same strength in all smooth places, and levels off at low frequencies.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from natimg._base.types import Array
from natimg._restoration.noise_patches import SIDE, Shot, in_cosines, keeps_its_noise, sampled

_RING = np.rint(np.hypot(*np.indices((SIDE, SIDE)))).astype(int)
_N_RINGS = _RING.max() + 1
_COARSE, _MIDDLE, _FINE = 2, 4, 8  # rings; coarser ones have too much of the picture
_MOST_PLANES = 20_000
_SMOOTHEST_SHARE, _FEWEST_SMOOTH = 0.1, 100
_FALLING = 1.45  # the least fall in deviation from the middle ring to the fine one
# JPEG leaves noise level until it cuts it off. It does that in smooth places alone, where the
# spectrum is measured; beside edges the fine noise stays.
_LEVEL, _LEAST_AFTER_JPEG = 1.45, 0.7
_QUANTILES = (0.02, 0.2)  # of the patches' power, whose ratio says how uneven it is


class _Signs(NamedTuple):
    """Limits within which a spectrum is taken for noise."""

    least_bend: float  # the fall from middle to fine, over that from coarse to middle
    most_first_fall: float
    most_uneven: float


# A picture's own spectrum falls alike in both octaves. The more one bends, the less else matters.
_SIGNS = _Signs(1.2, 2.0, 2.2), _Signs(2.2, 3.2, 3.0)


def spectra_of(shots: Sequence[Shot], mixing: Array) -> Array | None:
    """One for each row of `mixing`, of which the first is brightness. None for white noise."""
    squares, unit = sampled(shots, 2 * SIDE, _MOST_PLANES)
    if len(squares) < 4 * _FEWEST_SMOOTH:
        return None
    squares = np.einsum("mc,ncij->nmij", mixing, squares[keeps_its_noise(squares)])
    # A quarter is chosen by the other three, since choosing by itself would bias it.
    quarters = squares.reshape(-1, len(mixing), 2, SIDE, 2, SIDE).swapaxes(3, 4)
    power = in_cosines(quarters.reshape(-1, len(mixing), 4, SIDE, SIDE)) ** 2
    if len(power) < 2 * _FEWEST_SMOOTH:
        return None
    is_measured = (_RING >= _COARSE) & (_RING <= _MIDDLE + 1)
    strength = power[:, 0][..., is_measured].mean(axis=2)
    order = np.argsort(strength[:, 1:].mean(axis=1))
    smoothest = order[: max(int(_SMOOTHEST_SHARE * len(order)), _FEWEST_SMOOTH)]
    smoothest = smoothest[strength[smoothest, 0] <= 3 * np.median(strength[smoothest, 0])]
    mean_power = power[smoothest, :, 0].mean(axis=0)
    rings = [mean_power[:, max(ring, _COARSE) == _RING].mean(axis=1) for ring in range(_N_RINGS)]
    spectra = np.sqrt(np.transpose(rings))
    weakest, weak = np.quantile(strength.mean(axis=1), _QUANTILES)
    coarse, middle, fine = spectra[0, [_COARSE, _MIDDLE, _FINE]]
    is_noise = middle > _FALLING * fine and any(
        middle**2 > signs.least_bend * coarse * fine
        and coarse < signs.most_first_fall * middle
        and weak < signs.most_uneven * weakest
        for signs in _SIGNS
    )
    if not is_noise:
        return None
    if coarse < _LEVEL * middle:
        spectra = np.maximum(spectra, _LEAST_AFTER_JPEG * spectra.max(axis=1, keepdims=True))
    return unit * spectra


def variance_of(spectra: Array) -> Array:
    """That of a pixel, for each."""
    return np.mean(spectra[:, _RING] ** 2, axis=(1, 2))


def deviations_at(spectra: Array, sides: tuple[int, ...]) -> Array:
    """For each cosine of a whole picture, as (height, width, spectra)."""
    down, across = (SIDE * np.arange(side, dtype=np.float32) / side for side in sides)
    rings = np.hypot(down[:, None], across)
    planes = [np.interp(rings, np.arange(_N_RINGS), each).astype(np.float32) for each in spectra]
    return np.stack(planes, axis=-1)
