"""Units' histograms over those of cortical cells."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from natimg._utils.limits import check_choice
from natimg.analysis._cortex.population import CortexComparison
from natimg.analysis._cortex.scores import NO_UNITS, TOO_SMALL, Property
from natimg.plot._canvas import GRAY, LAYER_COLORS, chart, panels

_CELLS = "#d0d0d0"
_MOST_TICKS = 5
_HEADROOM = 1.4  # for the scores


def cortex(
    found: CortexComparison | Mapping[str, CortexComparison],
    properties: Sequence[str] | None = None,
    *,
    fig: Figure | None = None,
) -> Figure:
    """A histogram for each property: the cells in gray, and the units as a line, with its score.

    Parameters
    ----------
    found : result of `analysis.compare_to_cortex`, or a dict of several by name
    properties : sequence of str, optional
        By default, those with published counts are shown.
    fig : Figure, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> found = analysis.compare_to_cortex(natimg.pretrained("denoiser"), layer=2)
    >>> fig = plot.cortex(found, ["circular_variance", "f1_f0"])
    """
    populations = {"units": found} if isinstance(found, CortexComparison) else found
    known = next(iter(populations.values())).properties
    if properties is None:
        properties = [name for name, own in known.items() if own.cells is not None]
    for name in properties:
        check_choice("each of the properties", name, list(known))
    fig, axes = panels(len(properties), 3.2, fig)
    for ax, name in zip(axes, properties):
        _draw(ax, [each.properties[name] for each in populations.values()])
    keys: list[Line2D | Patch] = [
        Line2D([], [], color=color, label=label.replace("$", r"\$"))
        for label, color in zip(populations, cycle(LAYER_COLORS))
    ]
    if any(known[name].cells is not None for name in properties):
        keys.append(Patch(color=_CELLS, label="macaque cells"))
    fig.legend(handles=keys, loc="outside upper center", ncols=min(len(keys), 4), frameon=False)
    return fig


def _draw(ax: Axes, measured: list[Property]) -> None:
    """Bins are drawn equally wide, so that heights are shares."""
    first = measured[0]
    chart(ax, xlabel=first.label, ylabel="share", xlim=(0, len(first.histogram)))
    ax.set_title(first.source, fontsize="small", color=GRAY)
    if first.cells is not None:
        ax.stairs(first.cells / first.cells.sum(), fill=True, color=_CELLS)
    for own, color in zip(measured, cycle(LAYER_COLORS)):
        if own.note in (TOO_SMALL, NO_UNITS):
            ax.plot([], [], color=color, label=own.note)
        else:
            label = None if own.note else f"{own.score:.2f}"
            shares = own.histogram / own.histogram.sum()
            ax.stairs(shares, color=color, linewidth=1.4, label=label)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(
            loc="upper right", frameon=False, fontsize="small", handlelength=1, labelspacing=0.2
        )
    every = -(-len(first.histogram) // _MOST_TICKS)
    ticks = np.arange(0, len(first.edges), every)
    ax.set_xticks(ticks, [f"{round(edge, 2):g}" for edge in first.edges[ticks]])
    ax.set_ylim(0, _HEADROOM * ax.get_ylim()[1])
    ax.set_yticks([tick for tick in ax.get_yticks()[:-1] if tick < 1.01])
