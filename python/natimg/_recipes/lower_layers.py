"""The start, step sizes and repairs that make filters and their pools learn."""

from dataclasses import replace

import numpy as np

import natcore
from natimg._base.types import Array
from natimg._layers.linear import linear
from natimg._layers.neighbours import magnitude_correlations, small_pools
from natimg._layers.pool import START_SIZE, START_WEIGHT, Pool, pool
from natimg._layers.stacks import layer_named, with_layer, with_top
from natimg._layers.terms import thresholds
from natimg._recipes.health import copied_units, dead_units
from natimg._recipes.start import independent_filters
from natimg._recipes.trainer import PROBE_SAMPLES, Trainer
from natimg._training.run import Run
from natimg._training.stage import Adjustment

POOL_STEP = 1e-2
COEFFICIENT_STEP = 1e-2
CONSTANT_STEP = 3e-2
ICA_SAMPLES = 100_000
_THRESHOLD_QUANTILE = 0.9
_REVIVE_AT = (0.1, 0.2, 0.3, 0.4, 0.5)  # of the stage, which leaves time to settle
_REVIVE_COSINE = 0.98
_STRONG_WEIGHT = 0.2  # of its pool's largest


def filter_step(n_components: int) -> float:
    """Adam moves each coordinate alike, so shorter filters take larger steps to turn as fast."""
    return 1e-3 * min(600 / n_components, 9) ** 0.5


def start_filters(
    trainer: Trainer, n_filters: int, n_samples: int = ICA_SAMPLES
) -> tuple[Array, Array]:
    """Filters by ICA, and some samples. From random weights, no Gabor filters are learned."""
    run, preprocessing = trainer.run, trainer.preprocessing
    run.say("starting the filters by ICA")
    n_components = preprocessing.n_components
    affordable = run.memory / (n_components * trainer.train.dtype.itemsize)
    count = int(min(n_samples, max(affordable, 10 * n_components)))
    rows = run.team.shard(trainer.train.sample(count, run.seed("ica")), run.seed("ica"))
    x = rows.gather(preprocessing.usable)
    filters = independent_filters(run, x, n_filters, trainer.is_mixed)
    return filters, x[:: max(1, len(x) // (3 * PROBE_SAMPLES))]


def with_pools(
    below: natcore.Stack,
    x: Array,
    n_pools: int,
    rng: np.random.Generator,
    gain: float | None = None,
) -> natcore.Stack:
    """With layer 2 on top. `gain` is that of its thresholds."""
    pools = replace(Pool().start(natcore.forward(below, x), n_pools, rng), name="y2")
    outputs = natcore.forward(with_top(below, pools), x)
    return with_top(below, replace(pools, term=thresholds(outputs, _THRESHOLD_QUANTILE, gain)))


def blank_lower(n_inputs: int, n_filters: int, n_pools: int, dtype: np.dtype) -> natcore.Stack:
    """The shape of the paper's layers 1 and 2."""
    term = natcore.Term("threshold", np.zeros((n_pools, 1), dtype))
    filters = linear(np.zeros((n_filters, n_inputs), dtype), "y1")
    return natcore.Stack([filters, pool(np.zeros((n_pools, n_filters), dtype), "y2", term)])


def reviver(run: Run, n_steps: int, probe: Array, like_the_rest: bool = False) -> Adjustment:
    """Give copied and dead pools a new start, on the filters that are used least.

    Their weights are those of a start, or else as large as the others', which long steps need.
    """
    steps = {round(share * n_steps) for share in _REVIVE_AT}

    def revive(stack: natcore.Stack, step: int) -> None:
        if step not in steps:
            return
        pools = layer_named(stack, "y2").parameters
        weights, coefficients = pools["weights"], pools["coefficients"]
        spare = copied_units(weights, _REVIVE_COSINE)
        spare |= dead_units(natcore.forward(stack, probe, "y2"))
        if spare.any():
            y1 = natcore.forward(stack, probe, "y1")
            kept = weights[~spare]
            uses = (kept > _STRONG_WEIGHT * kept.max(axis=1, keepdims=True)).sum(axis=0)
            members = small_pools(magnitude_correlations(y1), int(spare.sum()), START_SIZE, uses)
            weight = START_WEIGHT / np.maximum(y1.var(axis=0), 0.1)
            if like_the_rest and len(kept):
                weight = np.median(kept.max(axis=1))
            weights[spare] = members * weight
            outputs = natcore.forward(stack, probe, "y2")[:, spare]
            coefficients[spare, :1] = thresholds(outputs, _THRESHOLD_QUANTILE).coefficients
        weights[:], coefficients[:] = run.team.share((weights, coefficients))

    return revive


def pruned(stack: natcore.Stack, step_size: float) -> natcore.Stack:
    """Adam leaves pooling weights that belong at zero jittering within a step of it."""
    pools = layer_named(stack, "y2")
    weights = pools.learned["weights"]
    return with_layer(
        stack, pools.with_parameters(weights=np.where(weights < step_size, 0, weights))
    )
