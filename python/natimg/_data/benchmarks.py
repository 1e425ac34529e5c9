"""The formats of particular data sets: van Hateren, CIFAR and the tiny images."""

import pickle
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from natimg._base.types import Array
from natimg._data.axes import Ambiguous, array_stack
from natimg._data.stack import Cache, Stack

_VAN_HATEREN = (1024, 1536)
_RECORD_BYTES = {"cifar10": 3073, "cifar100": 3074, "tiny": 3072}


def open_van_hateren(path: Path) -> list[Stack]:
    expected = 2 * _VAN_HATEREN[0] * _VAN_HATEREN[1]
    if (size := path.stat().st_size) != expected:
        raise ValueError(f"a van Hateren image has {expected:,} bytes, and this has {size:,}")
    return [
        Stack(1, *_VAN_HATEREN, lambda _: np.fromfile(path, ">u2").reshape(1, *_VAN_HATEREN, 1))
    ]


def cifar_stack(rows: Callable[[], Array], count: int, axes: str = "nchw") -> Stack:
    shape = count, 3, 32, 32
    return array_stack(lambda: nullcontext(rows().reshape(shape)), shape, 1, axes)


def open_records(path: Path, key: str | None) -> list[Stack]:
    """A flat binary file, whose size tells which data set it is from."""
    size = path.stat().st_size
    fitting = [name for name, length in _RECORD_BYTES.items() if size and size % length == 0]
    if not fitting:
        raise ValueError(f"its {size:,} bytes are not whole records of CIFAR or the tiny images")
    if key in fitting:
        fitting = [key]
    if len(fitting) > 1:
        raise Ambiguous(f"its size fits {' and '.join(fitting)}: choose with key= or --key")
    length = _RECORD_BYTES[fitting[0]]

    def rows() -> Array:
        return np.memmap(path, np.uint8, "r").reshape(-1, length)[:, -3072:]

    # The tiny images were written by MATLAB, a column at a time.
    return [cifar_stack(rows, size // length, "ncwh" if fitting == ["tiny"] else "nchw")]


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


def open_batch(path: Path, cache: Cache) -> list[Stack]:
    """A CIFAR Python batch. Nothing that the pickle names is imported or called."""

    def load() -> Array:
        with path.open("rb") as file:
            batch = _BatchUnpickler(file, encoding="bytes").load()
        array = batch.get(b"data", batch.get("data")) if isinstance(batch, dict) else None
        parts = array.parts if isinstance(array, _Inert) else ()
        content = max((p for p in parts if isinstance(p, bytes | bytearray)), key=len, default=b"")
        shape = len(content) // 3072, 3072
        if not content or len(content) % 3072 or shape not in parts:
            raise ValueError("it is not a CIFAR batch: it has no 'data' with 3,072 bytes a row")
        by_column = any(part is True or (isinstance(part, str) and part == "F") for part in parts)
        return np.frombuffer(content, np.uint8).reshape(shape, order="F" if by_column else "C")

    return [cifar_stack(lambda: cache.get(path, load), len(cache.get(path, load)))]
