"""The images whose statistics are taken, and gray patches from them."""

import warnings
from math import isqrt
from typing import Any

import numpy as np

from natimg._data.geometry import RGB, Geometry
from natimg._data.image_set import ImageSet, sides_of_parts
from natimg._data.loading import load_images
from natimg._data.luminance import luma
from natimg._data.patches import PatchStream
from natimg._utils.limits import MAX_FEATURES
from natimg._utils.types import Array, Seed


def image_set(images: Any, color: bool = False) -> ImageSet:
    """A stream stands for all the images that it is cut from."""
    if isinstance(images, PatchStream):
        return images._images
    return images if isinstance(images, ImageSet) else load_images(images, color=color)


def largest_tile(images: ImageSet) -> int:
    """A side that at least half of the files reach, and that a patch of their channels may have."""
    usual = int(np.quantile(sides_of_parts(images).min(axis=1), 0.5, method="lower"))
    return min(usual, isqrt(MAX_FEATURES // images._channels))


def in_gray(images: Array) -> Array:
    """From channels last: the luminance of RGB, and the mean of any others."""
    return luma(images)[..., 0] if images.shape[-1] == RGB else images.mean(axis=-1)


def stream_of(images: ImageSet, n: int, size: int, rng: Seed, frames: int = 1) -> PatchStream:
    with warnings.catch_warnings():  # its warnings are about training
        warnings.simplefilter("ignore", UserWarning)
        return PatchStream(images, n, size, rng=rng, frames=frames)


def gray_patches(images: ImageSet, n: int, size: int, rng: Seed) -> Array:
    """Up to n, as (n, size, size), in float64 and without their means."""
    patches = stream_of(images, n, size, rng)[:]
    gray = in_gray(Geometry.of(patches.shape[1:]).unfold(patches)[:, 0]).astype(float)
    gray = gray[np.ptp(gray, axis=(1, 2)) > 0]
    if not len(gray):
        raise ValueError("the images are flat")
    return gray - gray.mean(axis=(1, 2), keepdims=True)
