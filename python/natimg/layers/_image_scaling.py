"""From raw images to the input of a convolutional stack."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import DTypeLike

import natcore
from natimg._utils.limits import check_positive
from natimg._utils.types import Array

_CONTRAST_SIDE = 8
_FAR_OFF = 8
_TILE_ROWS_AT_ONCE = 16
_PIXELS_AT_ONCE = 100_000  # a kernel holds the maps of all its images


@dataclass(frozen=True)
class ImageScaling:
    """An image loses its mean, unless there is a `mean_level`, and is divided by one number."""

    contrast: float  # of the training images
    noise_deviation: float = 0.0  # in the stack's input; 0 if it has learned clean images
    mean_level: float | None = None  # of the training images, if the stack sees brightness
    name = ""  # no layer= chooses its output
    domain = "images"

    @property
    def remove_dc(self) -> bool:
        return self.mean_level is None

    def offsets(self, images: Array) -> Array:
        """What is subtracted from images, whose last three axes are height, width and channels."""
        means = images.mean(axis=(-3, -2), keepdims=True, dtype=float)
        if self.mean_level is None:
            return means
        if abs(means.mean() - self.mean_level) > _FAR_OFF * (self.contrast + abs(self.mean_level)):
            warnings.warn(
                f"these images have a mean of {means.mean():.3g}, and the model was fitted to ones "
                f"with {self.mean_level:.3g}: give them in the same units, such as from 0 to 1",
                stacklevel=2,
            )
        return np.zeros_like(means)

    def check_same_units(self, found: "ImageScaling") -> None:
        if not 1 / _FAR_OFF < found.contrast / self.contrast < _FAR_OFF:
            raise ValueError(
                f"these crops have a contrast of {found.contrast:.3g}, and the model was fitted "
                f"to ones with {self.contrast:.3g}: give them in the same units, or fit afresh"
            )

    def without_offsets(self, images: Array, dtype: DTypeLike) -> Array:
        return (images - self.offsets(images)).astype(dtype)

    def unit(self, sigma: float | None = None) -> float:
        """What divides an image whose noise has the deviation `sigma`, or else a usual one."""
        if sigma is None:
            return self.contrast
        check_positive("sigma", sigma)
        if not self.noise_deviation:
            raise ValueError(
                "sigma needs a model of noisy images: fit it with MultiscaleScoreMatching or "
                "DenoisingScoreMatching"
            )
        return float(sigma) / self.noise_deviation

    def before(self, stack: natcore.Stack, sigma: float | None = None) -> natcore.Stack:
        """A stack for images in their own units: the division becomes part of its filters."""
        window, filters, *upper = stack.layers
        weights = filters.learned["weights"].copy()
        with np.errstate(over="ignore"):
            weights[:, :-1] /= np.float64(self.unit(sigma))  # the last column is the bias
        return replace(stack, layers=[window, filters.with_parameters(weights=weights), *upper])


def centered(images: Array, dtype: DTypeLike) -> Array:
    """Less the mean of each channel. The last three axes are height, width and channels."""
    return (images - images.mean(axis=(-3, -2), keepdims=True, dtype=float)).astype(dtype)


def in_batches(function: Callable[[Array], Array], images: Array) -> Array:
    """The results for (n, height, width, channels) images, found for a few at a time."""
    size = max(1, _PIXELS_AT_ONCE // (images.shape[1] * images.shape[2]))
    firsts = range(0, len(images), size)
    return np.concatenate([function(images[first : first + size]) for first in firsts])


def contrast(images: Array) -> float:
    """The root-mean-square deviation within 8 x 8 tiles of (n, height, width) images.

    Any channels are on a last axis, and count as images of their own.
    """
    if images.ndim == 4:
        images = np.moveaxis(images, -1, 1).reshape(-1, *images.shape[1:3])
    rows, columns = (min(_CONTRAST_SIDE, side) for side in images.shape[1:])
    tiles = sliding_window_view(images, (rows, columns), (1, 2))[:, ::rows, ::columns]
    bands = (
        tiles[:, top : top + _TILE_ROWS_AT_ONCE].var(axis=(3, 4), dtype=float).sum()
        for top in range(0, tiles.shape[1], _TILE_ROWS_AT_ONCE)
    )
    return float(np.sqrt(sum(bands) / np.prod(tiles.shape[:3])))
