"""What Python programs hold images in: arrays, lists, PyTorch tensors and PIL images."""

import sys
from numbers import Number
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from natimg._base.types import Array
from natimg._data.bands import Bands


def as_pixels(image: Any) -> tuple[Array, Bands | None]:
    """The values as an array, uncopied if they are one. Only PIL images state their bands."""
    if isinstance(image, Image.Image):
        return _of_pil_image(image)
    if isinstance(image, getattr(sys.modules.get("torch"), "Tensor", ())):
        if image.device.type != "cpu":
            raise ValueError(f"the tensor is on the device {image.device}: pass tensor.cpu()")
        is_narrow = image.is_floating_point() and image.itemsize < 4  # NumPy has no bfloat16
        return (image.float() if is_narrow else image).numpy(force=True), None
    if isinstance(image, list | tuple) and image and not isinstance(image[0], Number):
        arrays, bands = zip(*map(as_pixels, image))
        if len({array.shape for array in arrays}) > 1 or len(set(bands)) > 1:
            raise ValueError("the items of the list differ in their shape or their channels")
        stack = np.ma.stack if any(map(np.ma.isMaskedArray, arrays)) else np.stack
        return stack(arrays), bands[0]
    return image if isinstance(image, np.ma.MaskedArray | np.memmap) else np.asarray(image), None


def _of_pil_image(picture: Image.Image) -> tuple[Array, Bands]:
    """Upright, and in its true colors where it stores others, such as a palette's numbers."""
    picture = ImageOps.exif_transpose(picture)
    if picture.mode == "CMYK":
        return np.array(picture), Bands(4, "cmyk")
    if picture.mode.startswith(("I", "F")):  # gray, in more than 8 bits
        return np.array(picture), Bands.usual(1)
    mode = "L" if Image.getmodebase(picture.mode) == "L" else "RGB"
    if not picture.has_transparency_data:
        return np.array(picture.convert(mode)), Bands.usual(len(mode))
    bands = Bands(len(mode) + 1, "grey" if mode == "L" else "rgb", alpha=len(mode))
    return np.array(picture.convert(mode + "A")), bands
