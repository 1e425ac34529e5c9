"""Axes, colours and tiles that the plots share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from natimg._base.types import Array

BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#777777"


def new_figure(width: float, height: float, fig: Figure | None = None) -> Figure:
    if fig is not None:
        return fig
    from matplotlib import pyplot  # only now, since it picks a backend

    return pyplot.figure(figsize=(width, height), layout="constrained")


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
    """From 0 to 1: the image's whole range, or with zero at mid-grey."""
    high = np.abs(image).max() if signed else image.max()
    low = -high if signed else image.min()
    return (image - low) / (high - low) if high > low else np.full(image.shape, 0.5)


def paste(ax: Axes, canvas: Array) -> None:
    """Show shades, a pixel to a unit of the axes, with NaN left clear."""
    extent = 0, canvas.shape[1], canvas.shape[0], 0
    ax.imshow(canvas, "gray", vmin=0, vmax=1, extent=extent, interpolation="none")


def known(values: Array) -> Array:
    return values[np.isfinite(values)]
