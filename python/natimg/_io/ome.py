"""The XML that describes the planes of an OME-TIFF file."""

import re
from itertools import product
from pathlib import Path
from typing import Any
from xml.dom import minidom
from xml.sax.saxutils import escape

import numpy as np


def is_ome(description: bytes) -> bool:
    return description.rstrip().endswith(b"OME>")


def standalone(xml: bytes, source: Path) -> bytes | None:
    """For a copy of one file: without the name or UUID of any file, or the planes of others."""
    root: Any = minidom.parseString(xml).documentElement
    uuid = root.getAttribute("UUID")
    for image in _elements(root, "Image"):
        # A file may have been renamed, so its UUID counts as well as its name.
        elsewhere = [
            link.parentNode
            for link in _elements(image, "UUID")
            if link.getAttribute("FileName") != source.name and not (uuid and uuid in link.toxml())
        ]
        _remove(elsewhere)
        if not _elements(image, "TiffData"):
            _remove([image])
        elif elsewhere:
            _fit_to_blocks(_elements(image, "Pixels")[0])
        if image.getAttribute("Name") == source.name.split(".")[0] != "":
            image.removeAttribute("Name")
    _remove(_elements(root, "UUID"))
    if not _elements(root, "Image"):
        return None
    # Image names and the annotations of Bio-Formats may repeat the path, too.
    names = [escape(name) for name in (source.name if source.suffix else "", uuid) if name]
    parts = re.split(r'(["<>])', root.ownerDocument.toxml("UTF-8").decode())  # markup, and values
    text = "".join(part for part in parts if not any(name in part for name in names))
    return re.sub(r' (UUID|Name)=""', "", text).encode()


def _fit_to_blocks(pixels: Any) -> None:
    """Keep only the depths, channels and times of which the image still has planes."""
    axes, blocks = pixels.getAttribute("DimensionOrder")[2:], _elements(pixels, "TiffData")
    channels = _elements(pixels, "Channel")
    samples = {"C": _number(channels[0], "SamplesPerPixel", 1) if channels else 1}
    shape = [_number(pixels, f"Size{axis}") // samples.get(axis, 1) for axis in axes]
    planes: list[int] = []
    for block in blocks:
        corner = [_number(block, f"First{axis}") for axis in axes]
        first = np.ravel_multi_index(corner, shape, order="F")
        planes += range(first, first + _number(block, "PlaneCount", 1))
    for axis, positions in zip(axes, np.unravel_index(planes, shape, order="F")):
        kept = np.unique(positions).tolist()
        pixels.setAttribute(f"Size{axis}", str(len(kept) * samples.get(axis, 1)))
        for element in blocks + _elements(pixels, "Plane"):
            name = f"First{axis}" if element.localName == "TiffData" else f"The{axis}"
            if _number(element, name) in kept:
                element.setAttribute(name, str(kept.index(_number(element, name))))
            else:
                _remove([element])
        if axis == "C":
            _remove([channel for number, channel in enumerate(channels) if number not in kept])


def retyped(xml: bytes, page_types: list[np.dtype[Any]]) -> bytes:
    """With the type of each image whose pages hold floats."""
    document = minidom.parseString(xml)
    for block in _elements(document, "TiffData"):
        if (dtype := page_types[_number(block, "IFD")]).kind == "f":
            block.parentNode.setAttribute("Type", "double" if dtype.itemsize == 8 else "float")
            block.parentNode.setAttribute("SignificantBits", str(8 * dtype.itemsize))
    return document.toxml("UTF-8")


def enlarged(xml: bytes, factor: int) -> bytes:
    """With more and smaller pixels, and without the regions of interest among the old ones."""
    document = minidom.parseString(xml)
    for pixels, axis in product(_elements(document, "Pixels"), "XY"):
        pixels.setAttribute(f"Size{axis}", str(factor * _number(pixels, f"Size{axis}")))
        if size := pixels.getAttribute(f"PhysicalSize{axis}"):
            pixels.setAttribute(f"PhysicalSize{axis}", str(float(size) / factor))
    _remove(_elements(document, "ROI") + _elements(document, "ROIRef"))
    return document.toxml("UTF-8")


def _elements(parent: Any, name: str) -> list[Any]:
    return parent.getElementsByTagNameNS("*", name)


def _number(element: Any, name: str, default: int = 0) -> int:
    return int(element.getAttribute(name) or default)


def _remove(elements: list[Any]) -> None:
    for element in elements:
        element.parentNode.removeChild(element)
