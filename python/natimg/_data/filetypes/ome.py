"""The XML that describes the planes of an OME-TIFF file."""

from pathlib import Path
from typing import Any
from xml.dom import minidom

import numpy as np


def is_ome(description: bytes) -> bool:
    return description.rstrip().endswith(b"OME>")


def standalone(xml: bytes, source: Path) -> bytes | None:
    """For a copy of one file: without the name or UUID of any file, or the planes of others."""
    document = minidom.parseString(xml)
    root: Any = document.documentElement
    for image in _elements(root, "Image"):
        blocks = _elements(image, "TiffData")
        own = [block for block in blocks if _is_in(block, source, root.getAttribute("UUID"))]
        if not own:
            _remove([image])
        elif own != blocks:
            _remove([block for block in blocks if block not in own])
            _fit_to_blocks(own[0].parentNode)
        if source.name in (name := image.getAttribute("Name")) or name == source.name.split(".")[0]:
            image.removeAttribute("Name")
    _remove(_elements(root, "UUID"))
    if root.hasAttribute("UUID"):
        root.removeAttribute("UUID")
    return document.toxml("UTF-8") if _elements(root, "Image") else None


def _is_in(block: Any, source: Path, uuid: str) -> bool:
    """A file may have been renamed, so its UUID counts as well as its name."""
    return all(
        link.getAttribute("FileName") == source.name or (uuid and uuid in link.toxml())
        for link in _elements(block, "UUID")
    )


def _fit_to_blocks(pixels: Any) -> None:
    """Keep only the depths, channels and times of which the image still has planes."""
    axes, blocks = pixels.getAttribute("DimensionOrder")[2:], _elements(pixels, "TiffData")
    channels = _elements(pixels, "Channel")
    samples = {"C": _number(channels[0], "SamplesPerPixel", 1) if channels else 1}
    shape = [_number(pixels, f"Size{axis}") // samples.get(axis, 1) for axis in axes]
    planes: list[int] = []
    for block in blocks:
        first = np.ravel_multi_index(
            [_number(block, f"First{axis}") for axis in axes], shape, order="F"
        )
        planes += range(first, first + _number(block, "PlaneCount", 1))
    for axis, positions in zip(axes, np.unravel_index(planes, shape, order="F")):
        kept = np.unique(positions).tolist()
        pixels.setAttribute(f"Size{axis}", str(len(kept) * samples.get(axis, 1)))
        for name, elements in (
            (f"First{axis}", blocks),
            (f"The{axis}", _elements(pixels, "Plane")),
        ):
            for element in elements:
                if _number(element, name) in kept:
                    element.setAttribute(name, str(kept.index(_number(element, name))))
                else:
                    _remove([element])
        if axis == "C":
            _remove([channel for number, channel in enumerate(channels) if number not in kept])


def retyped(xml: bytes, page_types: list[np.dtype[Any]]) -> bytes:
    """With the type of each image whose pages now hold float32."""
    document = minidom.parseString(xml)
    for block in _elements(document, "TiffData"):
        if page_types[_number(block, "IFD")] == np.float32:
            block.parentNode.setAttribute("Type", "float")
            block.parentNode.setAttribute("SignificantBits", "32")
    return document.toxml("UTF-8")


def _elements(parent: Any, name: str) -> list[Any]:
    return parent.getElementsByTagNameNS("*", name)


def _number(element: Any, name: str, default: int = 0) -> int:
    return int(element.getAttribute(name) or default)


def _remove(elements: list[Any]) -> None:
    for element in elements:
        element.parentNode.removeChild(element)
