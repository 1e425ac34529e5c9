"""One place of a convolutional model's maps, as a function of the pixels that it sees."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

import natcore
from natimg._utils.types import Array
from natimg.layers._window import field_side

_AMPLITUDE = 2  # of a stimulus of contrast 1, in units of the training images' contrast


@dataclass(frozen=True)
class ConvolutionalUnits:
    """The filters have biases, so a blank picture gives a response, which `raw` leaves in."""

    stack: natcore.Stack  # from raw images
    contrast: float  # of the training images
    before_logarithm: bool
    raw: bool
    background: float = 0  # the level of a blank picture

    @property
    def shape(self) -> tuple[int, ...]:
        side, n_channels = field_side(self.stack), self.stack.n_inputs
        return (side, side) if n_channels == 1 else (side, side, n_channels)

    def __call__(self, stimuli: Array) -> Array:
        """(n, units)"""
        fields = _AMPLITUDE * self.contrast * stimuli.reshape(len(stimuli), *self.shape[:2], -1)
        return self._outputs(fields) - (0 if self.raw else self._blank)

    @cached_property
    def _blank(self) -> Array:
        return self._outputs(np.zeros((1, *self.shape[:2], self.stack.n_inputs), np.float32))

    def _outputs(self, fields: Array) -> Array:
        images = self.background + fields
        outputs = natcore.evaluate_images(self.stack, images, maps=True, padded=False).maps[:, 0, 0]
        return np.expm1(outputs) if self.before_logarithm else outputs
