"""Flat .bin files of square color images. They have no header to say which data set they are."""

import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from natimg._io.axes import open_array
from natimg._io.image_stack import Cache, ImageStack
from natimg._io.read_options import Ambiguous, ReadOptions
from natimg._utils.types import Array


class _Layout(NamedTuple):
    side: int
    axes: str
    n_classes: tuple[int, ...]  # for each byte of label that starts a record
    file_name: str  # a pattern for the names that its makers gave

    @property
    def record_bytes(self) -> int:
        return len(self.n_classes) + 3 * self.side**2


# The last two were written by MATLAB, a column at a time.
_LAYOUTS = {
    "cifar10": _Layout(32, "nchw", (10,), r"data_batch_\d|test_batch"),
    "cifar100": _Layout(32, "nchw", (20, 100), "train|test"),
    "tiny": _Layout(32, "ncwh", (), "tiny_images"),
    "stl10": _Layout(96, "ncwh", (), "(train|test|unlabeled)_x"),
}


def open_records(path: Path, cache: Cache, options: ReadOptions) -> list[ImageStack]:
    named = (key for key, its in _LAYOUTS.items() if re.fullmatch(its.file_name, path.stem.lower()))
    key = options.key if options.key in _LAYOUTS else next(named, None)
    size = path.stat().st_size
    if all(size % _LAYOUTS[each].record_bytes for each in ([key] if key else _LAYOUTS)):
        raise ValueError(f"its {size:,} bytes are not whole records of {key or 'a known data set'}")
    if key is None:
        raise Ambiguous(f"if it is one of {', '.join(_LAYOUTS)}, say which with key= or --key")
    return open_array(partial(_planes, path, _LAYOUTS[key]), ReadOptions(axes=_LAYOUTS[key].axes))


def _planes(path: Path, layout: _Layout) -> Array:
    records = np.memmap(path, np.uint8, "r").reshape(-1, layout.record_bytes)
    return records[:, len(layout.n_classes) :].reshape(-1, 3, layout.side, layout.side)
