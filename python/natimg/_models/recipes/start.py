"""Where the first layer starts: filters that are orthonormal, or whose outputs are independent."""

import numpy as np
from scipy.special import betaincinv

import natcore
from natimg._train.run import Run
from natimg._utils.types import Array
from natimg.layers._neighbors import gram

ICA_ITERATIONS = 20  # for a start
_N_QUANTILES = 10_000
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
    stored = natcore.Int8(natcore.encode_int8(samples), samples.shape[1]) if int8 else samples
    for _ in range(n_iterations):
        folded = (filters @ whitening).astype(samples.dtype)
        sums = natcore.ica_sums(folded, stored, int8=int8)
        weighted_sums, slopes = (run.team.allreduce(part.astype(np.float64)) for part in sums)
        slopes += count * slope_offset
        former = filters
        filters = orthonormal(weighted_sums @ whitening - slopes[:, None] * filters)
        if np.abs(np.vecdot(former, filters)).min() > 1 - _SETTLED:
            break
    return (filters @ whitening).astype(samples.dtype)
