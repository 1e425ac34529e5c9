"""What Python programs hold images in: arrays, lists, PyTorch tensors and PIL images."""

import sys
from numbers import Number
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from natimg._io.bands import Bands, shown
from natimg._io.pillow import true_colors
from natimg._utils.types import Array


def as_pixels(image: Any) -> tuple[Array, Bands | None]:
    """The values as an array, uncopied if they are one. Only PIL images state their bands."""
    if isinstance(image, Image.Image):
        upright = ImageOps.exif_transpose(image)
        mode, stated = true_colors(upright)
        pixels = np.array(upright.convert(mode))
        if (upright.mode, mode) == ("P", "RGB") and not np.ptp(pixels, axis=2).any():
            return pixels[..., 0], Bands.usual(1)  # a palette of grays
        return pixels, stated
    if (torch := sys.modules.get("torch")) and torch.is_tensor(image):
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


def as_shown(image: Any) -> Array:
    """`as_pixels`, with what a PIL image states applied: inks and transparency, on white paper."""
    pixels, bands = as_pixels(image)
    if bands is None or (bands.alpha is None and bands.colors != "cmyk"):
        return pixels
    planes = [np.rint(plane * 255).astype(np.uint8) for plane in shown(pixels, bands)]
    return np.stack(planes, axis=-1) if len(planes) > 1 else planes[0]


def as_numbers(samples: Any) -> Array:
    """`as_shown`, for models, which need a real number in every place."""
    array = as_shown(samples)
    if np.ma.is_masked(array):
        raise ValueError("some values are masked: fill them in, or cut around with sample_patches")
    if array.dtype.kind not in "fiubO":  # a table with columns of several types gives objects
        known_wording = "Complex data not supported: " if array.dtype.kind == "c" else ""
        raise ValueError(f"{known_wording}samples must hold real numbers, got {array.dtype}")
    return np.asarray(array, np.float64 if array.dtype == object else None)
