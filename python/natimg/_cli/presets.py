"""The sizes that `fit --preset` chooses. Parameters that are not named keep their defaults."""

from argparse import Namespace
from typing import Any, NamedTuple

from natimg._data.geometry import RGB
from natimg._models.classic import ICA, ISA, TopographicICA
from natimg._models.deep import DeepModel
from natimg._models.deep_prior import DeepPrior
from natimg._models.denoising_prior import DenoisingPrior
from natimg._models.hierarchy import HierarchicalModel
from natimg._models.three_layer import ThreeLayerModel
from natimg._models.two_layer import TwoLayerModel


class FitDefaults(NamedTuple):
    estimator: Any
    patch_size: int
    n_patches: int
    parameters: dict[str, Any]


def _three_layers(patch_size: int, n_patches: int, *sizes: int, **others: Any) -> FitDefaults:
    """`sizes` are the components, and then the units of each layer."""
    names = "n_components", "n_filters", "n_pools", "n_outputs"
    return FitDefaults(ThreeLayerModel, patch_size, n_patches, dict(zip(names, sizes)) | others)


def _two_layers(patch_size: int, n_patches: int, n_components: int, **others: Any) -> FitDefaults:
    settings = {"n_components": n_components, "spherical": False} | others
    return FitDefaults(TwoLayerModel, patch_size, n_patches, settings)


def _deep(patch_size: int, n_patches: int, n_components: int, *layers: int) -> FitDefaults:
    settings = {"n_components": n_components, "layers": layers}
    return FitDefaults(DeepModel, patch_size, n_patches, settings)


def _classic(preset: str, patch_size: int, n_components: int) -> dict[tuple[str, str], FitDefaults]:
    """The components are a square number and a multiple of 4, so that all three are complete."""
    n_patches, settings = 200_000 if preset == "paper" else 50_000, {"n_components": n_components}
    return {
        (each.kind, preset): FitDefaults(each, patch_size, n_patches, settings)
        for each in (ICA, ISA, TopographicICA)
    }


_MANY_SMALL_STEPS = {"n_steps": 10_000, "n_steps3": 3000, "batch_size": 256, "noise_ratio": 6.0}
_MORE_NOISE = {"n_steps": 3000, "noise_ratio": 6.0}  # on video, fewer pools then copy each other

_QUICK_HIERARCHY = {"layers": (32, 64, 96, 96), "n_steps": 500, "n_windows": 20_000}

_FOR_ANY_CHANNELS = {
    ("hierarchy", "paper"): FitDefaults(HierarchicalModel, 64, 100_000, {}),
    ("hierarchy", "quick"): FitDefaults(HierarchicalModel, 48, 100_000, _QUICK_HIERARCHY),
    ("deep-denoiser", "paper"): FitDefaults(DeepPrior, 64, 120_000, {}),
    ("deep-denoiser", "quick"): FitDefaults(DeepPrior, 48, 20_000, {"n_steps": 3000}),
}

PRESETS = {
    **_FOR_ANY_CHANNELS,
    ("three-layer", "paper"): _three_layers(32, 700_000),
    ("three-layer", "quick"): _three_layers(16, 400_000, 160, 120, 42, 20, **_MANY_SMALL_STEPS),
    ("two-layer", "paper"): _two_layers(12, 20_000, 120),
    ("two-layer", "quick"): _two_layers(8, 20_000, 48),
    ("deep", "paper"): _deep(32, 1_000_000, 600, 300, 100, 50, 30),
    ("deep", "quick"): _deep(16, 1_000_000, 160, 120, 42, 20),
    ("denoiser", "paper"): FitDefaults(DenoisingPrior, 40, 200_000, {}),
    ("denoiser", "quick"): FitDefaults(
        DenoisingPrior,
        32,
        50_000,
        {"filter_size": 7, "n_filters": 64, "n_pools": 32, "n_steps": 6000},
    ),
    **_classic("paper", 20, 256),
    **_classic("quick", 12, 100),
}


COLOR_PRESETS = {
    ("three-layer", "paper"): _three_layers(16, 1_000_000, 256, 256, 96, 48),
    ("three-layer", "quick"): _three_layers(10, 300_000, 120, 120, 42, 20),
    ("two-layer", "paper"): _two_layers(12, 50_000, 160),
    ("two-layer", "quick"): _two_layers(8, 20_000, 72),
    ("deep", "paper"): _deep(16, 1_000_000, 256, 256, 96, 48, 30),
    ("deep", "quick"): _deep(10, 1_000_000, 120, 120, 42, 20),
    **_classic("paper", 16, 256),
    **_classic("quick", 10, 100),
}

VIDEO_PRESETS = {
    ("three-layer", "paper"): _three_layers(10, 1_000_000, 400, 180, 60, 30, **_MORE_NOISE),
    ("three-layer", "quick"): _three_layers(8, 300_000, 200, 120, 42, 20, **_MORE_NOISE),
    ("two-layer", "paper"): _two_layers(8, 50_000, 250, n_filters=120, n_pools=60),
    ("two-layer", "quick"): _two_layers(6, 50_000, 140, n_filters=72, n_pools=24),
    ("deep", "paper"): _deep(10, 1_000_000, 400, 180, 60, 30, 20),
    ("deep", "quick"): _deep(8, 1_000_000, 200, 120, 42, 20),
    **_classic("paper", 10, 256),
    **_classic("quick", 8, 144),
}


def is_gray_and_still(arguments: Namespace) -> bool:
    return not arguments.color and arguments.frames in (None, 1)


def preset_of(arguments: Namespace) -> FitDefaults:
    """Color video takes the sizes for video. Neither keeps over half of a patch's dimensions."""
    key, frames = (arguments.model, arguments.preset), arguments.frames or 1
    if is_gray_and_still(arguments) or key in _FOR_ANY_CHANNELS:
        return PRESETS[key]
    preset = VIDEO_PRESETS[key] if frames > 1 else COLOR_PRESETS[key]
    size = arguments.patch_size or preset.patch_size
    half = frames * size**2 * (RGB if arguments.color else 1) // 2
    n_components = min(preset.parameters["n_components"], max(1, half))
    return preset._replace(parameters=preset.parameters | {"n_components": n_components})
