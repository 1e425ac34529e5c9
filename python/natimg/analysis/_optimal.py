"""The inputs that excite each unit most."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import natcore
from natimg._data.in_memory import as_numbers
from natimg._data.rows import as_samples
from natimg._models.energy_model import EnergyModel, is_convolutional
from natimg._utils.limits import check_count
from natimg._utils.threads import serial_blas
from natimg._utils.types import Array, Seed
from natimg.analysis._distinct import distinct_best
from natimg.analysis._layers import (
    THIRD,
    LayerKey,
    Shape,
    depth_of,
    is_model_of_patches,
    layer_number,
    numbered,
    output_of,
    patch_of,
    upper_filters,
    upper_number,
)
from natimg.analysis._natural_optima import chosen_units, natural_optima
from natimg.analysis._subject import Subject, Target, as_subject
from natimg.layers._stacks import without_terms
from natimg.layers._support import Support

_N_STARTS = _N_BACKGROUNDS = 4
_N_RANDOM_CANDIDATES = 256
_CANDIDATE_STEPS = 30


def optimal_patterns(model: EnergyModel, *, layer: LayerKey | None = None) -> Array:
    """The pattern of the layer below, about its mean, that drives each unit's filter most.

    Parameters
    ----------
    model : fitted model of patches
    layer : int or str, optional
        A layer that starts with `GainControl` and then `Linear`. The default is the lowest such
        layer above the pools, which is the third in the built-in models.

    Returns
    -------
    (units, units of the layer below) array
        Each row has a largest magnitude of 1, and zero mean if gain control removes the layer's
        average.

    Examples
    --------
    >>> analysis.optimal_patterns(model).shape
    (50, 100)
    """
    filters = upper_filters(model, upper_number(model, layer))
    # The rows of a whitening are orthogonal, so this undoes it.
    inverse = filters.whitening / np.sum(filters.whitening**2, axis=1, keepdims=True)
    patterns = filters.weights @ inverse
    return patterns / np.maximum(np.abs(patterns).max(axis=1, keepdims=True), 1e-30)


def best_images(
    target: Target,
    patches: Any,
    n: int = 6,
    *,
    layer: LayerKey | None = None,
    distinct: bool = False,
) -> Array:
    """Find the patches that give each unit its largest responses.

    Parameters
    ----------
    target, layer
        As in `gabor_responses`.
    patches : array
        For a convolutional model, each must be the size of the layer's receptive field.
    n : int
        The number of patches for each unit.
    distinct : bool
        Whether to pass over any patch that shares pixels with a better one, or looks the same.
        Patches that were cut close together are near copies.

    Returns
    -------
    (units, n) array of int
        Indices into `patches`, with the best first.

    Examples
    --------
    >>> patches[analysis.best_images(model, patches, n=4, distinct=True)].shape
    (50, 4, 32, 32)
    """
    if is_model_of_patches(target):
        responses = target.transform(patches, layer)
        patches = as_samples(patches)
    else:
        patches = as_numbers(patches)
        subject = as_subject(target, patches.shape[1:], layer)
        if not subject.geometry.fits(patches.shape[1:]):
            raise ValueError(f"these units see {subject.geometry}, not {patches.shape[1:]}")
        responses = subject(patches)
    ranking = np.argsort(-responses.T, axis=1, kind="stable")
    if not distinct:
        return ranking[:, :n]
    patch = patch_of(target) if is_model_of_patches(target) else subject.geometry
    return distinct_best(ranking, patches, patch, n)


def optimal_images(
    target: Target,
    *,
    shape: Shape | None = None,
    layer: LayerKey | None = None,
    n_steps: int = 200,
    rng: Seed = 0,
    noise: float = 0,
    units: Sequence[int] | None = None,
    natural: bool | None = None,
) -> Array:
    """Each unit's best image of fixed contrast, found by gradient ascent.

    The natural ascent moves the image a little at each step, and takes steps whose spectrum is like
    that of photographs. Its images have a mean square of 1, and the model sees them at the contrast
    of its training data. A convolutional unit's image covers the part of its field that matters.

    The other ascent finds the very highest response, which often looks like noise. For a model of
    patches, it fixes the whitened norm at the data's, and keeps the best of four starts. For any
    other target it takes finite differences, which cost a response for each pixel.

    Parameters
    ----------
    target, shape, layer
        As in `gabor_responses`. For a model of patches, the layer is from 2 up.
    n_steps : int
    rng : int or Generator
    noise : float
        For a model of patches, the share of the whitened energy that goes to a random background,
        which is left out of the result. A higher layer's best image also silences some pools
        exactly, and looks like noise. With about 0.9, only the pattern that the unit detects stays.
    units : sequence of int, optional
        By default all.
    natural : bool, optional
        Whether to use the natural ascent, which needs a fitted model. By default it is used for a
        convolutional model. A model of patches sees the image faintly, in a background of noise.

    Returns
    -------
    (units, ...) array
        Each image is shaped like the target's patches.

    Examples
    --------
    >>> analysis.optimal_images(model, layer=3, n_steps=20, noise=0.9).shape
    (50, 32, 32)
    """
    check_count("n_steps", n_steps)
    if not 0 <= noise < 1 or (noise and not is_model_of_patches(target)):
        raise ValueError(
            f"noise is a share from 0 up to 1, and needs a model of patches; got {noise!r}"
        )
    rng = np.random.default_rng(rng)
    if natural or (natural is None and is_convolutional(target)):
        if not isinstance(target, EnergyModel) or noise:
            raise ValueError("natural=True needs a fitted model, and no noise")
        return natural_optima(target, layer, units, n_steps, rng)
    if is_model_of_patches(target):
        images = _in_whitened_space(target, layer, n_steps, noise, rng)
    else:
        subject = as_subject(target, shape, layer)
        images = _by_differences(subject, n_steps, rng)
        images = images.reshape(len(images), *(shape or subject.geometry.shape))
    return images[chosen_units(units, len(images))]


def _in_whitened_space(
    target: EnergyModel,
    layer: LayerKey | None,
    n_steps: int,
    noise: float,
    rng: np.random.Generator,
) -> Array:
    shape = patch_of(target).shape
    number = layer_number(target, layer, lowest=min(2, depth_of(target)))
    preprocessing = target.preprocessing_
    n_components = preprocessing.n_components
    support = Support(n_components, (preprocessing.n_norm or n_components) ** 0.5)
    stack = _to_drive(target, number)
    with serial_blas():
        if number <= THIRD:
            starts = _random_starts(stack, support, rng)
        else:
            starts = _chosen_starts(stack, _to_drive(target, THIRD), support, rng)
        if noise:
            best = _climb_in_noise(stack, support, starts[0], n_steps, noise, rng)
        else:
            ends, heights = _climb(stack, support, starts, n_steps)
            best = ends[heights.argmax(axis=0), np.arange(stack.n_outputs)]
    images = best @ preprocessing.whitening.inverse[:n_components]
    return images.reshape(-1, *shape)


def _to_drive(model: EnergyModel, number: int) -> natcore.Stack:
    """Short of the layer's rectifier, which has no gradient where it is silent."""
    model = numbered(model)
    return without_terms(model.stack_.up_to(output_of(model, number, rectified=False).name))


def _random_starts(stack: natcore.Stack, support: Support, rng: np.random.Generator) -> Array:
    """(starts, units, inputs)"""
    points = support.draw(rng, _N_STARTS * stack.n_outputs, stack.dtype)
    return points.reshape(_N_STARTS, stack.n_outputs, -1)


def _chosen_starts(
    stack: natcore.Stack, third: natcore.Stack, support: Support, rng: np.random.Generator
) -> Array:
    """Noise can silence all of layer 3, and leave no gradient above it. So each unit starts from
    its best among noise and inputs that excite layer 3."""
    exciting, _ = _climb(third, support, _random_starts(third, support, rng), _CANDIDATE_STEPS)
    noise = support.draw(rng, _N_RANDOM_CANDIDATES, stack.dtype)
    candidates = np.concatenate([*exciting, noise])
    best_first = np.argsort(-natcore.forward(stack, candidates), axis=0, kind="stable")
    return candidates[best_first[:_N_STARTS]]


def _climb(
    stack: natcore.Stack, support: Support, starts: Array, n_steps: int
) -> tuple[Array, Array]:
    """Where each of (starts, units, inputs) ends as it raises its own unit, and that output."""
    n_starts, n_units, n_inputs = starts.shape
    own_unit = np.tile(np.eye(n_units, dtype=stack.dtype), (n_starts, 1))

    def drive(x: Array) -> tuple[Array, Array]:
        _, gradient = natcore.score(stack, x, own_unit)
        return np.vecdot(natcore.forward(stack, x), own_unit), gradient

    ends = _ascend(drive, support, starts.reshape(-1, n_inputs), n_steps)
    heights, _ = drive(ends)
    return ends.reshape(starts.shape), heights.reshape(n_starts, n_units)


def _climb_in_noise(
    stack: natcore.Stack,
    support: Support,
    starts: Array,
    n_steps: int,
    noise: float,
    rng: np.random.Generator,
) -> Array:
    """Each of (units, inputs) raises its own unit's mean over backgrounds, by shrinking steps."""
    faint = Support(support.n_dimensions, support.radius * (1 - noise) ** 0.5)
    own_unit = np.tile(np.eye(len(starts), dtype=stack.dtype), (_N_BACKGROUNDS, 1))
    x = faint.project(starts)
    for step in np.linspace(faint.radius / 2, 0, n_steps, endpoint=False).tolist():
        seen = x + noise**0.5 * rng.standard_normal((_N_BACKGROUNDS, *x.shape), stack.dtype)
        _, gradients = natcore.score(stack, seen.reshape(-1, stack.n_inputs), own_unit)
        uphill = gradients.reshape(seen.shape).sum(axis=0)
        length = np.maximum(np.linalg.norm(uphill, axis=1, keepdims=True), 1e-30)
        x = faint.project(x + step * (uphill / length))
    return x


def _ascend(
    drive: Callable[[Array], tuple[Array, Array]], support: Support, x: Array, n_steps: int
) -> Array:
    """Each row takes steps that grow while they help, and shrink when they do not."""
    height, gradient = drive(x)
    step = np.full((len(x), 1), 0.3 * support.radius, x.dtype)
    for _ in range(n_steps):
        uphill = support.tangent(x, gradient)
        length = np.maximum(np.linalg.norm(uphill, axis=1, keepdims=True), 1e-30)
        moved = support.project(x + step * (uphill / length))
        new_height, new_gradient = drive(moved)
        up = new_height > height
        x[up], height[up], gradient[up] = moved[up], new_height[up], new_gradient[up]
        step[up] = np.minimum(1.3 * step[up], support.radius)
        step[~up] /= 2
    return x


def _by_differences(subject: Subject, n_steps: int, rng: np.random.Generator) -> Array:
    n_pixels, change = subject.geometry.size, 0.02
    support = Support(n_pixels, n_pixels**0.5)
    nudges = change * np.eye(n_pixels + 1, n_pixels, -1)

    def drive(x: Array) -> tuple[Array, Array]:
        around = (subject(image + nudges) for image in x)
        own = np.array([responses[:, unit] for unit, responses in enumerate(around)], float)
        return own[:, 0], (own[:, 1:] - own[:, :1]) / change

    # The best of many random images, since a rectified unit has no gradient where it is silent.
    starts = support.draw(rng, _N_RANDOM_CANDIDATES, np.dtype(float))
    x = starts[subject(starts).argmax(axis=0)]
    return _ascend(drive, support, x, n_steps)
