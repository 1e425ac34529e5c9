"""Which figures a report has, and how to read each."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from natimg import analysis, plot
from natimg._base.types import Array
from natimg.analysis._summary import Findings

_POOLS_A_PAGE, _UNITS_A_PAGE, _MOST_PAGES = 60, 10, 10
_MOST_TILES = 1200
_N_EXAMPLES = 24


class Plate(NamedTuple):
    section: str
    name: str
    title: str
    caption: str
    figure: Figure


def _figure(width: float, height: float) -> Figure:
    return Figure((width, height), layout="constrained")


def _chart(draw: Callable[..., Axes], result: Any, **options: Any) -> Figure:
    figure = _figure(4.5, 3.2)
    draw(result, ax=figure.add_subplot(**options))
    return figure


def on_sheet(
    draw: Callable[..., Axes], *arguments: Any, inches: float = 9, **options: Any
) -> Figure:
    """A figure that the drawing fills."""
    figure = Figure()
    ax = draw(*arguments, ax=figure.add_axes((0.005, 0.005, 0.99, 0.99)), **options)
    figure.set_size_inches(inches, min(inches * ax.get_ylim()[0] / ax.get_xlim()[1], 30))
    return figure


def _side_by_side(stacks: dict[str, Array]) -> Figure:
    figure = _figure(9, 3.2)
    for ax, (title, stack) in zip(figure.subplots(1, len(stacks)), stacks.items()):
        plot.images(stack, columns=6, ax=ax).set_title(title, fontsize=10)
    return figure


def _pages(n_units: int, size: int) -> Iterator[tuple[int, range, str]]:
    for page, first in enumerate(range(0, min(n_units, size * _MOST_PAGES), size), 1):
        units = range(first, min(first + size, n_units))
        yield page, units, f"units {first} to {units[-1]} of {n_units}"


def plates(found: Findings) -> Iterator[Plate]:
    sections = [("Statistics", _statistics), ("The model as a density", _density)]
    if found.model.patch_shape_ is not None:
        sections[:0] = [("Layers 1 and 2", _lower), *[("Layer 3", _upper)] * found.is_deep]
    for section, draw in sections:
        yield from (Plate(section, *parts) for parts in draw(found))


Parts = Iterator[tuple[str, str, str, Figure]]


def _examples(found: Findings) -> Array:
    return np.random.default_rng(0).permutation(len(found.patches))[:_N_EXAMPLES]


def _lower(found: Findings) -> Parts:
    model, shape = found.model, (-1, *found.model.patch_shape_)
    for page, units, which in _pages(len(model.weights2_), _POOLS_A_PAGE):
        yield (
            f"pools-{page}",
            f"What layer 2 pools: {which}",
            "Each row is a unit: its icon, which draws each filter as a bar, then its strongest "
            "filters. The black bar under a filter is its weight.",
            on_sheet(plot.pools, model, found.fits, units),
        )
    yield (
        "filters",
        "Layer 1",
        "The image that excites each filter most. Mid-grey is zero.",
        on_sheet(plot.images, model.features_[:_MOST_TILES].reshape(shape), signed=True),
    )
    x = found.responses.x[_examples(found)]
    after = (x @ model._preprocessing.whitening.inverse[: x.shape[1]]).reshape(shape)
    yield (
        "preprocessing",
        "Before and after preprocessing",
        "On the right, the same patches rebuilt from the components that the model keeps. Each "
        "has its own grey scale, so only lost detail shows.",
        _side_by_side(
            {"patches": found.patches[_examples(found)].reshape(shape), "preprocessed": after}
        ),
    )
    yield (
        "filter-shapes",
        "Shapes of the filters",
        "Each filter's window in cycles. Above the diagonal, it is longest along its stripes.",
        _chart(plot.filter_shapes, found.fits),
    )
    f1_f0 = np.where(found.alive, found.tuning2.f1_f0, np.nan)
    yield (
        "modulation",
        "From complex to simple cells",
        "How a drifting grating modulates each unit's pooled energy, counting one half-cycle of "
        "the modulation. A quadrature pair has 0, and a single filter 1.7.",
        _chart(plot.modulation, f1_f0),
    )
    yield (
        "tuning-2",
        "Tuning of layer 2",
        "Pooled energy for full-field gratings, a line for each unit and the median in orange. A "
        "flat phase curve is a complex cell.",
        plot.tuning(found.tuning2, fig=_figure(9.6, 2.8)),
    )
    if len(ranked := np.argsort(f1_f0)[: np.isfinite(f1_f0).sum()]):
        ends = list(dict.fromkeys(map(int, [*ranked[::-1][:2], *ranked[:2][::-1]])))
        figure = _figure(9, 4)
        for ax, unit in zip(figure.subplots(2, 2).flat, [*ends, None, None, None]):
            ax.set_axis_off()
            if unit is not None:
                frequency = max(float(found.tuning2.best_frequency[unit]), 0.05)
                rings = analysis.circular_grating_scan(model, frequency, layer="pool")
                title = f"unit {unit}, F1/F0 = {f1_f0[unit]:.2f}"
                plot.scan(rings, [unit], ax=ax).set_title(title, fontsize=10)
        figure.set_size_inches(8, 4.6)
        yield (
            "grating-scan",
            "Scanned over a circular grating",
            "The two simplest and the two most complex units, each beside rings of its best "
            "frequency. A simple cell follows the stripes; a complex cell answers to a smooth fan.",
            figure,
        )
    yield (
        "optimal-images-2",
        "Optimal images of layer 2",
        "For each unit in order, the image of fixed whitened contrast that gradient ascent finds.",
        on_sheet(plot.images, analysis.optimal_images(model, layer="y2", n_steps=60), signed=True),
    )


def _upper(found: Findings) -> Parts:
    model, fields = found.model, found.fields
    for page, units, which in _pages(len(fields), _UNITS_A_PAGE):
        yield (
            f"layer3-{page}",
            f"Layer 3: {which}",
            "The lobes show the orientations of small gratings that excite or inhibit the unit at "
            "each place. The next three panels show its optimal pattern of layer 2, red above the "
            "mean and blue below, without the coarsest pools.",
            on_sheet(plot.third_layer, model, fields, found.fits, found.patches, units),
        )
    yield (
        "preferred-orientations",
        "Preferred orientations",
        "The share of units whose best grating has each orientation. 0° is horizontal.",
        _chart(plot.preferred_orientations, fields, projection="polar"),
    )
    yield (
        "inhibition-angles",
        "Most against least preferred orientation",
        "A peak at 90° means that the strongest inhibition is orthogonal to the best grating.",
        _chart(plot.inhibition_angles, analysis.inhibition_angles(fields)),
    )
    yield (
        "homogeneity",
        "Homogeneity of the fields",
        "Differences in preferred orientation among places that give at least r of a field's peak. "
        "Curves that rise early mean uniform fields. Stimuli are normalised like an image.",
        plot.homogeneity(fields, fig=_figure(8, 3)),
    )
    for basis, name in (("pca", "principal components"), ("units", "layer-2 units")):
        yield (
            f"inhibition-removed-{basis}",
            f"Without negative weights on {name}",
            "If fewer locations are near zero without inhibition, it was keeping the fields local.",
            _chart(plot.inhibition_removal, found.removals[basis]),
        )
    yield (
        "opponent-pairs",
        "The pools that each unit opposes",
        "The most and least active pools of each optimal pattern: their angle, and their "
        "correlation over images. The p-value tests the line's slope.",
        _chart(plot.opponent_pairs, found.opponents),
    )
    yield (
        "tuning-3",
        "Tuning of layer 3",
        "Responses to full-field gratings, a line for each unit and the median in orange.",
        plot.tuning(found.tuning3, fig=_figure(9.6, 2.8)),
    )
    yield (
        "optimal-images-3",
        "Optimal images of layer 3",
        "For each unit in order, the image of fixed whitened contrast that gradient ascent finds. "
        "It sets every pool to a level of its own, so it looks more like a texture than an edge.",
        on_sheet(plot.images, analysis.optimal_images(model), signed=True),
    )


def _statistics(found: Findings) -> Parts:
    yield (
        "max-correlation",
        "Pooling as a maximum",
        "Near 1, a unit acts like the maximum over the filters that it pools.",
        _chart(plot.max_correlation, found.max_correlation),
    )
    figure = _chart(plot.matrix, found.model.weights2_)
    figure.axes[0].set(xlabel="filter", ylabel="unit")
    yield (
        "pooling-matrix",
        "Pooling weights",
        "White is zero, and black the largest weight.",
        figure,
    )
    if found.is_deep:
        yield (
            "activity",
            "Above threshold",
            "How often each unit adds to the log density, and how many units do for each image.",
            plot.activity(found.activity, fig=_figure(8, 3)),
        )
    yield (
        "sparsity",
        "Sparsity across the layers",
        "Three indices from 0 (even) to 1 (sparse), with one standard deviation each way. S1 is "
        "the Gini index; sq is layer 1 squared, and pool is layer 2 before its logarithm.",
        plot.sparsity(found.sparsity, fig=_figure(8, 3)),
    )


def _density(found: Findings) -> Parts:
    model = found.model
    yield (
        "nonlinearities",
        "Nonlinearities",
        "The logarithm that follows pooling, and what each unit adds to the log density.",
        plot.nonlinearities(model, fig=_figure(9, 2.8)),
    )
    if model.history_:
        yield (
            "training",
            "Training",
            "A held-out loss that rises while the training loss falls calls for more data.",
            plot.training(model, fig=_figure(9, 2.8)),
        )
    if model.patch_shape_ is not None:
        samples, chains = model.sample(_N_EXAMPLES, rng=0, n_steps=200, diagnostics=True)
        stacks = {"data": found.patches[_examples(found)], "samples": samples}
        yield (
            "samples",
            "Samples beside data",
            f"Drawn by Hamiltonian Monte Carlo, with acceptance {chains.acceptance:.2f}. R-hat is "
            f"{chains.r_hat:.2f}; above 1.1, the chains have not mixed, and show the "
            "modes of the density in the wrong proportions.",
            _side_by_side({name: s.reshape(-1, *model.patch_shape_) for name, s in stacks.items()}),
        )
