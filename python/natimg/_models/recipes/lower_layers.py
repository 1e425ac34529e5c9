"""The start, step sizes and repairs that make filters and their pools learn."""

from dataclasses import replace

import numpy as np

import natcore
from natimg._models.recipes.health import copied_units, dead_units
from natimg._models.recipes.start import ICA_ITERATIONS, independent_filters, offset_on_sphere
from natimg._models.recipes.trainer import PROBE_SAMPLES, Trainer
from natimg._train.run import Run
from natimg._train.stage import Adjustment
from natimg._utils.types import Array
from natimg.layers._linear import linear
from natimg.layers._neighbors import magnitude_correlations, small_pools
from natimg.layers._pool import START_SIZE, START_WEIGHT, Pool, pool
from natimg.layers._stacks import layer_named, with_layer, with_top
from natimg.layers._terms import thresholds

COEFFICIENT_STEP = 1e-2
CONSTANT_STEP = 3e-2
ICA_SAMPLES = 100_000
THRESHOLD_QUANTILE = 0.9
_REVIVE_AT = (0.1, 0.2, 0.3, 0.4, 0.5)  # of the stage, which leaves time to settle
_REVIVE_COSINE = 0.98
_STRONG_WEIGHT = 0.2  # of its pool's largest


def filter_step(n_components: int) -> float:
    """Adam moves each coordinate alike, so shorter filters take larger steps to turn as fast."""
    return 1e-3 * min(600 / n_components, 9) ** 0.5


def start_filters(
    trainer: Trainer,
    n_filters: int,
    n_samples: int = ICA_SAMPLES,
    n_iterations: int = ICA_ITERATIONS,
    start: Array | None = None,
) -> tuple[Array, Array]:
    """Filters by ICA, and some samples. From random weights, no Gabor filters are learned."""
    run, preprocessing = trainer.run, trainer.preprocessing
    run.say("starting the filters by ICA")
    n_components = preprocessing.n_components
    affordable = run.memory / (n_components * trainer.train.dtype.itemsize)
    count = int(min(n_samples, max(affordable, 10 * n_components)))
    rows = run.team.shard(trainer.train.sample(count, run.seed("ica")), run.seed("ica"))
    x = rows.gather(trainer.prepare)
    slope_offset = offset_on_sphere(n_components) if preprocessing.domain == "rescaled" else 0
    filters = independent_filters(
        run, x, n_filters, trainer.multiplies_in_int8, n_iterations, start, slope_offset
    )
    return filters, x[:: max(1, len(x) // (3 * PROBE_SAMPLES))]


def with_pools(
    below: natcore.Stack,
    x: Array,
    n_pools: int,
    rng: np.random.Generator,
) -> natcore.Stack:
    """With layer 2 on top."""
    pools = replace(Pool(n_pools).start(natcore.forward(below, x), rng), name="y2")
    outputs = natcore.forward(with_top(below, pools), x)
    return with_top(below, replace(pools, term=thresholds(outputs, THRESHOLD_QUANTILE)))


def blank_lower(n_inputs: int, n_filters: int, n_pools: int, dtype: np.dtype) -> natcore.Stack:
    """The shape of the paper's layers 1 and 2."""
    term = natcore.Term("threshold", np.zeros((n_pools, 1), dtype))
    filters = linear(np.zeros((n_filters, n_inputs), dtype), "y1")
    return natcore.Stack([filters, pool(np.zeros((n_pools, n_filters), dtype), "y2", term)])


def reviver(run: Run, n_steps: int, probe: Array, like_the_rest: bool = False) -> Adjustment:
    """Give copied and dead pools, in the top layer, a new start on the least used filters.

    Their weights are those of a start, or else as large as the others', which long steps need.
    """
    steps = {round(share * n_steps) for share in _REVIVE_AT}

    def revive(stack: natcore.Stack, step: int) -> None:
        if step not in steps:
            return
        *_, filters, pools = stack.layers
        weights, coefficients = pools.parameters["weights"], pools.parameters["coefficients"]
        spare = copied_units(weights, _REVIVE_COSINE)
        spare |= dead_units(natcore.forward(stack, probe))
        if spare.any():
            y1 = natcore.forward(stack, probe, filters.name)
            kept = weights[~spare]
            uses = (kept > _STRONG_WEIGHT * kept.max(axis=1, keepdims=True)).sum(axis=0)
            members = small_pools(magnitude_correlations(y1), int(spare.sum()), START_SIZE, uses)
            weight = START_WEIGHT / np.maximum(y1.var(axis=0), 0.1)
            if like_the_rest and len(kept):
                weight = np.median(kept.max(axis=1))
            weights[spare] = members * weight
            if pools.term is not None and pools.term.phi.endswith("threshold"):
                outputs = natcore.forward(stack, probe)[:, spare]
                coefficients[spare, :1] = thresholds(outputs, THRESHOLD_QUANTILE).coefficients
        weights[:], coefficients[:] = run.team.broadcast((weights, coefficients))

    return revive


def pruned(stack: natcore.Stack, step_size: float, name: str = "y2") -> natcore.Stack:
    """Adam leaves pooling weights that belong at zero jittering within a step of it."""
    pools = layer_named(stack, name)
    weights = pools.learned["weights"]
    return with_layer(
        stack, pools.with_parameters(weights=np.where(weights < step_size, 0, weights))
    )
