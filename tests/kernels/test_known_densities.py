"""Conditional NCE and denoising find the parameters of the density that made their data."""

from functools import cache

import numpy as np
import pytest
import reference_objectives as plain
from scipy.optimize import minimize

import natcore
from natimg.layers._linear import linear
from natimg.layers._pool import pool

N_INPUTS = 3
N_SAMPLES = 20_000
RADIUS = 2.0
FILTERS = np.array([[1.4, 0.4, -0.3], [-0.3, 1.2, 0.6], [0.4, -0.2, 0.9]])
STEEPNESS = 2.0
PROPOSALS = 20  # for each sample that is wanted
TOLERANCE = 0.07  # relative; the error falls as the root of N_SAMPLES

NOISES = {
    "space": natcore.Noise(seed=1),
    "whole sphere": natcore.Noise(RADIUS, seed=1),
    "own spheres": natcore.Noise(RADIUS, seed=1),
    "one hidden": natcore.Noise(RADIUS, 1, seed=1),
    "five hidden": natcore.Noise(RADIUS, 5, seed=1),
}


def model(filters, domain):
    """log p is minus the sum of sqrt(1 + y^2) in space, and a multiple of ln(1 + y^2) elsewhere."""
    if domain == "space":
        term = natcore.Term("root", np.empty((len(filters), 0)))
    else:
        term = natcore.Term("log", np.full((len(filters), 1), STEEPNESS))
    return natcore.Stack([linear(filters), pool(np.eye(len(filters)), term=term)])


def by_rejection(proposals, log_ratios, rng):
    """The ratios must not pass 1."""
    return proposals[np.log(rng.random(len(proposals))) < log_ratios]


def on_sphere(radius, n_hidden, n, rng):
    """The visible coordinates."""
    normal = rng.standard_normal((PROPOSALS * n, N_INPUTS + n_hidden))
    uniform = (radius * normal / plain.norms(normal))[:, :N_INPUTS]
    log_p = -STEEPNESS * np.log1p((uniform @ FILTERS.T) ** 2).sum(axis=1)
    return by_rejection(uniform, log_p - log_p.max(), rng)[:n]


@cache
def data(domain):
    rng = np.random.default_rng(0)
    if domain == "space":
        y = rng.laplace(size=PROPOSALS * N_SAMPLES)
        y = by_rejection(y, np.abs(y) - np.sqrt(1 + y**2), rng)
        return y[: N_SAMPLES * N_INPUTS].reshape(-1, N_INPUTS) @ np.linalg.inv(FILTERS).T
    if domain == "own spheres":
        radii = RADIUS * np.array([0.4, 0.8, 1.6])
        return np.vstack([on_sphere(radius, 0, N_SAMPLES // 3, rng) for radius in radii])
    return on_sphere(RADIUS, NOISES[domain].n_hidden, N_SAMPLES, rng)


def conditional_nce(stack, x, noise):
    """It has no bias at any sigma, so a large one is the harder test."""
    return natcore.conditional_nce(stack, x, 1.0, noise=noise, n_draws=2)


def denoising(stack, x, noise):
    """It finds the density of the copies, so sigma must be small."""
    return natcore.score_matching(stack, x, "denoising", sigma=0.03, noise=noise, n_draws=2)


@pytest.mark.parametrize("estimator", [conditional_nce, denoising])
@pytest.mark.parametrize("domain", NOISES)
def test_the_filters_are_recovered(estimator, domain):
    x = data(domain)

    def loss_and_gradient(flat):
        loss = estimator(model(flat.reshape(FILTERS.shape), domain), x, NOISES[domain])
        return loss.value, loss.gradient[: FILTERS.size]

    start = np.eye(N_INPUTS).ravel()
    found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"gtol": 1e-3})
    filters = found.x.reshape(FILTERS.shape)
    signs = np.sign(np.vecdot(filters, FILTERS))  # which the density does not show
    error = np.linalg.norm(signs[:, None] * filters - FILTERS) / np.linalg.norm(FILTERS)
    assert error < TOLERANCE
