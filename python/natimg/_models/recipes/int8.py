"""Where 8 bits are as good as float32. Each choice is made by trying them on some samples."""

from collections.abc import Callable
from functools import partial

import numpy as np

import natcore
from natimg._utils.types import Array
from natimg.layers._preconditioner import Preconditioner

N_TRIAL_SAMPLES = 1000
FEWEST_INPUTS = 96  # with fewer, rounding takes as long as it saves
_WORST_ERROR = 0.05  # of a typical value
_NORMAL_MEDIAN = 0.6745  # the median magnitude of a standard normal number

Forward = Callable[[Array], Array]


def survives_rounding(white: Array) -> bool:
    """Whether each input's error is small beside its usual size, and not just beside its tails."""
    if white.shape[1] < FEWEST_INPUTS or not len(white):
        return False
    rounded = natcore.Int8(natcore.encode_int8(white), white.shape[1])[:]
    errors = np.sqrt(np.mean((rounded - white) ** 2, axis=0))
    usual_sizes = np.median(np.abs(white), axis=0) / _NORMAL_MEDIAN
    return bool(np.all(errors < _WORST_ERROR * usual_sizes))


def rough_forward(
    stack: natcore.Stack, preconditioner: Preconditioner, trial: Array
) -> Forward | None:
    """From raw samples through `stack`, if nine in ten come out of its first layer nearly right."""
    rough = preconditioner.under(stack)
    exact = natcore.forward(natcore.Stack(stack.layers[:1]), trial)
    found = natcore.forward_int8(natcore.Stack(rough.layers[:1]), trial, preconditioner.sparse)
    errors, sizes = np.linalg.norm([found - exact, exact], axis=2)
    if not np.mean(errors <= _WORST_ERROR * sizes) > 0.9:
        return None
    return partial(natcore.forward_int8, rough, preconditioner=preconditioner.sparse)
