"""PBM, PGM, PPM and PAM files, each of which may hold several images, one after another."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from math import ceil
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from netpbmfile import NetpbmFile

from natimg._io.bands import Bands
from natimg._io.image_stack import Cache, Frames, ImageStack
from natimg._io.read_options import ReadOptions
from natimg._utils.types import Array

SIGNATURE = re.compile(rb"P[1-7]\s")
_COMMENT = re.compile(rb"#[^\r\n]*")
_IN_TEXT = ("P1", "P2", "P3")
_IN_BITS = ("P1", "P4")
_NEAR = 4096  # bytes; the longest header that netpbmfile reads


class _Place(NamedTuple):
    header: bytes
    start: int
    n_bytes: int


def open_netpbm(path: Path, cache: Cache, options: ReadOptions) -> list[ImageStack]:
    with path.open("rb") as file:
        images = list(_images(file))
    stacks = []
    for (height, width, bands), run in groupby(images, lambda image: image[0]):
        places = [place for _, place in run]
        read = partial(_read, path, places, (height, width, bands.count))
        stacks.append(ImageStack(len(places), height, width, bands, read))
    return stacks


def _images(file: BinaryIO) -> Iterator[tuple[tuple[int, int, Bands], _Place]]:
    """netpbmfile reads one header, so walk from each to the next."""
    size, offset = file.seek(0, io.SEEK_END), 0
    while True:
        file.seek(offset)
        ahead = file.read(_NEAR).lstrip()
        if not ahead:
            return
        if not SIGNATURE.match(ahead):
            raise ValueError(f"it has {size - offset:,} more bytes than its header accounts for")
        # netpbmfile reads a comment on past a carriage return, and stops at a blank line after one.
        bare = _COMMENT.sub(lambda comment: b"\n" * len(comment[0]), ahead)
        try:
            image = NetpbmFile(io.BytesIO(bare))
        except ValueError as error:
            raise ValueError("its header does not give a size and a maximum value") from error
        header = bare[: image.dataoffset]
        start = file.tell() - len(ahead) + len(header)
        pixel_bytes = 1 / 8 if image.magicnumber in _IN_BITS else image.depth * image.dtype.itemsize
        row_bytes = ceil(image.width * pixel_bytes)
        n_bytes = size - start if image.magicnumber in _IN_TEXT else image.height * row_bytes
        # A header that was written as text on Windows ends in two bytes, where one belongs.
        line_end = ahead[len(header) - 1 : len(header) + 1]
        if line_end == b"\r\n" and start + n_bytes < size:
            start += 1
        if start + n_bytes > size:
            raise ValueError("it is cut short")
        bands = Bands.usual(image.depth, image.maxval)
        if image.magicnumber in _IN_BITS:
            bands = replace(bands, colors="negative")
        elif image.tupltype.startswith("CMYK"):
            bands = replace(bands, colors="cmyk")
        if image.tupltype.endswith("_ALPHA"):
            bands = replace(bands, alpha=image.depth - 1)
        yield (image.height, image.width, bands), _Place(header, start, n_bytes)
        offset = start + n_bytes


def _read(path: Path, places: list[_Place], shape: tuple[int, ...], index: Array) -> Array:
    images = []
    with path.open("rb") as file:
        for place in (places[number] for number in index):
            file.seek(place.start)
            body = file.read(place.n_bytes)
            image = NetpbmFile(io.BytesIO(place.header + body))
            if image.magicnumber in _IN_TEXT:
                _check_text(body, image)
            images.append(image.asarray().reshape(shape))
    return np.stack(images)


def _check_text(body: bytes, image: NetpbmFile) -> None:
    """netpbmfile passes over values that it does not expect, which would shear the picture."""
    text = _COMMENT.sub(b"", body)
    # Bits need no spaces between them.
    words = re.findall(rb"\S", text) if image.magicnumber in _IN_BITS else text.split()
    n_values = image.height * image.width * image.depth
    for word in words[:n_values]:
        if not word.isdigit() or int(word) > image.maxval:
            shown = word.decode(errors="replace")
            raise ValueError(f"it holds {shown!r:.32}, not a whole number from 0 to {image.maxval}")
    n_found = sum(word.isdigit() for word in words)
    if n_found != n_values:
        raise ValueError(f"it holds {n_found:,} values, and its header calls for {n_values:,}")


def write_netpbm(file: BinaryIO, stacks: list[Frames]) -> None:
    for pixels, bands, _ in stacks:
        maximum = int(bands.white(pixels.dtype))
        kind: Any = {1: "P5", 3: "P6"}.get(bands.count, "P7")
        tuple_type = "RGB" if bands.colors == "rgb" else "GRAYSCALE"
        tuple_type += "" if bands.alpha is None else "_ALPHA"
        for image in pixels[..., 0] if bands.count == 1 else pixels:
            one = NetpbmFile.fromdata(image, magicnumber=kind, maxval=maximum, tupltype=tuple_type)
            one.write(file)
