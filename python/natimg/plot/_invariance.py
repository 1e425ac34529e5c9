"""Tolerance and selectivity, layer by layer."""

from itertools import cycle

from matplotlib.figure import Figure

from natimg.analysis._invariance import Invariance
from natimg.plot._canvas import GRAY, LAYER_COLORS, chart, panels

_LABELS = {
    "shift": "shift (pixels)",
    "rotation": "rotation (°)",
    "scale": "enlargement",
    "phase": "change of phase (°)",
    "contrast": "factor on the contrast",
}
_UNCHANGED = {"scale": 1, "contrast": 1}  # and for the others 0


def invariance(result: Invariance, *, fig: Figure | None = None) -> Figure:
    """Each layer's tolerance to each change, and its selectivity. The random twin is dotted.

    Parameters
    ----------
    result : what `analysis.invariance` gives
    fig : Figure, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> fig = plot.invariance(analysis.invariance(model))
    """
    fig, axes = panels(len(result.amounts) + 1, 3.0, fig)
    shown = [(result, "-"), *([(result.twin, ":")] if result.twin else [])]
    for ax, (name, amounts) in zip(axes, result.amounts.items()):
        chart(ax, xlabel=_LABELS[name], ylabel="tolerance")
        points = [_UNCHANGED.get(name, 0), *amounts]
        for found, style in shown:
            for layer, own, color in zip(found.layers, found.tolerance[name], cycle(LAYER_COLORS)):
                label = str(layer) if found is result and layer is not None else None
                ax.plot(points, [1, *own], style, color=color, label=label)
        ax.set_ylim(min(0, ax.get_ylim()[0]), 1.03)
        if name == "contrast":
            ax.invert_xaxis()
    if result.layers != [None]:
        axes[0].legend(frameon=False)
    ax = chart(axes[-1], xlabel="layer", ylabel="selectivity", ylim=(0, 1))
    for (found, style), label in zip(shown, ("learned", "random twin")):
        ax.plot(list(map(str, found.layers)), found.selectivity, f"o{style}", c=GRAY, label=label)
    ax.legend(frameon=False)
    return fig
