"""Opening saved models."""

from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

from natimg._base.limits import check_choice
from natimg._base.types import PathLike
from natimg._formats.fields import Saved
from natimg._formats.reading import blaming, read_model
from natimg._models.deep import DeepModel
from natimg._models.deep_prior import DeepPrior
from natimg._models.denoising_prior import DenoisingPrior
from natimg._models.estimator import Estimator
from natimg._models.pixel_density import PixelDensity
from natimg._models.three_layer import ThreeLayerModel
from natimg._models.two_layer import TwoLayerModel

_ALL_CLASSES = (DeepModel, DeepPrior, DenoisingPrior, PixelDensity, ThreeLayerModel, TwoLayerModel)
_CLASSES = {model_class._kind: model_class for model_class in _ALL_CLASSES}
PRETRAINED = ("three-layer", "three-layer-color", "denoiser", "deep-denoiser")


def load(path: PathLike) -> Any:
    """Read a model that `save` wrote, with this release or an earlier one. No code in it is run.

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


def _restored(saved: Saved) -> Estimator:
    def value_of(stored: Any) -> Any:
        return _restored(stored) if isinstance(stored, Saved) else stored

    model = _CLASSES[saved.kind](**{name: value_of(each) for name, each in saved.settings.items()})
    for name, stored in saved.fitted.items():
        setattr(model, name, value_of(stored))
    return model


def pretrained(name: str) -> Any:
    """A model that ships with natimg, learned from the Berkeley segmentation data.

    "three-layer" has the paper's sizes, "three-layer-color" takes 16 x 16 RGB patches,
    "deep-denoiser" is the restoration functions' prior, and "denoiser" a two-layer one.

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
