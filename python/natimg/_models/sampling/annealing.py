"""A density's normalizing constant, by annealed importance sampling (Neal, 2001)."""

from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from natimg._models.sampling.hmc import Density, transition, tuned
from natimg._utils.types import Array
from natimg.layers._support import Support

_PILOT = (32, 200)  # chains and temperatures


class Normalizer(NamedTuple):
    log_z: float
    error: float
    effective_chains: float


def estimate_log_z(
    density: Density,
    support: Support,
    n_chains: int,
    n_temperatures: int,
    rng: np.random.Generator,
    dtype: np.dtype,
    verbose: bool = False,
) -> Normalizer:
    """The log of the density's integral in space, or of its mean over a sphere."""

    def reference(x: Array) -> tuple[Array, Array]:
        if support.radius:
            return np.zeros(len(x), x.dtype), np.zeros((), x.dtype)
        return -(np.vecdot(x, x) + x.shape[1] * float(np.log(2 * np.pi))) / 2, -x

    def move(x: Array, beta: float, step_size: float) -> tuple[Array, Array, float]:
        def tempered(points: Array) -> tuple[Array, Array]:
            (hot, hot_slope), (cold, cold_slope) = reference(points), density(points)
            return (1 - beta) * hot + beta * cold, (1 - beta) * hot_slope + beta * cold_slope

        return transition(tempered, support, x, step_size, rng)

    # Step sizes come from a separate run: tuning them on the chains themselves would add bias.
    pilot, sizes = np.linspace(0, 1, _PILOT[1]), [0.3]
    x = support.draw(rng, _PILOT[0], dtype)
    for beta in pilot[1:].tolist():
        x, _, acceptance = move(x, beta, sizes[-1])
        sizes.append(tuned(sizes[-1], acceptance))

    betas = np.linspace(0, 1, n_temperatures + 1)
    x, log_weights = support.draw(rng, n_chains, dtype), np.zeros(n_chains)
    for beta in tqdm(betas[1:].tolist(), "annealing", disable=not verbose, mininterval=1):
        log_weights += (density(x)[0] - reference(x)[0]) / n_temperatures
        x = move(x, beta, float(np.interp(beta, pilot, sizes)))[0]
    weights = np.exp(log_weights - log_weights.max())
    return Normalizer(
        float(log_weights.max() + np.log(weights.mean())),
        float(weights.std(ddof=1) / weights.mean() / np.sqrt(n_chains)),
        float(weights.sum() ** 2 / np.sum(weights**2)),
    )
