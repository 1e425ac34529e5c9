"""Sheets of images, matrices, and a model's curves."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image
from sklearn.utils.validation import check_is_fitted

import natcore
from natimg._data.geometry import RGB, Geometry
from natimg._data.in_memory import as_numbers, as_shown
from natimg._models.energy_model import EnergyModel, check_energy_model, is_convolutional
from natimg._models.scikit_learn import ScikitLearnUnits, is_from_scikit_learn
from natimg._utils.types import Array
from natimg.analysis._layers import patch_of
from natimg.analysis._tuning import Scan
from natimg.layers._filters import first_conv_filters
from natimg.layers._pool import Pool
from natimg.layers._terms import curves
from natimg.plot._canvas import (
    BLUE,
    GRAY,
    ORANGE,
    chart,
    new_figure,
    panels,
    paste,
    shades,
    sheet,
    stills,
    tiled,
)


def images(
    stack: Any, *, columns: int | None = None, signed: bool = False, ax: Axes | None = None
) -> Axes:
    """A grid of images, each on its own scale of brightness.

    Parameters
    ----------
    stack : (n, height, width) array, or list of images
        They may have channels, and be blocks of frames, of which the frame with most contrast is
        shown.
    columns : int, optional
        The number of images in a row.
    signed : bool
        Whether zero is mid-gray.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.images(patches[:20], columns=10)
    """
    stack = as_shown([stack] if isinstance(stack, Image.Image) else stack)
    if stack.ndim < 3 or (stack.ndim == 3 and stack.shape[2] == RGB < stack.shape[1]):
        raise ValueError(f"expected several images, got shape {stack.shape}: put one in a list")
    pictures = stills(np.ma.filled(stack.astype(float), np.nan), Geometry.of(stack.shape[1:]))
    canvas = tiled(
        np.array([each if np.isnan(each).all() else shades(each, signed) for each in pictures]),
        columns,
    )
    ax = sheet(ax, canvas.shape[1], canvas.shape[0])
    paste(ax, canvas)
    return ax


def features(model: EnergyModel, *, columns: int | None = None, ax: Axes | None = None) -> Axes:
    """The best stimulus of each first-layer unit, or a convolutional model's first filters.

    Parameters
    ----------
    model : fitted model
        It may be scikit-learn's `PCA`, `FastICA`, `DictionaryLearning` or `GaussianMixture`.
    columns : int, optional
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.features(model)
    """
    if is_convolutional(model):
        filters = first_conv_filters(model.stack_)
        as_stills = filters.reshape(len(filters), 1, *filters.shape[1:3], -1)
        return images(as_stills, columns=columns, signed=True, ax=ax)
    if is_from_scikit_learn(model):
        units = ScikitLearnUnits.of(model)
        return images(units.patch.unfold(units.features), columns=columns, signed=True, ax=ax)
    shape = patch_of(model).shape
    return images(model.features_.reshape(-1, *shape), columns=columns, signed=True, ax=ax)


def matrix(values: Array, *, ax: Axes | None = None) -> Axes:
    """The magnitudes of a matrix's entries, with the largest in black.

    Parameters
    ----------
    values : 2-D array
        For example, pooling weights, or ``model.filters_ @ mixing``.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.matrix(model.weights2_)
    """
    ax = new_figure(4, 4).add_subplot() if ax is None else ax
    ax.imshow(np.abs(as_numbers(values)), "gray_r", vmin=0, interpolation="none")
    ax.locator_params(integer=True)
    return ax


def scan(result: Scan, units: Sequence[int], *, ax: Axes | None = None) -> Axes:
    """The circular grating, then the responses of `units` at each place on it.

    Parameters
    ----------
    result : result of `analysis.circular_grating_scan`
    units : sequence of int
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.scan(analysis.circular_grating_scan(model, 0.2, layer="pool"), [0, 1])
    """
    size = result.responses.shape[1:]
    top, left = np.subtract(result.grating.shape, size) // 2
    rings = result.grating[top : top + size[0], left : left + size[1]]
    return images(np.array([rings, *result.responses[list(units)]]), columns=len(units) + 1, ax=ax)


def nonlinearities(model: EnergyModel, *, fig: Figure | None = None) -> Figure:
    """The logarithm after pooling, and each unit's term in the log density, layer by layer.

    Parameters
    ----------
    model : fitted model
    fig : Figure, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> fig = plot.nonlinearities(model)
    """
    check_energy_model(model)
    check_is_fitted(model)
    layers = model.stack_.layers
    pools = [layer.name for layer in layers if layer.kind == Pool.kind]
    terms = {layer.name: layer.term for layer in layers if layer.term is not None}
    fig, axes = panels(len(terms) + bool(pools), 3.2, fig)
    if pools:
        u = np.linspace(0, 10, 200)
        chart(axes[0], xlabel="pooled energy u", ylabel=f"output {pools[0]}")
        axes[0].plot(u, np.log1p(u), color=BLUE, label="ln(1 + u)")
        axes[0].plot(u, np.sqrt(u), "--", color=GRAY, label="√u")
        axes[0].legend(frameon=False)
    for (name, term), ax in zip(terms.items(), axes[bool(pools) :]):
        t = np.linspace(term.first_knot, _reach(term), 120)
        values = curves(term, t)
        chart(ax, xlabel=f"output {name}", ylabel="term in log p (nats)")
        ax.plot(t, values.T, color=BLUE, alpha=0.2, linewidth=0.7)
        ax.plot(t, np.median(values, axis=0), color=ORANGE, label="median unit")
        ax.legend(frameon=False)
    return fig


def _reach(term: natcore.Term) -> float:
    """An output up to which the curves show their shape."""
    if term.phi == "spline":
        return term.first_knot + term.knot_spacing * term.coefficients.shape[1]
    if term.phi.endswith("threshold"):
        high_threshold = -np.quantile(term.coefficients[:, 0], 0.1)
        return 2 + max(float(high_threshold), 0)
    return 4


def training(model: Any, *, fig: Figure | None = None) -> Figure:
    """The loss on training batches and on held-out samples, stage by stage.

    Parameters
    ----------
    model : fitted model
    fig : Figure, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> fig = plot.training(model)
    """
    stages = list(dict.fromkeys(record["stage"] for record in model.history_))
    fig, axes = panels(len(stages), 3.4, fig)
    for ax, stage in zip(axes, stages):
        records = [record for record in model.history_ if record["stage"] == stage]
        steps = [record["step"] for record in records]
        chart(ax, title=stage, xlabel="step", ylabel="loss")
        for key, label, color in (
            ("loss", "training", BLUE),
            ("held_out_loss", "held out", ORANGE),
        ):
            ax.plot(steps, [record[key] for record in records], ".-", color=color, label=label)
        ax.legend(frameon=False)
    return fig
