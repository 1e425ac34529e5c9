"""Exact score matching for log p = -sum(sqrt(1 + V (W x)^2)), as sums over samples.

The costly part is each unit's q = p' G p, with p = V_h * y and G = W W'.
"""

import numpy as np

STRIP = 24  # filters


def loss_with(backend, curvature):
    """Returns loss(parameters, x). `curvature` gives the sum of bend * q."""

    def loss(parameters, x):
        filters, pooling = parameters
        y, gram = x @ filters.T, filters @ filters.T
        root = (1 + (y * y) @ pooling.T) ** -0.5
        a = (-0.5 * root) @ pooling
        score = (2 * y * a) @ filters
        trace = 2 * (a @ backend.xp.diag(gram)).sum() + curvature(pooling, gram, y, root**3)
        return (score * score).sum() / 2 + trace

    return loss


def dense_loss(backend):
    def curvature(pooling, gram, y, bends):
        """Pairs of filters are symmetric, so each strip stops at the diagonal, as in our kernel."""
        total = 0
        for first in range(0, len(gram), STRIP):
            rows, columns = slice(first, first + STRIP), slice(0, first + STRIP)
            counts = backend.array(np.repeat(np.float32([2, 1]), [first, STRIP]))
            outer = pooling[:, rows, None] * pooling[:, None, columns]
            forms = (outer * (counts * gram[rows, columns])).reshape(len(pooling), -1)
            pairs = (y[:, rows, None] * y[:, None, columns]).reshape(len(y), -1)
            total = total + ((bends.T @ pairs) * forms).sum()
        return total

    return loss_with(backend, curvature)


def sparse_loss(backend, start):
    """For pooling whose zeros are those of `start`. The gradient still reaches them."""
    units, members = (backend.array(index) for index in np.nonzero(start))
    doubled = backend.array(np.float32(start == 0) + 1)

    def curvature(pooling, gram, y, bends):
        # A row of each unit's moments for each of its members. A zero weight has no row, and
        # counts twice in the columns instead.
        moments = (bends.T[units] * y.T[members]) @ y
        forms = pooling[units, members][:, None] * gram[members] * (doubled * pooling)[units]
        return (moments * forms).sum()

    return loss_with(backend, curvature)
