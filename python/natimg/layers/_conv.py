"""Convolution: the same filters at every place of an image, or of the maps below."""

from dataclasses import dataclass

import numpy as np

import natcore
from natimg._utils.limits import MAX_UNITS, check_count
from natimg._utils.types import Array
from natimg.layers._layer import Layer, Shape
from natimg.layers._linear import Linear
from natimg.layers._window import LARGEST_SIDE, Window, places_after


@dataclass(frozen=True, repr=False)
class Conv(Layer):
    """Filters with a bias, which are applied at every place of an image or of the maps below.

    A model that starts with this layer is one of whole images. Its other layers work at each place
    by themselves, and its log density sums their terms over all places. The first filters are
    blind to an image's mean. Beyond its edges an image is mirrored, and a higher map is zero.

    Parameters
    ----------
    n_units : int
        The number of filters.
    size : int
        The side of a filter, in places of the layer below. It is at most 64.
    stride : int
        The step between the places where the filters are applied. It is at most `size`.
    term : str or function, optional
        What each output adds to the log density. See `EnergyModel`.
    name : str, optional
        The name of its output.

    Examples
    --------
    >>> layers.Conv(32, 5, name="simple")
    Conv(32, 5, name='simple')
    """

    kind = Linear.kind  # the kernels run it as a window, and then linear filters
    n_units: int
    size: int
    stride: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("the number of filters", self.n_units, MAX_UNITS)
        check_count("size", self.size, LARGEST_SIDE)
        check_count("stride", self.stride, self.size)

    def parts(self) -> list[Layer]:
        return [Window(self.size, self.stride), self]

    def n_outputs(self, n_inputs: int) -> int:
        return self.n_units

    def output_shape(self, input_shape: Shape) -> Shape:
        return *places_after(input_shape, self.size, self.stride), self.n_units

    def start(self, inputs: Array, rng: np.random.Generator) -> natcore.Layer:
        return Linear(self.n_units).start(inputs, rng)
