"""The power spectrum of a set of images."""

from typing import Any, NamedTuple

import numpy as np
from scipy.fft import fft2, fftfreq, fftshift
from scipy.signal.windows import hann

from natimg._utils.limits import MAX_PATCH_SIDE, check_count
from natimg._utils.types import Array, Seed
from natimg.analysis._statistics.sources import gray_patches, image_set, largest_tile

SMALLEST_SIDE = 16
_USUAL_SIDE = 64
_N_PIXELS = 1 << 23
_LOWEST_CYCLES = 3  # across a tile; the window blurs lower frequencies together
_HIGHEST_FREQUENCY = 0.35  # above it, optics and sampling shape the spectrum
_WINDOW_VARIANCE = 1 / 3  # of the Hann window's own power spectrum, in squared cycles
ORIENTATIONS = np.arange(12) * 15.0


class PowerSpectrum(NamedTuple):
    """The result of `power_spectrum`, which describes its fields."""

    power: Array
    frequencies: Array
    by_frequency: Array
    slope: float
    band: tuple[float, float]
    orientations: Array
    by_orientation: Array
    anisotropy: float


def power_spectrum(images: Any, size: int | None = None, *, rng: Seed = 0) -> PowerSpectrum:
    """The mean power spectrum of square tiles of gray images, under a Hann window.

    Parameters
    ----------
    images : what `load_images` takes or returns, or a PatchStream
    size : int, optional
        The side of a tile, from 16: by default 64, or less for small images.
    rng : int or Generator
        For the tiles' places.

    Returns
    -------
    power : (size, size) array
        With zero frequency in the middle. Its mean is the variance within a tile.
    frequencies, by_frequency : arrays
        In cycles a pixel, and the mean power in a ring at each.
    slope : float
        That of log power against log frequency. It is near -2 for photographs, and 0 for white
        noise.
    band : (float, float)
        The frequencies over which the slope and the orientations are measured.
    orientations, by_orientation : arrays
        In degrees, where 0 is horizontal stripes; and the power near each, as a multiple of the
        mean power at the same frequencies.
    anisotropy : float
        The power at 0 and 90 degrees over that at 45 and 135. It is 1 if no orientation is favored.

    Examples
    --------
    >>> found = analysis.power_spectrum([photo])
    >>> bool(-3 < found.slope < -2), bool(found.anisotropy > 1)
    (True, True)
    """
    opened = image_set(images)
    if largest_tile(opened) < SMALLEST_SIDE:
        raise ValueError(f"a power spectrum needs images of at least {SMALLEST_SIDE} pixels a side")
    size = min(_USUAL_SIDE, largest_tile(opened)) if size is None else size
    check_count("the side of a spectrum's tiles", size, MAX_PATCH_SIDE, low=SMALLEST_SIDE)
    tiles = gray_patches(opened, _N_PIXELS // size**2, size, rng)
    window = np.outer(*[hann(size, sym=False)] * 2)
    tiles -= np.average(tiles, (1, 2), np.broadcast_to(window, tiles.shape), keepdims=True)
    power = np.mean(np.abs(fft2(tiles * window)) ** 2, axis=0) / np.sum(window**2)

    down, across = np.meshgrid(fftfreq(size), fftfreq(size), indexing="ij")
    radius, band = np.hypot(down, across), (_LOWEST_CYCLES / size, _HIGHEST_FREQUENCY)
    rings = np.rint(radius * size).astype(int).ravel()
    by_ring = np.bincount(rings, power.ravel()) / np.bincount(rings)
    frequencies = np.bincount(rings, radius.ravel()) / np.bincount(rings)
    fitted = (band[0] <= frequencies) & (frequencies <= band[1])
    logs = np.log([frequencies[fitted], by_ring[fitted] + np.finfo(float).tiny])
    slope = _slope(frequencies[fitted] * size, logs[1])

    in_band = (band[0] <= radius) & (radius <= band[1])
    relative = power[in_band] / np.exp(np.interp(np.log(radius[in_band]), *logs))
    by_orientation = _by_orientation(np.degrees(np.arctan2(across, down))[in_band], relative)
    cardinal, oblique = (by_orientation[angle == ORIENTATIONS % 90].mean() for angle in (0, 45))
    shown = slice(1, size // 2 + 1)
    return PowerSpectrum(
        fftshift(power), frequencies[shown], by_ring[shown], slope, band, ORIENTATIONS,
        by_orientation, float(cardinal / oblique),
    )  # fmt: skip


def _slope(cycles: Array, log_power: Array) -> float:
    """The window smooths a power law, and so raises it at low frequencies. That is taken out."""
    weights = cycles**-0.5  # each octave counts alike
    rough = np.polyfit(np.log(cycles), log_power, 1, w=weights)[0]
    raised = np.log1p(_WINDOW_VARIANCE * rough**2 / (2 * cycles**2))
    return float(np.polyfit(np.log(cycles), log_power - raised, 1, w=weights)[0])


def _by_orientation(angles: Array, power: Array) -> Array:
    """Means under triangles that reach to the next orientations."""
    apart = np.abs((angles - ORIENTATIONS[:, None] + 90) % 180 - 90)
    weights = np.maximum(1 - apart / ORIENTATIONS[1], 0)
    means = weights @ power / weights.sum(axis=1)
    return means / means.mean()
