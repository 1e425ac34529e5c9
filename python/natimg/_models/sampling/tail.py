"""Temper a model's highest densities, where its mass can far exceed the data's.

Score matching and NCE barely see how much mass lies in narrow modes. Such modes can hold nearly
all of Z, and annealing passes them by. A "level" is a value of the model's log density, and a
"tail" is a table of knots: a level, and what it becomes.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax
from tqdm import tqdm

from natimg._models.sampling.hmc import Density, transition, tuned
from natimg._utils.types import Array
from natimg.layers._support import Support

_KNOT_QUANTILES = (0.5, 0.75, 0.9, 0.95, 0.98, 0.99, 0.997, 0.999, 1)
_WINDOWS_IN_RANGE = 40
_WARM_UP = 200
_N_BINS = 400


def tempered_levels(tail: Array, levels: Array) -> Array:
    """Unchanged below the first knot, and constant above the last."""
    return np.interp(levels, *tail.T) + np.minimum(levels - tail[0, 0], 0)


def tempered(density: Density, tail: Array) -> Density:
    slopes = np.r_[1, np.diff(tail[:, 1]) / np.diff(tail[:, 0]), 0]

    def bent(x: Array) -> tuple[Array, Array]:
        levels, gradient = density(x)
        slope = slopes[np.searchsorted(tail[:, 0], levels)].astype(x.dtype)
        return tempered_levels(tail, levels), gradient * slope[:, None]

    return bent


def fit_tail(data_levels: Array, levels: Array, log_mass: Array) -> Array:
    """The likeliest tail with slopes in [0, 1], given the model's mass at each of `levels`."""
    knots = np.unique(np.quantile(data_levels.astype(float), _KNOT_QUANTILES))
    above = levels >= knots[0]
    if len(knots) < 2 or not above.any():
        return np.column_stack([knots, knots])
    widths = np.diff(knots)

    def shares_climbed(values: Array) -> Array:
        return np.clip((values[:, None] - knots[:-1]) / widths, 0, 1)

    by_data = shares_climbed(data_levels[data_levels >= knots[0]]).mean(axis=0)
    by_model, log_volume = shares_climbed(levels[above]), (log_mass - levels)[above]

    def loss(rises: Array) -> tuple[float, Array]:
        logits = log_volume + by_model @ rises
        return logsumexp(logits) - by_data @ rises, softmax(logits) @ by_model - by_data

    bounds, options = [(0, width) for width in widths], {"ftol": 1e-13, "gtol": 1e-7}
    rises = minimize(loss, widths / 2, jac=True, bounds=bounds, options=options).x
    return np.column_stack([knots, knots[0] + np.r_[0, np.cumsum(rises)]])


def mass_by_level(
    density: Density,
    support: Support,
    span: tuple[float, float],
    n_chains: int,
    n_steps: int,
    rng: np.random.Generator,
    dtype: np.dtype,
    verbose: bool = False,
) -> tuple[Array, Array]:
    """Evenly spaced levels, and the log of the mass at each, up to a constant.

    A Gaussian window on the level pulls the chains across `span`, and their histograms are joined
    (Kumar et al., 1992). Resampling lets the chains that find the most mass take over.
    """
    width = max((span[1] - span[0]) / _WINDOWS_IN_RANGE, 1.0)
    centers = np.linspace(*span, n_steps)

    def window(levels: Array, center: float | Array) -> Array:
        return -(((levels - center) / width) ** 2) / 2

    def move(x: Array, center: float, beta: float, size: float) -> tuple[Array, float]:
        def confined(points: Array) -> tuple[Array, Array]:
            levels, gradient = density(points)
            slope = beta * (1 - (levels - center) / width**2)
            return beta * (levels + window(levels, center)), gradient * slope[:, None].astype(dtype)

        x, _, acceptance = transition(confined, support, x, size, rng)
        return x, tuned(size, acceptance)

    x, step_size = support.draw(rng, n_chains, dtype), 0.05
    for beta in np.minimum(np.geomspace(1e-3, 10, _WARM_UP), 1).tolist():
        x, step_size = move(x, span[0], beta, step_size)

    visited, log_z = np.empty((n_steps, n_chains)), np.zeros(n_steps)
    for step in tqdm(range(n_steps), "weighing the tail", disable=not verbose, mininterval=1):
        if step:
            weights = window(visited[step - 1], centers[step])
            weights -= window(visited[step - 1], centers[step - 1])
            log_z[step] = log_z[step - 1] + logsumexp(weights) - np.log(n_chains)
            picks = (rng.random() + np.arange(n_chains)) / n_chains
            x = x[np.searchsorted(np.cumsum(softmax(weights))[:-1], picks)]
        x, step_size = move(x, float(centers[step]), 1.0, step_size)
        visited[step] = density(x)[0]

    counts, edges = np.histogram(visited, _N_BINS)
    levels = ((edges[1:] + edges[:-1]) / 2)[counts > 0]
    exposure = [logsumexp(window(level, centers) - log_z) for level in levels]
    return levels, np.log(counts[counts > 0]) - exposure
