"""One place of a prior's maps, as a function of the pixels that it sees."""

from dataclasses import dataclass

import numpy as np

import natcore
from natimg._base.limits import check_choice, check_count
from natimg._base.types import Array
from natimg._layers.pool import pool
from natimg._layers.window import field_margin, field_side, total_stride
from natimg._models.deep_prior import DeepPrior
from natimg._models.denoising_prior import DenoisingPrior
from natimg.analysis._layers import POOL, Layer

_AMPLITUDE = 2  # of a stimulus of contrast 1, in deviations of the noise that the prior expects
_PIXELS_AT_ONCE = 100_000


def patch_stack(prior: DenoisingPrior, layer: Layer | None, contrast: float) -> natcore.Stack:
    """The two-layer prior's units, for noise as strong as its images' own contrast."""
    prior._check_fitted()
    block = prior._block(1.0)
    assert block.pooling is not None
    filters = natcore.Gain(_AMPLITUDE * float(contrast) * block.filters)
    stack = natcore.Stack([filters.to_layer("y1"), pool(block.pooling, "y2")])
    if isinstance(layer, str):
        check_choice("layer", layer, (*stack.names, POOL))
        return stack.up_to("y2" if layer == POOL else layer)
    number = 2 if layer is None else layer
    check_count("layer", number, 2)
    return stack.up_to(f"y{number}")


@dataclass(frozen=True)
class PriorUnits:
    """Responses are measured from those to a blank picture, since the filters have biases."""

    stack: natcore.Stack
    before_logarithm: bool

    @staticmethod
    def of(prior: DeepPrior, layer: Layer | None, n_channels: int) -> "PriorUnits":
        if not isinstance(layer, str):
            return PriorUnits(prior._up_to(layer, n_channels), False)
        stack = prior._form(n_channels)
        check_choice("layer", layer, (*stack.names, POOL))
        return PriorUnits(stack.up_to("y2" if layer == POOL else layer), layer == POOL)

    @property
    def shape(self) -> tuple[int, ...]:
        side, n_channels = field_side(self.stack), self.stack.n_inputs
        return (side, side) if n_channels == 1 else (side, side, n_channels)

    def __call__(self, stimuli: Array) -> Array:
        """(n, units)"""
        fields = _AMPLITUDE * stimuli.reshape(len(stimuli), *self.shape[:2], -1)
        size = max(1, _PIXELS_AT_ONCE // self.shape[0] ** 2)
        batches = [fields[first : first + size] for first in range(0, len(fields), size)]
        blank = self._outputs(np.zeros_like(fields[:1]))
        return np.concatenate([self._outputs(batch) for batch in batches]) - blank

    def _outputs(self, fields: Array) -> Array:
        """At the first place whose field lies wholly within an image."""
        stride, margin = total_stride(self.stack), field_margin(self.stack)
        place = -(-margin // stride)
        before = (place * stride - margin, 0)
        images = np.pad(fields, [(0, 0), before, before, (0, 0)])
        outputs = natcore.evaluate_images(self.stack, images, maps=True).maps[:, place, place]
        return np.expm1(outputs) if self.before_logarithm else outputs
