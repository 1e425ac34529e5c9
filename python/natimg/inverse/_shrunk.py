"""Pictures that were made smaller by a whole factor."""

from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array

from natimg._utils.limits import check_choice, check_count, check_image_size
from natimg._utils.types import Array
from natimg.inverse._measurement import Mapped

Shrinking = Literal["bicubic", "area"]
_LARGEST_FACTOR = 4


def check_shrinking(sides: tuple[int, ...], factor: int, shrunk_by: Shrinking) -> None:
    check_count("the factor", factor, _LARGEST_FACTOR, low=2)
    check_choice("shrunk_by", shrunk_by, ("bicubic", "area"))
    check_image_size(sides[0] * factor, sides[1] * factor)


def _cubic(distance: Array) -> Array:
    """Keys's kernel, as in Pillow and MATLAB."""
    d = np.abs(distance)
    near = (1.5 * d - 2.5) * d**2 + 1
    far = ((-0.5 * d + 2.5) * d - 4) * d + 2
    return np.select([d < 1, d < 2], [near, far])


def _weights(n_small: int, factor: int, shrunk_by: Shrinking) -> csr_array:
    """Along one axis: how much each large pixel counts in each small one, before any scaling."""
    offsets = np.arange(-2 * factor, 3 * factor)
    distances = (offsets + 0.5) / factor - 0.5  # from the small pixel's center, in small pixels
    profile = _cubic(distances) if shrunk_by == "bicubic" else 1.0 * (np.abs(distances) < 0.5)
    small, tap = np.indices((n_small, len(offsets)))
    large = factor * small + offsets[tap]
    counts = (large >= 0) & (large < n_small * factor) & (profile[tap] != 0)
    entries = profile[tap[counts]], (small[counts], large[counts])
    return csr_array(entries, (n_small, n_small * factor))


def _averaging(weights: csr_array, dtype: Any) -> csr_array:
    return csr_array(weights / weights.sum(axis=1)[:, None], dtype=dtype)


def _resampled(picture: Array, down: csr_array, across: csr_array) -> Array:
    for matrix in (down, across):
        rows = matrix @ picture.reshape(len(picture), -1)
        picture = rows.reshape(-1, *picture.shape[1:]).swapaxes(0, 1)
    return picture


def enlarged(picture: Array, factor: int) -> Array:
    """Floats of (height, width, channels), by bicubic interpolation."""
    along = (_weights(side, factor, "bicubic").T for side in picture.shape[:2])
    return _resampled(picture, *(_averaging(weights, picture.dtype) for weights in along))


class Shrunk(Mapped):
    """An image that was made `factor` times smaller, and then got white noise.

    Parameters
    ----------
    image, sigma
        As in `Noisy`.
    factor, shrunk_by
        As in `natimg.upscale`.

    Examples
    --------
    >>> inverse.Solver().solve(inverse.Shrunk(clean, 2)).shape
    (128, 128)
    """

    _most_iterations = 4
    _usual_steps, _usual_weight, _momentum = 7, 0.28, 0.75
    _first_level, _least_level = 0.9, 0.04

    def __init__(
        self, image: Any, factor: int, sigma: Any = 0, *, shrunk_by: Shrinking = "bicubic"
    ) -> None:
        self._observe(image, sigma)
        sides = self._observed.shape[:2]
        check_shrinking(sides, factor, shrunk_by)
        along = (_weights(side, factor, shrunk_by) for side in sides)
        self._down, self._across = (_averaging(each, self._observed.dtype) for each in along)
        self._start = enlarged(self._observed, factor)

    @property
    def _unknown_scale(self) -> float:
        return len(self._start) / len(self._observed)

    def _forward(self, picture: Array) -> Array:
        return _resampled(picture, self._down, self._across)

    def _backward(self, observed: Array) -> Array:
        return _resampled(observed, self._down.T, self._across.T)
