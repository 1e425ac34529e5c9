"""Putting units in places so that the similar ones are close.

It is graduated assignment (Gold and Rangarajan, 1996). Each unit starts spread over all places, and
is drawn ever more strongly to those near its like. So the broad layout forms first, which a search
that moves single units would seldom find.
"""

import numpy as np
from scipy.linalg import eigvalsh
from scipy.optimize import linear_sum_assignment

from natimg._utils.types import Array

_SHARPNESSES = np.geomspace(1, 100, 200)  # times the least at which any layout forms
_N_BALANCINGS = 10
_JITTER = 0.01  # which breaks the symmetry among places
_LEAST_LOGIT = -30
_MOST_SWAPS, _LEAST_GAIN = 200, 1e-4


def arrangement(similarity: Array, closeness: Array, rng: np.random.Generator) -> Array:
    """The unit for each place. Both matrices are positive semidefinite, and of the same size."""
    n = len(similarity)
    similarity, closeness = _centered(similarity), _centered(closeness)
    strength = eigvalsh(similarity)[-1] * eigvalsh(closeness)[-1]
    if not strength > 1e-9:
        return np.arange(n)
    shares = np.full((n, n), 1 / n, np.float32)  # (places, units)
    for sharpness in (_SHARPNESSES * n / strength).tolist():
        logits = sharpness * (closeness @ shares @ similarity)
        logits += _JITTER * rng.standard_normal((n, n), np.float32)
        shares = _balanced(logits)
    order = linear_sum_assignment(closeness @ shares @ similarity, maximize=True)[1]
    return _with_swaps(order, similarity, closeness)


def _with_swaps(order: Array, similarity: Array, closeness: Array) -> Array:
    """Mend what is left, by exchanging the best pair of units for as long as that gains."""
    for _ in range(_MOST_SWAPS):
        placed = similarity[np.ix_(order, order)]
        gains = _distances(closeness) * _distances(placed) - 2 * _distances(closeness @ placed)
        first, second = np.unravel_index(gains.argmax(), gains.shape)
        if gains[first, second] <= _LEAST_GAIN:
            break
        order[[first, second]] = order[[second, first]]
    return order


def _distances(products: Array) -> Array:
    """Squared distances, from inner products."""
    own = np.diag(products)
    return own[:, None] + own - products - products.T


def _centered(matrix: Array) -> Array:
    """What all pairs have in common does not depend on the arrangement."""
    matrix = matrix - matrix.mean(axis=0)
    return (matrix - matrix.mean(axis=1, keepdims=True)).astype(np.float32)


def _balanced(logits: Array) -> Array:
    """Their exponentials, scaled so that each row and each column sums to about 1."""
    logits = logits - logits.max(axis=1, keepdims=True)
    shares = np.exp(np.maximum(logits - logits.max(axis=0), _LEAST_LOGIT))
    for _ in range(_N_BALANCINGS):
        shares /= shares.sum(axis=1, keepdims=True)
        shares /= shares.sum(axis=0)
    return shares
