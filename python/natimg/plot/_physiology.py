"""Units as a physiologist would show them."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from natimg._utils.types import Array
from natimg.analysis._gabor_fits import GOOD_FIT, GaborFits
from natimg.analysis._numbers import known
from natimg.analysis._tuning import Tuning
from natimg.plot._canvas import BLUE, GRAY, ORANGE, chart, new_figure


def tuning(result: Tuning, *, fig: Figure | None = None) -> Figure:
    """Each unit's curves, about its own peak and scaled to it, with the median unit.

    Parameters
    ----------
    result : result of `analysis.tuning_curves`
    fig : Figure, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> fig = plot.tuning(analysis.tuning_curves(model, layer="pool"))
    """
    fig = new_figure(9.6, 2.8, fig)
    axes = fig.subplots(1, 3)
    live = result.phase_curves.max(axis=1) > 0

    def centered(curves: Array) -> Array:
        n = curves.shape[1]
        around_peak = curves.argmax(axis=1)[:, None] + np.arange(n + 1) - n // 2
        return np.take_along_axis(curves, around_peak % n, axis=1)

    panels: Sequence[tuple[str, Array, Array]] = (
        (
            "orientation from best (degrees)",
            np.append(result.orientations, 180) - 90,
            centered(result.orientation_curves),
        ),
        ("frequency (cycles a pixel)", result.frequencies, result.frequency_curves),
        (
            "phase from best (degrees)",
            np.append(result.phases, 360) - 180,
            centered(result.phase_curves),
        ),
    )
    for ax, (label, points, curves) in zip(axes, panels):
        chart(ax, xlabel=label, ylim=(0, 1.03))
        if live.any():
            scaled = curves[live] / curves[live].max(axis=1, keepdims=True)
            ax.plot(points, scaled.T, color=BLUE, alpha=0.15, linewidth=0.7)
            ax.plot(points, np.median(scaled, axis=0), color=ORANGE)
    axes[0].set(ylabel="response, over its peak", xticks=range(-90, 91, 45))
    axes[1].set_xscale("log")
    axes[1].set_xticks([0.025, 0.05, 0.1, 0.2, 0.4], ["0.025", "0.05", "0.1", "0.2", "0.4"])
    axes[1].minorticks_off()
    axes[2].set(xticks=range(-180, 181, 90))
    return fig


def modulation(f1_f0: Array, *, ax: Axes | None = None) -> Axes:
    """The histogram of F1/F0: complex cells lie left of the line, and simple cells right.

    Parameters
    ----------
    f1_f0 : (units,) array
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.modulation(analysis.tuning_curves(model, layer="pool").f1_f0)
    """
    ax = chart(ax, xlabel="F1/F0", ylabel="units", xlim=(0, 2))
    ax.hist(known(f1_f0), np.linspace(0, 2, 21).tolist(), color=BLUE, rwidth=0.9)
    ax.axvline(1, color=GRAY, linestyle="--", linewidth=1)
    return ax


def filter_shapes(fits: GaborFits, *, ax: Axes | None = None) -> Axes:
    """Width against length in cycles. Filters that a Gabor function fits poorly are crosses.

    Parameters
    ----------
    fits : result of `analysis.fit_gabors`
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.filter_shapes(fits)
    """
    ax = chart(ax, xlabel="width nx (cycles)", ylabel="length ny (cycles)")
    good = fits.r_squared >= GOOD_FIT
    ax.axline((0, 0), slope=1, color=GRAY, linewidth=0.5)
    shapes = np.array([fits.nx, fits.ny])
    # One filter that runs along the patch's whole edge would squash all the others.
    edge = max(1.3 * np.quantile(shapes, 0.99), 0.1)
    inside = shapes.max(axis=0) <= edge
    for chosen, marker, color, label in (
        (good & inside, "o", BLUE, f"R² ≥ {GOOD_FIT}"),
        (~good & inside, "x", GRAY, "poorer fits"),
        (~inside, "^", GRAY, "beyond the axes"),
    ):
        if chosen.any():
            points = np.minimum(shapes[:, chosen], edge)
            ax.plot(*points, marker, color=color, ms=3, label=label, clip_on=False)
    ax.set(xlim=(0, edge), ylim=(0, edge))
    ax.legend(frameon=False)
    return ax
