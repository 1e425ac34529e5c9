"""The data from which the page's script draws the table of neurons, and a view of each."""

import base64
from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib import colormaps
from skimage.transform import resize
from tqdm import tqdm

from natimg._data.experiment.matching import Recording
from natimg._data.geometry import RGB
from natimg._report.explorer import data_address, rounded
from natimg._report.neurons.prepared import Prepared
from natimg._report.neurons.tables import label_of, own_models
from natimg._utils.types import Array
from natimg.analysis._extractors import LayerChoice
from natimg.neural._comparison import Comparison
from natimg.neural._encoding import EncodingModel
from natimg.neural._responses import known_mean

# These keep a page of a thousand neurons to some megabytes.
_MOST_POINTS = 500
_MOST_EXTREMES, _FEWEST_EXTREMES, _THUMBNAILS_WANTED = 8, 3, 4000
_THUMBNAIL_SIDE, _FIELD_SIDE, _OPTIMAL_SIDE = 72, 32, 256
_QUALITY, _FIELD_QUALITY = 70, 95
_LEVELS = 255


class Viewed(NamedTuple):
    """The model and layer that the view of each neuron comes from."""

    model: str
    layer: LayerChoice

    @classmethod
    def best_of(cls, found: Comparison) -> Self:
        model = max(own_models(found), key=found.scores.__getitem__)
        layers = found.best_layers[model]
        return cls(model, max(layers, key=layers.count))


def views_data(
    found: Comparison,
    viewed: Viewed,
    encoder: EncodingModel,
    recording: Recording,
    prepared: Prepared,
    n_optimal: int,
    rng: np.random.Generator,
) -> dict[str, Any]:
    result, means = found[viewed.model], known_mean(recording.trials, axis=2)
    n_extremes = np.clip(
        _THUMBNAILS_WANTED // (2 * means.shape[1]), _FEWEST_EXTREMES, _MOST_EXTREMES
    )
    scored = np.flatnonzero(~np.isnan(result.neuron_scores))
    details: dict[int, dict[str, Any]] = {}
    for neuron in scored.tolist():
        predicted = result.predictions[:, neuron]
        order = np.argsort(predicted, kind="stable")[: np.sum(~np.isnan(predicted))]
        details[neuron] = {
            "points": _points(predicted, means[:, neuron], rng),
            "field": _field_picture(encoder.receptive_field(neuron)),
            "most": _extremes(order[::-1][:n_extremes], means[:, neuron]),
            "least": _extremes(order[:n_extremes], means[:, neuron]),
        }
    best = scored[np.argsort(-result.neuron_scores[scored], kind="stable")][:n_optimal].tolist()
    for neuron in tqdm(best, "optimal images", disable=not (encoder.verbose and best)):
        optimal = encoder.optimal_image(neuron, rng=rng)
        details[neuron]["optimal"] = _picture(optimal, prepared, _OPTIMAL_SIDE)
    shown = {number for own in details.values() for number, _ in own["most"] + own["least"]}
    return {
        "names": recording.neuron_names,
        "ceiling": None if found.ceiling is None else rounded(found.ceiling),
        "results": [
            {
                "model": each.model,
                "label": label_of(each),
                "isSummary": each is found[each.model],
                "isViewed": each is result,
                "scores": rounded(each.neuron_scores),
            }
            for each in found.results
        ],
        "viewedLayer": "+".join(map(str, np.ravel(np.array(viewed.layer or [], object)))),
        "details": details,
        "images": {
            number: {
                "name": recording.image_names[number],
                "picture": _picture(prepared.images[number], prepared, _THUMBNAIL_SIDE, _QUALITY),
            }
            for number in sorted(shown)
        },
    }


def _extremes(numbers: Array, means: Array) -> list[tuple[int, float | None]]:
    return list(zip(numbers.tolist(), rounded(means[numbers])))


def _points(predicted: Array, measured: Array, rng: np.random.Generator) -> dict[str, Any]:
    """A byte for each coordinate, which is as fine as the plot."""
    known = np.flatnonzero(~np.isnan(predicted + measured))
    sample = rng.permutation(known)[:_MOST_POINTS]
    points: dict[str, Any] = {"count": len(known)}
    for axis, values in (("x", measured[sample]), ("y", predicted[sample].astype(float))):
        low, span = float(values.min()), float(np.ptp(values)) or 1
        levels = np.rint(_LEVELS * (values - low) / span).astype(np.uint8)
        points[axis] = {"low": low, "span": span, "levels": base64.b64encode(levels).decode()}
    return points


def _shrunk(image: Array, side: int) -> Array:
    scale = side / max(image.shape[:2])
    if scale >= 1:
        return image
    return resize(image, [max(1, round(scale * each)) for each in image.shape[:2]])


def _field_picture(field: Array) -> str:
    return data_address(colormaps["magma"](_shrunk(field, _FIELD_SIDE))[..., :RGB], _FIELD_QUALITY)


def _picture(image: Array, prepared: Prepared, side: int, quality: int = 0) -> str:
    image = np.atleast_3d(image)
    visible = _shrunk(image[..., : RGB if image.shape[2] >= RGB else 1], side)
    shades = (visible - prepared.black) / (prepared.white - prepared.black or 1)
    return data_address(shades.clip(0, 1), quality)
