"""Which figures a report has, and how to read each."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from natimg import analysis, plot
from natimg._base.types import Array
from natimg._report import colour_and_motion
from natimg._report.figures import Part, Parts, as_chart, blank, in_rows, on_sheet, side_by_side
from natimg.analysis._layers import FIRST_UPPER, POOL, learns_gain
from natimg.analysis._summary import Findings, UpperFindings

STATISTICS = "Statistics"
_POOLS_A_PAGE = 60
_UNITS_A_PAGE = 10
_MOST_PAGES = 10
_MOST_HIGHER_PAGES = 3  # for each layer past the third
_OPTIMAL_IMAGES_A_ROW = 10
_MOST_TILES = 1200
_N_EXAMPLES = 24
_MOST_BEST_PATCHES = 18  # that a unit's row shows
_LOBES = (
    "The lobes show the orientations of small gratings that excite or inhibit the unit at "
    "each place."
)


def sections(found: Findings) -> dict[str, Parts]:
    """In the page's order. No figure is made until it is asked for."""
    listed = {}
    if found.is_of_images:
        listed["Layers 1 and 2"] = _lower(found)
        for number, layer in found.upper.items():
            draw = _third if number == FIRST_UPPER else _higher
            listed[f"Layer {number}"] = draw(found, layer)
    if found.has_colour:
        listed["Colour"] = colour_and_motion.colour(found)
    if found.has_motion:
        listed["Motion"] = colour_and_motion.motion(found)
    listed[STATISTICS] = _statistics(found)
    listed["The model as a density"] = _density(found)
    return listed


def _pages(n_units: int, size: int, most: int = _MOST_PAGES) -> Iterator[tuple[int, range, str]]:
    for page, first in enumerate(range(0, min(n_units, size * most), size), 1):
        units = range(first, min(first + size, n_units))
        yield page, units, f"units {first} to {units[-1]} of {n_units}"


def _examples(found: Findings) -> Array:
    return np.random.default_rng(0).permutation(len(found.patches))[:_N_EXAMPLES]


def _lower(found: Findings) -> Parts:
    model = found.model
    shape = (-1, *model._patch.shape)
    for page, units, which in _pages(len(found.pooling), _POOLS_A_PAGE):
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
        "has its own scale, so only lost detail shows.",
        side_by_side(
            {"patches": found.patches[_examples(found)].reshape(shape), "preprocessed": after}
        ),
    )
    yield (
        "filter-shapes",
        "Shapes of the filters",
        "Each filter's window in cycles. Above the diagonal, it is longest along its stripes.",
        as_chart(plot.filter_shapes, found.fits),
    )
    f1_f0 = np.where(found.alive, found.pool_f1_f0, np.nan)
    yield (
        "modulation",
        "From complex to simple cells",
        "How a drifting grating modulates each unit's pooled energy, counting one half-cycle of "
        "the modulation. A quadrature pair has 0, and a single filter 1.7.",
        as_chart(plot.modulation, f1_f0),
    )
    yield (
        "tuning-2",
        "Tuning of layer 2",
        "Pooled energy for full-field gratings, a line for each unit and the median in orange. A "
        "flat phase curve is a complex cell.",
        plot.tuning(found.pool_tuning, fig=blank(9.6, 2.8)),
    )
    if np.isfinite(f1_f0).any() and not found.has_motion:
        yield (
            "grating-scan",
            "Scanned over a circular grating",
            "The two simplest and the two most complex units, each beside rings of its best "
            "frequency. A simple cell follows the stripes; a complex cell answers to a smooth fan.",
            _scans_of_extremes(found, f1_f0),
        )
    yield (
        "optimal-images-2",
        "Optimal images of layer 2",
        "For each unit in order, the image of fixed whitened contrast that gradient ascent finds.",
        on_sheet(plot.images, analysis.optimal_images(model, layer="y2", n_steps=60), signed=True),
    )


def _scans_of_extremes(found: Findings, f1_f0: Array) -> Figure:
    n_known = np.isfinite(f1_f0).sum()
    simplest_first = np.argsort(f1_f0)[:n_known][::-1].tolist()
    units = simplest_first[:2] + simplest_first[2:][-2:]
    figure = blank(8, 4.6)
    for place, unit in enumerate(units, start=1):
        frequency = max(float(found.pool_tuning.best_frequency[unit]), 0.05)
        rings = analysis.circular_grating_scan(found.model, frequency, layer=POOL)
        ax = plot.scan(rings, [unit], ax=figure.add_subplot(2, 2, place))
        ax.set_title(f"unit {unit}, F1/F0 = {f1_f0[unit]:.2f}", fontsize=10)
    return figure


def _strongest_patches(found: Findings, number: int) -> Array:
    """Those that are among any unit's best, so that each page need not search all."""
    outputs = getattr(found.responses, f"y{number}")
    best = np.argsort(-outputs, axis=0, kind="stable")[:_MOST_BEST_PATCHES]
    return found.patches[np.unique(best)]


def _third(found: Findings, layer: UpperFindings) -> Parts:
    model, fields, patches = found.model, layer.fields, _strongest_patches(found, 3)
    for page, units, which in _pages(len(fields), _UNITS_A_PAGE):
        yield (
            f"layer3-{page}",
            f"Layer 3: {which}",
            f"{_LOBES} The next three panels show its optimal pattern of layer 2, red above the "
            "mean and blue below, without the coarsest pools.",
            on_sheet(plot.third_layer, model, fields, found.fits, patches, units, layer=3),
        )
    yield (
        "preferred-orientations",
        "Preferred orientations",
        "The share of units whose best grating has each orientation. 0° is horizontal.",
        as_chart(plot.preferred_orientations, fields, projection="polar"),
    )
    yield (
        "inhibition-angles",
        "Most against least preferred orientation",
        "A peak at 90° means that the strongest inhibition is orthogonal to the best grating.",
        as_chart(plot.inhibition_angles, analysis.inhibition_angles(fields)),
    )
    yield _homogeneity(layer, "homogeneity")
    for basis, name in (("pca", "principal components"), ("units", "layer-2 units")):
        yield (
            f"inhibition-removed-{basis}",
            f"Without negative weights on {name}",
            "If fewer locations are near zero without inhibition, it was keeping the fields local.",
            as_chart(plot.inhibition_removal, found.removals[basis]),
        )
    yield (
        "opponent-pairs",
        "The pools that each unit opposes",
        "The most and least active pools of each optimal pattern: their angle, and their "
        "correlation over images. The p-value tests the line's slope.",
        as_chart(plot.opponent_pairs, found.opponents),
    )
    yield _tuning(layer)
    yield _optimal_images(layer)


def _higher(found: Findings, layer: UpperFindings) -> Parts:
    number, fields = layer.number, layer.fields
    patches = _strongest_patches(found, number)
    for page, units, which in _pages(len(fields), _UNITS_A_PAGE, _MOST_HIGHER_PAGES):
        drawn = found.model, fields, found.fits, patches, units
        yield (
            f"layer{number}-{page}",
            f"Layer {number}: {which}",
            f"{_LOBES} Beside them are the patches that excite it most.",
            on_sheet(plot.third_layer, *drawn, layer=number),
        )
    yield _homogeneity(layer, f"homogeneity-{number}")
    yield _tuning(layer)
    yield _optimal_images(layer)


def _homogeneity(layer: UpperFindings, name: str) -> Part:
    stimuli = "Stimuli are normalised like an image."
    if learns_gain(layer.model):
        stimuli = "Stimuli have the contrast of the training patches."
    return (
        name,
        "Homogeneity of the fields",
        "Differences in preferred orientation among places that give at least r of a field's peak. "
        f"Curves that rise early mean uniform fields. {stimuli}",
        plot.homogeneity(layer.fields, fig=blank(8, 3)),
    )


def _tuning(layer: UpperFindings) -> Part:
    return (
        f"tuning-{layer.number}",
        f"Tuning of layer {layer.number}",
        "Responses to full-field gratings, a line for each unit and the median in orange.",
        plot.tuning(layer.tuning, fig=blank(9.6, 2.8)),
    )


def _optimal_images(layer: UpperFindings) -> Part:
    images = analysis.optimal_images(layer.model, layer=layer.number)
    return (
        f"optimal-images-{layer.number}",
        f"Optimal images of layer {layer.number}",
        "For each unit in order, the image of fixed whitened contrast that gradient ascent finds. "
        "It sets every pool to a level of its own, so it looks more like a texture than an edge.",
        on_sheet(plot.images, images, columns=_OPTIMAL_IMAGES_A_ROW, signed=True),
    )


def _statistics(found: Findings) -> Parts:
    yield (
        "max-correlation",
        "Pooling as a maximum",
        "Near 1, a unit acts like the maximum over the filters that it pools. Weights "
        "as small as 0.0001 of its largest count, so this says little if few weights are zero.",
        as_chart(plot.max_correlation, found.max_correlation),
    )
    figure = as_chart(plot.matrix, found.pooling)
    figure.axes[0].set(xlabel="filter", ylabel="unit")
    yield (
        "pooling-matrix",
        "Pooling weights",
        "White is zero, and black the largest weight.",
        figure,
    )
    if found.thresholds:
        yield (
            "activity",
            "Above threshold",
            "How often each unit counts in the log density, and how many units do for each input.",
            plot.activity(found.activity, fig=blank(8, 3)),
        )
    yield (
        "sparsity",
        "Sparsity across the layers",
        "Three indices from 0 (even) to 1 (sparse), with one standard deviation each way. S1 is "
        "the Gini index; sq is layer 1 squared, and pool is layer 2 before its logarithm.",
        plot.sparsity(found.sparsity, fig=blank(8, 3)),
    )


def _density(found: Findings) -> Parts:
    model = found.model
    yield (
        "nonlinearities",
        "Nonlinearities",
        "The logarithm that follows pooling, and what each unit adds to the log density.",
        in_rows(plot.nonlinearities, model),
    )
    if model.history_:
        yield (
            "training",
            "Training",
            "A held-out loss that rises while the training loss falls calls for more data.",
            in_rows(plot.training, model),
        )
    if found.is_of_images:
        samples, chains = model.sample(_N_EXAMPLES, rng=0, n_steps=200, diagnostics=True)
        data = found.patches[_examples(found)].reshape(-1, *model._patch.shape)
        yield (
            "samples",
            "Samples beside data",
            f"Drawn by Hamiltonian Monte Carlo, with acceptance {chains.acceptance:.2f}. R-hat is "
            f"{chains.r_hat:.2f}; above 1.1, the chains have not mixed, and show the "
            "modes of the density in the wrong proportions.",
            side_by_side({"data": data, "samples": samples.reshape(-1, *model._patch.shape)}),
        )
