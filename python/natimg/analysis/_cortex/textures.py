"""Whether units prefer textures to noise of the same spectrum (Freeman et al., 2013)."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import skimage.data
from numpy.lib.stride_tricks import sliding_window_view
from skimage.transform import rescale

from natimg._utils.types import Array
from natimg.analysis._cortex.recording import Probed, Recording
from natimg.analysis._numbers import ratio

_PHOTOGRAPHS = ("brick", "grass", "gravel")  # these come with scikit-image
_SHRINKINGS = (1, 1.5, 2, 3, 4)
_N_CROPS = 100
_CONTRAST = 0.25  # the pixels' standard deviation


@cache
def stand_in_textures() -> list[Array]:
    """Fifteen families, from photographs. The published ones were synthesized."""
    photographs = [getattr(skimage.data, name)() for name in _PHOTOGRAPHS]
    return [
        rescale(photograph, 1 / shrinking, anti_aliasing=True)
        for photograph in photographs
        for shrinking in _SHRINKINGS
    ]


def check_textures(textures: Sequence[Array], sides: tuple[int, int]) -> None:
    for number, texture in enumerate(textures):
        if np.ma.is_masked(texture):
            raise ValueError(f"texture {number} holds no-data: crop it out")
        if np.less(texture.shape, sides).any() or not np.ptp(texture):
            raise ValueError(
                f"texture {number} is flat, or smaller than the {sides[0]} x {sides[1]} pixels "
                "that these units see"
            )


def probe_textures(
    recording: Recording, textures: Sequence[Array], rng: np.random.Generator
) -> Probed:
    """The index is (T - N) / (T + N), averaged over the families to which the unit responds."""
    indices = []
    for texture in textures:
        picture = _CONTRAST * (texture - texture.mean()) / texture.std()
        to_texture = _mean_response(recording, picture, rng)
        to_noise = _mean_response(recording, _scrambled(picture, rng), rng)
        indices.append(ratio(to_texture - to_noise, to_texture + to_noise))
    mean = ratio(np.nansum(indices, axis=0), np.isfinite(indices).sum(axis=0))
    return Probed({"texture_index": mean}, {})


def _scrambled(picture: Array, rng: np.random.Generator) -> Array:
    """With the same amplitudes, and the phases of white noise."""
    phases = np.angle(np.fft.rfft2(rng.standard_normal(picture.shape)))
    return np.fft.irfft2(np.abs(np.fft.rfft2(picture)) * np.exp(1j * phases), picture.shape)


def _mean_response(recording: Recording, picture: Array, rng: np.random.Generator) -> Array:
    windows = sliding_window_view(picture, recording.sides)
    rows, columns = (rng.integers(count, size=_N_CROPS) for count in windows.shape[:2])
    return recording(windows[rows, columns]).mean(axis=0)
