"""Cropping and resizing the images once, since every layer of every model reads them again."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from natimg._data.experiment.matching import Recording
from natimg._data.experiment.shown_images import load_in_color
from natimg._data.image_set import ImageSet
from natimg._data.loading import load_images
from natimg._utils.array_file import start_array
from natimg._utils.limits import check_disk
from natimg._utils.types import Array
from natimg.neural._stimuli import Framing, Preparation, white_of

_IMAGES_AT_ONCE = 64
_SMALLER = ": make the images smaller with size= or --size"


class Prepared(NamedTuple):
    images: ImageSet
    preparation: Preparation  # of the first image
    black: float
    white: float
    notes: list[str]  # what was done, in sentences


def prepare(
    images: ImageSet, recording: Recording, framing: Framing, scratch: Path, verbose: bool
) -> Prepared:
    """They are kept in a file in `scratch`, so that their number does not bear on memory."""
    first = np.atleast_3d(images[recording.numbers[0]])
    preparation = framing.preparation(first.shape[:2])
    shape = (len(recording.numbers), *preparation.size, first.shape[2])
    path, sizes = scratch / "framed.npy", set()
    check_disk(path, 8 * np.prod(shape, dtype=float), _SMALLER)
    low, high, is_gray = np.inf, -np.inf, True

    def framed() -> Iterator[Array]:
        nonlocal low, high, is_gray
        pairs = zip(recording.numbers, recording.image_names)
        for number, name in tqdm(pairs, "reading", shape[0], disable=not verbose, unit=" images"):
            image = np.atleast_3d(np.ma.filled(images[number], np.nan))
            sizes.add(image.shape[:2])
            image = _framed(image, name, framing, preparation)
            low, high = min(low, float(image.min())), max(high, float(image.max()))
            is_gray = is_gray and not np.ptp(image, axis=2).any()
            yield image

    _save(path, shape, framed())
    notes = [f"The images were {preparation}, in {'gray' if is_gray else 'color'}."]
    if len(sizes) > 1:
        notes.append(f"That is for the first. They came in {len(sizes)} sizes, and all end as one.")
    scale = white_of(low, high)
    if scale > 1:
        notes.append(f"Their values ran from {low:.4g} to {high:.4g}, and were divided by {scale}.")
    if scale > 1 or (is_gray and shape[3] > 1):
        path = _rescaled(path, 1 if is_gray else shape[3], scale)
    low, high = low / scale, high / scale
    if low < 0 or high > 1:
        notes.append(f"Their values run from {low:.4g} to {high:.4g}, and were used as they are.")
    black, white = (0, 1) if low >= 0 and high <= 1 else (low, high)
    stored = load_images(path, axes="nhwc") if is_gray else load_in_color(path, None, "nhwc")
    return Prepared(stored, preparation, black, white, notes)


def _framed(image: Array, name: str, framing: Framing, first: Preparation) -> Array:
    if not np.isfinite(image).all():
        raise ValueError(f"{name} holds NaN or infinite values")
    own = framing.preparation(image.shape[:2])
    if own.size != first.size:
        raise ValueError(
            f"{name} would be {own}, and the first image {first}: give them one size with --crop "
            "or --size HEIGHT WIDTH (crop= or size=)"
        )
    return own.apply(image)


def _save(path: Path, shape: tuple[int, ...], parts: Iterable[Array]) -> None:
    with path.open("wb") as file:
        start_array(file, shape, np.dtype(np.float32))
        file.writelines(part.astype(np.float32).tobytes() for part in parts)


def _rescaled(path: Path, n_channels: int, scale: float) -> Path:
    shape, result = np.load(path, "r").shape, path.with_stem("rescaled")
    parts = (
        np.load(path, "r")[first : first + _IMAGES_AT_ONCE, ..., :n_channels] / scale
        for first in range(0, shape[0], _IMAGES_AT_ONCE)
    )
    _save(result, (*shape[:3], n_channels), parts)
    path.unlink()
    return result
