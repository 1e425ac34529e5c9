"""Noisy copies on a sphere, against a simulation that has all the sphere's coordinates.

The kernels draw two numbers in place of all the hidden ones, so the two agree in distribution only.
"""

from dataclasses import replace

import numpy as np
import pytest
import reference_objectives as plain
from trial_stacks import random_stack

import natcore

N_VISIBLE = 3
N_SAMPLES = 2000
N_REPEATS = 20
RADIUS = 2.5
STACK = random_stack(["linear", "pool"], [4, 2], {1: "root"}, N_VISIBLE)

each_sigma = pytest.mark.parametrize("sigma", [0.3, 1.5])


def lopsided_data(n_hidden):
    """Jitter would leave uniform data as they are, which could hide a fault."""
    uniform = plain.draw(natcore.Noise(RADIUS, n_hidden), 4 * N_SAMPLES, N_VISIBLE)
    return uniform[np.argsort(uniform[:, 0])[-N_SAMPLES:]]


def repeats(x, n_hidden):
    """Each time the kernel's noise, and then whole samples and their e for the simulation."""
    rng = np.random.default_rng(0)
    for seed in range(1, N_REPEATS + 1):
        noise = natcore.Noise(RADIUS, n_hidden, seed=seed)
        whole = plain.with_hidden(x, noise, rng) if n_hidden else x
        yield noise, whole, rng.standard_normal(whole.shape)


def assert_mean_is_zero(differences):
    standard_errors = np.std(differences, axis=0, ddof=1) / N_REPEATS**0.5
    assert (np.abs(np.mean(differences, axis=0)) <= 5 * standard_errors).all()


@pytest.mark.parametrize("n_hidden", [1, 2, 7])
@each_sigma
def test_both_losses(n_hidden, sigma):
    x = lopsided_data(n_hidden)
    differences = []
    for noise, whole, e in repeats(x, n_hidden):
        jitter = {"sigma": sigma, "noise": noise, "n_draws": 2, "gradient": False}
        conditional = natcore.conditional_nce(STACK, x, **jitter).value
        denoising = natcore.score_matching(STACK, x, "denoising", **jitter).value
        simulated = [
            losses(STACK, whole, e, sigma, RADIUS).mean()
            for losses in (plain.conditional_nce, plain.denoising)
        ]
        differences.append(np.subtract([conditional, denoising], simulated))
    assert_mean_is_zero(differences)


@pytest.mark.parametrize("n_hidden", [0, 1, 2, 7])
@each_sigma
def test_denoising_has_the_gradient_of_exact_score_matching_on_the_copies(n_hidden, sigma):
    """That is what makes it score matching, and it owes nothing to a formula for the target."""
    x = lopsided_data(n_hidden)
    filters, pools = STACK.layers
    weights = np.pad(filters.learned["weights"], ((0, 0), (0, n_hidden)))
    blind = replace(filters, n_inputs=N_VISIBLE + n_hidden, learned={"weights": weights})
    whole_stack = natcore.Stack([blind, pools])
    is_shared = np.ones(whole_stack.size, bool)
    is_shared[: weights.size].reshape(weights.shape)[:, N_VISIBLE:] = False
    differences = []
    for noise, whole, e in repeats(x, n_hidden):
        copies = plain.copies_of(whole, e, sigma, RADIUS)
        exact = natcore.score_matching(whole_stack, copies, "spherical")
        loss = natcore.score_matching(STACK, x, "denoising", sigma=sigma, noise=noise, n_draws=2)
        differences.append(loss.gradient - exact.gradient[is_shared])
    assert_mean_is_zero(differences)
