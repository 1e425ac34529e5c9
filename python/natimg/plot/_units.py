"""Units of layer 2 and above, one to a row."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection, PolyCollection

from natimg._data.rows import as_samples
from natimg._models.energy_model import EnergyModel
from natimg._utils.types import Array
from natimg.analysis._fields import ReceptiveField
from natimg.analysis._gabor_fits import GaborFits
from natimg.analysis._layers import (
    THIRD,
    LayerKey,
    Shape,
    layer_number,
    layer_weights,
    numbered,
    patch_of,
    pooling_weights,
    reads_pools,
    upper_layers,
)
from natimg.analysis._numbers import angle_between
from natimg.analysis._optimal import best_images, optimal_patterns
from natimg.analysis._pooling import check_fits, pool_means
from natimg.plot._canvas import GRAY, ORANGE, new_canvas, paste, shades, sheet, stills

_FAINT = 0.02  # of a unit's largest weight
_FEWEST_CYCLES = 1.6  # across the patch; a bar misrepresents a coarser filter
_PATTERN_PANELS = ("horizontal", "vertical", "diagonal")


def _bars(fits: GaborFits, shape: Shape) -> Array:
    """Each filter as a line along its stripes, within the patch: (filters, 2 ends, x and y)."""
    turn = np.radians(fits.orientation)
    center = np.column_stack([fits.column, fits.row]) + 0.5
    half = np.minimum(1.2 * fits.length, 0.3 * max(shape))
    reach = half[:, None] * np.column_stack([np.cos(turn), -np.sin(turn)])
    ends = []
    for arm in (reach, -reach):
        room = np.where(arm > 0, shape[::-1] - center, center) / np.maximum(np.abs(arm), 1e-9)
        ends.append(center + arm * room.min(axis=1, keepdims=True).clip(0, 1))
    return np.stack(ends, axis=1)


def _members(weights: Array) -> tuple[Array, Array]:
    """A unit's filters, strongest first, and their weights relative to the strongest."""
    order = np.argsort(-weights)[: np.count_nonzero(weights > _FAINT * weights.max())]
    return order, weights[order] / max(weights.max(), 1e-30)


def _box(left: float, top: float, width: float, height: float) -> Array:
    return np.array([(0, 0), (width, 0), (width, height), (0, height)]) + np.array([left, top])


def _add(ax: Axes, boxes: list[Array], **style: Any) -> None:
    ax.add_collection(PolyCollection(boxes, **style))


def pools(
    model: EnergyModel,
    fits: GaborFits,
    units: Sequence[int] | None = None,
    *,
    n_filters: int = 6,
    columns: int = 3,
    ax: Axes | None = None,
) -> Axes:
    """Each second-layer unit's icon, then its strongest filters, over bars for their weights.

    The icon has a line along the stripes of each pooled filter, which is darker for more weight.

    Parameters
    ----------
    model : fitted model of patches
    fits : result of `analysis.fit_gabors`
    units : sequence of int, optional
        By default all are shown.
    n_filters, columns : int
        The most filters to show for a unit, and the number of units side by side.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.pools(model, fits, units=range(6))
    """
    patch = patch_of(model)
    height, width = patch.sides
    pooling = pooling_weights(model)
    check_fits(pooling, fits)
    units = range(len(pooling)) if units is None else units
    stimuli, bars = stills(model.features_, patch), _bars(fits, patch.sides)
    gap = max(1, width // 12)
    pitch = width + gap
    cell_width, cell_height = pitch * (n_filters + 2), height + 4 * gap
    n_rows = ceil(len(units) / columns)
    canvas = new_canvas(n_rows * cell_height, columns * cell_width, patch)
    ax = sheet(ax, canvas.shape[1], canvas.shape[0], 3.3 * columns)
    frames, weights, lines, colors = [], [], [], []
    for place, unit in enumerate(units):
        column, row = divmod(place, n_rows)
        left, top = column * cell_width + pitch, row * cell_height + gap
        ax.text(left - gap, top + height / 2, str(unit), ha="right", va="center", fontsize=7)
        frames.append(_box(left, top, width, height))
        for rank, (member, weight) in enumerate(zip(*_members(pooling[unit]))):
            lines.append(bars[member] + (left, top))
            colors.append((0, 0, 0, weight))
            if rank < n_filters:
                x = left + (rank + 1) * pitch
                canvas[top : top + height, x : x + width] = shades(stimuli[member], signed=True)
                weights.append(_box(x, top + height + gap / 2, width * weight, 1.2 * gap))
    paste(ax, canvas)
    _add(ax, frames, facecolors="none", edgecolors=GRAY, linewidths=0.5)
    _add(ax, weights, facecolors="black", linewidths=0)
    ax.add_collection(LineCollection(lines, colors=colors, linewidths=1.2))
    return ax


def _draw_field(ax: Axes, field: ReceptiveField, responses: Array, box: Array, color: str) -> None:
    """At each location, a circle of radius sigma, and the response against orientation about it."""
    scale = (box[2, 0] - box[0, 0]) / field.shape[1]
    places = np.stack(np.meshgrid(field.columns, field.rows), axis=-1).reshape(-1, 2)
    centers, size = box[0] + (places + 0.5) * scale, 2 * field.sigma * scale
    ax.add_collection(
        EllipseCollection(
            size, size, 0, units="xy", offsets=centers, offset_transform=ax.transData,
            facecolors="none", edgecolors="#dddddd", linewidths=0.4,
        )
    )  # fmt: skip
    radii = responses.reshape(len(centers), -1)[:, ::2] / max(responses.max(), 1e-30)
    turn = np.radians(field.orientations[::2])
    half = radii[..., None] * np.column_stack([np.cos(turn), -np.sin(turn)]) * size * 0.6
    lobes = (centers[:, None] + np.concatenate([half, -half], axis=1))[radii.max(axis=1) > 0.02]
    _add(ax, list(lobes), facecolors=color, edgecolors=color, linewidths=0.2)
    _add(ax, [box], facecolors="none", edgecolors=color, linewidths=0.8)


def _draw_patterns(
    ax: Axes, model: EnergyModel, fits: GaborFits, boxes: list[tuple[int, list[Array]]]
) -> None:
    """Optimal patterns of layer 2. Each unit comes with a box for each of `_PATTERN_PANELS`."""
    shape = patch_of(model).sides
    pooling = pooling_weights(model)
    orientation, frequency = pool_means(pooling, fits)
    tilt = angle_between(orientation, 0)
    panel = np.select([tilt < 22.5, tilt > 67.5], [0, 1], default=2)
    shown = np.nan_to_num(frequency) * max(shape) >= _FEWEST_CYCLES
    bars, patterns = _bars(fits, shape), optimal_patterns(model)
    members = [_members(weights) for weights in pooling]
    scale_of_colors = colormaps["coolwarm"]
    lines: list[Array] = []
    colors: list[Array] = []
    for unit, own_boxes in boxes:
        _add(ax, own_boxes, facecolors="none", edgecolors=GRAY, linewidths=0.5)
        pattern = patterns[unit] / max(np.abs(patterns[unit][shown]).max(initial=0), 1e-30)
        pool_colors = scale_of_colors(0.5 + pattern / 2)
        weakest_first = np.argsort(np.abs(pattern))
        for number, box in enumerate(own_boxes):
            drawn = weakest_first[(shown & (panel == number))[weakest_first]]
            coats = [(*members[pool], pool_colors[pool]) for pool in drawn]
            filters, painted = _overlaid(coats, len(bars))
            scale = (box[2, 0] - box[0, 0]) / shape[1]
            lines.extend(box[0] + scale * bars[filters])
            colors.extend(painted)
    ax.add_collection(LineCollection(lines, colors=colors, linewidths=1.6))


def _overlaid(coats: list[tuple[Array, Array, Array]], n_filters: int) -> tuple[Array, Array]:
    """Each coat paints some filters, with an opacity for each, in one color. Returns the painted
    filters, topmost last, and their colors. One line for each is much quicker to draw."""
    paint = np.zeros((n_filters, 4))  # with each color multiplied by its opacity
    last_coat = np.full(n_filters, -1)
    for number, (filters, opacities, color) in enumerate(coats):
        paint[filters] += opacities[:, None] * (color - paint[filters])
        last_coat[filters] = number
    order = np.argsort(last_coat, kind="stable")
    painted = order[last_coat[order] >= 0]
    opacity = paint[painted, 3:]
    return painted, np.hstack([paint[painted, :3] / opacity, opacity]).clip(0, 1)


def _layer_of(model: EnergyModel, fields: Sequence[ReceptiveField], layer: LayerKey | None) -> int:
    """The number of the layer that `fields` were mapped in."""
    number = layer_number(model, layer, upper_layers(model).start)
    sizes = {each: len(layer_weights(model, each)) for each in upper_layers(model)}
    if len(sizes) == 1:
        return number
    fitting = [each for each, size in sizes.items() if size == len(fields)]
    if layer is None and len(fitting) != 1:
        raise ValueError(f"say with layer= which layer these {len(fields)} fields belong to")
    if layer is not None and number not in fitting:
        raise ValueError(
            f"there are {len(fields)} fields for the {sizes[number]} units of layer {number}"
        )
    return fitting[0] if layer is None else number


def third_layer(
    model: EnergyModel,
    fields: Sequence[ReceptiveField],
    fits: GaborFits,
    patches: Any,
    units: Sequence[int] | None = None,
    *,
    ax: Axes | None = None,
    layer: LayerKey | None = None,
) -> Axes:
    """A row for each unit: its field, its inhibitory field, its optimal pattern of layer 2 (red
    above the mean, blue below) split by orientation, and its six best patches, of which no two are
    near copies.

    Parameters
    ----------
    model : fitted model of patches
    fields : result of `analysis.receptive_fields`
    fits : result of `analysis.fit_gabors`
    patches : array
    units : sequence of int, optional
        By default all are shown.
    ax : Axes, optional
    layer : int or str, optional
        The layer, from 3 up, that `fields` belong to; by default the one with as many units.
        Higher layers do not read layer 2, so they get eighteen best patches and no pattern.

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.third_layer(model, fields, fits, patches, units=[0, 1])
    """
    number, model = _layer_of(model, fields, layer), numbered(model)
    units = range(len(fields)) if units is None else units
    patch = patch_of(model)
    height, width = patch.sides
    has_patterns = number == THIRD and reads_pools(model)
    titles = ["excitation", "inhibition"]
    if has_patterns:
        titles += _PATTERN_PANELS
    best_columns = 3 if has_patterns else 9
    patches = as_samples(patches)
    best = best_images(model, patches, 2 * best_columns, layer=number, distinct=True)

    # A box is as large as two patches by two. Wider gaps part the fields, pattern and patches.
    gap = max(1, width // 16)
    size = 2 * width + gap, 2 * height + gap
    pitch, row_pitch = size[0] + 3 * gap, size[1] + 3 * gap
    lefts = width // 2 + np.arange(len(titles)) * pitch
    lefts[2:] += 2 * gap
    best_left = lefts[-1] + pitch + 2 * gap
    header = 6 * gap
    canvas_width = best_left + best_columns * (width + gap)
    canvas = new_canvas(header + len(units) * row_pitch, canvas_width, patch)
    ax = sheet(ax, canvas.shape[1], canvas.shape[0], 9)
    for left, title in zip([*lefts, best_left], [*titles, "best images"]):
        ax.text(left, header - 2 * gap, title, fontsize=8)

    pattern_boxes = []
    for place, unit in enumerate(units):
        top, field = header + place * row_pitch, fields[unit]
        boxes = [_box(left, top, *size) for left in lefts.tolist()]
        ax.text(lefts[0] - 2 * gap, top + height, str(unit), ha="right", va="center", fontsize=8)
        _draw_field(ax, field, field.excitation, boxes[0], "black")
        _draw_field(ax, field, field.inhibition, boxes[1], ORANGE)
        pattern_boxes.append((unit, boxes[2:]))
        for rank, index in enumerate(best[unit]):
            row, column = divmod(rank, best_columns)
            y, x = top + row * (height + gap), best_left + column * (width + gap)
            (picture,) = stills(patches[index], patch)
            canvas[y : y + height, x : x + width] = shades(picture, signed=False)
    paste(ax, canvas)
    if has_patterns:
        _draw_patterns(ax, model, fits, pattern_boxes)
    return ax
