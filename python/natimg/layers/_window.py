"""A square of neighboring places and then a 1, as one vector: what a convolution's filters see."""

from dataclasses import dataclass
from math import prod

import numpy as np

import natcore
from natimg._utils.types import Array
from natimg.layers._layer import Layer, Shape

LARGEST_SIDE = 64  # that the kernels take


def window(n_features: int, side: int, stride: int) -> natcore.Layer:
    settings = {"side": side, "stride": stride}
    return natcore.Layer(Window.kind, n_features, side**2 * n_features + 1, settings=settings)


def places_after(input_shape: Shape, least_side: int, stride: int) -> Shape:
    """The rows and columns of a layer's maps. It raises if its input is not maps of that side."""
    places = input_shape[:-1]
    if len(places) != 2 or min(places) < least_side:
        where = "" if places else ", which only a model that starts with Conv or Whiten has"
        raise ValueError(
            f"needs images or maps of shape ({least_side}, {least_side}, channels) or larger{where}"
        )
    return tuple(-(-count // stride) for count in places)


def windows_of(stack: natcore.Stack) -> list[tuple[int, int]]:
    """The side and stride of each, from the lowest."""
    own = [layer.settings for layer in stack.layers if layer.kind == Window.kind]
    return [(int(settings["side"]), int(settings["stride"])) for settings in own]


def total_stride(stack: natcore.Stack) -> int:
    """Pixels between the places of its last map."""
    return prod(stride for _, stride in windows_of(stack))


def field_side(stack: natcore.Stack) -> int:
    """That of the square of pixels which a unit of its last layer sees."""
    seen = 1
    for side, stride in reversed(windows_of(stack)):
        seen = (seen - 1) * stride + side
    return seen


def field_margin(stack: natcore.Stack) -> int:
    """How far before an image's corner the first such square starts."""
    margin = 0
    for side, stride in reversed(windows_of(stack)):
        margin = margin * stride + (side - stride) // 2
    return margin


@dataclass(frozen=True, repr=False)
class Window(Layer):
    """The first part of a `Conv`, a `Whiten` or a `Blur`."""

    kind = "window"
    is_learned = False
    side: int = 3
    stride: int = 1

    def describes(self, fitted: natcore.Layer) -> bool:
        return fitted.settings == {"side": self.side, "stride": self.stride}

    def start(self, inputs: Array, rng: np.random.Generator) -> natcore.Layer:
        return window(inputs.shape[1], self.side, self.stride)
