"""What a file should say of its pixels once they are a whole factor smaller."""

import json
import re
import struct
from dataclasses import replace
from typing import Any

from PIL import ExifTags, Image

from natimg._data.stack import ArrayForm, Frames, Notes

_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION = 33550, 33922, 34264  # GeoTIFF's
# The powers of the factor by which each of their numbers is multiplied.
_GEO_POWERS = {
    _PIXEL_SCALE: (-1, -1, 0),
    _TIE_POINTS: (1, 1, 0, 0, 0, 0),
    _TRANSFORMATION: (-1, -1, 0, 0),
}
_OME_SIZE = re.compile(r'\b(Physical)?Size[XY]="([^"]*)"')
_EXIF_RESOLUTION = ExifTags.Base.XResolution, ExifTags.Base.YResolution
_EXIF_SIDES = ExifTags.Base.ExifImageWidth, ExifTags.Base.ExifImageHeight


def enlarged_notes(frames: Frames, factor: int) -> Notes:
    """The picture keeps its size on paper, under the microscope and on the ground."""
    notes, sides = frames.notes, frames.pixels.shape[1:3]
    return replace(
        notes,
        dpi=notes.dpi and (factor * notes.dpi[0], factor * notes.dpi[1]),
        exif=notes.exif and _exif(notes.exif, factor),
        tiff_options=notes.tiff_options and _tiff_options(notes.tiff_options, sides, factor),
        array=notes.array and _array_form(notes.array, factor),
    )


def _array_form(form: ArrayForm, factor: int) -> ArrayForm:
    growth = {"h": factor, "w": factor, "p": factor**2}
    shape = tuple(length * growth.get(axis, 1) for length, axis in zip(form.shape, form.axes))
    return form._replace(shape=shape)


def _exif(stored: bytes, factor: int) -> bytes:
    exif = Image.Exif()
    exif.load(stored)
    for tags, table in ((_EXIF_RESOLUTION, exif), (_EXIF_SIDES, exif.get_ifd(ExifTags.IFD.Exif))):
        for tag in set(tags) & set(table):
            table[tag] *= factor
    return exif.tobytes()


def _tiff_options(given: dict[str, Any], sides: tuple[int, ...], factor: int) -> dict[str, Any]:
    options = dict(given)
    if "resolution" in options:
        options["resolution"] = tuple(factor * n / d for n, d in options["resolution"])
    if "description" in options:
        text = _description(options["description"].decode(), sides, factor)
        options["description"] = text.encode()
    options["extratags"] = [_tag(tag, given["byteorder"], factor) for tag in options["extratags"]]
    return options


def _tag(tag: tuple[Any, ...], byteorder: str, factor: int) -> tuple[Any, ...]:
    code, dtype, count, value, *rest = tag
    if code not in _GEO_POWERS:
        return tag
    numbers, powers = struct.unpack(f"{byteorder}{count}d", value), _GEO_POWERS[code]
    scaled = [number * factor ** powers[i % len(powers)] for i, number in enumerate(numbers)]
    return code, dtype, count, scaled, *rest


def _description(text: str, sides: tuple[int, ...], factor: int) -> str:
    """OME and tifffile state the picture's size. ImageJ does not."""

    def resized(match: re.Match[str]) -> str:
        size = float(match[2]) / factor if match[1] else int(match[2]) * factor
        return match[0].replace(f'"{match[2]}"', f'"{size}"')

    if text.rstrip().endswith("OME>"):
        return _OME_SIZE.sub(resized, text)
    if not text.startswith('{"shape":'):
        return text
    fields = json.loads(text)
    shape = fields["shape"]
    # The sides are last, or come just before the channels.
    height = -2 if tuple(shape[-2:]) == sides else -3
    shape[height] *= factor
    shape[height + 1] *= factor
    return json.dumps(fields)
