"""The arrays and the lists of names that a .npy, .npz, .mat or HDF5 file holds."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import scipy.io
import scipy.sparse

from natimg._io import arrays, hdf5, matlab
from natimg._io.read_options import Listing, Shape
from natimg._utils.types import Array

SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".hdf")
_NUMERIC = "fiub"


class Variables(NamedTuple):
    shapes: dict[str, Shape]  # of the arrays of numbers
    load: Callable[[str], Array]
    lists: dict[str, list[str]]
    unread: list[str]  # objects, which may be lists of names

    def likeliest(self, names: list[str], hint: re.Pattern[str]) -> str | None:
        """The only one of `names`, or else the only one that is called as `hint` says."""
        hinted = names if len(names) == 1 else [name for name in names if hint.search(name)]
        return hinted[0] if len(hinted) == 1 else None

    def __str__(self) -> str:
        return ", ".join(f"{name!r} {shape}" for name, shape in self.shapes.items()) or "no numbers"


def open_variables(path: Path) -> Variables:
    suffix = path.suffix.lower()
    if suffix == ".npy":
        array = np.lib.format.open_memmap(path, "r")
        return Variables(_numeric({"": (array.shape, array.dtype)}), lambda _: array, {}, [])
    if suffix == ".npz":
        return _of_npz(path)
    if suffix == ".mat" and not h5py.is_hdf5(path):
        return _of_mat(path)
    listing, lists = hdf5.read_variables(path, matlab=suffix == ".mat")
    load = partial(hdf5.read_dataset, path, matlab=suffix == ".mat")
    return Variables(_numeric(listing), load, _trimmed(lists), _objects(listing, lists))


def _numeric(listing: Listing) -> dict[str, Shape]:
    return {name: shape for name, (shape, dtype) in listing.items() if dtype.kind in _NUMERIC}


def _objects(listing: Listing, lists: dict[str, list[str]]) -> list[str]:
    return [name for name, (_, dtype) in listing.items() if dtype.hasobject and name not in lists]


def _trimmed(lists: dict[str, list[str]]) -> dict[str, list[str]]:
    """MATLAB pads the rows of a matrix of characters."""
    return {key: [name.strip(" \0") for name in names] for key, names in lists.items()}


def _of_npz(path: Path) -> Variables:
    listing, load = arrays.list_npz(path), partial(arrays.load_member, path)
    texts = {name: load(name).ravel() for name, (_, dtype) in listing.items() if dtype.kind in "SU"}
    lists = {
        name: (np.char.decode(own, "utf-8", "replace") if own.dtype.kind == "S" else own).tolist()
        for name, own in texts.items()
    }
    return Variables(_numeric(listing), load, _trimmed(lists), _objects(listing, lists))


def _of_mat(path: Path) -> Variables:
    """Fields of a structure are named as in MATLAB, with a dot."""
    listed = [name for name, _, _ in matlab.list_variables(path)]
    stored = scipy.io.loadmat(path, variable_names=listed)
    found = dict(pair for name in listed for pair in _fields(name, stored.get(name)))
    lists = {name: names for name, value in found.items() if (names := _names(value))}
    listing = {name: (value.shape, value.dtype) for name, value in found.items()}
    with path.open("rb") as file:
        n_opaque = len(scipy.io.matlab.varmats_from_mat(file)) - len(listed)
    unread = _objects(listing, lists) + ["string or table, which may hold names"] * (n_opaque > 0)
    return Variables(_numeric(listing), found.__getitem__, _trimmed(lists), unread)


def _fields(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    if scipy.sparse.issparse(value):
        yield name, value.toarray()
    elif not isinstance(value, np.ndarray):
        return
    elif value.dtype.names and not isinstance(value, scipy.io.matlab.MatlabOpaque):
        for field in value.dtype.names:  # of an array of structures, such as dir gives, a list
            own = value[field]
            yield from _fields(f"{name}.{field}", own.item() if own.size == 1 else own)
    else:
        yield name, value


def _names(value: Array) -> list[str]:
    if value.dtype.kind == "U":
        return value.ravel().tolist()
    if value.dtype.kind != "O" or value.size != max(value.shape, default=0):
        return []
    are_texts = all(isinstance(cell, np.ndarray) and cell.dtype.kind == "U" for cell in value.flat)
    return ["".join(cell.ravel()) for cell in value.flat] if are_texts else []
