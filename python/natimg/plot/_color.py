"""Units' tuning to colour."""

import numpy as np
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure

from natimg.analysis._color import ColorTuning
from natimg.analysis._numbers import known
from natimg.plot._canvas import BLUE, GREY, ORANGE, chart, new_figure

_HUE_EDGES = np.arange(0, 181, 15)


def color_tuning(result: ColorTuning, *, fig: Figure | None = None) -> Figure:
    """How much units prefer colour to luminance; the hues of those that do; and the best
    frequencies of both kinds.

    Examples
    --------
    >>> colour = natimg.pretrained("three-layer-color")
    >>> fig = plot.color_tuning(analysis.color_tuning(colour, layer=1))
    """
    fig = new_figure(9.6, 2.8, fig)
    by_index, by_hue, by_frequency = fig.subplots(1, 3)
    is_coloured = result.color_index > 0

    chart(by_index, xlabel="luminance ← colour index → colour", ylabel="units", xlim=(-1, 1))
    by_index.hist(
        known(result.color_index), np.linspace(-1, 1, 21).tolist(), color=BLUE, rwidth=0.9
    )
    by_index.axvline(0, color=GREY, linestyle="--", linewidth=1)

    chart(by_hue, xlabel="preferred hue, and its opposite (degrees)", ylabel="colour units")
    counts, _ = np.histogram(result.preferred_hue[is_coloured], _HUE_EDGES)
    centres = (_HUE_EDGES[:-1] + _HUE_EDGES[1:]) / 2
    for half in (0, 1):
        colours = hsv_to_rgb([(hue / 360 + half / 2, 0.8, 0.9) for hue in centres])
        by_hue.bar(centres, counts / 2, 13, bottom=half * counts / 2, color=colours)
    by_hue.set(xlim=(0, 180), xticks=range(0, 181, 30))
    by_hue.locator_params(axis="y", integer=True)

    chart(by_frequency, xlabel="best frequency (cycles a pixel)", ylabel="share at or below")
    for frequencies, label, colour in (
        (result.luminance_frequency[result.color_index <= 0], "luminance units", GREY),
        (result.color_frequency[is_coloured], "colour units", ORANGE),
    ):
        if len(frequencies):
            by_frequency.ecdf(frequencies, color=colour, label=label)
            by_frequency.legend(frameon=False)
    return fig
