"""Restoring a gray plane with a `DenoisingPrior`, which has a block for each level of noise."""

from itertools import product
from math import isqrt

import numpy as np
from scipy.ndimage import correlate1d, uniform_filter

import natcore
from natimg._models.denoising_prior import DenoisingPrior
from natimg._utils.types import Array
from natimg.layers._image_scaling import contrast

_TILE = 1024
_FAINTEST = 0.1  # the least contrast, relative to the noise, that an image is taken to have
# The second pass gets this share of the noise back, and is told of a little more.
_NOISE_RETURNED, _NOISE_ASSUMED = 0.5, 0.55
# Passes white noise at its own variance, and little else.
_FINEST = np.array([1, -2, 1]) / np.sqrt(6)
_NOISE_WINDOW, _LEAST_VARIANCE = 13, 0.55


def denoised(plane: Array, prior: DenoisingPrior, seed: int) -> Array:
    """The mean of two steps, for noise with a deviation of 1."""
    plane = _topped_up(plane, seed)
    clean = max(contrast(plane[None]) ** 2 - 1, _FAINTEST**2) ** 0.5
    first = _step(plane, 1, prior.stack_at(1 / clean))
    again = first + _NOISE_RETURNED * (plane - first)
    first += _step(again, _NOISE_ASSUMED, prior.stack_at(_NOISE_ASSUMED / clean))
    return first / 2


def _step(plane: Array, sigma: float, stack: natcore.Stack) -> Array:
    """The plane is mirrored, so that each pixel lies in the full number of patches."""
    margin, out = isqrt(stack.n_inputs) - 1, np.empty_like(plane)
    padded, size = np.pad(plane / sigma, margin, "reflect"), _TILE + 2 * margin
    for top, left in product(*(range(0, side, _TILE) for side in plane.shape)):
        score = natcore.image_score(stack, padded[top : top + size, left : left + size])
        out[top : top + _TILE, left : left + _TILE] = score[margin:-margin, margin:-margin]
    return plane + sigma * out


def _topped_up(plane: Array, seed: int) -> Array:
    """Add noise where there is far less than 1, as in clipped skies. The prior has seen no such
    places, and would turn their faint detail into stripes."""
    fine = correlate1d(correlate1d(plane, _FINEST, axis=0), _FINEST, axis=1)
    lack = uniform_filter(np.square(fine, out=fine), _NOISE_WINDOW, output=fine)
    lack = np.sqrt(np.clip(1 - lack / _LEAST_VARIANCE, 0, 1, out=lack), out=lack)
    lack *= np.random.default_rng(seed).standard_normal(plane.shape, np.float32)
    return plane + 0.9 * lack
