"""Photographs for people who bring none."""

import numpy as np
import skimage.data

from natimg._data.geometry import RGB
from natimg._utils.types import Array

SAMPLE_PHOTOGRAPHS = "scikit-image's sample photographs"
# These come with scikit-image; its other pictures must be downloaded.
_NAMES = ("camera", "chelsea", "coffee", "astronaut", "grass", "gravel", "brick")


def sample_photographs(in_rgb: bool = False) -> list[Array]:
    """Half of them are gray. `in_rgb` gives those three channels too."""
    left_view, *_ = skimage.data.stereo_motorcycle()
    photographs = [*(getattr(skimage.data, name)() for name in _NAMES), left_view]
    if in_rgb:
        return [each if each.ndim == 3 else np.dstack([each] * RGB) for each in photographs]
    return photographs
