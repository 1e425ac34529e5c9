"""Reading images once as they are opened, which finds damage and what users should be told."""

from dataclasses import dataclass, field

import numpy as np

from natimg._base.types import Array
from natimg._data.nodata import check_no_marks, to_images
from natimg._data.stack import Stack

_CHUNK_PIXELS = 1 << 21
_SURVEYED_PIXELS = 1 << 28  # a larger stack is checked only as it is used
_FLAT_SHARE = 0.9
_FEWEST_LEVELS = 1000  # that float32 should leave between the darkest value and the lightest


@dataclass
class Survey:
    n_flat: int = 0  # images that are nearly all one extreme value
    n_grey: int = 0  # images with no colour, if they are read in colour
    remarks: dict[str, str] = field(default_factory=dict)  # by their topic


def chunks(stack: Stack, index: Array) -> list[Array]:
    """Pieces of `index` that are small enough to read at once."""
    step = 1 if stack.is_film else max(1, _CHUNK_PIXELS // (stack.height * stack.width))
    return [index[start : start + step] for start in range(0, len(index), step)]


def survey(stack: Stack, luminance: str, color: bool) -> Survey:
    found = Survey()
    if (further := stack.bands.further) and not color:
        found.remarks["bands"] = (
            f"has {len(further)} band(s) beyond its colours, which are left out: to read each "
            "band as an image, pass axes='hwn' or --axes hwn; to keep them together, read it in "
            "colour"
        )
    whole = stack.count * stack.height * stack.width <= _SURVEYED_PIXELS
    for chunk in chunks(stack, np.arange(stack.count) if whole else np.array([stack.count - 1])):
        pixels = stack.read(chunk)
        images = to_images(pixels, stack.bands, luminance, stack.bands.n_channels if color else 1)
        check_no_marks(pixels, "state it in the file's no-data tag, or give a masked array")
        found.n_flat += _count_flat(images)
        if color:
            found.n_grey += int((images[..., 1:] == images[..., :-1]).all(axis=(1, 2, 3)).sum())
        if pixels.dtype.kind == "f" and pixels.itemsize > 4 and np.ma.count(pixels):
            found.remarks |= _remarks_on(pixels[..., : stack.bands.n_colours])
    return found


def _count_flat(images: Array) -> int:
    rows = images.reshape(len(images), -1)
    ends = rows.min(axis=1, keepdims=True), rows.max(axis=1, keepdims=True)
    at_end = np.maximum(*(np.count_nonzero(rows == end, axis=1) for end in ends))
    return int(np.count_nonzero(at_end >= _FLAT_SHARE * rows.shape[1]))


def _remarks_on(values: Array) -> dict[str, str]:
    low, high = float(values.min()), float(values.max())
    single = np.finfo(np.float32)
    finest_step = max(max(-low, high) * float(single.eps), float(single.tiny))
    if 0 < high - low < _FEWEST_LEVELS * finest_step:
        return {
            "precision": f"varies by only {high - low:g} around {low:g}, which float32 cannot "
            "follow: subtract the offset, or change the units"
        }
    return {}
