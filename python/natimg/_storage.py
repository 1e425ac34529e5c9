"""Opening saved models."""

from importlib.resources import as_file, files
from typing import Any

import numpy as np

from natimg._base.archive import read_archive
from natimg._base.limits import check_choice
from natimg._base.types import Array, PathLike
from natimg._models.estimator import Estimator
from natimg._models.three_layer import ThreeLayerModel
from natimg._models.two_layer import TwoLayerModel
from natimg._prior.denoising_prior import DenoisingPrior
from natimg._prior.pixel_density import PixelDensity

_CLASSES = {c._kind: c for c in (ThreeLayerModel, TwoLayerModel, DenoisingPrior, PixelDensity)}
PRETRAINED = ("three-layer", "denoiser")


def load(path: PathLike) -> Any:
    """Read a model that `save` wrote, with this release or an earlier one. No code in it is run."""
    header, arrays = read_archive(path, "model")
    if header.get("kind") == "checkpoint":
        raise ValueError(f"{path} is a checkpoint, not a model: resume the fit to finish it")
    try:
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("it holds NaN or infinite values")
        model = _restored(header, arrays)
        model._check_state()
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {type(error).__name__}: {error}") from error
    return model


def _unfitted(header: dict[str, Any]) -> Estimator:
    def setting(value: Any) -> Any:
        if isinstance(value, dict):
            return _unfitted(value)
        return tuple(value) if isinstance(value, list) else value

    return _CLASSES[header["kind"]](**{n: setting(v) for n, v in header["settings"].items()})


def _restored(header: dict[str, Any], arrays: dict[str, Array]) -> Estimator:
    model = _unfitted(header)
    state = {**header["fitted"], **{name: arrays[name] for name in header["arrays"]}}
    for name, value in state.items():
        if name.startswith("_") or not name.endswith("_"):
            raise KeyError(name)
        if isinstance(value, dict):
            inner = {k.partition("/")[2]: v for k, v in arrays.items() if k.startswith(f"{name}/")}
            value = _restored(value, inner)
        setattr(model, name, tuple(value) if name == "patch_shape_" and value else value)
    model._check_settings()
    return model


def pretrained(name: str) -> Any:
    """A model that ships with natimg: "three-layer" (the paper's sizes) or "denoiser".

    Both are trained on 400 crops of the Berkeley segmentation data (Martin et al., 2001).
    """
    check_choice("name", name, PRETRAINED)
    with as_file(files("natimg") / "_pretrained" / f"{name}.npz") as path:
        return load(path)
