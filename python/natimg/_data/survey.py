"""Reading images once as they are opened, which finds damage and what users should be told."""

import numpy as np

from natimg._data.luminance import to_channels
from natimg._data.narrowing import ROUNDING
from natimg._data.nodata import check_no_marks
from natimg._io.image_stack import ImageStack
from natimg._utils.types import Array

_CHUNK_PIXELS = 1 << 21
_SURVEYED_PIXELS = 1 << 28  # a larger stack is checked only as it is used
_FLAT_SHARE = 0.9
_FEWEST_LEVELS = 1000  # that float32 should leave between the darkest value and the lightest


def chunks(stack: ImageStack, index: Array) -> list[Array]:
    """Pieces of `index` that are small enough to read at once."""
    step = 1 if stack.is_film else max(1, _CHUNK_PIXELS // (stack.height * stack.width))
    return [index[start : start + step] for start in range(0, len(index), step)]


def survey(stack: ImageStack, luminance: str, color: bool) -> tuple[int, int]:
    """How many images are nearly all one extreme value, and how many of those in color are gray."""
    n_flat = n_gray = 0
    whole = stack.count * stack.height * stack.width <= _SURVEYED_PIXELS
    for chunk in chunks(stack, np.arange(stack.count) if whole else np.array([stack.count - 1])):
        pixels = stack.read(chunk)
        images = to_channels(pixels, stack.bands, luminance, stack.bands.n_channels if color else 1)
        check_no_marks(pixels, "state it in the file's no-data tag, or give a masked array")
        n_flat += _count_flat(images)
        if color:
            n_gray += int((images[..., 1:] == images[..., :-1]).all(axis=(1, 2, 3)).sum())
        if pixels.dtype.kind == "f" and pixels.itemsize > 4 and np.ma.count(pixels):
            _check_precision(pixels[..., : stack.bands.n_colors])
    return n_flat, n_gray


def _count_flat(images: Array) -> int:
    rows = images.reshape(len(images), -1)
    ends = rows.min(axis=1, keepdims=True), rows.max(axis=1, keepdims=True)
    at_end = np.maximum(*(np.count_nonzero(rows == end, axis=1) for end in ends))
    return int(np.count_nonzero(at_end >= _FLAT_SHARE * rows.shape[1]))


def _check_precision(values: Array) -> None:
    low, high = float(values.min()), float(values.max())
    size, single = max(-low, high), np.finfo(np.float32)
    finest_step = max(size * float(single.eps), float(single.tiny))
    if ROUNDING * size < high - low < _FEWEST_LEVELS * finest_step:
        raise ValueError(
            f"it varies by only {high - low:g} around {low:g}, which float32 cannot follow: "
            "subtract the offset, or change the units"
        )
