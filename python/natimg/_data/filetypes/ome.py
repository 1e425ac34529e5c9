"""The XML that describes the planes of an OME-TIFF file."""

from typing import Any
from xml.dom import minidom

import numpy as np


def is_ome(description: bytes) -> bool:
    return description.rstrip().endswith(b"OME>")


def retyped(xml: bytes, page_types: list[np.dtype[Any]]) -> bytes:
    """With the type of each image whose pages now hold float32."""
    document = minidom.parseString(xml)
    for block in _elements(document, "TiffData"):
        if page_types[int(block.getAttribute("IFD") or 0)] == np.float32:
            block.parentNode.setAttribute("Type", "float")
            block.parentNode.setAttribute("SignificantBits", "32")
    return document.toxml("UTF-8")


def _elements(parent: Any, name: str) -> list[Any]:
    return parent.getElementsByTagNameNS("*", name)
