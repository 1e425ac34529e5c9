"""Statistics of an image's patches, from which its noise is estimated.

Most are powers in rings of DCT frequencies. Noise has about the same power in all smooth patches of
one brightness, and texture does not. None depends on the image's scale or offset.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dct

from natimg._data.geometry import RGB
from natimg._data.luminance import opponent_mixing
from natimg._utils.types import Array

SIDE = N_RINGS = 8
# Ring k holds the frequencies near k / 16 cycles a pixel. Ring 0 is the mean, and is not used.
RING = np.rint(np.hypot(*np.indices((SIDE, SIDE)))).clip(max=N_RINGS).ravel()
_IN_RING = np.float32(RING[:, None] == np.arange(1, N_RINGS + 1))
RING_SHARES = _IN_RING.mean(axis=0) / _IN_RING.mean(axis=0).sum()
_RINGS_IN_BANDS = np.repeat(np.eye(3), [2, 3, 3], axis=0) * RING_SHARES[:, None]
_BAND_MEANS = np.float32(_RINGS_IN_BANDS / _RINGS_IN_BANDS.sum(axis=0))  # low, middle and high

_MOST_PATCHES = 6000
_SMOOTHNESS_EDGES = (0, 0.02, 0.08, 0.25, 0.6, 1)  # quantiles
_BRIGHTNESS_EDGES = (0, 0.08, 0.25, 0.45, 0.65, 0.85, 0.97, 1)
_QUANTILES = (0.01, 0.1, 0.35, 0.7)
_SLIGHTLY_CLIPPED = 0.05  # share of a patch's values


class Features(NamedTuple):
    """`values` are relative to `unit`, the deviation within the image's smoother patches."""

    values: Array
    unit: float
    imbalance: Array  # the logarithm of each channel's fine detail, less their mean
    dark: float  # three typical brightnesses, in the image's units
    median: float
    bright: float


def features_of(image: np.ma.MaskedArray) -> Features | None:
    """Of an image of (height, width, 1 or 3). None if no whole patch varies."""
    patches = sampled_patches(image, SIDE)
    if not patches.size or patches.min() == patches.max():
        return None
    center = np.median(patches[:, :, 0, 0])
    scale = np.abs(patches - center).max()
    wide_patches = sampled_patches(image, 2 * SIDE, _MOST_PATCHES // 3)
    patches = ((patches - center) / scale).astype(np.float32)
    wide_patches = ((wide_patches - center) / scale).astype(np.float32)

    extremes = patches.min(), patches.max()
    kept = patches[_keeps_its_noise(patches, extremes)]
    wide_patches = wide_patches[_keeps_its_noise(wide_patches, extremes)]
    if not len(kept):
        return None
    opponent, in_channels = ring_powers(_opponent(kept)), ring_powers(kept)
    variance = float(np.quantile(np.sum(opponent[:, 0] * RING_SHARES, axis=1), 0.15)) or 1
    unit = variance**0.5

    brightness = kept.mean(axis=(2, 3)).ravel()
    bins = _groups(brightness, _BRIGHTNESS_EDGES)
    levels = np.array([brightness[members].mean() for members in bins])
    bands = in_channels @ _BAND_MEANS
    all_bands, by_channel = bands.reshape(-1, 3), np.quantile(bands, _QUANTILES[1:3], axis=0)
    powers = [
        _by_smoothness(opponent),
        _by_smoothness(ring_powers(_opponent(wide_patches)))[..., :4],
        _padded(np.quantile(opponent @ _BAND_MEANS, _QUANTILES, axis=0)),
        _padded(by_channel),
        *(_smooth_and_typical(all_bands[members]) for members in bins),
    ]
    distances = [levels[0] - extremes[0], levels[-1] - levels[0], extremes[1] - levels[-1]]
    step = np.diff(np.unique(patches[:, :, ::4, ::4])).min(initial=unit * 100)
    values = [
        *(_log_deviations(power.ravel() / variance) for power in powers),
        np.log((np.array([*distances, step]) / unit).clip(0.02, 200)),
        (levels[1:-1] - levels[0]) / (levels[-1] - levels[0] + unit / 100),
        [np.mean(patches == extreme) ** 0.5 for extreme in extremes],
        [len(kept) / len(patches), np.log(len(kept)) / 4, patches.shape[1] == RGB],
    ]
    dark, median, bright = center + scale * np.float64(levels[[0, 3, -1]])
    fine = _log_deviations(by_channel[-1, :, -1] / variance)
    imbalance = np.resize(fine - fine.mean(), RGB)
    return Features(np.concatenate(values), scale * unit, imbalance, dark, median, bright)


def _log_deviations(powers: Array) -> Array:
    return np.log(powers.clip(1e-4, 1e4)) / 2


def ring_powers(patches: Array) -> Array:
    """(n, channels, rings). In patches of twice `SIDE`, the rings are an octave lower."""
    side = patches.shape[-1]
    cosines = dct(np.eye(side, dtype=np.float32), axis=0, norm="ortho")[:SIDE]
    coefficients = patches.reshape(-1, side**2) @ np.kron(cosines, cosines).T
    powers = coefficients**2 @ (_IN_RING / _IN_RING.sum(axis=0))
    return powers.reshape(*patches.shape[:2], N_RINGS)


def sampled_patches(image: np.ma.MaskedArray, side: int, most: int = _MOST_PATCHES) -> Array:
    """About `most` patches with no missing value, as (n, channels, side, side)."""
    if min(image.shape[:2]) < side:
        return np.empty((0, image.shape[2], side, side))
    n_pixels = np.ma.count(image[..., 0])
    step = max(int(np.ceil(np.sqrt(n_pixels / most))), side // 4) | 1  # odd, unlike JPEG's blocks
    windows, gaps = (
        sliding_window_view(array, (side, side), (0, 1))[::step, ::step]
        for array in (np.ma.getdata(image), np.ma.getmaskarray(image))
    )
    return windows[~gaps.any(axis=(2, 3, 4))].astype(np.float64)


def _keeps_its_noise(patches: Array, extremes: tuple[float, float]) -> Array:
    """Patches in blank borders have lost theirs, and so have the more clipped ones."""
    rims = patches[..., :2, :], patches[..., -2:, :], patches[..., :2], patches[..., -2:]
    is_blank = np.any([(rim == rim[..., :1, :1]).all(axis=(1, 2, 3)) for rim in rims], axis=0)
    if is_blank.all():
        return ~is_blank
    clipped = ((patches <= extremes[0]) | (patches >= extremes[1])).mean(axis=(1, 2, 3))
    return ~is_blank & (clipped <= max(_SLIGHTLY_CLIPPED, np.median(clipped[~is_blank])))


def _opponent(patches: Array) -> Array:
    mixing = np.float32(opponent_mixing(patches.shape[1]))
    return (mixing @ patches.reshape(*patches.shape[:2], patches.shape[2] ** 2)).reshape(
        patches.shape
    )


def _groups(keys: Array, edges: Sequence[float]) -> list[Array]:
    """The numbers of the keys between each two quantiles. No group is empty."""
    order = np.argsort(keys)
    bounds = (np.array(edges) * len(keys)).astype(int)
    return [order[first : max(end, first + 1)] for first, end in pairwise(bounds)]


def _by_smoothness(powers: Array) -> Array:
    """(groups, 3, rings). The finest rings have no say in the grouping, which would bias them."""
    if not len(powers):
        return np.zeros((len(_SMOOTHNESS_EDGES) - 1, RGB, N_RINGS))
    groups = _groups(np.sum(powers[..., :5] * RING_SHARES[:5], axis=(1, 2)), _SMOOTHNESS_EDGES)
    return _padded(np.array([powers[members].mean(axis=0) for members in groups]))


def _smooth_and_typical(bands: Array) -> Array:
    smooth, typical = _groups(bands[:, 0] + bands[:, 1], (0, 0.2, 0.8))
    return np.array([bands[smooth].mean(axis=0), bands[typical].mean(axis=0)])


def _padded(powers: Array) -> Array:
    """With zeros on the second axis, for the channels that a gray image lacks."""
    return np.pad(powers, [(0, 0), (0, RGB - powers.shape[1]), (0, 0)])
