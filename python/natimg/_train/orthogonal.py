"""Steps for a matrix that go equally far along each singular direction of its gradient.

This is Muon (Jordan et al., 2024). A convolution's inputs are strongly correlated, so Adam's steps
would go nearly all along a few directions.
"""

import numpy as np

from natimg._utils.types import Array

_FAINTEST = 1e-6  # of the largest squared singular value; weaker directions are only rounding
_DECAY = 0.02  # of the weights, for steps that add up to their own size


def orthogonal_step(
    weights: Array, gradient: Array, momentum: Array, *, step_size: float, beta: float
) -> None:
    """In place. The weights' root-mean-square change is `step_size`."""
    momentum += (1 - beta) * (gradient - momentum)
    ahead = gradient + beta * (momentum - gradient)
    is_tall = len(ahead) > ahead.shape[1]
    wide = ahead.T if is_tall else ahead
    squares, directions = np.linalg.eigh(wide @ wide.T)
    if not squares[-1] > 0:
        return
    gains = np.sqrt(wide.shape[1] / (np.maximum(squares, 0) + _FAINTEST * squares[-1]))
    step = (step_size * gains * directions) @ directions.T @ wide
    weights *= 1 - _DECAY * step_size * weights.shape[1] ** 0.5
    weights -= step.T if is_tall else step
