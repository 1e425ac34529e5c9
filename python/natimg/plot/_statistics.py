"""The statistics of a set of images."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import norm

from natimg.analysis._statistics.outputs import ConditionalHistograms, Histograms
from natimg.analysis._statistics.spectrum import PowerSpectrum
from natimg.plot._canvas import BLUE, GRAY, ORANGE, PANEL_HEIGHT, chart, new_figure, panels

_TICKS = (0.01, 0.03, 0.1, 0.3)
_FREQUENCY = "frequency (cycles a pixel)"
_LEAST_DENSITY = 1e-5


def power_spectrum(result: PowerSpectrum, *, fig: Figure | None = None) -> Figure:
    """The spectrum over the plane of frequencies, by frequency with its slope, and by orientation.

    Parameters
    ----------
    result : what `analysis.power_spectrum` gives
    fig : Figure, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> fig = plot.power_spectrum(analysis.power_spectrum([photo]))
    """
    fig, (plane, by_frequency, by_orientation) = panels(3, 3.1, fig)
    axis = np.fft.fftshift(np.fft.fftfreq(len(result.power)))
    floor = 1e-12 * result.power.max()
    levels = np.log10(result.power + floor)
    levels[len(axis) // 2, len(axis) // 2] = np.nan  # the mean was removed
    mesh = plane.pcolormesh(axis, -axis, levels, rasterized=True)
    plane.set(aspect="equal", xlabel="frequency across", ylabel="frequency up")
    fig.colorbar(mesh, ax=plane, label="log₁₀ power", shrink=0.8)

    chart(by_frequency, xlabel=_FREQUENCY, ylabel="power")
    by_frequency.loglog(result.frequencies, result.by_frequency, ".-", color=BLUE)
    by_frequency.set_xticks(_TICKS, map(str, _TICKS))
    by_frequency.set_xticks([], minor=True)
    by_frequency.set_xlim(0.9 * result.frequencies[0], 0.55)
    band = np.array(result.band)
    middle = np.sqrt(band.prod())
    level = np.exp(
        np.interp(np.log(middle), *np.log([result.frequencies, result.by_frequency + floor]))
    )
    line = level * (band / middle) ** result.slope
    by_frequency.plot(band, line, "--", color=ORANGE, label=f"slope {result.slope:.2f}")
    by_frequency.legend(frameon=False)

    chart(
        by_orientation,
        xlabel="orientation of stripes (°)",
        ylabel="relative power",
        xticks=range(0, 181, 45),
    )
    around = np.append(result.by_orientation, result.by_orientation[0])
    label = f"anisotropy {result.anisotropy:.2f}"
    by_orientation.plot([*result.orientations, 180], around, ".-", color=BLUE, label=label)
    by_orientation.axhline(1, color=GRAY, linewidth=0.7)
    by_orientation.set_ylim(0, 1.25 * around.max())
    by_orientation.legend(frameon=False, loc="upper center")
    return fig


def output_histograms(result: Histograms, *, ax: Axes | None = None) -> Axes:
    """The density of filters' outputs on a logarithmic scale, beside a Gaussian's.

    Parameters
    ----------
    result : what `analysis.output_histograms` gives
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.output_histograms(analysis.output_histograms([photo]))
    """
    ax = chart(ax, xlabel="output (standard deviations)", ylabel="density", yscale="log")
    for (key, density), color in zip(result.densities.items(), (BLUE, ORANGE)):
        label = f"{key}: excess kurtosis {np.nanmedian(result.kurtosis[key]):.1f}"
        ax.plot(result.values, np.where(density > 0, density, np.nan), color=color, label=label)
    ax.plot(result.values, norm.pdf(result.values), ":", color=GRAY, label="Gaussian")
    ax.set_ylim(_LEAST_DENSITY, 300)
    ax.legend(frameon=False, loc="upper left", fontsize="small")
    return ax


def conditional_histograms(result: ConditionalHistograms, *, fig: Figure | None = None) -> Figure:
    """For each pair of filters, its conditional histogram before gain control and after.

    Parameters
    ----------
    result : what `analysis.conditional_histograms` gives
    fig : Figure, optional

    Returns
    -------
    Figure

    Examples
    --------
    >>> fig = plot.conditional_histograms(analysis.conditional_histograms([photo]))
    """
    n_pairs = len(result.pairs)
    fig = new_figure(2 * PANEL_HEIGHT, PANEL_HEIGHT * n_pairs, fig)
    for number, row in enumerate(fig.subplots(n_pairs, 2, squeeze=False)):
        given, other = result.pairs[number]
        for ax, (key, histograms) in zip(row, result.histograms.items()):
            ax.pcolormesh(
                result.edges, result.edges, histograms[number], cmap="gray", rasterized=True
            )
            ax.set(aspect="equal", xlabel=f"filter {given}", ylabel=f"filter {other}")
            title = f"{key}\nr of magnitudes = {result.dependence[key][number]:.2f}"
            ax.set_title(title, fontsize="medium")
    return fig
