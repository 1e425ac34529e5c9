"""One place of a convolutional model's maps, as a function of the pixels that it sees."""

from dataclasses import dataclass

import numpy as np

import natcore
from natimg._utils.types import Array
from natimg.layers._image_scaling import in_batches
from natimg.layers._window import field_margin, field_side, total_stride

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
        blank = 0 if self.raw else self._outputs(np.zeros_like(fields[:1]))
        return in_batches(self._outputs, fields) - blank

    def _outputs(self, fields: Array) -> Array:
        """At the first place whose field lies wholly within an image."""
        stride, margin = total_stride(self.stack), field_margin(self.stack)
        place = -(-margin // stride)
        before = (place * stride - margin, 0)
        images = self.background + np.pad(fields, [(0, 0), before, before, (0, 0)])
        outputs = natcore.evaluate_images(self.stack, images, maps=True).maps[:, place, place]
        return np.expm1(outputs) if self.before_logarithm else outputs
