"""Hamiltonian Monte Carlo in all of space or on a sphere, with many chains side by side."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import natcore
from natimg._utils.limits import check_count, check_memory
from natimg._utils.threads import serial_blas
from natimg._utils.types import Array
from natimg.layers._support import Support

Density = Callable[[Array], tuple[Array, Array]]  # log p of each row, and its gradient
MIXED_BELOW = 1.1  # R-hat
_FEWEST_CHAINS = 8  # to tune the step size and judge mixing
_N_LEAPFROG = 10
_TARGET_ACCEPTANCE = 0.7


def density_of(energy: natcore.Stack) -> Density:
    """A stack's density at points that may have more coordinates than it sees."""

    def density(points: Array) -> tuple[Array, Array]:
        log_p, visible = natcore.score(energy, points[:, : energy.n_inputs])
        if points.shape == visible.shape:
            return log_p, visible
        gradient = np.zeros_like(points)
        gradient[:, : energy.n_inputs] = visible
        return log_p, gradient

    return density


def transition(
    density: Density,
    support: Support,
    x: Array,
    step_size: float,
    rng: np.random.Generator,
) -> tuple[Array, Array, float]:
    """One proposal for each chain. Returns the chains, their log p and the mean acceptance."""
    # Each chain has its own step, so that none is caught in a periodic orbit.
    step = (step_size * rng.uniform(0.5, 1.5, (len(x), 1))).astype(x.dtype)
    v = support.tangent(x, rng.standard_normal(x.shape, x.dtype))
    log_p, force = density(x)
    energy, moved = np.vecdot(v, v) / 2 - log_p, x
    with np.errstate(over="ignore", invalid="ignore"):
        for leap in range(_N_LEAPFROG):
            v = support.tangent(moved, v + force * (step if leap else step / 2))
            moved, v = support.glide(moved, v, step)
            moved_log_p, force = density(moved)
        v = support.tangent(moved, v + force * (step / 2))
        rise = np.vecdot(v, v) / 2 - moved_log_p - energy
        chance = np.nan_to_num(np.exp(-np.maximum(rise, 0)))
    accepted = rng.random(len(x)) < chance
    x = support.project(np.where(accepted[:, None], moved, x))
    return x, np.where(accepted, moved_log_p, log_p), float(chance.mean())


def tuned(step_size: float, acceptance: float, rate: float = 0.5) -> float:
    return min(step_size * float(np.exp(rate * (acceptance - _TARGET_ACCEPTANCE))), 1.0)


class Diagnostics(NamedTuple):
    """How the chains behaved after warm-up. `r_hat` compares the chains' log densities, in halves:
    near 1 they agree, and above about 1.1 they have not mixed."""

    acceptance: float
    step_size: float
    r_hat: float
    log_density: Array  # (steps, chains)


def warn_if_unmixed(chains: Diagnostics) -> None:
    if not chains.r_hat < MIXED_BELOW:
        warnings.warn(
            f"the chains have not mixed (R-hat {chains.r_hat:.2f}), so these are not fair samples "
            "of the model. More steps may help, unless it has narrow modes",
            ConvergenceWarning,
            stacklevel=3,
        )


def check_chains_fit(n_chains: int, support: Support, n_steps: int = 0) -> None:
    """A chain has a position, a velocity, a force and a proposal, and a trace of its steps."""
    n_bytes = n_chains * (16 * support.n_dimensions + 6 * n_steps)
    check_memory(f"running {n_chains:,} chains", n_bytes)


def draw_points(
    density: Density,
    support: Support,
    dtype: np.dtype,
    n: int,
    n_steps: int,
    rng: np.random.Generator,
) -> tuple[Array, Diagnostics]:
    """Each is the end of a chain of its own."""
    check_count("n", n, 1_000_000)
    check_count("n_steps", n_steps, low=8)
    n_chains = max(n, _FEWEST_CHAINS)
    check_chains_fit(n_chains, support, n_steps)
    start = support.draw(rng, n_chains, dtype)
    with serial_blas():
        points, chains = run_chains(density, support, start, n_steps, rng)
    return points[:n], chains


def run_chains(
    density: Density,
    support: Support,
    x: Array,
    n_steps: int,
    rng: np.random.Generator,
) -> tuple[Array, Diagnostics]:
    """The chains' last states. The first half of the steps tunes the step size."""
    step_size, trace, acceptances = 0.05, [], []
    for step in range(n_steps):
        x, log_p, acceptance = transition(density, support, x, step_size, rng)
        if step < n_steps // 2:
            step_size = tuned(step_size, acceptance, 0.1 + 0.8 * (1 - 2 * step / n_steps))
        else:
            trace.append(log_p)
            acceptances.append(acceptance)
    history = np.array(trace, np.float64)
    return x, Diagnostics(float(np.mean(acceptances)), step_size, split_r_hat(history), history)


def split_r_hat(trace: Array) -> float:
    half = len(trace) // 2
    halves = np.hstack([trace[:half], trace[-half:]])
    within, between = halves.var(axis=0, ddof=1).mean(), halves.mean(axis=0).var(ddof=1)
    return float(np.sqrt((half - 1) / half + between / within)) if within else float("inf")
