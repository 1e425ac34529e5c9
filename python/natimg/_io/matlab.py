"""MATLAB's .mat files."""

import re
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np
import scipy.io
import scipy.sparse

from natimg._io.arrays import as_array, open_whole
from natimg._io.hdf5 import MATLAB_TYPES, open_hdf5
from natimg._io.image_stack import Cache, Frames, ImageStack
from natimg._io.read_options import Listing, ReadOptions
from natimg._utils.types import Array

_HEADER_BYTES = 128
_PLAIN_V5 = bytes(8) + b"\0\1IM"  # ends a header: no offset of objects, the version, the byte order


def open_mat(path: Path, cache: Cache, options: ReadOptions) -> list[ImageStack]:
    if h5py.is_hdf5(path):
        return open_hdf5(path, cache, options, matlab=True)
    listing: Listing = {
        name: (shape, np.dtype(MATLAB_TYPES.get(kind, object)))
        for name, shape, kind in list_variables(path)
    }
    name = options.array(listing)
    load = partial(cache.get, path, partial(_load, path, name, listing[name][1]))
    return open_whole(load, name, listing, options, matlab=True)


def list_variables(path: Path) -> list[tuple[str, tuple[int, ...], str]]:
    try:
        return scipy.io.whosmat(path)
    except TypeError:
        pass  # SciPy cannot list a string, table or other object: take them one at a time
    found = []
    with path.open("rb") as file:
        for _, variable in scipy.io.matlab.varmats_from_mat(file):
            with suppress(TypeError):
                found += scipy.io.whosmat(variable)
    return found


def _load(path: Path, name: str, dtype: np.dtype[Any]) -> Array:
    stored = scipy.io.loadmat(path, variable_names=[name])[name]
    if scipy.sparse.issparse(stored):
        stored = stored.toarray()
    if stored.dtype.kind == "c":
        raise ValueError(f"images must hold real numbers, not {stored.dtype}")
    # MATLAB may store a double array as bytes; its class is what decides the scale.
    return stored.astype(dtype, copy=False)


def check_mat(existing: Path, name: str) -> None:
    with existing.open("rb") as file:
        if not file.read(_HEADER_BYTES).replace(b" ", b"\0").endswith(_PLAIN_V5):
            raise ValueError("it is not of v5 to v7, or holds objects, which would be lost")


def write_mat(file: BinaryIO, stacks: list[Frames], existing: Path | None = None) -> None:
    """The other variables are copied as bytes, since SciPy would change some kinds."""
    name, array = as_array(stacks[0], "hwcn")
    variable = re.sub(r"^(?![a-zA-Z])", "x", re.sub(r"\W", "_", name, flags=re.ASCII))
    if variable != name:
        warnings.warn(f"MATLAB has no name like {name!r}: it is saved as {variable}", stacklevel=2)
    scipy.io.savemat(file, {variable: array})
    if existing:
        with existing.open("rb") as old:
            for other, content in scipy.io.matlab.varmats_from_mat(old):
                if other != variable:
                    file.write(content.getvalue()[_HEADER_BYTES:])
