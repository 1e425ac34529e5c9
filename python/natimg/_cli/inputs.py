"""From arguments to models and data."""

import sys
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

import numpy as np

from natimg._cli.outputs import check_spared
from natimg._data.geometry import Geometry
from natimg._data.image_set import ImageSet, Reading
from natimg._data.loading import open_images, read_stored
from natimg._data.patches import PatchStream
from natimg._io.image_stack import Frames
from natimg._io.read_options import ReadOptions
from natimg._models.energy_model import EnergyModel, is_convolutional
from natimg._models.estimator import N_HELD_OUT
from natimg._models.fitted import image_geometry
from natimg._models.loading import load_or_pretrained
from natimg._models.pixel_density import inner_model
from natimg._utils.types import Array

_MOST_NAMES = 5
_CACHE_MB = 32
_VIDEO_CACHE_MB = 256  # for all the frames of a block


def say(arguments: Namespace, message: str) -> None:
    if not arguments.quiet:
        print(message, file=sys.stderr, flush=True)


def open_model(path: Path) -> EnergyModel:
    """Of a density, the model within."""
    return inner_model(load_or_pretrained(path))


def open_data(
    arguments: Namespace, patch: Geometry | None, usual: Reading, cache_mb: float
) -> ImageSet:
    """In color, and with the videos, if such patches need them. Flags override `usual`."""
    options = ReadOptions(
        arguments.key,
        arguments.axes,
        row_length=patch.size if patch and patch == patch.gray_still else None,
        color=patch is not None and patch.channels > 1,
        video=patch is not None and patch.frames > 1,
    )
    shrink_to = usual.shrink_to if arguments.shrink_to is None else arguments.shrink_to
    reading = Reading(arguments.luminance or usual.luminance, shrink_to or None)
    images = open_images(arguments.data, reading, options, arguments.skip_corrupt, cache_mb)
    check_spared(arguments, images._linked_files())
    return images


def open_data_for(model: EnergyModel, arguments: Namespace, path: Path) -> ImageSet:
    patch = image_geometry(model)
    cache_mb = _CACHE_MB if patch.frames == 1 else _VIDEO_CACHE_MB
    images = open_data(arguments, patch, model.reading_, cache_mb)
    if images._channels != patch.channels:
        raise ValueError(
            f"{path} takes {patch.channels} channels, and the images have {images._channels}"
        )
    return images


def patch_cutter(
    model: EnergyModel, images: ImageSet, arguments: Namespace
) -> Callable[[int | None], PatchStream]:
    """It gives the patches that a model is analyzed on: of some side, or else of the model's."""
    assert model.patch_shape_ is not None
    patch = Geometry.of(model.patch_shape_)
    if patch.rows != patch.columns and not is_convolutional(model):
        raise ValueError("this model's patches are not square: call natimg.write_report with them")
    options = {"rng": 0, "part": arguments.part, "frames": patch.frames}
    return lambda side: PatchStream(images, N_HELD_OUT, side or patch.rows, **options)


def name_of_data(arguments: Namespace, is_cut: bool) -> str:
    """For a page. `is_cut` says that patches are cut from them."""
    names = [path.absolute().name for path in arguments.data]
    listed = ", ".join(names[:_MOST_NAMES])
    if len(names) > _MOST_NAMES:
        listed += ", ..."
    if is_cut and arguments.part == "held-out":
        return f"the part of {listed} that natimg fit holds out"
    return listed


def name_on_page(path: Path, paths: list[Path]) -> str:
    """Pages are shared, so namesakes get only their folder's name, unless that is a user's."""
    folder = path.resolve().parent
    has_namesake = sum(other.name == path.name for other in paths) > 1
    is_a_home = folder.parent == Path.home().resolve().parent
    return f"{folder.name}/{path.name}" if has_namesake and not is_a_home else path.name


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
