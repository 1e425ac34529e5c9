"""Data of known structure."""

from typing import NamedTuple

import numpy as np

from natimg._utils.limits import MAX_FEATURES, check_count, check_memory
from natimg._utils.types import Array, Seed


class ISAData(NamedTuple):
    """``data = sources @ mixing.T``, and the number of each source's subspace."""

    data: Array
    mixing: Array
    subspaces: Array


def make_isa(
    n_samples: int = 10_000, n_features: int = 21, subspace_size: int = 3, rng: Seed = None
) -> ISAData:
    """Mix supergaussian sources that are dependent within subspaces and independent between them.

    This is the model of independent subspace analysis (ISA). Each subspace is spherical, with
    density proportional to ``exp(-c * norm)`` and unit variances.

    Parameters
    ----------
    n_samples, n_features : int
    subspace_size : int
        The number of sources in each subspace. It must divide `n_features`.
    rng : int or Generator, optional

    Returns
    -------
    data : (n_samples, n_features) array
    mixing : (n_features, n_features) array
        It has standard normal entries, and a column for each source.
    subspaces : (n_features,) array
        The subspace of each source.

    Examples
    --------
    >>> data, mixing, subspaces = natimg.make_isa(500, 6, 3, rng=0)
    >>> data.shape, subspaces.tolist()
    ((500, 6), [0, 0, 0, 1, 1, 1])
    """
    check_count("n_samples", n_samples)
    check_count("n_features", n_features, MAX_FEATURES)
    check_count("subspace_size", subspace_size, n_features)
    check_memory(f"making {n_samples:,} samples", 16 * n_samples * n_features)
    if n_features % subspace_size:
        raise ValueError(f"{n_features} features do not split into subspaces of {subspace_size}")
    rng = np.random.default_rng(rng)
    sources = rng.standard_normal((n_samples, n_features // subspace_size, subspace_size))
    norms = rng.gamma(subspace_size, (subspace_size + 1) ** -0.5, (*sources.shape[:2], 1))
    sources *= norms / np.linalg.norm(sources, axis=2, keepdims=True)
    mixing = rng.standard_normal((n_features, n_features))
    subspaces = np.arange(n_features) // subspace_size
    return ISAData(sources.reshape(n_samples, -1) @ mixing.T, mixing, subspaces)
