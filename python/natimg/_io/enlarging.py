"""What a file should say of its pixels once they are a whole factor smaller."""

import json
import re
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from natimg._io import ome
from natimg._io.image_stack import ArrayForm, Frames, ImageMetadata
from natimg._utils.types import Array

_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION, _GEO_KEYS, _RPC = 33550, 33922, 34264, 34735, 50844
_PIXEL_IS_POINT = 1025, 0, 1, 2  # an entry among GeoTIFF's keys
_RPC_OFFSETS, _RPC_SCALES = slice(2, 4), slice(7, 9)  # of lines and samples
_IMAGEJ_ORIGIN = re.compile(rb"^([xy]origin)=(\S+)", re.MULTILINE)  # in pixels
_IMAGEJ_DRAWINGS = "ROI", "Overlays"  # also in pixels, but in a binary format of its own
_EXIF_RESOLUTION = ExifTags.Base.XResolution, ExifTags.Base.YResolution
_EXIF_SIDES = ExifTags.Base.ExifImageWidth, ExifTags.Base.ExifImageHeight


def enlarged_metadata(frames: Frames, factor: int) -> ImageMetadata:
    """The picture keeps its size on paper, under the microscope and on the ground."""
    metadata, sides = frames.metadata, frames.pixels.shape[1:3]
    imagej = metadata.imagej or {}
    return replace(
        metadata,
        dpi=metadata.dpi and (factor * metadata.dpi[0], factor * metadata.dpi[1]),
        exif=metadata.exif and _exif(metadata.exif, factor),
        tiff_options=metadata.tiff_options and _tiff_options(metadata.tiff_options, sides, factor),
        imagej={kind: value for kind, value in imagej.items() if kind not in _IMAGEJ_DRAWINGS},
        array=metadata.array and _array_form(metadata.array, factor),
    )


def _array_form(form: ArrayForm, factor: int) -> ArrayForm:
    growth = {"h": factor, "w": factor, "p": factor**2}
    shape = tuple(length * growth.get(axis, 1) for length, axis in zip(form.shape, form.axes))
    attributes = dict(form.attributes)
    if "element_size_um" in attributes:
        sizes = np.ravel(attributes["element_size_um"])
        # There is one for each axis of space. Fiji gives z, y and x even for a flat picture.
        spatial = form.axes if len(sizes) > 3 else form.axes.replace("c", "")
        axes = spatial if len(spatial) == len(sizes) else "nhw"[-len(sizes) :]
        attributes["element_size_um"] = sizes / [growth.get(axis, 1) for axis in axes]
    return form._replace(shape=shape, attributes=attributes)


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
        options["description"] = _description(options["description"], sides, factor)
    tags = {tag[0]: tag for tag in options["extratags"]}
    byteorder = options["byteorder"]
    keys = np.frombuffer(tags[_GEO_KEYS][3] if _GEO_KEYS in tags else b"", f"{byteorder}u2")
    is_point = _PIXEL_IS_POINT in zip(*(keys[field::4] for field in range(4)))
    for code in tags.keys() & {_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION, _RPC}:
        _, dtype, count, value, once = tags[code]
        numbers = np.frombuffer(value, f"{byteorder}f8").copy()
        _rescale(numbers, code, factor, from_center=is_point or code == _RPC)
        tags[code] = code, dtype, count, numbers.tolist(), once
    options["extratags"] = list(tags.values())
    return options


def _rescale(numbers: Array, code: int, factor: int, *, from_center: bool) -> None:
    """A GeoTIFF tag counts pixels from the corner of the first one, or else from its center."""
    shift = (factor - 1) / 2 if from_center else 0  # where the old origin lies among the new pixels
    if code == _PIXEL_SCALE:
        numbers[:2] /= factor
    elif code == _TIE_POINTS:
        points = numbers.reshape(-1, 6)
        points[:, :2] = factor * points[:, :2] + shift
    elif code == _TRANSFORMATION:
        matrix = numbers.reshape(4, 4)
        matrix[:, :2] /= factor
        matrix[:, 3] -= shift * matrix[:, :2].sum(axis=1)
    else:
        numbers[_RPC_OFFSETS] = factor * numbers[_RPC_OFFSETS] + shift
        numbers[_RPC_SCALES] *= factor


def _description(text: bytes, sides: tuple[int, ...], factor: int) -> bytes:
    """OME and tifffile state the picture's size, and ImageJ states its origin."""
    if ome.is_ome(text):
        return ome.enlarged(text, factor)
    if not text.startswith(b'{"shape":'):
        return _IMAGEJ_ORIGIN.sub(lambda line: b"%b=%r" % (line[1], factor * float(line[2])), text)
    fields = json.loads(text)
    shape = fields["shape"]
    # The sides are last, or come just before the channels.
    height = -2 if tuple(shape[-2:]) == sides else -3
    shape[height] *= factor
    shape[height + 1] *= factor
    return json.dumps(fields).encode()
