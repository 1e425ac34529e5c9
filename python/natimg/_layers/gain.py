"""Fixed gain control between layers: whitening, and then a fixed norm."""

from dataclasses import dataclass

import numpy as np

import natcore
from natimg._base.types import Array
from natimg._layers.kind import Kind
from natimg._layers.whitening import Moments, whitening_of

# Of the median. Weaker directions are differences between near copies, which spoil the fields.
DEGENERATE_VARIANCE = 0.002


def gain_of(layer: natcore.Layer) -> natcore.Gain:
    """The reverse of `natcore.Gain.to_layer`."""
    projection = layer.fixed["projection"]
    assert projection is not None
    return natcore.Gain(
        projection,
        layer.fixed["norm_factor"],
        radius=layer.settings["radius"],
        mean=layer.fixed["mean"],
        remove_dc=bool(layer.settings["remove_dc"]),
        taper_contrast=layer.settings["taper_contrast"],
    )


@dataclass(frozen=True)
class Gain(Kind):
    """Unlike the paper's, it keeps the layer's average, which says how strong the input was.

    Without `fixes_norm` it only whitens, about zero, so that weak inputs stay weak.
    """

    name = "gain"
    fixes_norm: bool = True

    def start(self, inputs: Array, n_outputs: int, rng: np.random.Generator) -> natcore.Layer:
        """It has an output for each direction in which the inputs vary."""
        moments = Moments.of(inputs, remove_dc=False)
        whitening = whitening_of(
            moments,
            inputs.dtype,
            remove_dc=False,
            remove_mean=self.fixes_norm,
            floor=DEGENERATE_VARIANCE,
        )
        return whitening.gain(whitening.rank, whitening.rank if self.fixes_norm else 0).to_layer()
