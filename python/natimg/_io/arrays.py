"""NumPy's files, and what the other files of arrays share with them."""

import zipfile
from collections.abc import Callable
from functools import partial
from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np

from natimg._io.axes import in_form, open_array
from natimg._io.cifar import ROW_BYTES, open_rows
from natimg._io.image_stack import ArrayForm, Cache, Frames, ImageStack
from natimg._io.read_options import Listing, ReadOptions
from natimg._utils.limits import MAX_LOADED_BYTES
from natimg._utils.types import Array

_DEFAULT_NAME = "image"


def open_npy(path: Path, cache: Cache, options: ReadOptions) -> list[ImageStack]:
    return open_array(partial(np.lib.format.open_memmap, path, "r"), options)


def list_npz(path: Path) -> Listing:
    listing: Listing = {}
    with zipfile.ZipFile(path) as archive:
        for member in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(member) as file:
                if np.lib.format.read_magic(file) == (1, 0):
                    shape, _, dtype = np.lib.format.read_array_header_1_0(file)
                else:
                    shape, _, dtype = np.lib.format.read_array_header_2_0(file)
            listing[member.removesuffix(".npy")] = shape, dtype
    return listing


def open_npz(path: Path, cache: Cache, options: ReadOptions) -> list[ImageStack]:
    listing = list_npz(path)
    name = options.array(listing)
    load = partial(cache.get, path, partial(load_member, path, name))
    return open_whole(load, name, listing, options, matlab=False)


def load_member(path: Path, name: str) -> Array:
    with np.load(path, allow_pickle=False) as archive:
        return archive[name]


def open_whole(
    load: Callable[[], Array], name: str, listing: Listing, options: ReadOptions, *, matlab: bool
) -> list[ImageStack]:
    """An array that can only be read whole."""
    shape, dtype = listing[name]
    if prod(shape) * dtype.itemsize > MAX_LOADED_BYTES:
        raise ValueError(
            f"this format is read whole, up to {MAX_LOADED_BYTES >> 30} GiB, and {name!r} {shape} "
            "is larger: save it as .npy, HDF5 or MATLAB v7.3"
        )
    is_cifar = name == "data" and listing.keys() & {"labels", "fine_labels"}
    if is_cifar and (shape[1:], dtype, options.axes) == ((ROW_BYTES,), np.uint8, None):
        return open_rows(load)
    return open_array(load, options, name, matlab=matlab)


def as_array(frames: Frames, order: str = "nhwc") -> tuple[str, Array]:
    """The name and array that the images came from. Pictures have their axes in `order`."""
    form = frames.metadata.array
    if form is None:
        size = dict(zip("nhwc", frames.pixels.shape))
        axes = "".join(letter for letter in order if letter in "hw" or size[letter] > 1)
        form = ArrayForm(None, tuple(size[letter] for letter in axes), axes, {})
    return form.name or _DEFAULT_NAME, in_form(frames.pixels, form)


def write_npy(file: BinaryIO, stacks: list[Frames]) -> None:
    np.save(file, np.ascontiguousarray(as_array(stacks[0])[1]))


def check_npz(existing: Path, name: str) -> None:
    zipfile.ZipFile(existing).close()


def write_npz(file: BinaryIO, stacks: list[Frames], existing: Path | None = None) -> None:
    name, array = as_array(stacks[0])
    with zipfile.ZipFile(file, "w") as archive:
        with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
            np.save(member, array)
        if existing:
            with zipfile.ZipFile(existing) as old:
                for info in (info for info in old.infolist() if info.filename != f"{name}.npy"):
                    archive.writestr(info, old.read(info))
