"""Second- and third-layer units, one to a row."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection, PolyCollection

from natimg._base.types import Array
from natimg._models.layered import LayeredModel
from natimg._models.three_layer import ThreeLayerModel
from natimg.analysis._fields import ReceptiveField
from natimg.analysis._gabor_fits import GaborFits
from natimg.analysis._optimal import best_images, optimal_patterns
from natimg.analysis._pooling import check_fits, pool_means
from natimg.analysis._subject import angle_between, patch_shape
from natimg.plot._canvas import GREY, ORANGE, paste, shades, sheet

_FAINT = 0.02  # of a unit's largest weight
_FEWEST_CYCLES = 1.6  # across the patch; a bar misrepresents a coarser filter


def _bars(fits: GaborFits, shape: tuple[int, int]) -> Array:
    """Each filter as a line along its stripes, within the patch: (filters, 2 ends, x and y)."""
    turn = np.radians(fits.orientation)
    centre = np.column_stack([fits.column, fits.row]) + 0.5
    half = np.minimum(1.2 * fits.length, 0.3 * max(shape))
    reach = half[:, None] * np.column_stack([np.cos(turn), -np.sin(turn)])
    ends = []
    for arm in (reach, -reach):
        room = np.where(arm > 0, shape[::-1] - centre, centre) / np.maximum(np.abs(arm), 1e-9)
        ends.append(centre + arm * room.min(axis=1, keepdims=True).clip(0, 1))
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
    model: LayeredModel,
    fits: GaborFits,
    units: Sequence[int] | None = None,
    *,
    n_filters: int = 6,
    columns: int = 3,
    ax: Axes | None = None,
) -> Axes:
    """Each second-layer unit's icon, then its strongest filters, over bars for their weights."""
    height, width = shape = patch_shape(model)
    check_fits(model.weights2_, fits)
    units = range(len(model.weights2_)) if units is None else units
    stimuli, bars = model.features_.reshape(-1, *shape), _bars(fits, shape)
    gap, n_rows = max(1, width // 12), ceil(len(units) / columns)
    pitch, cell = width + gap, ((width + gap) * (n_filters + 2), height + 4 * gap)
    canvas = np.full((n_rows * cell[1], columns * cell[0]), np.nan)
    ax = sheet(ax, canvas.shape[1], canvas.shape[0], 3.3 * columns)
    frames, weights, lines, colours = [], [], [], []
    for place, unit in enumerate(units):
        left, top = place // n_rows * cell[0] + pitch, place % n_rows * cell[1] + gap
        ax.text(left - gap, top + height / 2, str(unit), ha="right", va="center", fontsize=7)
        frames.append(_box(left, top, width, height))
        for rank, (member, weight) in enumerate(zip(*_members(model.weights2_[unit]))):
            lines.append(bars[member] + (left, top))
            colours.append((0, 0, 0, weight))
            if rank < n_filters:
                x = left + (rank + 1) * pitch
                canvas[top : top + height, x : x + width] = shades(stimuli[member], signed=True)
                weights.append(_box(x, top + height + gap / 2, width * weight, 1.2 * gap))
    paste(ax, canvas)
    _add(ax, frames, facecolors="none", edgecolors=GREY, linewidths=0.5)
    _add(ax, weights, facecolors="black", linewidths=0)
    ax.add_collection(LineCollection(lines, colors=colours, linewidths=1.2))
    return ax


def _draw_field(ax: Axes, field: ReceptiveField, responses: Array, box: Array, colour: str) -> None:
    """At each location, a circle of radius sigma, and the response against orientation about it."""
    scale = (box[2, 0] - box[0, 0]) / field.shape[1]
    places = np.stack(np.meshgrid(field.columns, field.rows), axis=-1).reshape(-1, 2)
    centres, size = box[0] + (places + 0.5) * scale, 2 * field.sigma * scale
    ax.add_collection(
        EllipseCollection(
            size, size, 0, units="xy", offsets=centres, offset_transform=ax.transData,
            facecolors="none", edgecolors="#dddddd", linewidths=0.4,
        )
    )  # fmt: skip
    radii = responses.reshape(len(centres), -1)[:, ::2] / max(responses.max(), 1e-30)
    turn = np.radians(field.orientations[::2])
    half = radii[..., None] * np.column_stack([np.cos(turn), -np.sin(turn)]) * size * 0.6
    lobes = (centres[:, None] + np.concatenate([half, -half], axis=1))[radii.max(axis=1) > 0.02]
    _add(ax, list(lobes), facecolors=colour, edgecolors=colour, linewidths=0.2)
    _add(ax, [box], facecolors="none", edgecolors=colour, linewidths=0.8)


def third_layer(
    model: ThreeLayerModel,
    fields: Sequence[ReceptiveField],
    fits: GaborFits,
    patches: Any,
    units: Sequence[int] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """A row for each unit: its field, its inhibitory field, its optimal pattern of layer 2 (red
    above the mean, blue below) split by orientation, and its six best patches."""
    units = range(len(fields)) if units is None else units
    height, width = shape = patch_shape(model)
    gap = max(1, width // 16)
    size, pitch = (2 * width + gap, 2 * height + gap), 2 * width + 4 * gap
    lefts = width // 2 + np.arange(6) * pitch + np.array([0, 0, 2, 2, 2, 4]) * gap
    header, row_pitch = 6 * gap, size[1] + 3 * gap
    canvas = np.full((header + len(units) * row_pitch, lefts[5] + 3 * (width + gap)), np.nan)
    ax = sheet(ax, canvas.shape[1], canvas.shape[0], 9)
    titles = "excitation", "inhibition", "horizontal", "vertical", "diagonal", "best images"
    for left, title in zip(lefts, titles):
        ax.text(left, header - 2 * gap, title, fontsize=8)

    orientation, frequency = pool_means(model.weights2_, fits)
    tilt = angle_between(orientation, 0)
    panel = np.select([tilt < 22.5, tilt > 67.5], [2, 3], 4)
    shown = np.nan_to_num(frequency) * max(shape) >= _FEWEST_CYCLES
    bars, patterns = _bars(fits, shape) * size[0] / width, optimal_patterns(model)
    best = best_images(model, patches)
    frames, lines, colours = [], [], []
    for place, unit in enumerate(units):
        top, field = header + place * row_pitch, fields[unit]
        ax.text(lefts[0] - 2 * gap, top + height, str(unit), ha="right", va="center", fontsize=8)
        _draw_field(ax, field, field.excitation, _box(lefts[0], top, *size), "black")
        _draw_field(ax, field, field.inhibition, _box(lefts[1], top, *size), ORANGE)
        frames += [_box(left, top, *size) for left in lefts[2:5]]
        pattern = patterns[unit] / max(np.abs(patterns[unit][shown]).max(initial=0), 1e-30)
        for pool in (pool for pool in np.argsort(np.abs(pattern)) if shown[pool]):
            colour = colormaps["coolwarm"](0.5 + pattern[pool] / 2)[:3]
            for member, weight in zip(*_members(model.weights2_[pool])):
                lines.append(bars[member] + (lefts[panel[pool]], top))
                colours.append((*colour, weight))
        for rank, number in enumerate(best[unit]):
            y, x = top + rank // 3 * (height + gap), lefts[5] + rank % 3 * (width + gap)
            canvas[y : y + height, x : x + width] = shades(
                np.reshape(patches[number], shape), False
            )
    paste(ax, canvas)
    _add(ax, frames, facecolors="none", edgecolors=GREY, linewidths=0.5)
    ax.add_collection(LineCollection(lines, colors=colours, linewidths=1.6))
    return ax
