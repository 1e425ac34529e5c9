"""CIFAR's rows of 3,072 bytes, and the pickles in which they come."""

import pickle
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from natimg._io.axes import open_array
from natimg._io.image_stack import Cache, ImageStack
from natimg._io.read_options import ReadOptions
from natimg._utils.types import Array

ROW_BYTES = 3 * 32 * 32


def open_rows(load_rows: Callable[[], Array]) -> list[ImageStack]:
    return open_array(partial(_as_planes, load_rows), ReadOptions(axes="nchw"))


def _as_planes(load_rows: Callable[[], Array]) -> Array:
    return load_rows().reshape(-1, 3, 32, 32)


class _Inert:
    """Stands in for each NumPy object in a pickle, and only keeps what it is given."""

    parts: Any = ()

    def __init__(self, *parts: Any) -> None:
        self.parts = parts

    def __setstate__(self, state: Any) -> None:
        self.parts = (*self.parts, *state)


class _BatchUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("_codecs", "encode"):
            return lambda text, _: str.encode(text, "latin1")
        array_parts = ("_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar")
        if module.partition(".")[0] == "numpy" and name in array_parts:
            return _Inert
        raise pickle.UnpicklingError(f"the pickle asks to run {module}.{name}, which is refused")


def open_batch(path: Path, cache: Cache, options: ReadOptions) -> list[ImageStack]:
    """A CIFAR Python batch. Nothing that the pickle names is imported or called."""
    return open_rows(partial(cache.get, path, partial(_unpickle_rows, path)))


def _unpickle_rows(path: Path) -> Array:
    with path.open("rb") as file:
        batch = _BatchUnpickler(file, encoding="bytes").load()
    array = batch.get(b"data", batch.get("data")) if isinstance(batch, dict) else None
    parts = array.parts if isinstance(array, _Inert) else ()
    content = max((p for p in parts if isinstance(p, bytes | bytearray)), key=len, default=b"")
    shape = len(content) // ROW_BYTES, ROW_BYTES
    if not content or len(content) % ROW_BYTES or shape not in parts:
        raise ValueError("it is not a CIFAR batch: it has no 'data' with 3,072 bytes a row")
    by_column = any(part is True or (isinstance(part, str) and part == "F") for part in parts)
    return np.frombuffer(content, np.uint8).reshape(shape, order="F" if by_column else "C")
