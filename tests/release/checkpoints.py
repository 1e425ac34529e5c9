"""The fits that were stopped in the middle of a stage, to make the stored checkpoints."""

from typing import Any, NamedTuple

import natimg
from release import inputs

_COMMON = {"random_state": 0, "verbose": False}


class Fit(NamedTuple):
    model: Any
    patch_side: int
    stage: str  # in which it was stopped
    weights: tuple[str, ...]  # which must come out close to those of an unbroken fit

    def run(self, **options):
        return self.model().fit(inputs.training_patches(self.patch_side), **options)


def _three_layer():
    return natimg.ThreeLayerModel(20, 16, 8, 4, n_steps=300, n_steps3=100, **_COMMON)


def _two_layer():
    return natimg.TwoLayerModel(12, n_steps=100, **_COMMON)


def _denoiser():
    return natimg.DenoisingPrior(3, 8, 4, levels=(1.0, 0.5), n_steps=100, **_COMMON)


FITS = {
    "layers-1-2": Fit(_three_layer, 6, "layers 1-2", ("weights1_", "weights2_")),
    "layer-3": Fit(_three_layer, 6, "layer 3", ("weights1_", "weights2_", "weights3_")),
    "two-layer": Fit(_two_layer, 6, "both layers", ("weights1_", "weights2_")),
    "denoiser": Fit(_denoiser, 8, "noise level 1", ("filters_", "pooling_", "slopes_")),
}
