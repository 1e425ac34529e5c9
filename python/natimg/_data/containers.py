"""Files of arrays: NumPy, MATLAB and HDF5."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

from natimg._base.limits import MAX_LOADED_BYTES
from natimg._base.types import Array
from natimg._data.axes import Ambiguous, array_stack, guess_axes
from natimg._data.benchmarks import cifar_stack
from natimg._data.stack import Cache, Stack

Shape = tuple[int, ...]
Listing = dict[str, tuple[Shape, np.dtype[Any]]]
_MATLAB_TYPES = {
    "logical": "uint8",
    **{name: name for name in ("double", "single")},
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}


@dataclass(frozen=True)
class Choice:
    """What the user has said about the files, and the pixels in the patches that are wanted."""

    key: str | None = None
    axes: str | None = None
    row_length: int | None = None

    def array(self, listing: Listing) -> str:
        usable = [
            name
            for name, (shape, dtype) in listing.items()
            if dtype.kind in "fiub" and len(shape) > 1 and sum(n > 1 for n in shape) > 1
        ]
        if self.key is not None and self.key.lstrip("/") in listing:
            return self.key.lstrip("/")
        if self.key is None and len(usable) == 1:
            return usable[0]
        found = ", ".join(f"{name!r} {listing[name][0]}" for name in usable or listing) or "nothing"
        if not usable:
            raise ValueError(f"it has no numeric array of images; it holds {found}")
        problem = "several arrays" if self.key is None else f"no array {self.key!r}, only"
        raise Ambiguous(f"it holds {problem}: {found}; choose with key= or --key")

    def order(self, shape: Shape, dtype: np.dtype[Any], *, matlab: bool = False) -> str:
        if dtype.kind not in "fiub":
            raise ValueError(f"images must hold real numbers, not {dtype}")
        if self.axes is not None:
            return self.axes
        return guess_axes(shape, matlab=matlab, row_length=self.row_length)


def open_array(array: Array, choice: Choice) -> list[Stack]:
    axes = choice.order(array.shape, array.dtype)
    return [array_stack(lambda: nullcontext(array), array.shape, array.itemsize, axes)]


def open_npy(path: Path, cache: Cache, choice: Choice) -> list[Stack]:
    def mapped() -> Array:
        return np.lib.format.open_memmap(path, "r")

    array = mapped()
    axes = choice.order(array.shape, array.dtype)
    return [array_stack(lambda: nullcontext(mapped()), array.shape, array.itemsize, axes)]


def open_npz(path: Path, cache: Cache, choice: Choice) -> list[Stack]:
    listing: Listing = {}
    with zipfile.ZipFile(path) as archive:
        for member in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(member) as file:
                old = np.lib.format.read_magic(file) == (1, 0)
                read = (
                    np.lib.format.read_array_header_1_0
                    if old
                    else np.lib.format.read_array_header_2_0
                )
                shape, _, dtype = read(file)
            listing[member.removesuffix(".npy")] = shape, dtype

    def load(name: str) -> Array:
        with np.load(path, allow_pickle=False) as archive:
            return archive[name]

    return _open_whole(path, listing, load, cache, choice, matlab=False)


def open_mat(path: Path, cache: Cache, choice: Choice) -> list[Stack]:
    if h5py.is_hdf5(path):
        return open_hdf5(path, cache, choice, matlab=True)
    listing: Listing = {
        name: (shape, np.dtype(_MATLAB_TYPES.get(kind, object)))
        for name, shape, kind in scipy.io.whosmat(path)
    }

    def load(name: str) -> Array:
        # MATLAB may store a double array as bytes; its class is what decides the scale.
        stored = scipy.io.loadmat(path, variable_names=[name])[name]
        return stored.astype(listing[name][1], casting="same_kind", copy=False)

    return _open_whole(path, listing, load, cache, choice, matlab=True)


def _open_whole(
    path: Path,
    listing: Listing,
    load: Callable[[str], Array],
    cache: Cache,
    choice: Choice,
    *,
    matlab: bool,
) -> list[Stack]:
    name = choice.array(listing)
    shape, dtype = listing[name]
    if prod(shape) * dtype.itemsize > MAX_LOADED_BYTES:
        raise ValueError(
            f"this format is read whole, up to {MAX_LOADED_BYTES >> 30} GiB, and {name!r} {shape} "
            "is larger: save it as .npy, HDF5 or MATLAB v7.3"
        )

    def loaded() -> Array:
        return cache.get(path, lambda: load(name))

    if (name, shape[1:], dtype, choice.axes) == ("data", (3072,), np.uint8, None):
        return [cifar_stack(loaded, shape[0])]
    axes = choice.order(shape, dtype, matlab=matlab)
    return [array_stack(lambda: nullcontext(loaded()), shape, dtype.itemsize, axes)]


def open_hdf5(path: Path, cache: Cache, choice: Choice, *, matlab: bool = False) -> list[Stack]:
    # MATLAB writes its axes in reverse; users name them as MATLAB shows them.
    turn = slice(None, None, -1 if matlab else 1)
    listing: Listing = {}

    def note(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape and not name.startswith("#"):
            listing[name] = item.shape[turn], item.dtype

    with h5py.File(path) as file:
        file.visititems(note)
    name = choice.array(listing)
    shape, dtype = listing[name]

    @contextmanager
    def opened() -> Iterator[Any]:
        with h5py.File(path) as file:
            yield file[name]

    axes = choice.order(shape, dtype, matlab=matlab)
    return [array_stack(opened, shape[turn], dtype.itemsize, axes[turn])]
