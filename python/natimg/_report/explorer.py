"""The data from which the page's script draws the table of units, and a page for each."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from PIL import Image

from natimg._report.photograph import Photograph
from natimg._report.units import LABELS, Units
from natimg._utils.types import Array
from natimg.analysis._fields import ReceptiveField
from natimg.plot._canvas import shades

_MOST_LINKS = 12
_FAINT = 0.1  # of a unit's largest input, or of its field's peak
_FULL_QUANTILE = 0.998  # of a map, from which its color is brightest
_PHOTOGRAPHS, _MAPS = 85, 50  # qualities of compression
_EXACT_BELOW = 24  # pixels


def explorer_data(layers: Sequence[Units], photograph: Photograph | None) -> dict[str, Any]:
    about_photograph = None
    if photograph is not None:
        picture = data_address(shades(photograph.still, signed=False), _PHOTOGRAPHS)
        about_photograph = {"picture": picture, "source": photograph.source}
    return {
        "labels": LABELS,
        "photograph": about_photograph,
        "layers": [_about_layer(layer) for layer in layers],
    }


def _about_layer(layer: Units) -> dict[str, Any]:
    columns = {name: np.asarray(values, float) for name, values in layer.columns.items()}
    inputs = [] if layer.inputs is None else [_links(row) for row in layer.inputs]
    return {
        "number": layer.number,
        "count": len(layer),
        "columns": {name: rounded(own) for name, own in columns.items() if np.isfinite(own).any()},
        "inputs": inputs,
        "inputsNote": layer.inputs_note,
        "pictureNote": layer.pictures_note,
        "axes": [
            {"name": name, "label": own.label, "points": rounded(own.points)}
            for name, own in layer.curves.items()
        ],
        "details": {
            str(unit): _details(layer, place) for place, unit in enumerate(layer.detailed.tolist())
        },
    }


def rounded(values: Array) -> list[float | None]:
    return [float(f"{value:.4g}") if np.isfinite(value) else None for value in values.tolist()]


def _links(weights: Array) -> list[tuple[int, float]]:
    shares = weights / max(np.abs(weights).max(), 1e-30)
    strongest = np.argsort(-np.abs(shares), kind="stable")[:_MOST_LINKS].tolist()
    return [
        (unit, round(float(shares[unit]), 2)) for unit in strongest if abs(shares[unit]) > _FAINT
    ]


def _details(layer: Units, place: int) -> dict[str, Any]:
    details: dict[str, Any] = {
        "curves": [rounded(c.responses[place]) for c in layer.curves.values()]
    }
    if layer.pictures is not None:
        frames = shades(layer.pictures[place], signed=True)
        details["picture"] = data_address(frames[frames.var(axis=(1, 2, 3)).argmax()])
        if len(frames) > 1:
            details["frames"] = data_address(_grid(frames[None]))
    if layer.best is not None:
        blocks = np.array([shades(block, signed=False) for block in layer.best[place]])
        is_still = blocks.shape[1] == 1
        details["best"] = data_address(
            _grid(blocks.swapaxes(0, 1) if is_still else blocks), _PHOTOGRAPHS
        )
    if layer.maps is not None:
        details["map"] = data_address(_glow(layer.maps[place]), _MAPS)
    if len(layer.fields):
        details["field"] = _about_field(layer.fields[place])
    return details


def _grid(pictures: Array) -> Array:
    """(down, across, rows, columns, channels) as one picture, with white lines between."""
    padded = np.pad(pictures, [(0, 0), (0, 0), (0, 1), (0, 1), (0, 0)], constant_values=1)
    return np.vstack([np.hstack(list(row)) for row in padded])[:-1, :-1]


def _glow(responses: Array) -> Array:
    """Black up to the median, so that it adds nothing to the photograph, then red to yellow."""
    excess = np.maximum(responses - np.median(responses), 0)
    levels = np.minimum(excess / (np.quantile(excess, _FULL_QUANTILE) or excess.max() or 1), 1)
    return colormaps["hot"](0.75 * levels**2)[..., :3]


def _about_field(field: ReceptiveField) -> dict[str, Any]:
    """For each place that matters: its column, row, best orientation and strength."""

    def lines(responses: Array) -> list[list[float | None]]:
        strengths = responses.max(axis=2) / max(responses.max(), 1e-30)
        rows, columns = np.nonzero(strengths > _FAINT)
        best = field.orientations[responses.argmax(axis=2)[rows, columns]]
        table = [field.columns[columns], field.rows[rows], best, strengths[rows, columns]]
        return [rounded(line) for line in np.round(table, 2).T]

    return {
        "shape": field.shape,
        "sigma": round(field.sigma, 2),
        "excitation": lines(field.excitation),
        "inhibition": lines(field.inhibition),
    }


def data_address(picture: Array, quality: int = 0) -> str:
    """A picture of shades, as a URL that holds it. Without a `quality`, it is kept exactly."""
    levels = np.rint(255 * picture).astype(np.uint8)
    image = Image.fromarray(np.broadcast_to(levels, (*levels.shape[:2], 3)))
    is_exact = not quality or min(image.size) < _EXACT_BELOW
    content = io.BytesIO()
    image.save(content, "WEBP", lossless=is_exact, quality=quality, method=1)
    return "data:image/webp;base64," + base64.b64encode(content.getvalue()).decode()
