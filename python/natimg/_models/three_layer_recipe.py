"""The starting points, step sizes and repairs that make the three-layer model learn."""

from collections.abc import Callable

import numpy as np

import natcore
from natimg._base.types import Array
from natimg._models.health import copied_units, dead_units
from natimg._training.run import Run
from natimg._training.stage import StepSizes
from natimg._training.start import centred, independent_filters, magnitude_correlations, small_pools

ICA_SAMPLES = 100_000
PROBE_SAMPLES = 10_000
LAYER3_SAMPLES = 300_000
LAYER3_NOISE = 400_000
FEWEST_FOR_QUARTETS = 128  # components; with fewer, the four samples are too much alike
# Of the median. Weaker directions are differences between near copies, which spoil the fields.
DEGENERATE_VARIANCE = 0.002
LAYER3_STEP_SIZES = StepSizes(1e-2, 0, 1e-2, 3e-2)
CURVE_STEP_SIZES = StepSizes(0, 0, 1e-2, 3e-2)
_POOL_SIZE = 3
_POOL_WEIGHT = 8.0  # lighter pools end with more copies
_REVIVE_AT = (0.1, 0.2, 0.3, 0.4, 0.5)  # of the stage, which leaves time to settle
_REVIVE_COSINE = 0.98


def lower_step_sizes(n_components: int) -> StepSizes:
    """Adam moves each coordinate alike, so shorter filters take larger steps to turn as fast."""
    return StepSizes(1e-3 * min(600 / n_components, 9) ** 0.5, 1e-2, 1e-2, 3e-2)


def _thresholds(filters: Array, pooling: Array | None, x: Array, quantile: float) -> Array:
    n_units = len(filters if pooling is None else pooling)
    unset = natcore.Block(filters, pooling, "threshold", np.zeros((n_units, 1)))
    return -np.quantile(natcore.activations(unset, x), quantile, axis=0)[:, None]


def start_lower(
    run: Run, x: Array, noise: natcore.Noise, n_filters: int, n_pools: int, bfloat16: bool
) -> Array:
    """Layers 1 and 2, flattened. From random weights they collapse, or learn no Gabor filters."""
    filters = independent_filters(run, x, n_filters, bfloat16)
    probe = x[:: max(1, len(x) // (3 * PROBE_SAMPLES))]
    pools = _POOL_WEIGHT * small_pools(magnitude_correlations(filters, probe), n_pools, _POOL_SIZE)
    block = natcore.Block(filters, pools, "threshold", _thresholds(filters, pools, probe, 0.9))
    drawn = natcore.draw_noise(noise, PROBE_SAMPLES, x.shape[1], x.dtype)
    return centred(block, probe, drawn).flatten()


def start_upper(run: Run, z: Array, noise: Array, n_units: int) -> natcore.Block:
    filters = run.rng("layer 3 start").standard_normal((n_units, z.shape[1]), z.dtype)
    filters /= z.shape[1] ** 0.5
    block = natcore.Block(filters, None, "threshold", _thresholds(filters, None, z, 0.75))
    return centred(block, z, noise)


def reviver(run: Run, n_steps: int, probe: Array) -> Callable[[natcore.Block, int], None]:
    """Give copied and dead pools a new start, on the filters that are used least."""
    steps = {round(share * n_steps) for share in _REVIVE_AT}

    def revive(block: natcore.Block, step: int) -> None:
        if step not in steps:
            return
        pooling = block.pooling
        assert pooling is not None
        spare = copied_units(pooling, _REVIVE_COSINE) | dead_units(
            natcore.activations(block, probe)
        )
        if spare.any():
            correlations = magnitude_correlations(block.filters, probe)
            strong = pooling[~spare] > 0.2 * pooling[~spare].max(axis=1, keepdims=True)
            pools = small_pools(correlations, int(spare.sum()), _POOL_SIZE, strong.sum(axis=0))
            pools *= _POOL_WEIGHT / np.maximum((probe @ block.filters.T).var(axis=0), 0.1)
            pooling[spare] = pools
            block.coefficients[spare] = _thresholds(block.filters, pools, probe, 0.9)
        pooling[:], block.coefficients[:] = run.team.share((pooling, block.coefficients))

    return revive
