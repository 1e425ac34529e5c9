"""From arguments to models and data."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from natimg._base.types import Array
from natimg._cli.outputs import check_spared
from natimg._data.filetypes.choice import Choice
from natimg._data.images import ImageSet
from natimg._data.loading import open_images, read_stored
from natimg._data.stack import Frames
from natimg._models.layered import LayeredModel
from natimg._models.loading import PRETRAINED, load, pretrained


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
        raise ValueError(
            f"{path} is a {model._kind}; this needs a two-layer, three-layer or deep model"
        )
    return model


def open_data(
    arguments: Namespace, patch_pixels: int, luminance: str = "linear", cache_mb: float = 32
) -> ImageSet:
    luminance = arguments.luminance or luminance
    choice = Choice(arguments.key, arguments.axes, patch_pixels)
    images = open_images(arguments.data, luminance, choice, arguments.skip_corrupt, cache_mb)
    check_spared(arguments, images._linked_files())
    return images


def open_stored(arguments: Namespace, path: Path, axes: str | None) -> list[Frames]:
    stacks, linked_files = read_stored(path, arguments.key, axes)
    check_spared(arguments, linked_files)
    return stacks


def open_matrices(arguments: Namespace) -> list[Array]:
    """A matrix from each file, with a sample a row. A .npy file is mapped, not read."""
    return [_open_matrix(arguments, path) for path in arguments.data]


def _open_matrix(arguments: Namespace, path: Path) -> Array:
    if path.suffix.lower() == ".npy" and (len(arguments.data) == 1 or not arguments.axes):
        try:
            return np.lib.format.open_memmap(path, "r")
        except ValueError as error:
            raise ValueError(f"cannot read {path}: {error}") from error
    frames, *others = open_stored(arguments, path, arguments.axes or "hw")
    if others or len(frames.pixels) > 1 or frames.bands.count > 1:
        raise ValueError(f"{path} holds more than one matrix of samples")
    return frames.pixels[0, :, :, 0]


def open_vectors(arguments: Namespace) -> Array:
    """The rows of all the files' matrices."""
    first, *others = matrices = open_matrices(arguments)
    for path, matrix in zip(arguments.data, matrices):
        if matrix.shape[1:] != first.shape[1:]:
            raise ValueError(f"{path} has shape {matrix.shape}, and the first file {first.shape}")
    return np.concatenate(matrices) if others else first
