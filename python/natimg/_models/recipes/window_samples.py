"""Windows from the maps that a convolutional stack gives for some crops."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import natcore
from natimg._data.nodata import ADVICE_FOR_SAMPLES, check_no_marks
from natimg._data.rows import Rows
from natimg._train.run import Run
from natimg._utils.types import Array
from natimg.layers._whitening import Moments
from natimg.layers._window import total_stride

WINDOWS_A_CROP = 24  # where there are crops enough
_PIXELS_AT_ONCE = 65_000
_ROWS_AT_ONCE = 2048


def sample_windows(
    run: Run, crops: Rows, contrast: float, below: Sequence[natcore.Layer], side: int, count: int
) -> Array:
    """This rank's share of about `count` windows, as rows. Each lies wholly within its map.

    The ranks together get the same windows, however many they are.
    """
    crop, stack = crops.geometry, natcore.Stack(below) if below else None
    assert crop is not None
    stride = total_stride(stack) if stack else 1
    down, across = (-(-length // stride) - side + 1 for length in crop.sides)
    crops = crops.sample(-(-count // min(WINDOWS_A_CROP, down * across)), run.seed("crops"))
    per_crop = min(-(-count // len(crops)), down * across)
    first = min(run.team.rank * run.team.portion(len(crops)), len(crops))
    end = min(first + run.team.portion(len(crops)), len(crops))
    n_features = stack.n_outputs if stack else crop.channels
    windows = np.empty((end - first, per_crop, side, side, n_features), crops.dtype)
    step = max(1, _PIXELS_AT_ONCE // (crop.rows * crop.columns))
    for start in range(first, end, step):
        rows = crops.read(start, min(start + step, end))
        check_no_marks(rows, ADVICE_FOR_SAMPLES)
        images = crop.unfold(rows)[:, 0] / contrast
        for number, maps in enumerate(natcore.forward(stack, images) if stack else images, start):
            places = run.rng("places", number).choice(down * across, per_crop, replace=False)
            every_window = sliding_window_view(maps, windows.shape[2:])[:, :, 0]
            windows[number - first] = every_window[np.divmod(places, across)]
    return windows.reshape(-1, side * side * n_features)


def moments_over_ranks(run: Run, rows: Array) -> Moments:
    n_values = rows.shape[1]
    totals = Moments(np.zeros(1), np.zeros(n_values), np.zeros((n_values, n_values)))
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        parts = Moments.of(rows[start : start + _ROWS_AT_ONCE], remove_dc=False)
        for total, part in zip(totals, parts):
            total += part
    return Moments(*map(run.team.allreduce, totals))


def joined_over_ranks(run: Run, rows: Array) -> Array:
    """The rows of all the ranks, in their order."""
    counts = np.zeros(run.team.size, int)
    counts[run.team.rank] = len(rows)
    ends = np.cumsum(run.team.allreduce(counts))
    joined = np.zeros((ends[-1], rows.shape[1]), rows.dtype)
    joined[ends[run.team.rank] - len(rows) : ends[run.team.rank]] = rows
    return run.team.allreduce(joined)
