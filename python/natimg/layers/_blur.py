"""Pooling over space: each map is blurred by itself, and then subsampled."""

from dataclasses import dataclass

import numpy as np
from scipy.special import comb

import natcore
from natimg._utils.limits import check_count
from natimg._utils.types import Array
from natimg.layers._layer import Layer, Shape
from natimg.layers._window import LARGEST_SIDE, Window, places_after


@dataclass(frozen=True, repr=False)
class Blur(Layer):
    """Pooling over space, in a model of whole images. Beyond its edges a map is zero.

    The weights are binomial, such as (1, 3, 3, 1) / 8 in each direction. Unlike a plain average
    over blocks, they leave little aliasing, so the outputs change smoothly as an image moves.

    Parameters
    ----------
    size : int
        The side of the square that is averaged, in places of the layer below.
    stride : int
        The step between the places that are kept. It is at most `size`.
    term : str or function, optional
        What each output adds to the log density. See `EnergyModel`.
    name : str, optional
        The name of its output.

    References
    ----------
    R. Zhang (2019), Making convolutional networks shift-invariant again.

    Examples
    --------
    >>> layers.Blur().output_shape((56, 56, 96))
    (28, 28, 96)
    """

    kind = "blur"
    is_learned = False
    size: int = 4
    stride: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("size", self.size, LARGEST_SIDE)
        check_count("stride", self.stride, self.size)

    def parts(self) -> list[Layer]:
        return [Window(self.size, self.stride), self]

    def output_shape(self, input_shape: Shape) -> Shape:
        return *places_after(input_shape, 1, self.stride), input_shape[-1]

    def describes(self, fitted: natcore.Layer) -> bool:
        return True  # its window has its settings

    def start(self, inputs: Array, rng: np.random.Generator) -> natcore.Layer:
        along_a_side = comb(self.size - 1, np.arange(self.size)) / 2 ** (self.size - 1)
        taps = np.outer(along_a_side, along_a_side).ravel().astype(inputs.dtype)
        n_inputs = inputs.shape[1]  # of a window, which ends in a 1
        return natcore.Layer(self.kind, n_inputs, (n_inputs - 1) // len(taps), fixed={"taps": taps})
