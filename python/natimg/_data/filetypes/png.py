"""PNG files, still or animated. Pillow would drop the low byte of 16-bit colour, so it handles
only what they say about their pixels."""

import io
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from natimg._base.limits import MAX_LOADED_BYTES
from natimg._base.types import Array
from natimg._data.filetypes.choice import Choice
from natimg._data.filetypes.orientation import upright
from natimg._data.filetypes.pillow import decoded_stack, notes_of, open_header, saving_options
from natimg._data.stack import Cache, Frames, Notes, Stack

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER_BYTES = 33  # the signature and the IHDR chunk
_COLOUR_CHUNKS = (b"cHRM", b"cICP", b"gAMA", b"sRGB")
_TEXT_CHUNKS = (b"iTXt", b"tEXt", b"zTXt")
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by the number of bands


def open_png(path: Path, cache: Cache, choice: Choice) -> list[Stack]:
    with path.open("rb") as file:
        chunks = list(_chunks(file, (b"eXIf", *_COLOUR_CHUNKS, *_TEXT_CHUNKS)))
    with open_header(path) as picture:
        # A PNG's own getexif decodes all the pixels, in case that the chunk comes after them.
        if late_exif := dict(chunks).get(b"eXIf"):
            picture.info["exif"] = late_exif
        exif = Image.Image.getexif(picture)
        orientation = exif.get(ExifTags.Base.Orientation)
        notes = Notes()
        if choice.to_write_back:
            # Text can repeat the orientation, which no longer holds.
            kept = _COLOUR_CHUNKS + _TEXT_CHUNKS if orientation in (None, 1) else _COLOUR_CHUNKS
            notes = replace(
                notes_of(picture, exif),
                frame_ms=round(picture.info.get("duration", 0)) or None,
                png_chunks=tuple((kind, data) for kind, data in chunks if kind in kept),
            )
        n_frames = getattr(picture, "n_frames", 1)
        n_stand_ins = int(picture.info.get("default_image", False))  # shown by viewers of stills
        if 4 * n_frames * picture.height * picture.width > MAX_LOADED_BYTES:
            raise ValueError(f"its {n_frames} frames are too many to read whole: save it as TIFF")
    decode = partial(_decode, path, n_frames, n_stand_ins, orientation)
    return [decoded_stack(partial(cache.get, path, decode), notes)]


def _chunks(file: BinaryIO, wanted: tuple[bytes, ...]) -> Iterator[tuple[bytes, bytes]]:
    file.seek(len(SIGNATURE))
    while len(head := file.read(8)) == 8 and head[4:] != b"IEND":
        length, kind = int.from_bytes(head[:4]), head[4:]
        end = file.tell() + length + 4  # past the checksum
        if kind in wanted:
            yield kind, file.read(length)
        file.seek(end)


def _decode(path: Path, n_frames: int, n_stand_ins: int, orientation: int | None) -> Array:
    if n_frames == 1:
        frames = imagecodecs.png_decode(path.read_bytes())[None]
    else:
        frames = imagecodecs.apng_decode(path.read_bytes())[n_stand_ins:]
    return upright(frames.reshape(*frames.shape[:3], -1), orientation)


def write_png(file: BinaryIO, stacks: list[Frames]) -> None:
    ((pixels, bands, notes),) = stacks
    pixels = np.ascontiguousarray(pixels, pixels.dtype.name)
    if len(pixels) == 1:
        content = imagecodecs.png_encode(pixels[0])
    else:
        kind = _COLOUR_TYPES[bands.count]
        frames = pixels[..., 0] if bands.count == 1 else pixels
        content = imagecodecs.apng_encode(frames, photometric=kind, delay=notes.frame_ms)
    file.write(content[:_HEADER_BYTES] + _chunks_for(notes) + content[_HEADER_BYTES:])


def _chunks_for(notes: Notes) -> bytes:
    """What Pillow writes between the header and the pixels, for a picture with these notes."""
    carried = PngImagePlugin.PngInfo()
    for kind, data in notes.png_chunks:
        carried.add(kind, data)
    file = io.BytesIO()
    Image.new("L", (1, 1)).save(file, "PNG", pnginfo=carried, **saving_options(notes))
    content = file.getvalue()
    return content[_HEADER_BYTES : content.rindex(b"IDAT") - 4]
