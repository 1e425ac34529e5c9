"""Signs that a set of images would teach a model something other than the scenes in them."""

import hashlib
from typing import Any, NamedTuple

import numpy as np

from natimg._data.image_set import ImageSet, read_images
from natimg._models.sliding_window import cell_weights
from natimg._utils.types import Array
from natimg.analysis._statistics.sources import image_set, in_gray

_BLOCK = 8
_FEWEST_BLOCKS = 8  # along a side, to tell their edges from the scene's
_BLOCKY = 1.15
_CLIPPED_SHARE = 0.1
_BLANK_CONTRAST = 0.05  # of the median image's
_NOISE_CORRELATION, _FEWEST_PIXELS = 0.1, 1024
_SKETCH_SIDE = 12
_COPY_CORRELATION = 0.995
_MOST_COMPARED = 20_000  # images; of more, only exact copies are sought
_ROWS_AT_ONCE = 1000
_MOST_NAMED = 3
_HARMS = {
    "JPEG blocks": "Filters will learn the blocks' edges. Shrink the images by 2, or use others.",
    "clipping": "Filters will learn the sharp rims of flat areas. Crop those away, or use others.",
    "duplicates": "They count twice, and make held-out figures too good. Keep one of each.",
    "blank images": "Gain control raises their noise to full contrast. Leave them out, or rescale "
    "any that only have other units.",
}


class Fault(NamedTuple):
    """One kind of fault, and the numbers of the images that have it. It prints as a warning."""

    kind: str
    images: Array
    message: str

    def __str__(self) -> str:
        return self.message


def check_images(images: Any) -> list[Fault]:
    """Look for JPEG blocks, clipping, duplicates and blank images.

    An image has JPEG blocks if its steps between pixels are 15% larger at every eighth row and
    column than beside them. That needs 64 pixels a side, and misses blocks under fine texture. An
    image is clipped if a tenth of a channel's values are its highest or its lowest. It is a
    duplicate if an earlier one looks the same, at any size, brightness and contrast; among more
    than 20,000 images, only exact copies are found. It is blank if it has under 5% of the median
    contrast, or holds nothing but white noise.

    Parameters
    ----------
    images : what `load_images` takes or returns, or a PatchStream
        All are read. Files are judged in gray, unless they were opened in color.

    Returns
    -------
    list of named tuples
        One for each `kind` of fault that is found, with the numbers of the `images` that have it,
        and a `message` that says why it matters.

    Examples
    --------
    >>> [fault.kind for fault in analysis.check_images([photo, photo[::2, ::2], 0 * photo])]
    ['duplicates', 'blank images']
    """
    opened = image_set(images)
    # Sketches are many times larger than the other measures, so keep none that will not be used.
    sketch_side = _SKETCH_SIDE if len(opened) <= _MOST_COMPARED else 0
    chunks = read_images(opened, np.arange(len(opened)))
    measures = [_measured(chunk, sketch_side) for _, chunk in chunks]
    blockiness, clipped, contrast, digests, sketches = map(np.concatenate, zip(*measures))
    is_blank = contrast <= _BLANK_CONTRAST * np.median(contrast)
    found = {
        "JPEG blocks": (blockiness > _BLOCKY) & ~is_blank,
        "clipping": (clipped > _CLIPPED_SHARE) & ~is_blank,
        "duplicates": _are_copies(digests, sketches) & ~is_blank,
        "blank images": is_blank,
    }
    return [_fault(kind, np.flatnonzero(has), opened) for kind, has in found.items() if has.any()]


def _fault(kind: str, numbers: Array, images: ImageSet) -> Fault:
    def name(number: int) -> str:
        path, frame = images.source(number)
        return f"image {number}" if path is None else path.name + f"[{frame}]" * (frame > 0)

    names = ", ".join(map(name, numbers[:_MOST_NAMED].tolist()))
    if len(numbers) > _MOST_NAMED:
        names += ", ..."
    message = f"{kind}: {len(numbers):,} of {len(images):,} images ({names}). {_HARMS[kind]}"
    return Fault(kind, numbers, message)


def _measured(images: Array, sketch_side: int) -> tuple[Array, ...]:
    """Of (n, height, width, channels), in which NaN is no-data."""
    is_known = np.isfinite(images)
    values = np.ma.MaskedArray(images, ~is_known) if not is_known.all() else images
    ends = (end(axis=(1, 2), keepdims=True) for end in (values.min, values.max))
    clipped = np.max(
        [np.ma.filled((values == end).mean(axis=(1, 2)), 0) for end in ends], axis=(0, 2)
    )
    gray = in_gray(np.ma.filled(values - values.mean(axis=(1, 2), keepdims=True), 0))
    # In some physical units, squares would leave the range of float32.
    peaks = np.maximum(np.abs(gray).max(axis=(1, 2)), np.finfo(np.float32).tiny)
    gray /= peaks[:, None, None]
    digests = np.array([hashlib.sha256(image.tobytes()).digest() for image in images], "S16")
    blockiness = np.minimum(_blockiness(gray), _blockiness(gray.swapaxes(1, 2)))
    contrast = np.where(_is_noise(gray), 0, peaks * gray.std(axis=(1, 2)))
    return blockiness, clipped, contrast, digests, _sketches(gray, sketch_side)


def _sketches(gray: Array, side: int) -> Array:
    """Each image, averaged within side x side cells."""
    sketches = np.zeros((len(gray), side, side), np.float32)
    if side:
        down, across = (cell_weights(length, min(length, side)) for length in gray.shape[1:])
        sketches[:, : len(down), : len(across)] = down @ gray @ across.T
    return sketches


def _blockiness(gray: Array) -> Array:
    """Along the rows. The blocks may start anywhere, as they do in a cropped image."""
    if gray.shape[2] < _FEWEST_BLOCKS * _BLOCK:
        return np.ones(len(gray))
    steps = np.abs(np.diff(gray, axis=2))
    usual = steps.mean(axis=(1, 2), keepdims=True)
    steps = np.minimum(steps, usual)  # or edges would outweigh the blocks
    profile = steps.mean(axis=1) + np.finfo(np.float32).tiny
    ratios = 2 * profile[:, 1:-1] / (profile[:, :-2] + profile[:, 2:]).astype(float)
    by_start = np.array([np.median(ratios[:, first::_BLOCK], axis=1) for first in range(_BLOCK)])
    halfway = np.roll(by_start, _BLOCK // 2, axis=0)  # an enlarged image has steps there too
    return np.max(by_start / np.maximum(halfway, 1), axis=0)


def _is_noise(gray: Array) -> Array:
    """Whether neighboring pixels are nearly independent. The images have lost their means."""
    if gray[0].size < _FEWEST_PIXELS:
        return np.zeros(len(gray), bool)
    products = np.sum(gray[:, 1:] * gray[:, :-1], axis=(1, 2), dtype=float)
    return np.abs(products) <= _NOISE_CORRELATION * np.sum(gray**2, axis=(1, 2), dtype=float)


def _are_copies(digests: Array, sketches: Array) -> Array:
    """Whether each image repeats an earlier one."""
    is_copy = np.ones(len(digests), bool)
    is_copy[np.unique(digests, return_index=True)[1]] = False
    if not sketches.size:
        return is_copy
    # Differences between cells, since many pictures have a light top and a dark bottom.
    detail = np.hstack([np.diff(sketches, axis=axis).reshape(len(sketches), -1) for axis in (1, 2)])
    detail /= np.maximum(np.linalg.norm(detail, axis=1, keepdims=True), np.finfo(np.float32).tiny)
    for first in range(0, len(detail), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        correlations = np.tril(detail[rows] @ detail[: rows.stop].T, first - 1)
        is_copy[rows] |= correlations.max(axis=1) > _COPY_CORRELATION
    return is_copy
