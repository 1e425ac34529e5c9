"""Arrays in memory, NumPy's files, and what the other files of arrays share with them."""

import zipfile
from collections.abc import Callable
from functools import partial
from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np

from natimg._base.limits import MAX_LOADED_BYTES
from natimg._base.types import Array
from natimg._data.filetypes.axes import array_stack, choose_axes, in_form, opening
from natimg._data.filetypes.choice import Choice, Listing
from natimg._data.filetypes.cifar import ROW_BYTES, cifar_stack
from natimg._data.stack import ArrayForm, Cache, Frames, Stack

_DEFAULT_NAME = "image"


def open_array(array: Array, choice: Choice) -> list[Stack]:
    return [_unnamed_stack(partial(np.asarray, array), choice)]


def open_npy(path: Path, cache: Cache, choice: Choice) -> list[Stack]:
    return [_unnamed_stack(partial(np.lib.format.open_memmap, path, "r"), choice)]


def _unnamed_stack(load: Callable[[], Array], choice: Choice) -> Stack:
    array = load()
    form = ArrayForm(None, array.shape, choose_axes(array.shape, array.dtype, choice), {})
    return array_stack(opening(load), form, array.itemsize)


def open_npz(path: Path, cache: Cache, choice: Choice) -> list[Stack]:
    listing: Listing = {}
    with zipfile.ZipFile(path) as archive:
        for member in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(member) as file:
                if np.lib.format.read_magic(file) == (1, 0):
                    shape, _, dtype = np.lib.format.read_array_header_1_0(file)
                else:
                    shape, _, dtype = np.lib.format.read_array_header_2_0(file)
            listing[member.removesuffix(".npy")] = shape, dtype
    name = choice.array(listing)
    load = partial(cache.get, path, partial(_load_member, path, name))
    return [whole_stack(load, name, listing, choice, matlab=False)]


def _load_member(path: Path, name: str) -> Array:
    with np.load(path, allow_pickle=False) as archive:
        return archive[name]


def whole_stack(
    load: Callable[[], Array], name: str, listing: Listing, choice: Choice, *, matlab: bool
) -> Stack:
    """A stack over an array that can only be read whole."""
    shape, dtype = listing[name]
    if prod(shape) * dtype.itemsize > MAX_LOADED_BYTES:
        raise ValueError(
            f"this format is read whole, up to {MAX_LOADED_BYTES >> 30} GiB, and {name!r} {shape} "
            "is larger: save it as .npy, HDF5 or MATLAB v7.3"
        )
    if (name, shape[1:], dtype, choice.axes) == ("data", (ROW_BYTES,), np.uint8, None):
        return cifar_stack(load, shape[0])
    form = ArrayForm(name, shape, choose_axes(shape, dtype, choice, matlab=matlab), {})
    return array_stack(opening(load), form, dtype.itemsize)


def as_array(frames: Frames, order: str = "nhwc") -> tuple[str, Array]:
    """The name and array that the images came from. Pictures have their axes in `order`."""
    form = frames.notes.array
    if form is None:
        size = dict(zip("nhwc", frames.pixels.shape))
        axes = "".join(letter for letter in order if letter in "hw" or size[letter] > 1)
        form = ArrayForm(None, tuple(size[letter] for letter in axes), axes, {})
    return form.name or _DEFAULT_NAME, in_form(frames.pixels, form)


def write_npy(file: BinaryIO, stacks: list[Frames]) -> None:
    _, array = as_array(stacks[0])
    np.save(file, np.ascontiguousarray(array))


def check_npz(path: Path, name: str) -> None:
    with zipfile.ZipFile(path) as archive:
        if others := [member for member in archive.namelist() if member != f"{name}.npy"]:
            raise ValueError(f"it also holds {others[0]!r}, which would be lost")


def write_npz(file: BinaryIO, stacks: list[Frames]) -> None:
    name, array = as_array(stacks[0])
    with (
        zipfile.ZipFile(file, "w") as archive,
        archive.open(f"{name}.npy", "w", force_zip64=True) as member,
    ):
        np.save(member, array)
