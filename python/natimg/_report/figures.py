"""Figures of the sizes that a report uses, made without pyplot."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from natimg import plot
from natimg._data.geometry import Geometry
from natimg._report.rendering import CaptionedFigure, Movie
from natimg._utils.types import Array
from natimg.plot._canvas import PANEL_HEIGHT, in_rgb, shades, tiled

_PAGE_WIDTH = 9  # inches
_TALLEST = 30


CaptionedFigures = Iterator[CaptionedFigure]


def blank(width: float, height: float) -> Figure:
    return Figure((width, height), layout="constrained")


def as_chart(draw: Callable[..., Axes], result: Any, **options: Any) -> Figure:
    figure = blank(4.5, 3.2)
    draw(result, ax=figure.add_subplot(**options))
    return figure


def in_rows(draw: Callable[..., Figure], *arguments: Any) -> Figure:
    """A figure as tall as the rows of panels that are drawn on it."""
    figure = draw(*arguments, fig=blank(_PAGE_WIDTH, PANEL_HEIGHT))
    grid = figure.axes[0].get_gridspec()
    assert grid is not None
    figure.set_size_inches(_PAGE_WIDTH, PANEL_HEIGHT * grid.nrows)
    return figure


def on_sheet(draw: Callable[..., Axes], *arguments: Any, **options: Any) -> Figure:
    """A figure that the drawing fills."""
    figure = Figure()
    ax = draw(*arguments, ax=figure.add_axes((0.005, 0.005, 0.99, 0.99)), **options)
    aspect = ax.get_ylim()[0] / ax.get_xlim()[1]
    figure.set_size_inches(_PAGE_WIDTH, min(_PAGE_WIDTH * aspect, _TALLEST))
    return figure


def side_by_side(stacks: dict[str, Array]) -> Figure:
    """Each patch loses its mean, as those that a model gives have."""
    figure = blank(_PAGE_WIDTH, 3.2)
    for ax, (title, stack) in zip(
        figure.subplots(1, len(stacks), squeeze=False)[0], stacks.items()
    ):
        means = stack.mean(axis=tuple(range(1, stack.ndim)), keepdims=True)
        plot.images(stack - means, columns=6, ax=ax).set_title(title, fontsize=10)
    return figure


def moving(samples: Array, patch: Geometry) -> Movie:
    """Each block keeps one scale throughout, with zero at mid-gray."""
    blocks = np.array([shades(block, signed=True) for block in in_rgb(samples, patch)])
    return Movie([tiled(frames) for frames in blocks.swapaxes(0, 1)])
