"""Crops from the photographs that come with scikit-image, for work that is given no images."""

from functools import cache

import numpy as np
import skimage.data

from natimg._data.geometry import RGB
from natimg._data.luminance import luma
from natimg._utils.types import Array, Seed


@cache
def _photographs() -> list[Array]:
    data = skimage.data
    return [
        data.astronaut(),
        data.chelsea(),
        data.coffee(),
        data.rocket(),
        data.stereo_motorcycle()[0],
    ]


def sample_crops(n: int, side: int, n_channels: int, rng: Seed) -> Array:
    """(n, side, side, channels), from 0 to 1. Unless there are three, each channel is the luma."""
    crops = []
    rng = np.random.default_rng(rng)
    for number in rng.integers(len(_photographs()), size=n):
        photograph = _photographs()[number]
        top, left = (rng.integers(length - side + 1) for length in photograph.shape[:2])
        crops.append(photograph[top : top + side, left : left + side])
    pixels = np.array(crops, np.float32) / 255
    if n_channels == RGB:
        return pixels
    return np.repeat(luma(pixels), n_channels, axis=3)
