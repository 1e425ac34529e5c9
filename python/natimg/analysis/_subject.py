"""What a probe shows its stimuli to: a layer of a model, or any function of images."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

import natcore
from natimg._base.limits import check_choice
from natimg._base.types import Array
from natimg._layers.gain import gain_of
from natimg._layers.stacks import with_layer
from natimg._models.layered import LayeredModel, check_layered

Target = LayeredModel | Callable[[Array], Any]
Layer = Literal["y1", "pool", "y2", "drive3", "y3"]
Shape = tuple[int, int]
_BATCH_PIXELS = 1 << 22


@dataclass(frozen=True)
class Subject:
    shape: Shape
    function: Callable[[Array], Any] | None = None
    network: natcore.Stack | None = None
    layer: Layer = "y3"

    @property
    def batch_size(self) -> int:
        return max(1, _BATCH_PIXELS // (self.shape[0] * self.shape[1]))

    @property
    def kernel_layer(self) -> Any:
        return "y2" if self.layer == "pool" else self.layer

    def finish(self, outputs: Array) -> Array:
        return np.expm1(outputs) if self.layer == "pool" else outputs

    def __call__(self, images: Array) -> Array:
        """(n, units) from (n, height, width)."""
        if self.network is not None:
            rows = images.reshape(len(images), -1)
            return self.finish(natcore.forward(self.network, rows, self.kernel_layer))
        starts = range(0, len(images), self.batch_size)
        return np.concatenate([self._ask(images[i : i + self.batch_size]) for i in starts])

    def _ask(self, images: Array) -> Array:
        assert self.function is not None
        outputs = np.asarray(self.function(images.astype(np.float32)))
        if outputs.ndim == 0 or len(outputs) != len(images) or not np.isfinite(outputs).all():
            raise ValueError(
                f"the function must give a finite row for each of {len(images)} images; "
                f"it gave shape {outputs.shape}"
            )
        return outputs.reshape(len(images), -1)


def patch_shape(model: LayeredModel) -> Shape:
    check_layered(model)
    model._check_fitted()
    if model.patch_shape_ is None:
        raise ValueError(f"this model's {model.n_features_in_} inputs are not an image")
    return model.patch_shape_[0], model.patch_shape_[1]


def as_subject(
    target: Target, shape: Shape | None, layer: Layer | None, top: Layer = "y3", contrast: float = 1
) -> Subject:
    if not isinstance(target, LayeredModel):
        if not callable(target) or shape is None:
            raise ValueError("give a fitted model, or a function and the shape of its images")
        function = target
        return Subject((shape[0], shape[1]), lambda images: function(contrast * images))
    shape, network = patch_shape(target), target._stack()
    layer = layer or ("y2" if target._depth == 2 else top)
    check_choice("layer", layer, ("y1", "pool", "y2", "drive3", "y3"))
    # Gain control would undo a change of contrast, so it is made afterwards.
    first = gain_of(network.layers[0])
    first = replace(first, projection=first.projection * float(contrast))
    return Subject(shape, network=with_layer(network, first.to_layer("y1")), layer=layer)


def angle_between(a: Any, b: Any) -> Array:
    """From 0 to 90 degrees."""
    return np.abs((np.asarray(a) - b + 90) % 180 - 90)


def correlation(a: Array, b: Array) -> Array:
    """Of each column of `a` with the same one of `b`; NaN where one does not vary."""
    a, b = a - a.mean(axis=0, dtype=float), b - b.mean(axis=0, dtype=float)
    return ratio((a * b).sum(axis=0), np.sqrt((a * a).sum(axis=0) * (b * b).sum(axis=0)))


def ratio(top: Any, bottom: Any) -> Array:
    """NaN where the divisor is zero, as it is for dead units."""
    top, bottom = np.broadcast_arrays(top, bottom)
    return np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom != 0)
