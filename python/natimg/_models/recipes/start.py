"""Where the first layer starts: filters that are orthonormal, or whose outputs are independent."""

import numpy as np

import natcore
from natimg._train.run import Run
from natimg._utils.types import Array
from natimg.layers._neighbors import gram

ICA_ITERATIONS = 20  # for a start
_SETTLED = 1e-6  # one less the cosine by which any filter still turns


def orthonormal(rows: Array) -> Array:
    """The nearest matrix with orthonormal rows or, if there are too many, a tight frame."""
    if len(rows) > rows.shape[1]:
        frame = orthonormal(rows.T).T
        return frame / np.linalg.norm(frame, axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(rows @ rows.T)
    return (vectors / np.sqrt(np.maximum(values, 1e-14 * values[-1]))) @ (vectors.T @ rows)


def independent_filters(
    run: Run, samples: Array, n_filters: int, int8: bool, n_iterations: int, start: Array | None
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
        former = filters
        filters = orthonormal(weighted_sums @ whitening - slopes[:, None] * filters)
        if np.abs(np.vecdot(former, filters)).min() > 1 - _SETTLED:
            break
    return (filters @ whitening).astype(samples.dtype)
