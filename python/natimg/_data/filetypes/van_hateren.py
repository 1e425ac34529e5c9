"""Van Hateren's .iml and .imc files."""

from functools import partial
from pathlib import Path

import numpy as np

from natimg._base.types import Array
from natimg._data.bands import Bands
from natimg._data.filetypes.choice import Choice
from natimg._data.stack import Cache, Stack

SUFFIXES = (".iml", ".imc")
_HEIGHT, _WIDTH = 1024, 1536
_BORDER = 2  # columns at each side, which are not picture


def open_van_hateren(path: Path, cache: Cache, choice: Choice) -> list[Stack]:
    expected = 2 * _HEIGHT * _WIDTH
    if (size := path.stat().st_size) != expected:
        raise ValueError(f"a van Hateren image has {expected:,} bytes, and this has {size:,}")
    read = partial(_read, path, _BORDER)
    return [Stack(1, _HEIGHT, _WIDTH - 2 * _BORDER, Bands.usual(1), read)]


def _read(path: Path, border: int, index: Array) -> Array:
    pixels = np.fromfile(path, ">u2").reshape(1, _HEIGHT, _WIDTH, 1)
    return pixels[:, :, border : _WIDTH - border]
