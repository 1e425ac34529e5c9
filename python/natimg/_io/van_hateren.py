"""Van Hateren's .iml and .imc files."""

from functools import partial
from pathlib import Path

import numpy as np

from natimg._io.bands import Bands
from natimg._io.image_stack import Cache, ImageStack
from natimg._io.read_options import ReadOptions
from natimg._utils.types import Array

SUFFIXES = (".iml", ".imc")
_HEIGHT, _WIDTH = 1024, 1536
_BORDER = 2  # columns at each side, which are not picture


def open_van_hateren(path: Path, cache: Cache, options: ReadOptions) -> list[ImageStack]:
    expected = 2 * _HEIGHT * _WIDTH
    if (size := path.stat().st_size) != expected:
        raise ValueError(f"a van Hateren image has {expected:,} bytes, and this has {size:,}")
    read = partial(_read, path, _BORDER)
    return [ImageStack(1, _HEIGHT, _WIDTH - 2 * _BORDER, Bands.usual(1), read)]


def _read(path: Path, border: int, index: Array) -> Array:
    pixels = np.fromfile(path, ">u2").reshape(1, _HEIGHT, _WIDTH, 1)
    return pixels[:, :, border : _WIDTH - border]
