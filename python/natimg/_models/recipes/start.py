"""Where the first layer starts: filters that are orthonormal, or whose outputs are independent."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

import natcore
from natimg._train.run import Run
from natimg._utils.types import Array
from natimg.layers._neighbors import gram

ICA_ITERATIONS = 20  # for a start
_N_EXACT_ITERATIONS = 10  # at the end of a longer run, since rounding keeps the filters jittering
_N_QUANTILES = 10_000
_REVERSAL = -0.6  # the cosine between two steps; jitter alone gives down to -0.5
_SETTLED = 1e-6  # one less the cosine by which any filter still turns


def orthonormal(rows: Array) -> Array:
    """The nearest matrix with orthonormal rows or, if there are too many, a tight frame."""
    if len(rows) > rows.shape[1]:
        frame = orthonormal(rows.T).T
        return frame / np.linalg.norm(frame, axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(rows @ rows.T)
    return (vectors / np.sqrt(np.maximum(values, 1e-14 * values[-1]))) @ (vectors.T @ rows)


def offset_on_sphere(n_dimensions: int) -> float:
    """The mean of y tanh(y) - tanh'(y) for an output of uniform noise on a sphere.

    FastICA takes it to be 0, as for a Gaussian. In few dimensions it would then see the flat
    histograms that gain control makes as structure, and seek the least sparse filters.
    """
    half = (n_dimensions - 1) / 2
    cosines = 2 * betaincinv(half, half, (np.arange(_N_QUANTILES) + 0.5) / _N_QUANTILES) - 1
    y = cosines / cosines.std()
    return float(np.mean(y * np.tanh(y) - 1 + np.tanh(y) ** 2))


@dataclass
class _Damping:
    """Where outputs are nearly Gaussian, FastICA overshoots. So halve its steps if they reverse."""

    share: float = 1
    last_step: Array | None = None

    def next(self, filters: Array, proposed: Array) -> Array:
        step = proposed - filters
        # Keep only the rotation. While a sub-Gaussian source, such as the mean luminance, is spread
        # over many filters, each iteration also mirrors them, and that is no overshoot.
        overlap = step @ filters.T
        step -= (overlap + overlap.T) / 2 @ filters
        if self.last_step is not None:
            sizes = np.linalg.norm(step) * np.linalg.norm(self.last_step)
            if np.vdot(step, self.last_step) < _REVERSAL * sizes:
                self.share /= 2
        self.last_step = step
        return proposed if self.share == 1 else orthonormal(filters + self.share * step)


def independent_filters(
    run: Run,
    samples: Array,
    n_filters: int,
    int8: bool,
    n_iterations: int,
    start: Array | None,
    slope_offset: float,
) -> Array:
    """Symmetric FastICA with tanh, within all dimensions of the ranks' samples.

    The samples are whitened once more, since fixing their norm unwhitens them. That is folded into
    the filters, whose outputs have unit variance.
    """
    count = run.team.allreduce(np.array([len(samples)]))[0]
    values, vectors = np.linalg.eigh(run.team.allreduce(gram(samples)) / count)
    whitening = (vectors / np.sqrt(np.maximum(values, 1e-6 * values[-1]))) @ vectors.T
    if start is None:
        filters = orthonormal(run.rng("ica").standard_normal((n_filters, samples.shape[1])))
    else:
        filters = orthonormal(np.linalg.solve(whitening, start.T).T)
    rounded = natcore.Int8(natcore.encode_int8(samples), samples.shape[1]) if int8 else samples
    n_rough = max(ICA_ITERATIONS, n_iterations - _N_EXACT_ITERATIONS) if int8 else 0
    damping = _Damping()
    for iteration in range(n_iterations):
        folded = (filters @ whitening).astype(samples.dtype)
        is_rough = iteration < n_rough
        sums = natcore.ica_sums(folded, rounded if is_rough else samples, int8=is_rough)
        weighted_sums, slopes = (run.team.allreduce(part.astype(np.float64)) for part in sums)
        slopes += count * slope_offset
        former = filters
        filters = orthonormal(weighted_sums @ whitening - slopes[:, None] * filters)
        cosines = np.vecdot(former, filters)
        if np.abs(cosines).min() > 1 - _SETTLED:
            filters *= 1 if start is None else np.sign(cosines)[:, None]
            break
        if start is not None or iteration >= ICA_ITERATIONS:
            filters = damping.next(former, np.copysign(1, cosines)[:, None] * filters)
    return (filters @ whitening).astype(samples.dtype)
