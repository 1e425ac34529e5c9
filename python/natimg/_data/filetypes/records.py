"""Flat .bin files of square colour images. They have no header to say which data set they are."""

import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from natimg._base.types import Array
from natimg._data.filetypes.axes import array_stack, opening
from natimg._data.filetypes.choice import Ambiguous, Choice
from natimg._data.stack import ArrayForm, Cache, Stack

_RECORDS_TESTED = 200
_LAGS = range(8, 400)  # bytes from a pixel to the one below it, in any likely image


class _Layout(NamedTuple):
    side: int
    axes: str
    n_classes: tuple[int, ...] = ()  # for each byte of label that starts a record
    file_name: str = ""  # a pattern for the names that its makers gave

    @property
    def record_bytes(self) -> int:
        return len(self.n_classes) + 3 * self.side**2


# The last two were written by MATLAB, a column at a time.
_LAYOUTS = {
    "cifar10": _Layout(32, "nchw", n_classes=(10,)),
    "cifar100": _Layout(32, "nchw", n_classes=(20, 100)),
    "tiny": _Layout(32, "ncwh", file_name="tiny"),
    "stl10": _Layout(96, "ncwh", file_name="stl-?10|^(train|test|unlabeled)_x$"),
}


def open_records(path: Path, cache: Cache, choice: Choice) -> list[Stack]:
    size = path.stat().st_size
    fitting = [name for name, layout in _LAYOUTS.items() if size and not size % layout.record_bytes]
    if not fitting:
        raise ValueError(f"its {size:,} bytes are not whole records of {', '.join(_LAYOUTS)}")
    if choice.key in fitting:
        proven = [choice.key]
    else:
        proven = [name for name in fitting if _is_proven(path, _LAYOUTS[name])]
    if len(proven) != 1:
        raise Ambiguous(
            f"its size fits {' and '.join(map(repr, fitting))}, but that is no proof: if it is "
            "such a file, say which with key= or --key, and if not, save it as .npy"
        )
    layout = _LAYOUTS[proven[0]]
    shape = size // layout.record_bytes, 3, layout.side, layout.side
    form = ArrayForm(None, shape, layout.axes, {})
    return [array_stack(opening(partial(_planes, path, layout)), form, 1)]


def _records(path: Path, layout: _Layout) -> Array:
    return np.memmap(path, np.uint8, "r").reshape(-1, layout.record_bytes)


def _planes(path: Path, layout: _Layout) -> Array:
    pixels = _records(path, layout)[:, len(layout.n_classes) :]
    return pixels.reshape(-1, 3, layout.side, layout.side)


def _is_proven(path: Path, layout: _Layout) -> bool:
    """By its labels, where it has any; or else by its name, or by the pictures themselves."""
    if layout.n_classes:
        labels = _records(path, layout)[:_RECORDS_TESTED, : len(layout.n_classes)]
        return bool((labels < layout.n_classes).all())
    if re.search(layout.file_name, path.stem.lower()):
        return True
    return _looks_like_photographs(_planes(path, layout)[:_RECORDS_TESTED].astype(np.int16))


def _looks_like_photographs(planes: Array) -> bool:
    """Whether lines follow at the right distance, and each three planes show one scene."""
    side, values = planes.shape[-1], planes.ravel()[:100_000]
    roughness = {lag: np.abs(values[lag:] - values[:-lag]).mean() for lag in _LAGS}
    if min(roughness, key=roughness.__getitem__) != side or len(planes) < 2:
        return False
    edges = np.diff(planes).reshape(len(planes), 3, -1)
    within_an_image = np.abs(edges[:, 0] - edges[:, 2]).mean()
    between_images = np.abs(edges[1:, 0] - edges[:-1, 2]).mean()
    return bool(within_an_image < between_images / 2)
