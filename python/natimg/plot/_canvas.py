"""Axes, colors and tiles that the plots share."""

from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from natimg._data.geometry import RGB, Geometry
from natimg._utils.types import Array

BLUE, ORANGE, GREEN, GRAY = "#0072b2", "#d55e00", "#009e73", "#777777"
LAYER_COLORS = (BLUE, ORANGE, GREEN, "#cc79a7", "#e69f00", "#56b4e9", GRAY)
PANEL_HEIGHT = 2.8  # inches
_MOST_PANELS_A_ROW = 3


def new_figure(width: float, height: float, fig: Figure | None = None) -> Figure:
    if fig is not None:
        return fig
    from matplotlib import pyplot  # only now, since it picks a backend

    return pyplot.figure(figsize=(width, height), layout="constrained")


def panels(count: int, width: float, fig: Figure | None) -> tuple[Figure, list[Axes]]:
    """Axes in reading order, in as many rows as they need. `width` is that of one, in inches."""
    n_rows = ceil(count / _MOST_PANELS_A_ROW)
    n_columns = ceil(count / n_rows)
    fig = new_figure(width * n_columns, PANEL_HEIGHT * n_rows, fig)
    grid = fig.add_gridspec(n_rows, n_columns)
    return fig, [fig.add_subplot(grid[place]) for place in range(count)]


def chart(ax: Axes | None, **labels: Any) -> Axes:
    ax = new_figure(4.5, 3.2).add_subplot() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(**labels)
    return ax


def sheet(ax: Axes | None, width: float, height: float, inches: float = 8) -> Axes:
    """Bare axes of that size in their own units, with y running down."""
    ax = new_figure(inches, inches * height / width).add_subplot() if ax is None else ax
    ax.set(xlim=(0, width), ylim=(height, 0), aspect="equal")
    ax.set_autoscale_on(False)
    ax.set_axis_off()
    return ax


def shades(image: Array, signed: bool) -> Array:
    """From 0 to 1: the image's whole range, or with zero at mid-gray.

    Colors that are nowhere negative are only brightened, which keeps their saturation.
    """
    high = np.nanmax(np.abs(image) if signed else image)
    low = -high if signed else np.nanmin(image)
    if image.shape[-1] == RGB and image.ndim > 2:
        low = min(low, 0)
    return (image - low) / (high - low) if high > low else np.full(image.shape, 0.5)


def in_rgb(samples: Array, patch: Geometry) -> Array:
    """As (n, frames, rows, columns, 1 or 3). Of more channels, each third gives red, green or blue;
    two give red and cyan."""
    values = patch.unfold(np.asarray(samples, float))
    if patch.channels in (1, RGB):
        return values
    if patch.channels == 2:
        return values[..., [0, 1, 1]]
    return np.stack([third.mean(axis=-1) for third in np.array_split(values, RGB, axis=-1)], -1)


def stills(samples: Array, patch: Geometry) -> Array:
    """As (n, rows, columns, 1 or 3), with the frame of each that has the most contrast."""
    values = in_rgb(samples, patch)
    return values[np.arange(len(values)), values.var(axis=(2, 3, 4)).argmax(axis=1)]


def new_canvas(height: int, width: int, patch: Geometry) -> Array:
    """A clear one, for shades of such patches."""
    return np.full((height, width, 1 if patch.channels == 1 else RGB), np.nan)


def tiled(pictures: Array, columns: int | None = None) -> Array:
    """A canvas of (n, rows, columns, 1 or 3), in reading order."""
    n, height, width, depth = pictures.shape
    columns = columns or ceil((2 * n) ** 0.5)
    rows = ceil(n / columns)
    gap = max(1, width // 14)
    canvas = np.full((rows * (height + gap) - gap, columns * (width + gap) - gap, depth), np.nan)
    for number, picture in enumerate(pictures):
        row, column = divmod(number, columns)
        top, left = row * (height + gap), column * (width + gap)
        canvas[top : top + height, left : left + width] = picture
    return canvas


def paste(ax: Axes, canvas: Array) -> None:
    """Show a canvas, a pixel to a unit of the axes, with NaN left clear."""
    extent = 0, canvas.shape[1], canvas.shape[0], 0
    if canvas.shape[2] == 1:
        ax.imshow(canvas[..., 0], "gray", vmin=0, vmax=1, extent=extent, interpolation="none")
        return
    with_alpha = np.dstack([np.nan_to_num(canvas, nan=1), np.isfinite(canvas[..., 0])])
    ax.imshow(np.rint(255 * with_alpha).astype(np.uint8), extent=extent, interpolation="none")
