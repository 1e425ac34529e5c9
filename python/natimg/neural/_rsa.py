"""How alike a model's features and a population's responses are, with no readout fitted."""

from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.spatial.distance import squareform
from scipy.stats import rankdata

from natimg._utils.limits import check_choice, check_memory
from natimg._utils.types import Array
from natimg.analysis._extractors import LayerChoice
from natimg.neural._encoding import EncodingModel, check_predictable
from natimg.neural._responses import as_trials, known_mean

_BYTES_A_PAIR = 60
_FEWEST_NEURONS = 3  # for the correlation of two patterns


class Similarity(NamedTuple):
    """What `rsa` gives."""

    rsa: float
    cka: float
    model_rdm: Array
    neural_rdm: Array


def rsa(
    model: Any,
    images: Any,
    responses: Any,
    *,
    layer: LayerChoice = None,
    distance: Literal["correlation", "euclidean"] = "correlation",
    method: Literal["spearman", "pearson", "cosine"] = "spearman",
    **settings: Any,
) -> Similarity:
    """Representational similarity analysis, and linear centered kernel alignment (CKA).

    Both ask whether the images that are alike for the model are also alike for the neurons. The
    features are pooled as in `EncodingModel`, but are not standardized. Features without maps are
    used as they are.

    Parameters
    ----------
    model, layer
        As in `EncodingModel`.
    images, responses
        As in `EncodingModel.fit`. Repeats are averaged. An image with no response at all is left
        out, and any other missing response counts as its neuron's mean.
    distance : {"correlation", "euclidean"}
        Between two images: one less the correlation of their patterns, or the mean squared
        difference.
    method : {"spearman", "pearson", "cosine"}
        How the two sets of distances are compared.
    **settings
        Others of `EncodingModel`, such as `grid` and `size`.

    Returns
    -------
    rsa : float
        The agreement of the distances, from -1 to 1.
    cka : float
        From 0 to 1. With few images it is well above 0 even for unrelated features, so compare it
        with a baseline's.
    model_rdm, neural_rdm : (images, images) arrays
        The distances, which are called representational dissimilarity matrices.

    References
    ----------
    N. Kriegeskorte, M. Mur and P. Bandettini (2008), Representational similarity analysis.

    S. Kornblith, M. Norouzi, H. Lee and G. Hinton (2019), Similarity of neural network
    representations revisited.

    Examples
    --------
    >>> rates = patches[:100].reshape(100, -1)
    >>> found = neural.rsa(lambda images: images.reshape(len(images), -1), patches[:100], rates)
    >>> round(found.rsa, 3), round(found.cka, 3)
    (1.0, 1.0)
    """
    check_choice("distance", distance, ("correlation", "euclidean"))
    check_choice("method", method, ("spearman", "pearson", "cosine"))
    encoder = EncodingModel(model, layer, **settings)
    stimuli = encoder._stimuli(images)
    check_memory(f"comparing {len(stimuli):,} images in pairs", _BYTES_A_PAIR * len(stimuli) ** 2)
    means = known_mean(as_trials(responses, len(stimuli)), axis=2)
    check_predictable(means)
    if distance == "correlation" and means.shape[1] < _FEWEST_NEURONS:
        raise ValueError(f"with fewer than {_FEWEST_NEURONS} neurons, use distance='euclidean'")
    has_responses = ~np.isnan(means).all(axis=1)
    means = means[has_responses][:, ~np.isnan(means).all(axis=0)]
    means = np.where(np.isnan(means), known_mean(means, axis=0), means)

    pooling = encoder._pooling(stimuli, layer)
    if all(each.maps(stimuli[0][None]).shape[2:] == (1, 1) for each in pooling.extractors):
        pooling.is_signed = [False] * len(pooling.extractors)  # nothing is averaged, or can cancel
    features = pooling.of(stimuli, encoder._label())[has_responses].reshape(len(means), -1)
    of_model, of_neurons = (_distances(each, distance) for each in (features, means))
    pairs = (squareform(each, checks=False) for each in (of_model, of_neurons))
    agreement = _cosine(*(_prepared(each, method) for each in pairs))
    alignment = _cosine(*(_gram(each - each.mean(axis=0)).ravel() for each in (features, means)))
    return Similarity(agreement, alignment, of_model, of_neurons)


def _gram(patterns: Array) -> Array:
    patterns = patterns.astype(np.float64, copy=False)
    return patterns @ patterns.T


def _distances(patterns: Array, distance: str) -> Array:
    axis = 1 if distance == "correlation" else 0
    products = _gram(patterns - patterns.mean(axis=axis, keepdims=True, dtype=float))
    squares = np.diag(products)
    if distance == "correlation":
        norms = np.where(squares > 0, np.sqrt(squares), 1)  # a flat pattern correlates with none
        distances = 1 - products / np.outer(norms, norms)
    else:
        distances = (squares[:, None] + squares - 2 * products) / patterns.shape[1]
    np.fill_diagonal(distances, 0)
    return np.maximum(distances, 0)


def _prepared(distances: Array, method: str) -> Array:
    """So that the cosine of two is their agreement by that method."""
    distances = rankdata(distances) if method == "spearman" else distances
    return distances if method == "cosine" else distances - distances.mean()


def _cosine(first: Array, second: Array) -> float:
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or np.nan))
