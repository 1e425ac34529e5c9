"""From arguments to models and data."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from natimg._data.containers import Choice
from natimg._data.images import ImageSet, open_images, read_pixels
from natimg._data.stack import Array
from natimg._files import check_writable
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
    arguments: Namespace, model: LayeredModel | None = None, cache_mb: float = 32
) -> ImageSet:
    luminance = arguments.luminance or (model.luminance_ if model else "linear")
    choice = Choice(arguments.key, arguments.axes, model.n_features_in_ if model else None)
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
    if path.exists() and any(given and given.exists() and path.samefile(given) for given in inputs):
        raise ValueError(f"{path} is an input, and would be overwritten: choose another --out")
    check_writable(path)
