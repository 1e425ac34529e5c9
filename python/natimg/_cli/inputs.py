"""From arguments to models and data."""

import sys
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from natimg._base.files import check_writable
from natimg._base.types import Array
from natimg._data.containers import Choice
from natimg._data.formats import is_image_file
from natimg._data.images import ImageSet, open_images, read_pixels
from natimg._models.layered import LayeredModel
from natimg._storage import PRETRAINED, load, pretrained


def say(arguments: Namespace, message: str) -> None:
    if not arguments.quiet:
        print(message, file=sys.stderr, flush=True)


def open_model(path: Path) -> Any:
    """A file, or else a pretrained model's name."""
    if path.exists():
        return load(path)
    if str(path) in PRETRAINED:
        return pretrained(str(path))
    raise FileNotFoundError(f"there is no model file {path}")


def open_layered(path: Path) -> LayeredModel:
    model = open_model(path)
    model = getattr(model, "model_", model)
    if not isinstance(model, LayeredModel):
        raise ValueError(f"{path} is a {model._kind}; this needs a two- or three-layer model")
    return model


def open_data(
    arguments: Namespace, patch_pixels: int, luminance: str = "linear", cache_mb: float = 32
) -> ImageSet:
    luminance = arguments.luminance or luminance
    choice = Choice(arguments.key, arguments.axes, patch_pixels)
    return open_images(arguments.data, luminance, choice, arguments.skip_corrupt, cache_mb)


def open_vectors(arguments: Namespace) -> Array:
    """The rows of the matrices in the files. A single .npy file is mapped, not read."""
    if len(arguments.data) == 1 and arguments.data[0].suffix.lower() == ".npy":
        try:
            return np.lib.format.open_memmap(arguments.data[0], "r")
        except ValueError as error:
            raise ValueError(f"cannot read {arguments.data[0]}: {error}") from error
    choice = Choice(arguments.key, arguments.axes or "hw")
    return np.concatenate([read_pixels(path, choice)[0, :, :, 0] for path in arguments.data])


def check_output(path: Path, *inputs: Path | None) -> None:
    for given in filter(None, inputs):
        among_images = given.resolve() in path.resolve().parents and is_image_file(path)
        if path.exists() and given.exists() and (among_images or path.samefile(given)):
            raise ValueError(f"{path} is an input, and would be overwritten: choose another --out")
        if among_images and path.suffix != ".npz":
            warnings.warn(f"later runs on {given} will read {path} as an image", stacklevel=1)
    check_writable(path)
