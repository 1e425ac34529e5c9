"""What was observed of a picture: any linear map of it, with Gaussian noise."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from math import prod
from typing import Any, Self

import numpy as np
from scipy.sparse.linalg import LinearOperator, aslinearoperator, cg

from natimg._data.in_memory import as_pixels
from natimg._utils.limits import check_image_size
from natimg._utils.types import Array
from natimg.inverse._planes import spread

_LEAST_NOISE = 0.005  # of the picture's deviation: about the rounding of a photograph
LAST_SHARE_OF_A_DRAW = 0.15  # of the noise's deviation
_SWAMPING, _FINEST_SCALE = 1.5, 1.8  # chosen for intervals of the right width on training images
_TOLERANCE = 1e-3
_ROUNDING_NOISE = 0.28  # the deviation that rounding to whole numbers leaves


def as_picture(name: str, image: Any) -> Array:
    """(height, width, channels) of finite floats, in single precision if the image is."""
    pixels = np.asarray(image)
    if pixels.dtype.kind not in "fiu" or pixels.ndim not in (2, 3) or not pixels.size:
        raise ValueError(
            f"{name} must be numbers of shape (height, width) or (height, width, channels), "
            f"got {pixels.dtype} of shape {pixels.shape}"
        )
    check_image_size(*pixels.shape[:2])
    if not np.isfinite([pixels.min(), pixels.max()]).all():
        raise ValueError(f"{name} holds NaN or infinite values")
    return np.atleast_3d(pixels).astype(np.result_type(pixels.dtype, np.float32), copy=False)


def as_deviations(sigma: Any, image: Array) -> Array:
    """For an image of (height, width, channels), with an axis of 1 where they do not vary."""
    try:
        values = np.array(sigma, float)
    except (TypeError, ValueError):
        raise ValueError(f"sigma must be numbers, got {sigma!r}") from None
    if not 0 <= values.min(initial=np.inf) <= values.max(initial=0) < np.inf:
        shown = f", got {sigma}" if values.size < 5 else ""
        raise ValueError(f"sigma must be finite and not negative{shown}")
    if image.dtype.kind != "f" and 0 < values.max() < _ROUNDING_NOISE:
        raise ValueError(
            f"sigma is {values.max():g}, which is less than the rounding of this {image.dtype} "
            "image: give sigma in the image's own units, such as 25.5 for a tenth of 255"
        )
    if values.ndim == 2:
        values = values[..., None]
    values = values.reshape(1, 1, -1) if values.ndim < 2 else values
    if values.ndim > 3 or any(n not in (1, own) for n, own in zip(values.shape, image.shape)):
        raise ValueError(
            f"sigma must be a number, one for each of {image.shape[2]} channel(s), or a map of "
            f"{image.shape[0]} x {image.shape[1]}; got shape {np.shape(sigma)}"
        )
    return values


class Measurement(ABC):
    """What a `Solver` needs to know. Pictures are (height, width, channels) in here."""

    _start: Array  # a first guess
    _has_channels: bool  # in the caller's arrays
    _observed: Array
    _deviations: Array  # of the noise in the observed values
    # These were chosen on held-out training images.
    _usual_steps = 8
    _usual_weight = 0.25  # of the prior
    _momentum = 0.0  # the share of the last step's change that is made again
    _first_level, _least_level = 1.8, 0.02  # of noise, times the picture's deviation

    def _observe(self, image: Any, sigma: Any) -> None:
        """For a measurement that is itself an image."""
        image = as_pixels(image)[0]
        self._observed, self._has_channels = as_picture("the image", image), image.ndim == 3
        self._deviations = as_deviations(sigma, np.atleast_3d(image)).astype(self._observed.dtype)

    @abstractmethod
    def _closest(self, picture: Array, deviation: float) -> Array:
        """The posterior mean, if the prior were white and Gaussian about `picture`."""

    @abstractmethod
    def _level_range(self, last_share: float) -> tuple[float, float]:
        """The levels of noise at which a solver should start and end."""

    def _count_steps(self, first: float, last: float) -> int:
        return self._usual_steps

    def _finished(self, picture: Array) -> Array:
        return picture

    # ---- For drawing samples ----

    def _levels_of_a_draw(self) -> tuple[float, float]:
        """A draw keeps whatever of its start the first noise does not swamp. White noise is faint
        at coarse scales, so it must be the stronger, the coarser the detail that is unknown."""
        last = self._level_range(LAST_SHARE_OF_A_DRAW)[1]
        first = _SWAMPING * max(self._unknown_scale, _FINEST_SCALE) * self._spread_of_unknown
        return max(first, last), last

    @property
    def _unknown_scale(self) -> float:
        """The factor of upscaling that would leave as much unknown."""
        return _FINEST_SCALE

    @property
    def _spread_of_unknown(self) -> float:
        return self._spread

    @property
    def _why_no_interval(self) -> str:
        """Empty if the draws' spread can be trusted."""
        return ""

    def _guided(self, estimate: Array, deviation: float) -> Array:
        """A denoised state, corrected by what was observed."""
        return self._closest(estimate, deviation)

    def _anchored(self, state: Array, level: float, rng: np.random.Generator) -> Array:
        """With the observation put in, wherever its noise is below the state's."""
        return state

    # ---- Scales, on which the levels of noise depend ----

    @cached_property
    def _spread(self) -> float:
        return spread(self._start)

    @cached_property
    def _typical_deviation(self) -> float:
        return float(np.median(self._deviations))

    def _with_scales(self, spread: float, typical_deviation: float) -> Self:
        """For one region of a larger picture, which takes the scales of the whole."""
        self._spread, self._typical_deviation = spread, typical_deviation
        return self

    def _levels_down_to(self, sigma: float) -> tuple[float, float]:
        last = max(sigma, self._least_level * self._spread)
        return max(self._first_level * self._spread, last), last


class Mapped(Measurement):
    """One that is given by its map and that map's transpose, and has white noise."""

    _most_iterations = 50
    # Times the deviation of the observed values' noise: that of the last denoising, and the
    # error that the result of that is taken to have.
    _last_level, _last_error = 1.5, 1.5

    @abstractmethod
    def _forward(self, picture: Array) -> Array: ...

    @abstractmethod
    def _backward(self, observed: Array) -> Array: ...

    def _there_and_back(self, observed: Array) -> Array:
        return self._forward(self._backward(observed))

    def _preconditioner(self, ridge: Array) -> Callable[[Array], Array]:
        """A quick stand-in for the inverse of `_there_and_back` plus the ridge."""
        return lambda observed: observed

    def _uncertainty(self, miss: Array) -> Array:
        """The deviation to allow each observed value, given how far the picture misses it."""
        return self._deviations

    def _closest(self, picture: Array, deviation: float) -> Array:
        """By conjugate gradients on the observed values, which stays sound without noise."""
        miss = self._observed - self._forward(picture)
        ridge = (np.maximum(self._uncertainty(miss), _LEAST_NOISE * self._spread) / deviation) ** 2
        roughly_solved = self._preconditioner(ridge)

        def covariance(flat: Array) -> Array:
            weights = flat.reshape(miss.shape)
            return self._there_and_back(weights) + ridge * weights

        def precondition(flat: Array) -> Array:
            return roughly_solved(flat.reshape(miss.shape))

        matrix, guess = (
            LinearOperator((miss.size, miss.size), function, dtype=miss.dtype)
            for function in (covariance, precondition)
        )
        found, _ = cg(matrix, miss.ravel(), rtol=_TOLERANCE, maxiter=self._most_iterations, M=guess)
        return picture + self._backward(found.reshape(miss.shape))

    def _level_range(self, last_share: float) -> tuple[float, float]:
        return self._levels_down_to(self._last_level * self._typical_deviation)

    def _finished(self, picture: Array) -> Array:
        """The last denoising has removed some detail that the data are sure of."""
        _, error = self._levels_down_to(self._last_error * self._typical_deviation)
        return self._closest(picture, error) if error else picture


class Linear(Mapped):
    """``observed = operator @ image.ravel()``, plus white noise.

    Parameters
    ----------
    operator : SciPy LinearOperator with `rmatvec`, or a dense or sparse matrix
        Real or complex.
    observed : array
        With a value for each of its rows.
    shape : (height, width) or (height, width, channels)
        The image's.
    sigma : float
        The noise's standard deviation, in the real and in any imaginary part.
    start : array of that shape, optional
        A first guess. By default the solution of least variance that fits.

    Examples
    --------
    >>> from scipy.sparse import eye_array
    >>> operator = eye_array(clean.size, format="csr")[::3]
    >>> every_third = inverse.Linear(operator, operator @ clean.ravel(), clean.shape)
    >>> inverse.Solver().solve(every_third).shape
    (64, 64)
    """

    _usual_steps = 24

    def __init__(
        self,
        operator: Any,
        observed: Any,
        shape: tuple[int, ...],
        sigma: float = 0,
        *,
        start: Any = None,
    ) -> None:
        if np.ndim(sigma) or not 0 <= sigma < np.inf:
            raise ValueError(f"sigma must be one number, finite and not negative, got {sigma}")
        self._operator, self._deviations = aslinearoperator(operator), np.array(sigma, float)
        values = np.ravel(observed)
        if len(shape) not in (2, 3) or self._operator.shape != (values.size, prod(shape)):
            raise ValueError(
                f"an operator of shape {self._operator.shape} cannot take an image of shape "
                f"{tuple(shape)} to {values.size:,} observed values"
            )
        if not np.isfinite(values).all():
            raise ValueError("the observed values hold NaN or infinity")
        self._is_complex = np.iscomplexobj(values) or self._operator.dtype.kind == "c"
        self._observed = self._as_real(values)
        self._has_channels = len(shape) == 3
        self._start = as_picture("the image", np.zeros(shape))
        if start is None:
            self._start = self._plainest()
        elif np.shape(start) == tuple(shape):
            self._start = as_picture("start", start).astype(float)
        else:
            raise ValueError(f"start has shape {np.shape(start)}, not {tuple(shape)}")

    def _as_real(self, values: Array) -> Array:
        if self._is_complex:
            return np.concatenate([values.real, values.imag], dtype=float)
        return values.astype(float)

    def _forward(self, picture: Array) -> Array:
        return self._as_real(self._operator.matvec(picture.ravel()))

    def _backward(self, observed: Array) -> Array:
        if self._is_complex:
            real, imaginary = np.split(observed, 2)
            observed = real + 1j * imaginary
        try:
            return self._operator.rmatvec(observed).real.reshape(self._start.shape)
        except NotImplementedError:
            raise ValueError("the operator needs rmatvec, which applies its transpose") from None

    def _plainest(self) -> Array:
        """The gray that fits best, and then as much change as the rest of the data suggest."""
        of_white = self._forward(np.ones_like(self._start))
        gray = of_white @ self._observed / (of_white @ of_white or 1)
        rest = self._observed - gray * of_white
        direction = self._backward(rest)
        seen = self._forward(direction)
        self._start = gray + direction * (seen @ rest) / (seen @ seen or 1)
        if not self._spread:
            return self._start
        closest = self._closest(self._start, self._spread)
        self._spread = spread(closest)
        return closest
