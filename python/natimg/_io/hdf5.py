"""HDF5 files, which MATLAB's v7.3 files are too."""

import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

import h5py
import numpy as np

from natimg._io.arrays import as_array
from natimg._io.axes import array_stack, choose_axes
from natimg._io.image_stack import ArrayForm, Cache, Frames, ImageStack
from natimg._io.read_options import Listing, ReadOptions
from natimg._utils.types import Array

_SPARE_BYTES = 1 << 20  # for a data set's header and attributes
MATLAB_TYPES = {
    "logical": "bool",
    **{name: name for name in ("double", "single")},
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}


def open_hdf5(
    path: Path, cache: Cache, options: ReadOptions, *, matlab: bool = False
) -> list[ImageStack]:
    # MATLAB writes its axes in reverse; users name them as MATLAB shows them.
    turn = slice(None, None, -1 if matlab else 1)
    with h5py.File(path) as file:
        if options.key and isinstance(file.get(options.key), h5py.Dataset):
            datasets = {options.key.lstrip("/"): file[options.key]}
        else:
            datasets = dict(_datasets(file, "", {file}))
        listing: Listing = {
            name: (dataset.shape[turn], _dtype(dataset)) for name, dataset in datasets.items()
        }
        name = options.array(listing)
        linked_files = tuple(other for other in _files_of(datasets[name]) if other != path)
        stated: Any = datasets[name].attrs if options.to_write_back and not matlab else {}
        attributes = {key: stated[key] for key in stated if _is_plain(stated.get_id(key).dtype)}
    shape, dtype = listing[name]
    form = ArrayForm(name, shape, choose_axes(shape, dtype, options, matlab=matlab), attributes)
    stack = array_stack(partial(_opened, path, name, dtype), form, dtype.itemsize, reverse=matlab)
    return [replace(stack, linked_files=linked_files)]


def read_variables(path: Path, *, matlab: bool) -> tuple[Listing, dict[str, list[str]]]:
    """The shape and type of each data set, and those data sets and attributes that list names."""
    turn = slice(None, None, -1 if matlab else 1)
    with h5py.File(path) as file:
        datasets = dict(_datasets(file, "", {file}))
        listing = {name: (each.shape[turn], _dtype(each)) for name, each in datasets.items()}
        lists = {name: names for name, each in datasets.items() if (names := _names(each))}
        for owner, item in {"": file, **datasets}.items():
            for name, value in item.attrs.items():
                if np.ndim(value) == 1 and all(isinstance(each, str | bytes) for each in value):
                    texts = [each if isinstance(each, str) else each.decode() for each in value]
                    lists[f"{owner}.{name}".lstrip(".")] = texts
    return listing, lists


def read_dataset(path: Path, name: str, *, matlab: bool) -> Array:
    with h5py.File(path) as file:
        _files_of(file[name])
        return file[name][()].T if matlab else file[name][()]


def _names(dataset: h5py.Dataset) -> list[str]:
    """From strings, MATLAB's rows of characters, or its cell array of those."""
    if _matlab_class(dataset) == "char" and dataset.ndim == 2:
        return ["".join(map(chr, row)) for row in dataset[()].T]
    if dataset.size != max(dataset.shape):
        return []
    if h5py.check_string_dtype(dataset.dtype):
        return dataset.asstr("utf-8", "replace")[()].ravel().tolist()
    if _matlab_class(dataset) == "cell" and h5py.check_ref_dtype(dataset.dtype):
        cells = [dataset.file[reference] for reference in dataset[()].flat]
        if all(_matlab_class(cell) == "char" for cell in cells):
            return ["".join(_names(cell)) for cell in cells]
    return []


def _matlab_class(item: h5py.HLObject) -> str:
    stated = item.attrs.get("MATLAB_class", "")
    return stated.decode() if isinstance(stated, bytes) else str(stated)


def _datasets(group: h5py.Group, prefix: str, seen: set[Any]) -> Iterator[tuple[str, h5py.Dataset]]:
    """Each data set once, through links too. Names that start with # are MATLAB's own."""
    for name in group:
        item = group.get(name)
        if item is None and isinstance(link := group.get(name, getlink=True), h5py.ExternalLink):
            target = f"{link.path} in {link.filename}"
            raise ValueError(f"{prefix + name!r} is a link to {target}, which is not there")
        if item is None or item in seen or name.startswith("#"):
            continue
        seen.add(item)
        if isinstance(item, h5py.Group):
            yield from _datasets(item, f"{prefix}{name}/", seen)
        elif isinstance(item, h5py.Dataset) and item.shape:
            yield prefix + name, item


def _dtype(dataset: h5py.Dataset) -> np.dtype[Any]:
    """MATLAB stores its logical values, text and objects as whole numbers."""
    kind = _matlab_class(dataset)
    if not kind or dataset.dtype.kind not in "fiub":
        return dataset.dtype
    return np.dtype(MATLAB_TYPES.get(kind, object))


def _files_of(dataset: h5py.Dataset) -> list[Path]:
    home = Path(dataset.file.filename)
    sources = dataset.virtual_sources() if dataset.is_virtual else []
    others = [home.parent / name for name in sorted({s.file_name for s in sources} - {"."})]
    # HDF5 would fill the gap in silence.
    if missing := [other for other in others if not other.exists()]:
        raise ValueError(f"part of {dataset.name!r} is in {missing[0]}, which is not there")
    return [home, *others]


def _is_plain(dtype: np.dtype[Any]) -> bool:
    """Whether its values do not point at other things in the file."""
    return bool(h5py.check_string_dtype(dtype)) or not dtype.hasobject


@contextmanager
def _opened(path: Path, name: str, dtype: np.dtype[Any]) -> Iterator[Any]:
    with h5py.File(path) as file:
        dataset = file[name]
        yield dataset if dataset.dtype == dtype else dataset.astype(dtype)


def check_hdf5(existing: Path, name: str) -> None:
    with h5py.File(existing) as file:
        for group in map(str, reversed(PurePosixPath(name).parents[:-1])):
            is_outside = isinstance(file.get(group, getlink=True), h5py.ExternalLink)
            if is_outside or isinstance(file.get(group), h5py.Dataset):
                raise ValueError(f"it cannot take {name!r}: its {group!r} is no group of its own")
        if isinstance(file.get(name), h5py.Group):
            raise ValueError(f"it has a group {name!r}, which would be lost")


def write_hdf5(file: BinaryIO, stacks: list[Frames], existing: Path | None = None) -> None:
    name, array = as_array(stacks[0])
    form = stacks[0].metadata.array
    with existing.open("rb") if existing else io.BytesIO() as start:
        if not existing:
            h5py.File(start, "w").close()
        start.seek(0)
        shutil.copyfileobj(start, file)
    # HDF5 does not survive a full disk, so take the room first. It gives back what is left over.
    file.write(bytes(array.nbytes + _SPARE_BYTES))
    file.flush()
    with h5py.File(file, "r+") as container:
        if container.get(name, getlink=True):
            del container[name]
        container[name] = array
        container[name].attrs.update(form.attributes if form else {})
