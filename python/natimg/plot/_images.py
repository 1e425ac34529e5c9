"""Sheets of images, matrices, and a model's curves."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from natimg._base.types import Array
from natimg._layers.terms import curves
from natimg._models.layered import LayeredModel, check_layered
from natimg.analysis._subject import patch_shape
from natimg.analysis._tuning import Scan
from natimg.plot._canvas import BLUE, GREY, ORANGE, chart, new_figure, paste, shades, sheet


def images(
    stack: Array, *, columns: int | None = None, signed: bool = False, ax: Axes | None = None
) -> Axes:
    """(n, height, width) images, each on its own grey scale; `signed` makes 0 mid-grey."""
    n, height, width = np.shape(stack)
    columns, gap = columns or ceil((2 * n) ** 0.5), max(1, width // 14)
    canvas = np.full(
        (ceil(n / columns) * (height + gap) - gap, columns * (width + gap) - gap), np.nan
    )
    for number, image in enumerate(np.asarray(stack, float)):
        top, left = np.multiply(divmod(number, columns), (height + gap, width + gap))
        canvas[top : top + height, left : left + width] = shades(image, signed)
    ax = sheet(ax, canvas.shape[1], canvas.shape[0])
    paste(ax, canvas)
    return ax


def features(model: LayeredModel, *, columns: int | None = None, ax: Axes | None = None) -> Axes:
    """The best stimulus of each first-layer unit."""
    return images(
        model.features_.reshape(-1, *patch_shape(model)), columns=columns, signed=True, ax=ax
    )


def matrix(values: Array, *, ax: Axes | None = None) -> Axes:
    """Magnitudes, with black the largest: pooling weights, or ``model.filters_ @ mixing``."""
    ax = new_figure(4, 4).add_subplot() if ax is None else ax
    ax.imshow(np.abs(values), "gray_r", vmin=0, interpolation="none")
    ax.locator_params(integer=True)
    return ax


def scan(result: Scan, units: Sequence[int], *, ax: Axes | None = None) -> Axes:
    """The circular grating, then the responses of `units` at each place on it."""
    size = result.responses.shape[1:]
    top, left = np.subtract(result.grating.shape, size) // 2
    rings = result.grating[top : top + size[0], left : left + size[1]]
    return images(np.array([rings, *result.responses[list(units)]]), columns=len(units) + 1, ax=ax)


def nonlinearities(model: LayeredModel, *, fig: Figure | None = None) -> Figure:
    """The logarithm after pooling, and each unit's term in the log density, layer by layer."""
    check_layered(model)
    blocks = [layer.term for layer in model._energy().layers if layer.term is not None]
    fig = new_figure(3.2 * (len(blocks) + 1), 2.8, fig)
    first, *others = fig.subplots(1, len(blocks) + 1)
    u = np.linspace(0, 10, 200)
    chart(first, xlabel="pooled energy u", ylabel="output y2")
    first.plot(u, np.log1p(u), color=BLUE, label="ln(1 + u)")
    first.plot(u, np.sqrt(u), "--", color=GREY, label="√u")
    first.legend(frameon=False)
    for layer, (ax, block) in enumerate(zip(others, blocks), 2):
        reach = {
            "threshold": 2 + max(-np.quantile(block.coefficients, 0.1), 0)
            if block.coefficients.size
            else 0,
            "spline": block.knot_spacing * block.coefficients.shape[1],
        }
        t = np.linspace(0, reach.get(block.phi, 4), 120)
        values = curves(block, t)
        chart(ax, xlabel=f"output y{layer}", ylabel="term in log p")
        ax.plot(t, values.T, color=BLUE, alpha=0.2, linewidth=0.7)
        ax.plot(t, np.median(values, axis=0), color=ORANGE, label="median unit")
        ax.legend(frameon=False)
    return fig


def training(model: Any, *, fig: Figure | None = None) -> Figure:
    """The loss on training batches and on held-out samples, stage by stage."""
    stages = list(dict.fromkeys(record["stage"] for record in model.history_))
    fig = new_figure(3.4 * len(stages), 2.8, fig)
    for ax, stage in zip(fig.subplots(1, len(stages), squeeze=False)[0], stages):
        records = [record for record in model.history_ if record["stage"] == stage]
        steps = [record["step"] for record in records]
        chart(ax, title=stage, xlabel="step", ylabel="loss")
        for key, label, colour in (
            ("loss", "training", BLUE),
            ("held_out_loss", "held out", ORANGE),
        ):
            ax.plot(steps, [record[key] for record in records], ".-", color=colour, label=label)
        ax.legend(frameon=False)
    return fig
