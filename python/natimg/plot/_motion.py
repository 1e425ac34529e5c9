"""Filters in space and time, and units' tuning to motion."""

from collections.abc import Sequence
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import map_coordinates

from natimg._models.energy_model import EnergyModel
from natimg._utils.types import Array
from natimg.analysis._gabor_fits import GaborFits
from natimg.analysis._layers import patch_of
from natimg.analysis._motion import DIRECTIONAL_ABOVE, MotionTuning
from natimg.analysis._numbers import known
from natimg.analysis._pooling import check_fits
from natimg.plot._canvas import (
    BLUE,
    GRAY,
    chart,
    in_rgb,
    new_canvas,
    new_figure,
    paste,
    shades,
    sheet,
)

_MOST_FRAMES = 12
_N_SHOWN = 24


def space_time(
    model: EnergyModel,
    fits: GaborFits,
    filters: Sequence[int] | None = None,
    *,
    columns: int = 2,
    ax: Axes | None = None,
) -> Axes:
    """A row for each filter: its best stimulus frame by frame, and then a slice through it.

    The slice runs across the stripes, through their center, with time going down. It slants if the
    filter prefers a direction. Up to 12 frames are shown.

    Parameters
    ----------
    model : fitted model of patches with several frames
    fits : result of `analysis.fit_gabors`
    filters : sequence of int, optional
        By default the first 24 are shown.
    columns : int
        The number of filters side by side.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> panned = np.array([photo[:200, time : time + 200] for time in range(8)])
    >>> blocks = natimg.sample_patches([panned], 5000, 6, rng=0, frames=4)
    >>> moving = natimg.TwoLayerModel(20, n_steps=300, random_state=0).fit(blocks)
    >>> ax = plot.space_time(moving, analysis.fit_gabors(moving), [0, 1, 2, 3])
    """
    patch = patch_of(model)
    if patch.frames == 1:
        raise ValueError(f"space_time needs a model of several frames, not of {patch}")
    check_fits(model.features_.T, fits)
    blocks = in_rgb(model.features_, patch)
    filters = range(min(len(blocks), _N_SHOWN)) if filters is None else filters
    frames = range(0, patch.frames, ceil(patch.frames / _MOST_FRAMES))
    height, width = patch.sides
    pitch = width + 1
    cell_width, cell_height = pitch * (len(frames) + 2) + 3, height + 2
    n_rows = ceil(len(filters) / columns)
    canvas = new_canvas(n_rows * cell_height, columns * cell_width, patch)
    ax = sheet(ax, canvas.shape[1], canvas.shape[0], 4.5 * columns)
    for place, number in enumerate(filters):
        column, row = divmod(place, n_rows)
        left, top = column * cell_width + pitch, row * cell_height + 1
        ax.text(left - 1, top + height / 2, str(number), ha="right", va="center", fontsize=7)
        block = shades(blocks[number], signed=True)
        lefts = [*(left + pitch * np.arange(len(frames))), left + pitch * len(frames) + 3]
        for x, picture in zip(lefts, [*block[frames], _slice(block, fits, number)]):
            canvas[top : top + height, x : x + width] = picture
    paste(ax, canvas)
    return ax


def _slice(block: Array, fits: GaborFits, number: int) -> Array:
    """Of the size of one frame. Beyond the patch it is mid-gray."""
    n_frames, height, width, depth = block.shape
    turn = np.radians(fits.orientation[number])
    times = np.linspace(0, n_frames - 1, height)
    offsets = np.arange(width) - (width - 1) / 2
    t, across, channel = np.meshgrid(times, offsets, np.arange(depth), indexing="ij")
    rows = fits.row[number] + across * np.cos(turn)
    columns = fits.column[number] + across * np.sin(turn)
    places = [t, rows, columns, channel]
    return map_coordinates(block, places, order=1, mode="grid-constant", cval=0.5)


def motion_tuning(result: MotionTuning, *, fig: Figure | None = None) -> Figure:
    """Units' direction indices; the best velocities of those that prefer a direction; and how each
    follows the phase of its best grating.

    Parameters
    ----------
    result : result of `analysis.motion_tuning`
    fig : Figure, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> def flicker(clips):
    ...     return clips[:, 1, 4] - clips[:, 0, 5]
    >>> fig = plot.motion_tuning(analysis.motion_tuning(flicker, shape=(6, 8, 8)))
    """
    fig = new_figure(9.6, 2.8, fig)
    by_index = chart(fig.add_subplot(1, 3, 1), xlabel="direction index", ylabel="units")
    edges = np.linspace(0, 1, 11).tolist()
    by_index.hist(known(result.direction_index), edges, color=BLUE, rwidth=0.9)
    by_index.axvline(DIRECTIONAL_ABOVE, color=GRAY, linestyle="--", linewidth=1)

    by_velocity = fig.add_subplot(1, 3, 2, projection="polar")
    moves = result.direction_index > DIRECTIONAL_ABOVE
    angles = np.radians(result.direction[moves])
    by_velocity.plot(angles, np.log2(result.speed[moves]), "o", color=BLUE, ms=3, alpha=0.5)
    by_velocity.set_xticks(np.radians([0, 90, 180, 270]), ["right", "up", "left", "down"])
    by_velocity.set_yticks([-2, 0, 2], ["¼", "1", "4"])
    by_velocity.set(ylim=(-4.5, 4), xlabel="best velocity (pixels a frame)")

    by_phase = chart(fig.add_subplot(1, 3, 3), xlabel="direction index", ylabel="F1/F0")
    by_phase.plot(result.direction_index, result.f1_f0, "o", color=BLUE, ms=3, alpha=0.5)
    by_phase.axhline(1, color=GRAY, linestyle="--", linewidth=1)
    by_phase.set(xlim=(-0.03, 1.03), ylim=(-0.05, 2))
    return fig
