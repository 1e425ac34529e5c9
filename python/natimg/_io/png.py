"""PNG files, still or animated. Pillow would drop the low byte of 16-bit color, so it handles
only what they say about their pixels."""

import io
import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from natimg._io import pillow
from natimg._io.image_stack import Cache, Frames, ImageMetadata, ImageStack
from natimg._io.orientation import upright
from natimg._io.read_options import ReadOptions
from natimg._utils.types import Array

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOR_CHUNKS = (b"cHRM", b"cICP", b"gAMA", b"sRGB")
_TEXT_CHUNKS = (b"iTXt", b"tEXt", b"zTXt")
# Text that identifies the source, or holds a preview of it.
_SOURCE = re.compile(rb"^Raw profile type (exif|APP1|xmp|8bim)|^Thumb::|xmp(MM|GImg):")
_FRAME_CONTROL = struct.Struct(">20sHH2s")  # its place, its delay as a fraction, and its blending
_COLOR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by the number of bands


def open_png(path: Path, cache: Cache, options: ReadOptions) -> list[ImageStack]:
    with path.open("rb") as file:
        chunks = list(_chunks(file, skipped=(b"IDAT", b"fdAT")))
    with pillow.open_header(path) as picture:
        # A PNG's own getexif decodes all the pixels, in case that the chunk comes after them.
        if late_exif := dict(chunks).get(b"eXIf"):
            picture.info["exif"] = late_exif
        exif = Image.Image.getexif(picture)
        orientation = exif.get(ExifTags.Base.Orientation)
        metadata = ImageMetadata()
        if options.to_write_back:
            # Text can repeat the orientation, which no longer holds.
            kinds = _COLOR_CHUNKS + _TEXT_CHUNKS if orientation in (None, 1) else _COLOR_CHUNKS
            kept = [(k, data) for k, data in chunks if k in kinds and not _SOURCE.search(data)]
            controls = [_FRAME_CONTROL.unpack(data) for kind, data in chunks if kind == b"fcTL"]
            metadata = replace(
                pillow.metadata_of(picture, exif),
                delays_ms=tuple(1000 * top / (bottom or 100) for _, top, bottom, _ in controls),
                n_plays=picture.info.get("loop", 0),
                png_chunks=tuple(kept),
            )
        n_frames = getattr(picture, "n_frames", 1)
        n_stand_ins = int(picture.info.get("default_image", False))  # shown by viewers of stills
    decode = partial(_decode, path, n_frames, n_stand_ins, orientation)
    return [pillow.decoded_stack(partial(cache.get, path, decode), metadata)]


def _chunks(file: BinaryIO, skipped: tuple[bytes, ...] = ()) -> Iterator[tuple[bytes, bytes]]:
    """The kind and the data of each, up to the one that ends the file."""
    file.seek(len(SIGNATURE))
    while len(head := file.read(8)) == 8 and head[4:] != b"IEND":
        length, kind = int.from_bytes(head[:4]), head[4:]
        end = file.tell() + length + 4  # past the checksum
        if kind not in skipped:
            yield kind, file.read(length)
        file.seek(end)


def _decode(path: Path, n_frames: int, n_stand_ins: int, orientation: int | None) -> Array:
    if n_frames == 1:
        frames = imagecodecs.png_decode(path.read_bytes())[None]
    else:
        frames = imagecodecs.apng_decode(path.read_bytes())[n_stand_ins:]
    return upright(frames.reshape(*frames.shape[:3], -1), orientation)


def write_png(file: BinaryIO, stacks: list[Frames]) -> None:
    ((pixels, bands, metadata),) = stacks
    pixels = np.ascontiguousarray(pixels, pixels.dtype.name)
    if len(pixels) == 1:
        content = imagecodecs.png_encode(pixels[0])
    else:
        frames = pixels[..., 0] if bands.count == 1 else pixels
        content = imagecodecs.apng_encode(frames, photometric=_COLOR_TYPES[bands.count])
    header, *body = _chunks(io.BytesIO(content))
    # Pillow encodes the profile, the resolution and EXIF, around a pixel that we leave out.
    sample = PngImagePlugin.getchunks(Image.new("L", (1, 1)), **pillow.saving_options(metadata))
    described = [(kind, data) for kind, data, _ in sample if kind in (b"iCCP", b"pHYs", b"eXIf")]
    delays = iter(metadata.delays_ms)
    file.write(SIGNATURE)
    for kind, data in [header, *described, *metadata.png_chunks, *body, (b"IEND", b"")]:
        # The encoder gives all frames one delay, and plays them forever.
        if kind == b"acTL":
            data = struct.pack(">II", len(pixels), metadata.n_plays)
        elif kind == b"fcTL":
            place, _, _, blending = _FRAME_CONTROL.unpack(data)
            seconds = next(delays, pillow.USUAL_DELAY_MS) / 1000
            delay = Fraction(seconds).limit_denominator(int(0xFFFF / max(1, seconds)))
            data = _FRAME_CONTROL.pack(place, delay.numerator, delay.denominator, blending)
        PngImagePlugin.putchunk(file, kind, data)
