"""JPEG and BMP files, and the headers of all that Pillow opens."""

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image

from natimg._base.limits import check_image_size
from natimg._base.types import Array
from natimg._data.bands import Bands
from natimg._data.filetypes.choice import Choice
from natimg._data.filetypes.orientation import upright, upright_pair
from natimg._data.stack import Cache, Frames, Notes, Stack, select

_JPEG_QUALITY = 95
_KEPT_MODES = ("L", "LA", "RGB", "RGBA", "CMYK", "F", "I;16", "I;16B")
_pillow_limit = threading.Lock()


def open_header(path: Path) -> Image.Image:
    """A picture that is not yet decoded. Our limit on its size stands in for Pillow's lower one."""
    with _pillow_limit:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            picture = Image.open(path)
        finally:
            Image.MAX_IMAGE_PIXELS = limit
    try:
        check_image_size(picture.height, picture.width)
    except ValueError:
        picture.close()
        raise
    return picture


def open_with_pillow(path: Path, cache: Cache, choice: Choice) -> list[Stack]:
    with open_header(path) as picture:
        exif = picture.getexif()
        orientation = exif.get(ExifTags.Base.Orientation)
        notes = notes_of(picture, exif) if choice.to_write_back else Notes()
        bands = Bands(4, "cmyk") if picture.mode == "CMYK" else None
    load = partial(cache.get, path, partial(_decode, path, orientation))
    return [decoded_stack(load, notes, bands)]


def _decode(path: Path, orientation: int | None) -> Array:
    with open_header(path) as picture:
        if picture.mode in _KEPT_MODES:
            pixels = np.asarray(picture)
        else:
            pixels = np.asarray(picture.convert("L" if picture.mode == "1" else "RGB"))
    return upright(np.atleast_3d(pixels)[None], orientation)


def decoded_stack(load: Callable[[], Array], notes: Notes, bands: Bands | None = None) -> Stack:
    count, height, width, n_bands = load().shape
    return Stack(
        count, height, width, bands or Bands.of_picture(n_bands), partial(select, load), notes
    )


def notes_of(picture: Image.Image, exif: Image.Exif) -> Notes:
    """The pixels are turned upright, so the orientation is taken out of `exif`."""
    orientation = exif.pop(ExifTags.Base.Orientation, None)
    across, down = map(float, picture.info.get("dpi", (0, 0)))
    return Notes(
        profile=picture.info.get("icc_profile"),
        dpi=upright_pair((across, down), orientation) if across > 0 and down > 0 else None,
        exif=exif.tobytes() if exif else None,
    )


def saving_options(notes: Notes) -> dict[str, Any]:
    options = {"icc_profile": notes.profile, "dpi": notes.dpi, "exif": notes.exif}
    return {name: value for name, value in options.items() if value}


def write_jpeg(file: BinaryIO, stacks: list[Frames]) -> None:
    (frames,) = stacks
    _as_picture(frames).save(file, "JPEG", quality=_JPEG_QUALITY, **saving_options(frames.notes))


def write_bmp(file: BinaryIO, stacks: list[Frames]) -> None:
    (frames,) = stacks
    _as_picture(frames).save(file, "BMP", **saving_options(frames.notes))


def _as_picture(frames: Frames) -> Image.Image:
    _, height, width, _ = frames.pixels.shape
    mode = {"grey": "L", "rgb": "RGB", "cmyk": "CMYK"}[frames.bands.colours]
    return Image.frombytes(mode, (width, height), frames.pixels.tobytes())
