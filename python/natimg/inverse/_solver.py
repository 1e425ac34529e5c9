"""Restoring a picture from any measurement, with any prior."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from natimg._utils.limits import check_count, check_kind, check_memory, check_positive
from natimg._utils.threads import serial_blas
from natimg._utils.types import Array, Seed
from natimg.inverse._denoisers import (
    Denoiser,
    DenoisingFunction,
    FunctionDenoiser,
    Prior,
    denoiser_of,
)
from natimg.inverse._measurement import Measurement

Solve = Callable[[Measurement], Array]
Advance = Callable[[float], object]  # it is told each share of one solution that is done
TrackedSolve = Callable[[Measurement, Advance], Array]
AnyPrior = Prior | DenoisingFunction | None
WORKING_BYTES = 80  # for each value of the picture, while it is being restored
_MOST_STEPS = 100_000
_STEPS_A_DRAW = 24


class Posterior(NamedTuple):
    """Images that could have given a measurement, as `Solver.sample` returns them.

    Parameters
    ----------
    samples : (n_samples, height, width) array, with any channels last
    why_no_interval : str
        Why the samples' spread is too small to be trusted, or empty if nothing is against it.

    Attributes
    ----------
    mean, spread : arrays shaped like one sample
        Each pixel's mean and standard deviation.

    Examples
    --------
    >>> posterior = inverse.Solver().sample(inverse.Noisy(noisy, 0.1), n_samples=4, rng=0)
    >>> posterior.samples.shape, posterior.spread.shape
    ((4, 64, 64), (64, 64))
    """

    samples: Array
    why_no_interval: str = ""

    @property
    def mean(self) -> Array:
        """The mean of the samples, shaped like one of them."""
        return self.samples.mean(axis=0)

    @property
    def spread(self) -> Array:
        """Each pixel's standard deviation."""
        return self.samples.std(axis=0, ddof=1)

    def interval(self, share: float = 0.9) -> tuple[Array, Array]:
        """Each pixel's bounds for further samples, if the samples are about Gaussian.

        Parameters
        ----------
        share : float
            The share of further samples that should lie within the bounds.

        Returns
        -------
        low, high : arrays shaped like one sample

        Raises
        ------
        ValueError
            If the interval cannot be trusted, as in a hole that is over 64 pixels wide.
        """
        if self.why_no_interval:
            raise ValueError(f"there is no interval, since {self.why_no_interval}")
        if not 0 < share < 1:
            raise ValueError(f"share must lie between 0 and 1, got {share!r}")
        n = len(self.samples)
        reach = self.spread * stdtrit(n - 1, (1 + share) / 2) * np.sqrt(1 + 1 / n)
        return self.mean - reach, self.mean + reach


@dataclass(frozen=True)
class Solver:
    """Restore an image by fitting a measurement and denoising in turn, at falling noise levels.

    Parameters
    ----------
    n_steps : int, optional
        The number of levels. Each kind of measurement has a default.
    prior_weight : float, optional
        How much a denoised picture counts against the measurement. The default is about 0.3,
        and 1 for samples.

    Examples
    --------
    >>> solver = inverse.Solver(n_steps=4)
    >>> solver.solve(inverse.Noisy(noisy, 0.1), natimg.pretrained("denoiser")).shape
    (64, 64)
    """

    n_steps: int | None = None
    prior_weight: float | None = None

    def __post_init__(self) -> None:
        if self.n_steps is not None:
            check_count("n_steps", self.n_steps, _MOST_STEPS)
        if self.prior_weight is not None:
            check_positive("prior_weight", self.prior_weight)

    def solve(self, measurement: Measurement, prior: AnyPrior = None) -> Array:
        """The restored image, by half-quadratic splitting.

        Parameters
        ----------
        measurement : Noisy, Blurred, Shrunk, Masked or Linear
        prior : fitted model or function, optional
            A model is as in `natimg.denoise`, and the default is the pretrained deep prior. A
            function, ``denoiser(image, sigma)``, must return the image less white noise of that
            standard deviation.

        Returns
        -------
        (height, width) or (height, width, channels) array
            It is in the measurement's units.
        """
        check_kind(measurement, Measurement)
        check_memory("restoring this", WORKING_BYTES * measurement._start.size)
        return self._solve(measurement, _ignore, prior)

    def _solve(self, measurement: Measurement, advance: Advance, prior: AnyPrior) -> Array:
        denoiser = _denoiser(prior, measurement)
        picture = former = measurement._start
        first, last = measurement._level_range(denoiser.last_share)
        weight = self.prior_weight or measurement._usual_weight
        n_steps = last and (self.n_steps or measurement._count_steps(first, last))
        with serial_blas():
            for turn, level in enumerate(_falling(first, last, n_steps)):
                ahead = picture
                if measurement._momentum and turn > 1:
                    ahead = picture + measurement._momentum * (picture - former)
                closest = measurement._closest(ahead, level / weight**0.5)
                former, picture = picture, denoiser(closest, level, turn)
                advance(1 / n_steps)
            return _result(measurement, picture)

    def sample(
        self,
        measurement: Measurement,
        prior: AnyPrior = None,
        *,
        n_samples: int = 16,
        rng: Seed = None,
    ) -> Posterior:
        """Independent draws from the posterior, by reverse diffusion.

        For `Noisy` with one sigma, only the prior and the number of steps keep the draws from being
        exact. Other measurements guide the diffusion approximately.

        Parameters
        ----------
        measurement, prior
            As in `solve`.
        n_samples : int
            It must be at least 2.
        rng : int or Generator, optional

        Returns
        -------
        Posterior
        """
        check_kind(measurement, Measurement)
        check_count("n_samples", n_samples, low=2)
        start = measurement._start
        n_bytes = n_samples * start.nbytes + WORKING_BYTES * start.size
        check_memory(f"holding {n_samples:,} samples", n_bytes)
        draw = partial(self._draw, measurement, _ignore, prior, np.random.default_rng(rng))
        first = draw()
        samples = np.empty((n_samples, *first.shape), first.dtype)
        samples[0] = first
        for number in range(1, n_samples):
            samples[number] = draw()
        return Posterior(samples, measurement._why_no_interval)

    def _draw(
        self, measurement: Measurement, advance: Advance, prior: AnyPrior, rng: np.random.Generator
    ) -> Array:
        denoiser = _denoiser(prior, measurement)
        estimate = measurement._start
        first, last = measurement._levels_of_a_draw()
        if not last:
            return _result(measurement, estimate)
        levels = _falling(first, last, self.n_steps or _STEPS_A_DRAW)
        weight = self.prior_weight or 1
        state = estimate + first * rng.standard_normal(estimate.shape, estimate.dtype)
        with serial_blas():
            for turn, (level, following) in enumerate(pairwise([*levels, 0])):
                state = measurement._anchored(state, level, rng)
                estimate = denoiser(state, level, turn)
                # The estimate's own variance is the noise that it failed to remove (Bao, 2022).
                doubt = max(level**2 - float(np.mean((state - estimate) ** 2, dtype=float)), 0)
                estimate = measurement._guided(estimate, level / weight**0.5)
                # Given the clean picture, the next state lies on a Brownian bridge to this one.
                kept = (following / level) ** 2
                variance = following**2 * (1 - kept) + doubt * (1 - kept) ** 2
                state = estimate + kept * (state - estimate)
                state += variance**0.5 * rng.standard_normal(state.shape, state.dtype)
                advance(1 / len(levels))
            return _result(measurement, state)


def _ignore(share: float) -> None:
    pass


def _denoiser(prior: AnyPrior, measurement: Measurement) -> Denoiser:
    if callable(prior):
        return FunctionDenoiser(prior, measurement._has_channels)
    return denoiser_of(prior)


def solving(solver: Solver, prior: Prior | None) -> TrackedSolve:
    denoiser_of(prior)  # which refuses anything else
    return partial(solver._solve, prior=prior)


def drawing(solver: Solver, prior: Prior | None, rng: Seed) -> TrackedSolve:
    """Each call gives another sample from the posterior."""
    return partial(solver._draw, prior=prior, rng=np.random.default_rng(rng))


def _falling(first: float, last: float, n_steps: float) -> list[float]:
    """No levels at all if there is nothing to denoise, as in a flat picture without noise."""
    return np.geomspace(first, last, int(n_steps)).tolist() if last else []


def _result(measurement: Measurement, picture: Array) -> Array:
    finished = measurement._finished(picture)
    if np.may_share_memory(finished, measurement._start):
        finished = finished.copy()
    return finished if measurement._has_channels else finished[..., 0]
