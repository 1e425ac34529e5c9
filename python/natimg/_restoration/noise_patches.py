"""Patches in which to measure noise, and which of them have lost it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dctn

from natimg._base.types import Array

SIDE = 8
BAND = np.indices((SIDE, SIDE)).sum(0)  # of each cosine
LOW, HIGH = (BAND > 0) & (BAND < SIDE - 1), BAND >= SIDE
MOST_PATCHES = 100_000
ENOUGH_PATCHES, FEWEST_PATCHES = 1000, 20


class Shot(NamedTuple):
    """A picture, and where its values are missing. Both are (height, width, channels)."""

    pixels: Array
    missing: Array


def sampled(shots: Sequence[Shot], side: int, most: int) -> tuple[Array, float]:
    """Whole patches as (n, channels, side, side), in a unit whose squares cannot overflow.

    There are about `most` planes of them, at most. The unit is returned too.
    """
    n_values = sum(shot.pixels.size for shot in shots)
    step = int(np.ceil(np.sqrt(n_values / most)))
    step += step % SIDE == 0  # or all would lie alike on a JPEG's blocks
    found = [np.empty((0, shots[0].pixels.shape[2], side, side))]
    for shot in shots:
        if min(shot.pixels.shape[:2]) >= side:
            windows, gaps = (
                sliding_window_view(array, (side, side), (0, 1))[::step, ::step] for array in shot
            )
            found.append(windows[~gaps.any(axis=(2, 3, 4))])
    patches = np.concatenate(found, dtype=np.float64)
    unit = float(np.abs(patches).max(initial=0)) or 1
    patches /= unit
    return patches, unit


def small_patches(shots: Sequence[Shot]) -> tuple[Array, float]:
    if min(sides := shots[0].pixels.shape[:2]) < SIDE:
        raise ValueError(f"shape {sides} is too small to estimate sigma")
    patches, unit = sampled(shots, SIDE, MOST_PATCHES)
    if not len(patches):
        raise ValueError("too many values are missing to estimate sigma: give it")
    return patches, unit


def has_blank_rim(patches: Array) -> Array:
    """Whether two rows or columns at an edge of each patch, in the last two axes, are all alike."""
    rims = patches[..., :2, :], patches[..., -2:, :], patches[..., :2], patches[..., -2:]
    return np.any([np.ptp(rim, axis=(-2, -1)) == 0 for rim in rims], axis=0)


def keeps_its_noise(patches: Array) -> Array:
    """For each of (n, channels, side, side). Blank borders and clipped skies have lost theirs."""
    low, high = patches.min(axis=(2, 3)), patches.max(axis=(2, 3))
    is_bordered = has_blank_rim(patches)
    is_extreme = (low == low.min()) | (high == high.max())
    counts = ~is_bordered.all(axis=0)  # a channel that is blank all over has no noise to lose
    is_whole = ~np.any((is_bordered | is_extreme)[:, counts], axis=1)
    if is_whole.sum() >= ENOUGH_PATCHES:
        return is_whole
    is_inside = ~np.any(is_bordered[:, counts], axis=1)
    return is_inside if is_inside.sum() >= FEWEST_PATCHES else np.ones(len(patches), bool)


def in_cosines(patches: Array) -> Array:
    return dctn(patches, axes=(-2, -1), norm="ortho")
