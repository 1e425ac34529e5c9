"""A sparse matrix that nearly whitens raw samples, so that they can be rounded to 8 bits.

Whitening amplifies faint detail, and would amplify the rounding of raw pixels with it. So each
value is first replaced by its error of prediction from a few of the values after it, which is
Vecchia's approximation. What is left of the whitening is then well conditioned.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.lapack import dtrtri
from scipy.sparse import csr_array

import natcore
from natimg._utils.types import Array
from natimg.layers._whitening import Whitening

_N_NEIGHBORS = 16
_RIDGE = 1e-9  # of the mean variance, for values that are copies of others


@dataclass(frozen=True)
class Preconditioner:
    """`sparse` is what the kernel applies, and `inverse` is that of its square part."""

    sparse: csr_array
    inverse: Array

    @classmethod
    def of(cls, whitening: Whitening) -> "Preconditioner":
        coloring = whitening.inverse.astype(np.float64)
        covariance = coloring.T @ coloring
        neighbors = _most_correlated_later_values(covariance)
        if whitening.remove_dc:  # work with the differences from the last value
            with_last = covariance[:-1, -1:]
            covariance = covariance[:-1, :-1] - with_last - with_last.T + covariance[-1, -1]
        size = len(covariance)
        covariance += _RIDGE * np.trace(covariance) / size * np.eye(size)
        square = np.zeros((size, size))
        for row in range(size):
            used = np.append(row, neighbors[row][(row < neighbors[row]) & (neighbors[row] < size)])
            weights = np.linalg.solve(covariance[np.ix_(used, used)], used == row)
            square[row, used] = weights / np.sqrt(weights[0])
        whole = np.c_[square, -square.sum(axis=1)] if whitening.remove_dc else square
        return cls(csr_array(whole.astype(np.float32)), dtrtri(square)[0].astype(np.float32))

    def under(self, stack: natcore.Stack) -> natcore.Stack:
        """The same function of preconditioned samples. The first layer is the whitening's gain."""
        gain, size = stack.layers[0], len(self.inverse)

        def moved(matrix: Array | None) -> Array | None:
            return None if matrix is None else matrix[:, :size] @ self.inverse

        mean = gain.fixed["mean"]
        fixed = {
            "projection": moved(gain.fixed["projection"]),
            "norm_factor": moved(gain.fixed["norm_factor"]),
            "mean": None if mean is None else self.sparse @ mean.ravel(),
        }
        settings = {**gain.settings, "remove_dc": False, "taper_contrast": 0}
        first = replace(gain, n_inputs=size, fixed=fixed, settings=settings)
        return replace(stack, layers=[first, *stack.layers[1:]])


def _most_correlated_later_values(covariance: Array) -> Array:
    """A row of numbers for each value. The last rows are filled up with earlier ones."""
    spreads = np.sqrt(np.maximum(np.diag(covariance), np.finfo(float).tiny))
    strengths = np.triu(np.abs(covariance) / spreads / spreads[:, None] + 1, 1)
    return np.argpartition(-strengths, _N_NEIGHBORS, axis=1)[:, :_N_NEIGHBORS]
