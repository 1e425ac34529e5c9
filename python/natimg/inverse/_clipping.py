"""Values that were clipped at black or white, and so are bounds on what was measured."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import ndtri

from natimg._data.nodata import known_values
from natimg._utils.types import Array
from natimg.inverse._noise import NoiseModel

_NEIGHBORHOOD = 3  # pixels: the width of the Gaussian in which clipped values are counted
_PLATEAU_WIDTH, _MOST_LAMPS, _FEWEST_IN_A_LAMP = 0.07, 0.1, 8  # of the range; of the pixels; pixels


class Bounds(NamedTuple):
    """Each channel's low and high clipping level, which is infinite where it was not clipped."""

    levels: Array
    steps: Array  # from each level to the nearest other value


def bounds_of(image: np.ma.MaskedArray) -> Bounds:
    """An extreme is a bound if it is much more common than the value next to it."""
    n_channels = image.shape[2]
    bounds = Bounds(np.outer([-np.inf, np.inf], np.ones(n_channels)), np.zeros((2, n_channels)))
    for channel in range(n_channels):
        known = known_values(image[..., channel])
        for side, extreme in enumerate((np.min, np.max) if np.any(known != known[:1]) else ()):
            others = known[known != extreme(known)]
            if known.size - others.size > 2 * np.count_nonzero(others == extreme(others)) + 2:
                bounds.levels[side, channel] = extreme(known)
                bounds.steps[side, channel] = abs(float(extreme(others)) - float(extreme(known)))
    return bounds


def saturation_levels(image: np.ma.MaskedArray, bounds: Bounds) -> Array:
    """For each channel, the least value that says only that the light was at least that bright.

    JPEG or a flat field leaves the values of a clipped lamp only nearly equal. They still pile up
    in a narrow band at the top of the range.
    """
    levels = bounds.levels[1].copy()
    for channel in np.flatnonzero(image.count(axis=(0, 1))):
        known = known_values(image[..., channel])
        top = np.float64(known.max())
        width = _PLATEAU_WIDTH * top - _PLATEAU_WIDTH * np.float64(known.min())
        n_near = np.count_nonzero(known > top - width)
        n_below = np.count_nonzero(known > top - 2 * width) - n_near
        if 2 * n_below < n_near and _FEWEST_IN_A_LAMP <= n_near < _MOST_LAMPS * known.size:
            levels[channel] = top - width
    return levels


def unclipped(values: Array, bounds: Bounds, noise: NoiseModel) -> Array:
    """With each clipped value where the noise is expected to have taken it, beyond the bound."""
    if not noise.sigma or np.isinf(bounds.levels).all():
        return values
    deviations = np.broadcast_to(noise.deviations(values.shape[2]), values.shape)
    imputed = values.astype(np.result_type(values.dtype, np.float32))
    for side, channel in np.argwhere(np.isfinite(bounds.levels)):
        level, step = bounds.levels[side, channel], bounds.steps[side, channel]
        is_clipped = values[..., channel] == level
        share = gaussian_filter(is_clipped, _NEIGHBORHOOD, output=np.float32)[is_clipped]
        # If the true value is within the bounds, noise takes it beyond at most half of the time.
        share = np.minimum(share, 0.5)
        z = ndtri(share)
        overshoot = z + np.exp(-(z**2) / 2) / (np.sqrt(2 * np.pi) * share)
        # Noise of less than a step was not cut off: a count of no photons is a measurement.
        variance = noise.relative_variance(level) - min(step / noise.sigma, 10) ** 2 / 2
        distance = overshoot * deviations[is_clipped, channel] * np.sqrt(max(variance, 0))
        imputed[is_clipped, channel] += distance if side else -distance
    return imputed
