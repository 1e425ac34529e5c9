"""Where training starts: independent filters, and pools of those that are active together."""

from dataclasses import replace

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial.distance import squareform

import natcore
from natimg._base.threads import parallel_map
from natimg._base.types import Array
from natimg._training.run import Run

_ICA_ITERATIONS = 20
_CHUNK = 4096


def orthonormal(rows: Array) -> Array:
    """The nearest matrix with orthonormal rows or, if there are too many, a tight frame."""
    if len(rows) > rows.shape[1]:
        frame = orthonormal(rows.T).T
        return frame / np.linalg.norm(frame, axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(rows @ rows.T)
    return (vectors / np.sqrt(np.maximum(values, 1e-14 * values[-1]))) @ (vectors.T @ rows)


def _gram(samples: Array) -> Array:
    chunks = (samples[i : i + _CHUNK] for i in range(0, len(samples), _CHUNK))
    return sum(parallel_map(lambda x: (x.T @ x).astype(np.float64), chunks), np.zeros(()))


def independent_filters(run: Run, samples: Array, n_filters: int, bfloat16: bool) -> Array:
    """Symmetric FastICA with tanh, within all dimensions of the ranks' samples.

    The samples are whitened once more, since fixing their norm unwhitens them. That is folded into
    the filters, whose outputs have unit variance.
    """
    count = run.team.add(np.array([len(samples)]))[0]
    values, vectors = np.linalg.eigh(run.team.add(_gram(samples)) / count)
    whitening = (vectors / np.sqrt(np.maximum(values, 1e-6 * values[-1]))) @ vectors.T
    filters = orthonormal(run.rng("ica").standard_normal((n_filters, samples.shape[1])))
    for _ in range(_ICA_ITERATIONS):
        folded = (filters @ whitening).astype(samples.dtype)
        sums = natcore.ica_sums(folded, samples, bfloat16=bfloat16)
        pulls, slopes = (run.team.add(part.astype(np.float64)) for part in sums)
        filters = orthonormal(pulls @ whitening - slopes[:, None] * filters)
    return (filters @ whitening).astype(samples.dtype)


def centred(block: natcore.Block, data: Array, noise: Array) -> natcore.Block:
    """With the constant that puts even odds halfway between data and noise."""
    middle = np.mean([np.median(natcore.log_density(block, x)) for x in (data, noise)])
    return replace(block, constant=block.constant - float(middle))


def magnitude_correlations(filters: Array, samples: Array) -> Array:
    magnitudes = np.abs(natcore.gain_control(natcore.Gain(filters), samples))
    magnitudes -= magnitudes.mean(axis=0)
    covariance = _gram(magnitudes)
    spreads = np.sqrt(np.maximum(np.diag(covariance), 1e-30))
    return covariance / spreads / spreads[:, None]


def small_pools(correlations: Array, n_units: int, size: int, taken: Array | None = None) -> Array:
    """Each unit has `size` filters that correlate most. None is reused until all have been used."""
    n_filters = len(correlations)
    size = min(size, n_filters)
    uses = np.zeros(n_filters) if taken is None else taken.astype(float)
    pooling = np.zeros((n_units, n_filters))
    for pool in pooling:
        affinity = correlations - 2 * (uses + uses[:, None])
        np.fill_diagonal(affinity, -np.inf)
        members = [int(np.argmax(affinity.max(axis=1)))]
        while len(members) < size:
            members.append(int(np.argmax(affinity[members].sum(axis=0))))
        pool[members] = 1
        uses[members] += 1
    return pooling


def covering_pools(correlations: Array, n_units: int) -> Array:
    """Unit-norm pools that leave no filter out: clusters, or single filters and then pairs."""
    n_filters = len(correlations)
    if n_units >= n_filters:
        pooling = np.vstack([np.eye(n_filters), small_pools(correlations, n_units - n_filters, 2)])
    else:
        tree = linkage(squareform(np.maximum(1 - correlations, 0), checks=False), "average")
        pooling = 1.0 * (np.arange(n_units)[:, None] == cut_tree(tree, n_units).T)
    return pooling / np.linalg.norm(pooling, axis=1, keepdims=True)
