"""A unit's responses, over the image that it responds to."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from natimg._data.frame_source import frame_source_of
from natimg._models.energy_model import EnergyModel, check_energy_model
from natimg._models.fitted import image_geometry
from natimg._models.sliding_window import Padding, SlidingWindow, check_sliding, sliding_window
from natimg._utils.limits import check_count
from natimg._utils.types import Array
from natimg.plot._canvas import shades, sheet

_LONGEST_SHOWN = 2000  # pixels
_FULL_QUANTILE = 0.995  # of the magnitudes, from which the color is strongest
_MOST_OPAQUE = 0.85


def feature_map(
    model: EnergyModel,
    image: Any,
    unit: int,
    *,
    layer: int | str | None = None,
    stride: int = 1,
    padding: Padding = "valid",
    ax: Axes | None = None,
) -> Axes:
    """One unit's map over its image in gray, with each response at its window's center.

    Responses above the map's median run from red to yellow; a signed layer's are red and blue.

    Parameters
    ----------
    model : fitted model
    image, layer, stride, padding
        As in the model's `feature_maps`. Of a clip, the middle block is shown.
    unit : int
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = plot.feature_map(model, photo, 5, layer=2, stride=8)
    """
    check_energy_model(model)
    check_sliding(stride, padding)
    patch = image_geometry(model)
    frame_source = frame_source_of(image, patch, model.reading_)
    if frame_source.is_stack and frame_source.shape[0] > 1:
        raise ValueError(
            f"this is a stack of {frame_source.shape[0]} images: give one, with its channels last"
        )
    first = max(0, frame_source.shape[0] - patch.frames) // 2
    shown, strides = frame_source.only(first, patch.frames), (int(stride), int(stride))
    sliding = sliding_window(
        model.to_stack(layer), patch, shown, strides, padding, model.preprocessing_
    )
    sliding.check_fits()
    check_count("unit", unit, sliding.stack.n_outputs - 1, low=0)
    responses = np.empty(sliding.places, sliding.stack.dtype)
    for windows, maps in sliding.pieces():
        responses[windows] = maps[unit]

    _, height, width = frame_source.shape
    every = slice(None, None, -(-max(height, width) // _LONGEST_SHOWN))
    middle = first + patch.frames // 2
    pixels = frame_source.read((slice(middle, middle + 1), every, every))[0]
    ax = sheet(ax, width, height, 6)
    gray = shades(pixels.mean(axis=-1), signed=False)
    ax.imshow(gray, "gray", vmin=0, vmax=1, extent=(0, width, height, 0))
    ax.imshow(_glow(responses[0, every, every]), extent=_extent(sliding), interpolation="nearest")
    return ax


def _glow(responses: Array) -> Array:
    """RGBA, which is clear where the response is usual."""
    is_signed = responses.min() < 0
    excess = responses if is_signed else np.maximum(responses - np.median(responses), 0)
    full = np.quantile(np.abs(excess), _FULL_QUANTILE) or np.abs(excess).max() or 1
    levels = np.clip(excess / full, -1, 1)
    colors = (
        colormaps["bwr"](0.5 + np.sign(levels) / 2) if is_signed else colormaps["autumn"](levels)
    )
    colors[..., 3] = _MOST_OPAQUE * np.abs(levels)
    return colors


def _extent(sliding: SlidingWindow) -> tuple[float, float, float, float]:
    """Left, right, bottom and top."""
    axes = zip(sliding.patch.sides, sliding.margins[1:], sliding.strides, sliding.places[1:])
    (top, bottom), (left, right) = (
        (size / 2 - margin - stride / 2, size / 2 - margin + (count - 0.5) * stride)
        for size, margin, stride, count in axes
    )
    return left, right, bottom, top
