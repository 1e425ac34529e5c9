"""Groups of units that are active together, which pools start from."""

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial.distance import squareform

from natimg._utils.threads import parallel_map
from natimg._utils.types import Array

_CHUNK = 4096


def gram(samples: Array) -> Array:
    """``samples.T @ samples``, summed in float64."""
    chunks = (samples[start : start + _CHUNK] for start in range(0, len(samples), _CHUNK))
    return sum(parallel_map(lambda x: (x.T @ x).astype(np.float64), chunks), np.zeros(()))


def magnitude_correlations(outputs: Array) -> Array:
    magnitudes = np.abs(outputs)
    magnitudes -= magnitudes.mean(axis=0)
    covariance = gram(magnitudes)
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
