"""Gradient ascent on images, which favors those that look natural.

Plain ascent piles up fine noise that a unit happens to like. Here the steps fall off with frequency
and in color, as photographs do, and the image is moved a little before each, so that only a pattern
which works at any exact place can grow.
"""

from collections.abc import Callable

import numpy as np
from scipy.fft import dctn, idctn

from natimg._utils.types import Array

_START_CONTRAST = 0.1
_FIRST_STEP = 0.3  # of the final contrast
_MOMENTUM = 0.7
_STEP_POWER = 2  # a gradient is filtered twice, if the variables are once
_COLOR_SHARE = 0.5  # of brightness, in amplitude
_LOWEST_FREQUENCY = 0.06  # cycles a pixel; the spectrum is flat below it


def naturally_filtered(images: Array, power: float = 1) -> Array:
    """(n, height, width, channels), with amplitudes times ``frequency**-power`` and less color."""
    down, across = (np.arange(length) / (2 * length) for length in images.shape[1:3])
    frequencies = np.hypot(down[:, None], across)[..., None]
    gains = (1 + (frequencies / _LOWEST_FREQUENCY) ** 2) ** (-power / 2)
    gray = images.mean(axis=3, keepdims=True)
    paler = gray + _COLOR_SHARE**power * (images - gray)
    spectrum = gains.astype(images.dtype) * dctn(paler, axes=(1, 2), norm="ortho")
    return idctn(spectrum, axes=(1, 2), norm="ortho")


def ascend(
    gradient: Callable[[Array], Array],
    shape: tuple[int, ...],
    n_steps: int,
    jitter: int,
    rng: np.random.Generator,
) -> Array:
    """Patterns of that shape, (n, height, width, channels), each with a mean square of 1."""
    noise = naturally_filtered(rng.standard_normal(shape, np.float32))
    patterns, direction = _START_CONTRAST * _with_unit_power(noise), np.zeros(shape, np.float32)
    for progress in np.linspace(0, 1, n_steps, endpoint=False).tolist():
        shift = rng.integers(-jitter, jitter + 1, 2)
        slopes = np.roll(gradient(np.roll(patterns, shift, (1, 2))), -shift, (1, 2))
        uphill = _with_unit_power(naturally_filtered(slopes.astype(np.float32), _STEP_POWER))
        direction = _MOMENTUM * direction + (1 - _MOMENTUM) * uphill
        patterns += _FIRST_STEP * (1 - progress) * _with_unit_power(direction)
        patterns /= np.maximum(1, _root_mean_square(patterns))
    return _with_unit_power(patterns)


def _root_mean_square(images: Array) -> Array:
    return np.sqrt(np.mean(images**2, axis=(1, 2, 3), keepdims=True))


def _with_unit_power(images: Array) -> Array:
    sizes = _root_mean_square(images)
    return images / np.where(sizes > 0, sizes, 1)
