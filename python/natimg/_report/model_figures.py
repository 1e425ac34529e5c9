"""Which figures a report has, and how to read each."""

from collections.abc import Iterator
from itertools import chain
from math import ceil

import numpy as np
from matplotlib.figure import Figure

import natcore
from natimg import analysis, plot
from natimg._models.sampling.hmc import MIXED_BELOW, density_of, draw_points
from natimg._models.sampling.tail import tempered
from natimg._report import color_and_motion
from natimg._report.figures import (
    CaptionedFigure,
    CaptionedFigures,
    as_chart,
    blank,
    in_rows,
    on_sheet,
    side_by_side,
)
from natimg._utils.types import Array
from natimg.analysis._layers import POOL, THIRD, learns_gain, patch_of
from natimg.analysis._summary import Findings, UpperFindings
from natimg.layers import Neighborhoods, Subspaces

STATISTICS = "Statistics"
_POOLS_A_PAGE = 60
_UNITS_A_PAGE = 10
_MOST_PAGES = 10
_MOST_HIGHER_PAGES = 3  # for each layer past the third
_OPTIMAL_IMAGES_A_ROW, _OPTIMAL_IMAGES_A_SHEET = 10, 60
_MOST_TILES = 1200
_N_EXAMPLES = 24
_CEILINGS = (0.9, 0.5)  # quantiles of the data's log density, tried in turn
_N_MOVES = 400
_MOST_BEST_PATCHES = 18  # that a unit's row shows
_LOBES = (
    "The lobes show the orientations of small gratings that excite or inhibit the unit at "
    "each place."
)


def sections(found: Findings) -> dict[str, CaptionedFigures]:
    listed: dict[str, CaptionedFigures] = {}
    if found.is_of_images:
        if found.has_pools:
            listed["Layers 1 and 2"] = chain(
                _layout(found), _pools(found), _filters(found), _pool_tuning(found)
            )
        else:
            listed["Layer 1"] = _filters(found)
        for number, layer in found.upper.items():
            draw = _third if number == THIRD and found.reads_pools else _higher
            listed[f"Layer {number}"] = draw(found, layer)
    if found.has_color:
        listed["Color"] = color_and_motion.color(found)
    if found.has_motion:
        listed["Motion"] = color_and_motion.motion(found)
    listed[STATISTICS] = _statistics(found)
    listed["The model as a density"] = _density(found)
    return listed


def _pages(n_units: int, size: int, most: int = _MOST_PAGES) -> Iterator[tuple[int, range, str]]:
    for page, first in enumerate(range(0, min(n_units, size * most), size), 1):
        units = range(first, min(first + size, n_units))
        yield page, units, f"units {first} to {units[-1]} of {n_units}"


def _examples(found: Findings) -> Array:
    return np.random.default_rng(0).permutation(len(found.patches))[:_N_EXAMPLES]


def _layout(found: Findings) -> CaptionedFigures:
    if isinstance(found.model.fixed_pools_, Subspaces):
        yield (
            "subspaces",
            "The subspaces",
            "Each run is the filters of one subspace. Look for one place, orientation and "
            f"frequency in several phases, which makes a complex cell. {_size(found)}",
            on_sheet(plot.subspaces, found.model),
        )
    if isinstance(found.model.fixed_pools_, Neighborhoods):
        yield (
            "map",
            "The topographic map",
            "Each filter in its place; opposite edges are neighbors. As in V1, orientation and "
            "frequency should change smoothly over the map, and phase at random. White is a filter "
            "that no Gabor function fits.",
            plot.topographic_map(found.model, found.fits, fig=blank(9, 6.2)),
        )


def _pools(found: Findings) -> CaptionedFigures:
    for page, units, which in _pages(len(found.pooling), _POOLS_A_PAGE):
        yield (
            f"pools-{page}",
            f"What layer 2 pools: {which}",
            "Each row is a unit: its icon, which draws each filter as a bar, then its strongest "
            "filters, over bars for their weights. Look for filters of one place and orientation. "
            + _size(found),
            on_sheet(plot.pools, found.model, found.fits, units),
        )


def _filters(found: Findings) -> CaptionedFigures:
    model = found.model
    shape = (-1, *patch_of(model).shape)
    yield (
        "filters",
        "Layer 1",
        "The image that excites each filter most, with zero at mid-gray. Look for stripes within a "
        f"small window, like a simple cell's field. {_size(found)}",
        on_sheet(plot.images, model.features_[:_MOST_TILES].reshape(shape), signed=True),
    )
    x = found.preprocessed[_examples(found)]
    after = (x @ model.preprocessing_.whitening.inverse[: x.shape[1]]).reshape(shape)
    yield (
        "preprocessing",
        "Before and after preprocessing",
        "On the right, the same patches rebuilt from the components that the model keeps. Each "
        "has its own scale, so look only for lost detail. " + _size(found),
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


def _pool_tuning(found: Findings) -> CaptionedFigures:
    f1_f0 = np.where(found.alive, found.pool_f1_f0, np.nan)
    yield (
        "modulation",
        "From complex to simple cells",
        "How a drifting grating modulates each unit's pooled energy, counting one half-cycle of "
        "the modulation. A quadrature pair has 0, and a single filter 1.7. An electrode would see "
        "both half-cycles, and so the comparison with V1 gives these units 0.",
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
    yield _optimal_images(found, 2)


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


def _shown_units(found: Findings, layer: UpperFindings, units: range) -> Figure:
    """It is given only the patches that it will show, so that it need not search all."""
    best = found.patches[np.unique(found.best(layer.number, _MOST_BEST_PATCHES, np.array(units)))]
    drawn = found.model, layer.fields, found.fits, best, units
    return on_sheet(plot.third_layer, *drawn, layer=layer.number)


def _third(found: Findings, layer: UpperFindings) -> CaptionedFigures:
    fields = layer.fields
    for page, units, which in _pages(len(fields), _UNITS_A_PAGE):
        yield (
            f"layer3-{page}",
            f"Layer 3: {which}",
            f"{_LOBES} The next three panels show its optimal pattern of layer 2, red above the "
            "mean and blue below, without the coarsest pools. Look for excitation along a "
            "contour, and for the same contour in the best images.",
            _shown_units(found, layer, units),
        )
    yield (
        "preferred-orientations",
        "Preferred orientations",
        "The share of units whose best grating has each orientation. 0° is horizontal. Peaks at "
        "0° and 90° follow the edges of most scenes.",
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
    yield _optimal_images(found, layer.number)


def _higher(found: Findings, layer: UpperFindings) -> CaptionedFigures:
    number, fields = layer.number, layer.fields
    for page, units, which in _pages(len(fields), _UNITS_A_PAGE, _MOST_HIGHER_PAGES):
        yield (
            f"layer{number}-{page}",
            f"Layer {number}: {which}",
            f"{_LOBES} Beside them are the patches that excite it most. Look for what those "
            "have in common.",
            _shown_units(found, layer, units),
        )
    yield _homogeneity(layer, f"homogeneity-{number}")
    yield _tuning(layer)
    yield _optimal_images(found, layer.number)


def _homogeneity(layer: UpperFindings, name: str) -> CaptionedFigure:
    stimuli = "Stimuli are normalized like an image."
    if learns_gain(layer.model):
        stimuli = "Stimuli have the contrast of the training patches."
    return (
        name,
        "Homogeneity of the fields",
        "Differences in preferred orientation among places that give at least r of a field's peak. "
        "Curves that rise early mean uniform fields. The table's share within 30° is the height of "
        f"the curve for r = 0.75, on the right, just before 30°. {stimuli}",
        plot.homogeneity(layer.fields, fig=blank(8, 3)),
    )


def _tuning(layer: UpperFindings) -> CaptionedFigure:
    return (
        f"tuning-{layer.number}",
        f"Tuning of layer {layer.number}",
        "Responses to full-field gratings, a line for each unit and the median in orange. Look for "
        "a peak in orientation, with little change over phase.",
        plot.tuning(layer.tuning, fig=blank(9.6, 2.8)),
    )


def _optimal_images(found: Findings, number: int) -> CaptionedFigure:
    images = found.pictures(number)[:_MOST_TILES]
    columns = _OPTIMAL_IMAGES_A_ROW * ceil((len(images) / _OPTIMAL_IMAGES_A_SHEET) ** 0.5)
    return (
        f"optimal-images-{number}",
        f"Optimal images of layer {number}",
        f"For each unit, in rows of {columns}: the faint pattern that excites it most within "
        "noise, shown without the noise. Look for its place, its orientation and how far it "
        f"reaches. {_size(found)}",
        on_sheet(plot.images, images, columns=columns, signed=True),
    )


def _size(found: Findings) -> str:
    return "Each is {} × {} pixels.".format(*patch_of(found.model).sides)


def _pooling_statistics(found: Findings) -> CaptionedFigures:
    yield (
        "max-correlation",
        "Pooling as a maximum",
        "Near 1, a unit acts like the maximum over the filters that it pools. Weights "
        "as small as 0.0001 of its largest count, so this says little if few weights are zero.",
        as_chart(plot.max_correlation, found.max_correlation),
    )
    figure = as_chart(plot.matrix, found.pooling)
    figure.axes[0].set(xlabel="filter", ylabel="unit", aspect="auto")
    figure.colorbar(figure.axes[0].images[0], label="weight")
    yield (
        "pooling-matrix",
        "Pooling weights",
        "White is zero, and black the largest weight. A few dots in each row mean sparse pools.",
        figure,
    )


def _statistics(found: Findings) -> CaptionedFigures:
    if found.has_pools:
        yield from _pooling_statistics(found)
    if found.thresholds:
        yield (
            "activity",
            "Above threshold",
            "How often each unit counts in the log density, and how many units do for each input. "
            "Detectors of features are active on well under half of the inputs.",
            plot.activity(found.activity, fig=blank(8, 3)),
        )
    yield (
        "sparsity",
        "Sparsity across the layers",
        "Three indices from 0 (even) to 1 (sparse), with one standard deviation each way. S1 is "
        "the Gini index; sq is layer 1 squared, and pool is layer 2 before its logarithm. Look "
        "for a fall with pooling, and a rise above it.",
        plot.sparsity(found.sparsity, fig=blank(8, 3)),
    )


def _density(found: Findings) -> CaptionedFigures:
    model = found.model
    yield (
        "nonlinearities",
        "Nonlinearities",
        "The start of the logarithm that follows pooling, and what each unit adds to the log "
        "density. A curve that stays flat and then rises is a threshold.",
        in_rows(plot.nonlinearities, model),
    )
    if model.history_:
        yield (
            "training",
            "Training",
            "A held-out loss that rises while the training loss falls calls for more data. A "
            "steady gap only means that the held-out part of the images is easier or harder.",
            in_rows(plot.training, model),
        )
    if found.is_of_images:
        yield _samples(found)


def _samples(found: Findings) -> CaptionedFigure:
    """Far above the data's densities lie narrow modes, which chains find late and never leave."""
    model, rng = found.model, np.random.default_rng(0)
    energy, shape = model.stack_, (-1, *patch_of(model).shape)
    levels = natcore.log_density(energy, found.preprocessed)
    support = model.preprocessing_.support
    for share in _CEILINGS:
        ceiling = np.full((1, 2), np.quantile(levels, share))
        density = tempered(density_of(energy), ceiling)
        points, chains = draw_points(density, support, levels.dtype, _N_EXAMPLES, _N_MOVES, rng)
        if chains.r_hat < MIXED_BELOW:
            break
    stacks = {"data": found.patches[_examples(found)].reshape(shape)}
    if chains.r_hat < MIXED_BELOW:
        stacks["samples"] = model.preprocessing_.to_input(points, rng).reshape(shape)
        verdict = "What the data have and the samples lack, the model has not learned."
    else:
        verdict = "The chains have not mixed, so their samples would mislead, and are not shown."
    return (
        "samples",
        "Samples beside data",
        f"The density is capped at a level that {1 - share:.0%} of the data exceed, and sampled by "
        f"Hamiltonian Monte Carlo. R-hat is {chains.r_hat:.2f}, where {MIXED_BELOW} or less means "
        f"that the chains agree. {verdict} {_size(found)}",
        side_by_side(stacks),
    )
