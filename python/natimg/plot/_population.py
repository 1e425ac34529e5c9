"""Statistics of whole layers."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from natimg import analysis
from natimg._utils.types import Array
from natimg.analysis._fields import ReceptiveField
from natimg.analysis._inhibition import OpponentPairs, Removal
from natimg.analysis._numbers import ANGLE_BINS, known, over_known
from natimg.analysis._pooling import MaxCorrelation
from natimg.analysis._sparsity import Measured
from natimg.plot._canvas import BLUE, GRAY, GREEN, LAYER_COLORS, ORANGE, chart, new_figure


def _shares(ax: Axes, values: Array, bins: Array, color: str, label: str | None = None) -> None:
    counts = np.histogram(known(values), bins)[0]
    shares = counts / max(counts.sum(), 1)
    ax.stairs(shares, bins, fill=True, color=color, alpha=0.25)
    ax.stairs(shares, bins, color=color, label=label, linewidth=1.5)


def max_correlation(result: MaxCorrelation, *, ax: Axes | None = None) -> Axes:
    """Histograms of the pools' correlation with a maximum, for learned and random weights.

    Parameters
    ----------
    result : result of `analysis.max_correlation`
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.max_correlation(analysis.max_correlation(model, patches))
    """
    ax = chart(ax, xlabel="correlation with the largest pooled filter", ylabel="share of units")
    bins = np.linspace(-1, 1, 51)
    for values, color, kind in (
        (result.learned, BLUE, "learned"),
        (result.random, GRAY, "random"),
    ):
        _shares(
            ax, values, bins, color, f"{kind} weights: median {over_known(np.median, values):.3f}"
        )
    lowest = over_known(np.min, np.concatenate([result.learned, result.random]))
    ax.set_xlim(min(-0.2, lowest - 0.05), 1)
    ax.legend(frameon=False)
    return ax


def activity(result: Mapping[str, Measured], *, fig: Figure | None = None) -> Figure:
    """Histograms of how often each unit is active, and of how many are active at once.

    Parameters
    ----------
    result : result of `analysis.activity`
    fig : Figure, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> fig = plot.activity(analysis.activity(model, patches))
    """
    fig = new_figure(8, 3, fig)
    labels = ("inputs on which a unit is active", "units"), ("units active on an input", "inputs")
    for which, (ax, (what, of)) in enumerate(zip(fig.subplots(1, 2), labels)):
        chart(ax, title=Measured._fields[which], xlabel=f"share of {what}", ylabel=f"share of {of}")
        for (name, measured), color in zip(result.items(), cycle(LAYER_COLORS)):
            label = f"{name}: mean {measured[which].mean():.3f}"
            _shares(ax, measured[which], np.linspace(-0.001, 1.001, 26), color, label)
        ax.legend(frameon=False)
    return fig


def sparsity(result: Mapping[str, Measured], *, fig: Figure | None = None) -> Figure:
    """The mean of each index of sparsity, with bars of one standard deviation each way.

    Parameters
    ----------
    result : result of `analysis.sparsity`
    fig : Figure, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> fig = plot.sparsity(analysis.sparsity(model, patches))
    """
    fig, places = new_figure(8, 3, fig), np.arange(len(result))
    for which, ax in enumerate(fig.subplots(1, 2)):
        chart(ax, title=Measured._fields[which], xlabel="output", ylabel="sparsity", ylim=(0, 1))
        ax.set_xticks(places, list(result))
        for index, (color, marker) in enumerate(zip((BLUE, ORANGE, GREEN), "os^")):
            by_layer = [measured[which][index] for measured in result.values()]
            means = [over_known(np.mean, values) for values in by_layer]
            spreads = [over_known(np.std, values) for values in by_layer]
            at = places + 0.12 * (index - 1)
            label = f"S{index + 1}"
            ax.errorbar(at, means, spreads, color=color, marker=marker, ms=4, lw=1, label=label)
        ax.legend(frameon=False, loc="lower left")
    return fig


def preferred_orientations(fields: Sequence[ReceptiveField], *, ax: Axes | None = None) -> Axes:
    """A circular histogram of the units' preferred orientations.

    Parameters
    ----------
    fields : result of `analysis.receptive_fields`
    ax : Axes with the polar projection, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.preferred_orientations(fields)
    """
    ax = new_figure(4, 4).add_subplot(projection="polar") if ax is None else ax
    preferred = known(np.array([field.preferred for field in fields]))
    counts = np.histogram((preferred + 7.5) % 180, np.arange(0, 181, 15))[0]
    shares = np.tile(counts / max(counts.sum(), 1), 2)
    ax.bar(np.radians(np.arange(0, 360, 15)), shares, np.radians(14), color=BLUE)
    ax.set_xticks(np.radians(np.arange(0, 360, 45)), ["0°", "45°", "90°", "135°"] * 2)
    ax.set_yticks(np.round(np.array([0.5, 1]) * max(shares.max(), 0.02), 2))
    emptiest = 15 * np.argmin(shares[:12] + np.roll(shares[:12], -1)) + 7.5
    ax.set(
        rlabel_position=emptiest,
        xlabel="orientation of the stripes; the radius is a share of units",
    )
    return ax


def homogeneity(
    fields: Sequence[ReceptiveField],
    levels: Sequence[float] = (0.25, 0.5, 0.75),
    *,
    fig: Figure | None = None,
) -> Figure:
    """Cumulative distributions of differences in orientation, shaded to one standard error.

    Parameters
    ----------
    fields : result of `analysis.receptive_fields`
    levels : sequence of float
        The values of `r` in `analysis.homogeneity`, each of which gives a curve.
    fig : Figure, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> fig = plot.homogeneity(fields)
    """
    fig = new_figure(8, 3, fig)
    left, right = fig.subplots(1, 2)
    common = {"ylim": (0, 1.02), "xlim": (0, 90), "xticks": ANGLE_BINS}
    chart(left, xlabel="difference (degrees)", ylabel="share of pairs of locations", **common)
    chart(right, xlabel="largest difference (degrees)", ylabel="share of units", **common)
    for r, color in zip(levels, cycle((GREEN, ORANGE, BLUE))):
        found = analysis.homogeneity(fields, r)
        for ax, share, error in (
            (left, found.pairs, found.pairs_error),
            (right, found.units, found.units_error),
        ):
            ax.plot(found.angles, share, color=color, label=f"r = {r}")
            ax.fill_between(
                found.angles, share - error, share + error, color=color, alpha=0.2, lw=0
            )
    left.legend(frameon=False, loc="lower right")
    return fig


def inhibition_removal(result: Removal, *, ax: Axes | None = None) -> Axes:
    """Histograms of the responses over all fields, with and without inhibition.

    Parameters
    ----------
    result : result of `analysis.remove_inhibition`
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.inhibition_removal(analysis.remove_inhibition(model))
    """
    ax = chart(ax, xlabel="response, relative to the field's peak", ylabel="share of locations")
    _shares(ax, result.before, np.linspace(0, 1, 11), BLUE, "with inhibition")
    _shares(ax, result.after, np.linspace(0, 1, 11), ORANGE, "without")
    ax.legend(frameon=False)
    return ax


def inhibition_angles(angles: Array, *, ax: Axes | None = None) -> Axes:
    """The histogram of angles between units' most and least preferred orientations.

    Parameters
    ----------
    angles : result of `analysis.inhibition_angles`
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.inhibition_angles(analysis.inhibition_angles(fields))
    """
    label = "most against least preferred (degrees)"
    ax = chart(ax, xlabel=label, ylabel="share of units", xticks=ANGLE_BINS)
    _shares(ax, angles, ANGLE_BINS, BLUE)
    return ax


def opponent_pairs(result: OpponentPairs, *, ax: Axes | None = None) -> Axes:
    """The correlation of each pair of opposed pools, against the angle between them.

    Parameters
    ----------
    result : result of `analysis.opponent_pairs`
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.opponent_pairs(analysis.opponent_pairs(model, patches, fits))
    """
    label = "angle between the two pools (degrees)"
    ax = chart(
        ax, xlabel=label, ylabel="their correlation over patches", xticks=ANGLE_BINS, xlim=(-3, 93)
    )
    ax.axhline(0, color=GRAY, linewidth=0.5)
    ax.plot(result.angle, result.correlation, "o", color=BLUE, ms=4)
    if np.isfinite(result.slope):
        used = np.isfinite(result.correlation)
        center = result.angle[used].mean(), result.correlation[used].mean()
        ax.axline(center, slope=result.slope, color=ORANGE, label=f"p = {result.p_value:.2g}")
        ax.legend(frameon=False)
    return ax
