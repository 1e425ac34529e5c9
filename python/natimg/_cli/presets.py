"""The sizes that `fit --preset` chooses. Parameters that are not named keep their defaults."""

from typing import Any, NamedTuple

from natimg._models.deep import DeepModel
from natimg._models.denoising_prior import DenoisingPrior
from natimg._models.three_layer import ThreeLayerModel
from natimg._models.two_layer import TwoLayerModel


class Preset(NamedTuple):
    estimator: Any
    patch_size: int
    n_patches: int
    parameters: dict[str, Any]


PRESETS = {
    ("three-layer", "paper"): Preset(ThreeLayerModel, 32, 1_000_000, {}),
    ("three-layer", "quick"): Preset(
        ThreeLayerModel,
        16,
        400_000,
        {
            "n_components": 160,
            "n_filters": 120,
            "n_pools": 42,
            "n_outputs": 20,
            "n_steps": 10_000,
            "n_steps3": 3000,
            "batch_size": 256,
            "noise_ratio": 6.0,
        },
    ),
    ("two-layer", "paper"): Preset(
        TwoLayerModel, 12, 20_000, {"n_components": 120, "spherical": False}
    ),
    ("two-layer", "quick"): Preset(
        TwoLayerModel, 8, 20_000, {"n_components": 48, "spherical": False}
    ),
    ("deep", "paper"): Preset(
        DeepModel, 32, 1_000_000, {"n_components": 600, "layers": (300, 100, 50, 30)}
    ),
    ("deep", "quick"): Preset(
        DeepModel, 16, 1_000_000, {"n_components": 160, "layers": (120, 42, 20)}
    ),
    ("denoiser", "paper"): Preset(DenoisingPrior, 40, 200_000, {}),
    ("denoiser", "quick"): Preset(
        DenoisingPrior,
        32,
        50_000,
        {"filter_size": 7, "n_filters": 64, "n_pools": 32, "n_steps": 6000},
    ),
}
