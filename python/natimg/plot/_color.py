"""Units' tuning to color."""

import numpy as np
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure

from natimg.analysis._color import ColorTuning
from natimg.analysis._numbers import known
from natimg.plot._canvas import BLUE, GRAY, ORANGE, chart, new_figure

_HUE_EDGES = np.arange(0, 181, 15)


def color_tuning(result: ColorTuning, *, fig: Figure | None = None) -> Figure:
    """How much units prefer color to luminance; the hues of those that do; and the best
    frequencies of both kinds.

    Parameters
    ----------
    result : result of `analysis.color_tuning`
    fig : Figure, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> color = natimg.pretrained("three-layer-color")
    >>> fig = plot.color_tuning(analysis.color_tuning(color, layer=1))
    """
    fig = new_figure(9.6, 2.8, fig)
    by_index, by_hue, by_frequency = fig.subplots(1, 3)
    is_colored = result.color_index > 0

    chart(by_index, xlabel="luminance ← color index → color", ylabel="units", xlim=(-1, 1))
    by_index.hist(
        known(result.color_index), np.linspace(-1, 1, 21).tolist(), color=BLUE, rwidth=0.9
    )
    by_index.axvline(0, color=GRAY, linestyle="--", linewidth=1)

    chart(by_hue, xlabel="preferred hue, and its opposite (degrees)", ylabel="color units")
    counts, _ = np.histogram(result.preferred_hue[is_colored], _HUE_EDGES)
    centers = (_HUE_EDGES[:-1] + _HUE_EDGES[1:]) / 2
    for half in (0, 1):
        colors = hsv_to_rgb([(hue / 360 + half / 2, 0.8, 0.9) for hue in centers])
        by_hue.bar(centers, counts / 2, 13, bottom=half * counts / 2, color=colors)
    by_hue.set(xlim=(0, 180), xticks=range(0, 181, 30))
    by_hue.locator_params(axis="y", integer=True)

    chart(by_frequency, xlabel="best frequency (cycles a pixel)", ylabel="share at or below")
    for frequencies, label, color in (
        (result.luminance_frequency[result.color_index <= 0], "luminance units", GRAY),
        (result.color_frequency[is_colored], "color units", ORANGE),
    ):
        if len(frequencies):
            by_frequency.ecdf(frequencies, color=color, label=label)
            by_frequency.legend(frameon=False)
    return fig
