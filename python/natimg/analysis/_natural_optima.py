"""The natural-looking image that excites each unit of a model most, from its own gradients."""

from collections.abc import Sequence
from functools import partial

import numpy as np

import natcore
from natimg._models.energy_model import EnergyModel
from natimg._utils.types import Array
from natimg.analysis._ascent import ascend
from natimg.analysis._layers import LayerKey, output_of, patch_of
from natimg.layers import Blur, Compress, Polarities
from natimg.layers._stacks import without_terms
from natimg.layers._window import Window, field_margin, field_side, total_stride

_PIXELS_AT_ONCE = 100_000
# A wider field is that of many blurs, whose outer weights are next to nothing.
_WIDEST_WHOLE_FIELD = 48
_PIXELS_FOR_A_JITTER = 16
_CONTRAST = 1.5  # of a convolutional model's training images within tiles
_N_BACKGROUNDS, _SHARE_OF_CONTRAST = 4, 0.2


def chosen_units(units: Sequence[int] | None, n_units: int) -> Array:
    chosen = np.arange(n_units) if units is None else np.asarray(units)
    are_numbers = chosen.ndim == 1 and len(chosen) and chosen.dtype.kind in "iu"
    if not are_numbers or chosen.min() < 0 or chosen.max() >= n_units:
        raise ValueError(f"units must list some numbers from 0 to {n_units - 1}, got {units!r}")
    return chosen


def natural_optima(
    model: EnergyModel,
    layer: LayerKey | None,
    units: Sequence[int] | None,
    n_steps: int,
    rng: np.random.Generator,
) -> Array:
    stack, signs = _drives(model, layer)
    if stack.is_convolutional:
        side, _, _ = _window_of_a_unit(stack)
        shape: tuple[int, ...] = side, side, stack.n_inputs
        result = shape[:2] if stack.n_inputs == 1 else shape
        gradient = partial(_of_maps, stack, _CONTRAST * model.contrast_, model.mean_level_ or 0)
    else:
        patch = patch_of(model)
        if patch.frames > 1:
            raise ValueError("the natural ascent is for still images: leave out natural")
        shape, result = patch.full_shape[1:], patch.shape
        gradient = partial(_of_patches, model, stack, rng)
    chosen = chosen_units(units, len(signs))
    n_batches = -(-len(chosen) * shape[0] * shape[1] // _PIXELS_AT_ONCE)
    jitter = round(min(shape[:2]) / _PIXELS_FOR_A_JITTER)
    images = [
        ascend(partial(gradient, signs[some]), (len(some), *shape), n_steps, jitter, rng)
        for some in np.array_split(chosen, min(n_batches, len(chosen)))
    ]
    return np.concatenate(images).reshape(-1, *result)


def _drives(model: EnergyModel, layer: LayerKey | None) -> tuple[natcore.Stack, Array]:
    """A stack, and for each unit of the layer the weights on its outputs that are to be raised.

    A rectified unit has no gradient where it is silent, so its filter's output is raised instead.
    """
    stack = without_terms(model.to_stack(output_of(model, layer, rectified=False).name))
    layers = list(stack.layers)
    while layers[-1].kind in (Blur.kind, Compress.kind, Window.kind):
        layers.pop()
    if layers[-1].kind != Polarities.kind:
        return stack, np.eye(stack.n_outputs, dtype=stack.dtype)
    identity = np.eye(layers[-1].n_inputs, dtype=stack.dtype)
    return natcore.Stack(layers[:-1]), np.vstack([identity, -identity])


def _window_of_a_unit(stack: natcore.Stack) -> tuple[int, int, int]:
    """The side of the pattern, the gray pixels before it, and the place that is centered on it."""
    stride, whole = total_stride(stack), field_side(stack)
    trimmed = max(0, whole - _WIDEST_WHOLE_FIELD + 1) // 2
    margin = field_margin(stack) - trimmed
    place = max(0, -(-margin // stride))
    return whole - 2 * trimmed, place * stride - margin, place


def _of_maps(
    stack: natcore.Stack, contrast: float, background: float, signs: Array, patterns: Array
) -> Array:
    _, before, place = _window_of_a_unit(stack)
    images = background + contrast * np.pad(patterns, [(0, 0), (before, 0), (before, 0), (0, 0)])
    n_places = -(-images.shape[1] // total_stride(stack))
    grad_output = np.zeros((len(signs), n_places, n_places, stack.n_outputs), stack.dtype)
    grad_output[:, place, place] = signs
    return natcore.score(stack, images, grad_output)[1][:, before:, before:]


def _of_patches(
    model: EnergyModel,
    stack: natcore.Stack,
    rng: np.random.Generator,
    signs: Array,
    patterns: Array,
) -> Array:
    """Each is seen faintly, in noise. Alone, gain control would favor one that silences units."""
    whitening = model.preprocessing_.whitening
    deviation = np.sqrt(whitening.variances.sum() / model.n_features_in_)
    white = rng.standard_normal((_N_BACKGROUNDS, len(signs), whitening.rank), stack.dtype)
    rows = (
        _SHARE_OF_CONTRAST * deviation * patterns.reshape(len(signs), -1)
        + white @ whitening.inverse
    )
    rows = rows.reshape(-1, stack.n_inputs) + (0 if model.mean_ is None else model.mean_)
    slopes = natcore.score(stack, rows, np.tile(signs, (_N_BACKGROUNDS, 1)))[1]
    return slopes.reshape(-1, *patterns.shape).sum(axis=0)
