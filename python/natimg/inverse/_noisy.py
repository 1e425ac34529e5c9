"""Pictures that were seen directly, with noise or with holes."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.fft import dctn, idctn
from scipy.ndimage import distance_transform_cdt, maximum_filter, uniform_filter

from natimg._data.in_memory import as_pixels
from natimg._data.masks import marked
from natimg._utils.types import Array
from natimg.inverse._measurement import LAST_SHARE_OF_A_DRAW, Measurement, as_deviations
from natimg.inverse._planes import filled, spread
from natimg.inverse._regions import MARGIN

_FALL = 0.62  # the least share of one level of noise that the next keeps
_LEAST_KNOWN_SHARE = 0.02
_WIDEST_TRUSTED = 64  # pixels across a hole
_WIDEST_RANGE = 16  # of the deviations that are told apart


class Noisy(Measurement):
    """An image with white Gaussian noise.

    Parameters
    ----------
    image : (height, width) or (height, width, channels) array
    sigma : number, sequence or array
        The noise's standard deviation, in the image's units: one number, one for each channel, or
        a map of the image's height and width.

    Examples
    --------
    >>> inverse.Solver().solve(inverse.Noisy(noisy, 0.1)).shape
    (64, 64)
    """

    _usual_weight = 0.32  # each step then gets back a little less noise than its level

    def __init__(self, image: Any, sigma: Any) -> None:
        self._observe(image, sigma)
        self._start, self._observed = self._observed, self._to_basis(self._observed)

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

    def _levels_of_a_draw(self) -> tuple[float, float]:
        return self._level_range(LAST_SHARE_OF_A_DRAW)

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
    """An image that is unknown where a mask marks it, and may have noise.

    Parameters
    ----------
    image, sigma
        As in `Noisy`.
    mask
        As in `natimg.inpaint`.

    Examples
    --------
    >>> inverse.Solver().solve(inverse.Masked(noisy, np.eye(64, dtype=bool), sigma=0.1)).shape
    (64, 64)
    """

    _usual_steps, _first_level = 30, 0.9

    def __init__(self, image: Any, mask: Any, sigma: Any = 0) -> None:
        image, holes = as_pixels(image)[0], marked(mask)
        check_holes(holes, image.shape)
        pixels = np.atleast_3d(image)
        deviations = as_deviations(sigma, pixels)
        missing = np.broadcast_to(holes[..., None], pixels.shape)
        super().__init__(filled(np.ma.masked_array(pixels, missing)).reshape(image.shape), 0)
        self._sigma = float(np.median(deviations))
        self._deviations = np.where(holes[..., None], np.inf, deviations).astype(self._start.dtype)

    def _level_range(self, last_share: float) -> tuple[float, float]:
        return self._levels_down_to(last_share * self._sigma)

    def _count_steps(self, first: float, last: float) -> int:
        return self._usual_steps

    def _levels_of_a_draw(self) -> tuple[float, float]:
        return Measurement._levels_of_a_draw(self)

    @property
    def _holes(self) -> Array:
        return np.isinf(self._deviations[..., 0])

    @cached_property
    def _unknown_scale(self) -> float:
        return (widest_hole(self._holes, self._holes) / 2) ** 0.5

    @cached_property
    def _spread_of_unknown(self) -> float:
        is_near = maximum_filter(self._holes, 2 * MARGIN + 1)
        return spread(self._start[is_near][None]) if is_near.any() else self._spread

    @property
    def _why_no_interval(self) -> str:
        return why_no_interval(self._holes, self._holes)


def widest_hole(holes: Array, is_unknown: Array) -> int:
    """The side of the largest square around a hole's pixel with no known one, within a pixel."""
    return 2 * int(distance_transform_cdt(is_unknown, "chessboard").max(where=holes, initial=0))


def why_no_interval(holes: Array, is_unknown: Array) -> str:
    """`is_unknown` marks the holes, and any other pixels that were not observed."""
    width = widest_hole(holes, is_unknown)
    if width > _WIDEST_TRUSTED:
        return (
            f"a hole is about {width} pixels wide, counting double at the image's edge, and the "
            f"samples' spread can be trusted only up to {_WIDEST_TRUSTED}: the prior sees too "
            "little of the picture around it"
        )
    known_share = uniform_filter(np.float32(~is_unknown), 2 * _WIDEST_TRUSTED + 1)
    if known_share.min(where=holes, initial=1) < _LEAST_KNOWN_SHARE:
        return (
            f"under {_LEAST_KNOWN_SHARE:.0%} of the pixels around a hole are known, which is too "
            "few for the samples' spread to be trusted"
        )
    return ""


def check_holes(holes: Array, shape: tuple[int, ...]) -> None:
    if holes.shape != shape[:2]:
        raise ValueError(f"the mask has shape {holes.shape}, and the image {shape[:2]}")
    if holes.all():
        raise ValueError("the mask covers the whole image: paint the holes white on black")
