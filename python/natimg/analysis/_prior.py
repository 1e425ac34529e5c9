"""One place of a prior's maps, as a function of the pixels that it sees."""

from dataclasses import dataclass

import numpy as np

import natcore
from natimg._models.deep_prior import DeepPrior
from natimg._models.denoising_prior import USUAL_LEVEL, DenoisingPrior
from natimg._utils.types import Array
from natimg.analysis._layers import POOL, LayerKey
from natimg.layers._stacks import resolve_layer
from natimg.layers._window import field_margin, field_side, total_stride

_AMPLITUDE = 2  # of a stimulus of contrast 1, in deviations of the noise that the prior expects
_PIXELS_AT_ONCE = 100_000


def patch_stack(prior: DenoisingPrior, layer: LayerKey | None, contrast: float) -> natcore.Stack:
    """The two-layer prior's units, at its usual level of noise."""
    filters, pools = prior._stack_at(USUAL_LEVEL).layers
    scaled = natcore.Gain(_AMPLITUDE * float(contrast) * filters.learned["weights"])
    return _up_to(natcore.Stack([scaled.to_layer(filters.name), pools]), layer)


def _up_to(stack: natcore.Stack, layer: LayerKey | None) -> natcore.Stack:
    return stack.up_to(resolve_layer("y2" if layer == POOL else layer, stack.names))


@dataclass(frozen=True)
class PriorUnits:
    """The filters have biases, so a blank picture gives a response, which `raw` leaves in."""

    stack: natcore.Stack
    before_logarithm: bool
    raw: bool

    @staticmethod
    def of(prior: DeepPrior, layer: LayerKey | None, n_channels: int, raw: bool) -> "PriorUnits":
        return PriorUnits(_up_to(prior._form(n_channels), layer), layer == POOL, raw)

    @property
    def shape(self) -> tuple[int, ...]:
        side, n_channels = field_side(self.stack), self.stack.n_inputs
        return (side, side) if n_channels == 1 else (side, side, n_channels)

    def __call__(self, stimuli: Array) -> Array:
        """(n, units)"""
        fields = _AMPLITUDE * stimuli.reshape(len(stimuli), *self.shape[:2], -1)
        size = max(1, _PIXELS_AT_ONCE // self.shape[0] ** 2)
        batches = [fields[first : first + size] for first in range(0, len(fields), size)]
        blank = 0 if self.raw else self._outputs(np.zeros_like(fields[:1]))
        return np.concatenate([self._outputs(batch) for batch in batches]) - blank

    def _outputs(self, fields: Array) -> Array:
        """At the first place whose field lies wholly within an image."""
        stride, margin = total_stride(self.stack), field_margin(self.stack)
        place = -(-margin // stride)
        before = (place * stride - margin, 0)
        images = np.pad(fields, [(0, 0), before, before, (0, 0)])
        outputs = natcore.evaluate_images(self.stack, images, maps=True).maps[:, place, place]
        return np.expm1(outputs) if self.before_logarithm else outputs
