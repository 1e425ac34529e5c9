"""How the outputs of filters are distributed: each by itself, and in pairs."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import kurtosis

from natimg._data.image_set import ImageSet
from natimg._data.patches import PatchStream
from natimg._data.rows import without_flat
from natimg._models.energy_model import EnergyModel
from natimg._models.scikit_learn import MIXTURES, ScikitLearnUnits, is_from_scikit_learn
from natimg._utils.types import Array, Seed
from natimg.analysis._layers import check_model_of_patches, patch_of
from natimg.analysis._statistics.sources import gray_patches, image_set, stream_of
from natimg.layers._neighbors import magnitude_correlations

BEFORE, AFTER = "before gain control", "after gain control"
N_SAMPLES = 50_000
_FEWEST_SAMPLES = 100
_MOST_VALUES = 20_000_000  # in all the patches
_SIDE, _PLACES, _WAVELENGTH, _SIGMA = 16, (-3, 0, 3), 4, 1.6  # of the Gabor filters, in pixels
_EDGES = np.linspace(-8, 8, 82)
_JOINT_EDGES = np.linspace(-3, 3, 26)
_MOST_CORRELATION = 0.1  # in a default pair, so that what shows is no linear dependence


class Histograms(NamedTuple):
    """The result of `output_histograms`, which describes its fields."""

    values: Array
    densities: dict[str, Array]
    kurtosis: dict[str, Array]


class ConditionalHistograms(NamedTuple):
    """The result of `conditional_histograms`, which describes its fields."""

    pairs: Array
    edges: Array
    histograms: dict[str, Array]
    dependence: dict[str, Array]


def output_histograms(images: Any, model: Any = None, *, rng: Seed = 0) -> Histograms:
    """The histogram and the kurtosis of filters' outputs, before and after gain control.

    Gain control here divides each output by the root mean square of all of them, for the same
    patch. The tails that it removes come from differences in contrast between patches.

    Parameters
    ----------
    images : what `load_images` takes or returns, or a PatchStream
        Up to 50,000 patches are cut from them. For a model, they may also be an array of patches.
    model : fitted model of patches, optional
        Its first filters are used. It may be scikit-learn's PCA, FastICA or dictionary. By default
        they are 72 Gabor filters with a wavelength of 4 pixels: 4 orientations and 2 phases at
        3 x 3 places.
    rng : int or Generator
        For the patches' places.

    Returns
    -------
    values : array
        The middles of the bins, in standard deviations.
    densities : dict of arrays
        Of all filters together, under "before gain control" and "after gain control".
    kurtosis : dict of (filters,) arrays
        The excess kurtosis, which is 0 for a Gaussian and 3 for a Laplacian, under the same keys.

    Examples
    --------
    >>> before, after = map(np.median, analysis.output_histograms([photo]).kurtosis.values())
    >>> bool(before > 10 * after)
    True
    """
    return histograms_of(standard_outputs(images, model, rng))


def conditional_histograms(
    images: Any, model: Any = None, pairs: Sequence[tuple[int, int]] | None = None, *, rng: Seed = 0
) -> ConditionalHistograms:
    """The histogram of one filter's output for each value of another's.

    In photographs its width grows with the other's magnitude, in the shape of a bow tie, even if
    the two are uncorrelated. Gain control removes much of that (Schwartz and Simoncelli, 2001).

    Parameters
    ----------
    images, model, rng
        As in `output_histograms`.
    pairs : sequence of (int, int), optional
        Numbers of filters, with the given one first. By default they are the uncorrelated pair
        whose magnitudes depend on each other most, and the median one.

    Returns
    -------
    pairs : (pairs, 2) array
    edges : array
        Of the bins, in standard deviations.
    histograms : dict of (pairs, bins, bins) arrays
        Under "before gain control" and "after gain control". A column is a value of the given
        filter, and is scaled to a peak of 1.
    dependence : dict of (pairs,) arrays
        The correlation of the two outputs' magnitudes, under the same keys.

    Examples
    --------
    >>> before, after = analysis.conditional_histograms([photo]).dependence.values()
    >>> bool(np.all(before > after))
    True
    """
    return conditionals_of(standard_outputs(images, model, rng), pairs)


def histograms_of(outputs: dict[str, Array]) -> Histograms:
    widths = np.diff(_EDGES)
    densities = {key: np.histogram(y, _EDGES)[0] / widths / y.size for key, y in outputs.items()}
    excess = {key: kurtosis(y) for key, y in outputs.items()}
    return Histograms(_EDGES[:-1] + widths / 2, densities, excess)


def conditionals_of(outputs: dict[str, Array], pairs: Any = None) -> ConditionalHistograms:
    n_filters = outputs[BEFORE].shape[1]
    chosen = _default_pairs(outputs[BEFORE]) if pairs is None else np.asarray(pairs)
    is_listed = chosen.ndim == 2 and chosen.shape[1] == 2 and chosen.dtype.kind in "iu"
    if not is_listed or chosen.min() < 0 or chosen.max() >= n_filters:
        raise ValueError(
            f"pairs must list pairs of numbers from 0 to {n_filters - 1}, got {pairs!r}"
        )

    def conditional(given: Array, other: Array) -> Array:
        counts = np.histogram2d(other, given, _JOINT_EDGES)[0]
        return counts / np.maximum(counts.max(axis=0), 1)

    histograms, dependence = {}, {}
    for key, y in outputs.items():
        histograms[key] = np.array([conditional(*y[:, pair].T) for pair in chosen])
        dependence[key] = np.array([magnitude_correlations(y[:, pair])[0, 1] for pair in chosen])
    return ConditionalHistograms(chosen, _JOINT_EDGES, histograms, dependence)


def _default_pairs(y: Array) -> Array:
    if y.shape[1] < 2:
        raise ValueError("a pair needs at least two filters")
    first, second = np.triu_indices(y.shape[1], 1)
    correlations = np.abs(y.T @ y)[first, second] / len(y)
    usable = np.flatnonzero(correlations <= max(_MOST_CORRELATION, correlations.min()))
    ranked = usable[np.argsort(-magnitude_correlations(y)[first[usable], second[usable]])]
    return np.column_stack([first, second])[ranked[[0, len(ranked) // 2]]]


def standard_outputs(images: Any, model: Any, rng: Seed) -> dict[str, Array]:
    """As (patches, filters), each filter's with zero mean and unit variance."""
    if model is None:
        patches = gray_patches(image_set(images), N_SAMPLES, _SIDE, rng)
        if len(patches) < _FEWEST_SAMPLES:
            raise ValueError(
                f"the statistics of filters need {_FEWEST_SAMPLES} patches of {_SIDE} x {_SIDE} "
                f"pixels, and these images have {len(patches)}"
            )
        y = patches.reshape(len(patches), -1) @ _gabor_filters().T
    elif isinstance(model, MIXTURES):
        raise ValueError("a mixture has no filters, whose outputs could be counted")
    elif is_from_scikit_learn(model):
        units = ScikitLearnUnits.of(model)
        y = units(
            without_flat(_patches_for(units.patch, images, rng).reshape(-1, units.patch.size))
        )
    else:
        y = _linear_outputs(model, images, rng)
    before = _standardized(y)
    strengths = np.sqrt(np.mean((y / np.maximum(y.std(axis=0), 1e-30)) ** 2, axis=1, keepdims=True))
    return {BEFORE: before, AFTER: _standardized(y / np.maximum(strengths, 1e-30))}


def _linear_outputs(model: EnergyModel, images: Any, rng: Seed) -> Array:
    check_model_of_patches(model)
    if model.geometry_ is not None:
        images = _patches_for(patch_of(model), images, rng)
    rows = without_flat(model.as_rows(images).sample(N_SAMPLES, 0).read()).astype(float)
    rows -= rows.mean(axis=1, keepdims=True) if model.mean_ is None else model.mean_
    return rows @ model.filters_.T


def _patches_for(patch: Any, images: Any, rng: Seed) -> Array:
    """Arrays and streams of the model's own patches are taken as they are."""
    n = min(N_SAMPLES, _MOST_VALUES // patch.size)
    shape = getattr(images, "shape", ())
    if isinstance(images, ImageSet) or not (patch.fits(shape[1:]) or shape[1:] == (patch.size,)):
        opened = image_set(images, color=patch.channels > 1)
        images = stream_of(opened, n, patch.rows, rng, patch.frames)
    step = -(-len(images) // n)
    return images[::step] if isinstance(images, PatchStream) else np.asarray(images[::step])


def _standardized(y: Array) -> Array:
    centered = y - y.mean(axis=0)
    return centered / np.maximum(centered.std(axis=0), 1e-30)


def _gabor_filters() -> Array:
    down, across = np.indices((_SIDE, _SIDE)).reshape(2, -1) - (_SIDE - 1) / 2
    filters = []
    for row, column, angle in product(_PLACES, _PLACES, np.radians([0, 45, 90, 135])):
        window = np.exp(-((down - row) ** 2 + (across - column) ** 2) / (2 * _SIGMA**2))
        wave = 2 * np.pi * ((down - row) * np.cos(angle) + (across - column) * np.sin(angle))
        for carrier in (np.cos(wave / _WAVELENGTH), np.sin(wave / _WAVELENGTH)):
            filters.append(window * (carrier - np.average(carrier, weights=window)))
    return np.array(filters)
