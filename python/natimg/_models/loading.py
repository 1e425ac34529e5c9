"""Opening saved models."""

from importlib.resources import as_file, files
from pathlib import Path
from typing import Any, BinaryIO

from natimg._models.classic import ICA, ISA, TopographicICA
from natimg._models.deep import DeepModel
from natimg._models.deep_prior import DeepPrior
from natimg._models.denoising_prior import DenoisingPrior
from natimg._models.descriptions import CLASSES
from natimg._models.energy_model import EnergyModel
from natimg._models.hierarchy import HierarchicalModel
from natimg._models.pixel_density import PixelDensity
from natimg._models.three_layer import ThreeLayerModel
from natimg._models.two_layer import TwoLayerModel
from natimg._serialization.fields import CONVOLUTIONAL, STAGEWISE, Saved
from natimg._serialization.reading import blaming, read_model
from natimg._utils.limits import check_choice
from natimg._utils.types import PathLike

_MODELS: tuple[Any, ...] = (
    EnergyModel,
    PixelDensity,
    DeepModel,
    DeepPrior,
    DenoisingPrior,
    HierarchicalModel,
    ThreeLayerModel,
    TwoLayerModel,
    ICA,
    ISA,
    TopographicICA,
)
_CLASSES = {each.kind: each for each in _MODELS} | CLASSES
_CLASSES[CONVOLUTIONAL] = _CLASSES[STAGEWISE] = EnergyModel
PRETRAINED = ("hierarchy", "three-layer", "three-layer-color", "denoiser", "deep-denoiser")


def load(path: PathLike | BinaryIO) -> Any:
    """Read a model that `save` wrote, with this release or an earlier one. No code in it is run.

    Parameters
    ----------
    path : path, or a file that is open for reading bytes

    Returns
    -------
    fitted model
        It is of the class that saved it.

    Examples
    --------
    >>> model.save("copy.npz")
    >>> np.array_equal(natimg.load("copy.npz").transform(patches), model.transform(patches))
    True
    """
    saved = read_model(path)
    with blaming(path):
        model = _restored(saved)
        model._check_settings()
        model._check_state()
    return model


load.__module__ = "natimg"  # pickles name it, so its name must outlast any move


def _restored(stored: Any) -> Any:
    if not isinstance(stored, Saved):
        return tuple(map(_restored, stored)) if isinstance(stored, tuple) else stored
    settings = {name: _restored(value) for name, value in stored.settings.items()}
    if _CLASSES[stored.kind] is EnergyModel:
        settings["layers"] = list(settings["layers"])
    model = _CLASSES[stored.kind](**settings)
    if stored.fitted:
        model._restore({name: _restored(value) for name, value in stored.fitted.items()})
    return model


def pretrained(name: str) -> Any:
    """A model that ships with natimg, learned from the Berkeley segmentation data.

    Parameters
    ----------
    name : {"hierarchy", "three-layer", "three-layer-color", "deep-denoiser", "denoiser"}
        "hierarchy" has four stages, and takes color or gray images from 0 to 1, of any size.
        "three-layer" has the paper's sizes, "three-layer-color" takes 16 x 16 RGB patches,
        "deep-denoiser" is the restoration functions' prior, and "denoiser" a two-layer one.

    Returns
    -------
    HierarchicalModel, ThreeLayerModel, DeepPrior or DenoisingPrior

    Examples
    --------
    >>> natimg.pretrained("three-layer-color").patch_shape_
    (16, 16, 3)
    """
    check_choice("name", name, PRETRAINED)
    with as_file(files("natimg") / "_pretrained" / f"{name}.npz") as path:
        return load(path)


def load_or_pretrained(source: PathLike) -> Any:
    """A file, or else a pretrained model's name."""
    if Path(source).exists():
        return load(source)
    if str(source) in PRETRAINED:
        return pretrained(str(source))
    raise FileNotFoundError(f"there is no model file {source}")
