"""The inputs that excite each unit most."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

import natcore
from natimg._base.limits import check_choice, check_count, check_kind
from natimg._base.threads import serial_blas
from natimg._base.types import Array, Seed
from natimg._layers.stacks import without_terms
from natimg._layers.support import Support
from natimg._models.layered import LayeredModel
from natimg._models.three_layer import ThreeLayerModel
from natimg.analysis._subject import Shape, Subject, Target, as_subject, patch_shape

_N_STARTS = 4


def optimal_patterns(model: ThreeLayerModel) -> Array:
    """The pattern of layer 2, about its mean, that drives each layer-3 unit most: (units, pools).

    Gain control leaves its scale and offset free; each has zero mean and a largest magnitude of 1.
    """
    check_kind(model, ThreeLayerModel)
    patterns = model.weights3_ @ model._layers().whitening.inverse
    return patterns / np.maximum(np.abs(patterns).max(axis=1, keepdims=True), 1e-30)


def best_images(target: Target, patches: Any, n: int = 6) -> Array:
    """The numbers of the `n` patches that give each unit its largest responses: (units, n)."""
    if isinstance(target, LayeredModel):
        responses = target.transform(patches)
    else:
        responses = as_subject(target, np.shape(patches)[1:], None)(np.asarray(patches))
    return np.argsort(-responses.T, axis=1, kind="stable")[:, :n]


def optimal_images(
    target: Target,
    *,
    shape: Shape | None = None,
    layer: Literal["y2", "y3"] | None = None,
    n_steps: int = 200,
    rng: Seed = 0,
) -> Array:
    """Each unit's best image of fixed contrast, by gradient ascent: (units, height, width).

    For a model the whitened norm is fixed, and the best of four starts is kept. For a function the
    pixels have a mean square of 1, and the gradient takes a response to each pixel's change.
    """
    check_count("n_steps", n_steps)
    rng = np.random.default_rng(rng)
    if not isinstance(target, LayeredModel):
        return _by_differences(as_subject(target, shape, None), n_steps, rng)
    shape = patch_shape(target)
    check_choice("layer", layer, (None, "y2", "y3")[: target._depth])
    name = "drive3" if target._depth > 2 and layer != "y2" else "y2"
    stack = without_terms(target._energy().up_to(name))
    chosen = np.tile(np.eye(stack.n_outputs, dtype=stack.dtype), (_N_STARTS, 1))

    def drive(x: Array) -> tuple[Array, Array]:
        return np.vecdot(natcore.forward(stack, x), chosen), natcore.score(stack, x, chosen)[1]

    support = Support(
        target.n_components_, (target._preprocessing.n_norm or target.n_components_) ** 0.5
    )
    with serial_blas():
        x = _ascend(drive, support, support.draw(rng, len(chosen), chosen.dtype), n_steps)
    best = drive(x)[0].reshape(_N_STARTS, -1).argmax(axis=0)
    x = x.reshape(_N_STARTS, len(best), -1)[best, np.arange(len(best))]
    return (x @ target._preprocessing.whitening.inverse[: x.shape[1]]).reshape(-1, *shape)


def _ascend(
    drive: Callable[[Array], tuple[Array, Array]], support: Support, x: Array, n_steps: int
) -> Array:
    """Each row takes steps that grow while they help, and shrink when they do not."""
    height, gradient = drive(x)
    step = np.full((len(x), 1), 0.3 * support.radius, x.dtype)
    for _ in range(n_steps):
        uphill = support.tangent(x, gradient)
        length = np.maximum(np.linalg.norm(uphill, axis=1, keepdims=True), 1e-30)
        moved = support.settle(x + step * (uphill / length))
        new_height, new_gradient = drive(moved)
        up = new_height > height
        x[up], height[up], gradient[up] = moved[up], new_height[up], new_gradient[up]
        step[up] = np.minimum(1.3 * step[up], support.radius)
        step[~up] /= 2
    return x


def _by_differences(subject: Subject, n_steps: int, rng: np.random.Generator) -> Array:
    n_pixels, change = subject.shape[0] * subject.shape[1], 0.02
    support = Support(n_pixels, n_pixels**0.5)
    nudges = change * np.eye(n_pixels + 1, n_pixels, -1)

    def drive(x: Array) -> tuple[Array, Array]:
        around = (subject((image + nudges).reshape(-1, *subject.shape)) for image in x)
        own = np.array([responses[:, unit] for unit, responses in enumerate(around)], float)
        return own[:, 0], (own[:, 1:] - own[:, :1]) / change

    # The best of many random images, since a rectified unit has no gradient where it is silent.
    starts = support.draw(rng, 256, np.dtype(float))
    x = starts[subject(starts.reshape(-1, *subject.shape)).argmax(axis=0)]
    return _ascend(drive, support, x, n_steps).reshape(-1, *subject.shape)
