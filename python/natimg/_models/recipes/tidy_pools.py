"""Three departures from plain NCE, which make the pools distinct, sparse and like a maximum.

In the paper's density each pool's term has a slope of at most 1, and the data would like about 8.
Pools make up for that by copying each other, however often they are restarted. So a penalty keeps
them apart. The loss hardly depends on a pool's weak weights or on the filters' common scale, which
decide how like a maximum the pool is. So the fit settles both itself.
"""

from dataclasses import dataclass

import numpy as np

import natcore
from natimg._train.batches import Batch
from natimg._train.stage import Adjustment
from natimg._utils.types import Array
from natimg.layers._stacks import layer_named, parameters_of, weights_of, with_layer
from natimg.objectives import Objective

_FREE_COSINE = 0.8  # pools that overlap less cost nothing
_REPULSION = 0.2
PENALTY_INTERVAL = 4  # steps; pools turn slowly, and only one thread can work on the penalty
_WEAK_SHARE = 0.4  # of its pool's largest
_PRUNE_FROM = 0.6  # of the stage, which leaves the other weights time to make up for them
_HIGHEST_THRESHOLD = 5.0  # above it, the 1 in ln(1 + u) has almost no effect


def overlap_penalty(weights: Array) -> tuple[float, Array]:
    """A cost on each pair of rows that point nearly the same way, and its gradient."""
    products = weights @ weights.T
    norms = np.maximum(np.sqrt(np.diag(products)), 1e-6)
    both_norms = norms * norms[:, None]
    cosines = products / both_norms
    excess = np.maximum(cosines - _FREE_COSINE, 0)
    np.fill_diagonal(excess, 0)
    penalty = _REPULSION * float(np.vdot(excess, excess)) / 4
    # A row's own length does not matter, so the part of its gradient along it is taken out.
    np.fill_diagonal(excess, -np.vecdot(excess, cosines))
    return penalty, (_REPULSION * excess / both_norms) @ weights


@dataclass
class DiversityPenalty(Objective):
    """An objective, plus the penalty on layer 2. Held-out figures are those of the first alone.

    Only every few steps bear the penalty, which then counts that many times.
    """

    objective: Objective

    def loss(self, stack: natcore.Stack, batch: Batch) -> tuple[float, Array]:
        loss, gradient, *_ = self.objective.loss(stack, batch)
        if (batch.step or 0) % PENALTY_INTERVAL:
            return loss, gradient
        weight = 1 if batch.step is None else PENALTY_INTERVAL
        penalty, slopes = overlap_penalty(weights_of(stack, 2))
        parameters_of(stack)["y2.weights"].within(gradient)[:] += weight * slopes
        return loss + weight * penalty, gradient

    def evaluate(self, stack: natcore.Stack, batch: Batch) -> dict[str, float]:
        return self.objective.evaluate(stack, batch)


def then_pruning(adjust: Adjustment, n_steps: int) -> Adjustment:
    """Late in a stage, weights that add little to their pool are also zeroed after every step."""

    def adjust_and_prune(stack: natcore.Stack, step: int) -> None:
        adjust(stack, step)
        if step > _PRUNE_FROM * n_steps:
            filters, weights = weights_of(stack, 1), weights_of(stack, 2)
            shares = weights * np.vecdot(filters, filters)  # a long filter needs little weight
            weights *= shares >= _WEAK_SHARE * shares.max(axis=1, keepdims=True)

    return adjust_and_prune


def with_modest_scale(stack: natcore.Stack) -> natcore.Stack:
    """With filters no longer than they need be. Each pool passes its threshold on the same inputs.

    The constant is left to be fitted again.
    """
    filters, pools = layer_named(stack, "y1"), layer_named(stack, "y2")
    levels = -pools.parameters["coefficients"]
    if np.median(levels) <= _HIGHEST_THRESHOLD:
        return stack
    shrinking = float(np.expm1(_HIGHEST_THRESHOLD) / np.expm1(np.median(levels)))
    shorter = shrinking**0.5 * filters.learned["weights"]
    lower_levels = np.log1p(shrinking * np.expm1(levels))
    stack = with_layer(stack, filters.with_parameters(weights=shorter))
    return with_layer(stack, pools.with_parameters(coefficients=-lower_levels))
