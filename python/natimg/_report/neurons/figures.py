"""The scores as figures."""

import textwrap

import numpy as np
from matplotlib.figure import Figure

from natimg._report.figures import CaptionedFigures, blank
from natimg._report.neurons.tables import (
    baselines_of,
    label_of,
    mean_ceiling,
    own_models,
    score_rows,
)
from natimg.neural._comparison import GABORS, Comparison

_BLUE, _GRAY, _ORANGE = "#0072b2", "#666666", "#d55e00"
_WIDTH = 9  # inches
_LONGEST_LABEL = 44


def figures(found: Comparison) -> CaptionedFigures:
    yield (
        "encoding-scores",
        "Scores by model and layer",
        "Each dot is a mean over neurons, with its 95% interval. Models are blue, and baselines "
        "gray. A filled dot stands for its model as a whole.",
        _scores(found),
    )
    yield (
        "encoding-neurons",
        "Neuron by neuron",
        "Each dot is a neuron. Above the diagonal, the model's correlation is the higher.",
        _scatter_plots(found),
    )


def _plain(text: str) -> str:
    """Matplotlib would read what lies between dollar signs as a formula."""
    lines = textwrap.wrap(text, _LONGEST_LABEL, max_lines=2, placeholder="...")
    return "\n".join(lines).replace("$", r"\$")


def _scores(found: Comparison) -> Figure:
    rows = score_rows(found)
    figure = blank(_WIDTH, 0.9 + 0.24 * len(rows))
    ax = figure.add_subplot()
    for place, row in enumerate(rows):
        value, low, high = row.result.score
        color = _GRAY if row.is_baseline else _BLUE
        ax.plot([low, high], [place, place], color=color)
        ax.plot(value, place, "o", color=color, markerfacecolor=color if row.is_summary else "w")
        if row.is_summary:
            ax.axhline(place + 0.5, color="#e5e5e5", linewidth=0.8)
    if GABORS in found.best_layers:
        ax.axvline(found[GABORS].score.value, color=_GRAY, linestyle=":", label=GABORS)
    if (ceiling := mean_ceiling(found)) is not None:
        ax.axvline(ceiling, color=_ORANGE, linestyle="--", label="noise ceiling")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderpad=0)
    ax.set_yticks(range(len(rows)), [_plain(label_of(row.result)) for row in rows])
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel="correlation with held-out responses")
    ax.set_xlim(left=min(0, ax.get_xlim()[0]))
    ax.spines[["top", "right"]].set_visible(False)
    return figure


def _scatter_plots(found: Comparison) -> Figure:
    models = own_models(found)
    rivals = {
        model: {name: found[name].neuron_scores for name in baselines_of(found, model)}
        | ({} if found.ceiling is None else {"noise ceiling": found.ceiling})
        for model in models
    }
    n_columns = max(3, *map(len, rivals.values()))
    figure = blank(_WIDTH, len(models) * (_WIDTH / n_columns + 0.1))
    grid = figure.add_gridspec(len(models), n_columns)
    for row, model in enumerate(models):
        own = found[model].neuron_scores
        everything = np.concatenate([[0, 0.1], own, *rivals[model].values()])
        limits = np.nanmin(everything) - 0.04, np.nanmax(everything) + 0.04
        for column, (name, theirs) in enumerate(rivals[model].items()):
            ax = figure.add_subplot(grid[row, column], xlim=limits, ylim=limits, aspect=1)
            ax.plot(limits, limits, color="#bbbbbb", linewidth=0.8, zorder=0)
            ax.scatter(theirs, own, 10, _BLUE, alpha=0.6, linewidths=0)
            n_scored = np.sum(~np.isnan(own + theirs))
            ax.set_title(f"{np.sum(own > theirs)} of {n_scored} above", fontsize=9, color=_GRAY)
            ax.set(xlabel=_plain(name), ylabel="" if column else _plain(model))
            ax.spines[["top", "right"]].set_visible(False)
    return figure
