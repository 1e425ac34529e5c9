"""Pictures that were seen directly, with noise or with holes."""

from typing import Any

import numpy as np
from scipy.fft import dctn, idctn

from natimg._base.types import Array
from natimg._data.masks import marked
from natimg._restoration.measurement import Measurement, as_picture, checked_sigma
from natimg._restoration.planes import filled

_FALL = 0.62  # the least share of one level of noise that the next keeps
_WIDEST_RANGE = 16  # of the deviations that are told apart


def as_deviations(sigma: Any, shape: tuple[int, ...]) -> Array:
    """For a picture of (height, width, channels), with an axis of 1 where they do not vary."""
    try:
        values = np.array(sigma, float)
    except (TypeError, ValueError):
        raise ValueError(f"sigma must be numbers, got {sigma!r}") from None
    if not 0 <= values.min(initial=np.inf) <= values.max(initial=0) < np.inf:
        shown = f", got {sigma}" if values.size < 5 else ""
        raise ValueError(f"sigma must be finite and not negative{shown}")
    if values.ndim == 2:
        values = values[..., None]
    values = values.reshape(1, 1, -1) if values.ndim < 2 else values
    if values.ndim > 3 or any(n not in (1, own) for n, own in zip(values.shape, shape)):
        raise ValueError(
            f"sigma must be a number, one for each of {shape[2]} channel(s), or a map of "
            f"{shape[0]} x {shape[1]}; got shape {np.shape(sigma)}"
        )
    return values


class Noisy(Measurement):
    """An image with white Gaussian noise, whose `sigma` is a number, one a channel, or a map.

    Examples
    --------
    >>> inverse.Solver().solve(inverse.Noisy(noisy, 0.1)).shape
    (64, 64)
    """

    _usual_weight = 0.32  # each step then gets back a little less noise than its level

    def __init__(self, image: Any, sigma: Any) -> None:
        self._start = as_picture("the image", image)
        self._has_channels = np.ndim(image) == 3
        self._deviations = as_deviations(sigma, self._start.shape).astype(self._start.dtype)
        self._observed = self._to_basis(self._start)

    def _to_basis(self, picture: Array) -> Array:
        """That in which the noise's components are independent."""
        return picture

    def _from_basis(self, components: Array) -> Array:
        return components

    def _closest(self, picture: Array, deviation: float) -> Array:
        if picture is self._start:
            return picture
        components = self._to_basis(picture)
        trust = 1 / (1 + (self._deviations / deviation) ** 2)
        return self._from_basis(components + trust * (self._observed - components))

    def _level_range(self, last_share: float) -> tuple[float, float]:
        first = float(self._deviations.max())
        return first, last_share * max(float(self._deviations.min()), first / _WIDEST_RANGE)

    def _count_steps(self, first: float, last: float) -> int:
        return 1 + int(np.ceil(np.log(last / first) / np.log(_FALL) - 0.5))

    def _finished(self, picture: Array) -> Array:
        if self._deviations.all():
            return picture
        is_exact = self._deviations == 0
        return self._from_basis(np.where(is_exact, self._observed, self._to_basis(picture)))

    def _guided(self, estimate: Array, deviation: float) -> Array:
        return estimate

    def _anchored(self, state: Array, level: float, rng: np.random.Generator) -> Array:
        lack = level**2 - self._deviations**2
        if lack.max() < 0:
            return state
        noise = np.sqrt(np.maximum(lack, 0)) * rng.standard_normal(state.shape, state.dtype)
        return self._from_basis(np.where(lack >= 0, self._observed + noise, self._to_basis(state)))


class Correlated(Noisy):
    """Noise that is independent in the whole picture's cosines, and in mixtures of its channels.

    `mixing` has orthonormal rows, and `deviations` an axis for each of the three.
    """

    def __init__(self, image: Array, deviations: Array, mixing: Array) -> None:
        self._mixing = mixing.astype(image.dtype)
        super().__init__(image, deviations)

    def _to_basis(self, picture: Array) -> Array:
        return dctn(picture @ self._mixing.T, axes=(0, 1), norm="ortho", overwrite_x=True)

    def _from_basis(self, components: Array) -> Array:
        return idctn(components, axes=(0, 1), norm="ortho") @ self._mixing


class Masked(Noisy):
    """An image that is unknown where `mask` marks it, as in `inpaint`, and may have noise.

    Examples
    --------
    >>> inverse.Solver().solve(inverse.Masked(noisy, np.eye(64, dtype=bool), sigma=0.1)).shape
    (64, 64)
    """

    _usual_steps, _first_level = 30, 0.9

    def __init__(self, image: Any, mask: Any, sigma: float = 0) -> None:
        holes = self._holes = marked(mask)
        check_holes(holes, np.shape(image))
        pixels = np.atleast_3d(image)
        super().__init__(filled(pixels, np.broadcast_to(holes[..., None], pixels.shape)), 0)
        self._has_channels = np.ndim(image) == 3
        self._sigma = checked_sigma(sigma)
        self._deviations = np.where(holes, np.inf, sigma)[..., None].astype(self._start.dtype)

    def _level_range(self, last_share: float) -> tuple[float, float]:
        return self._levels_down_to(last_share * self._sigma)

    def _count_steps(self, first: float, last: float) -> int:
        return self._usual_steps


def check_holes(holes: Array, shape: tuple[int, ...]) -> None:
    if holes.shape != shape[:2]:
        raise ValueError(f"the mask has shape {holes.shape}, and the image {shape[:2]}")
    if holes.all():
        raise ValueError("the mask covers the whole image: paint the holes white on black")
