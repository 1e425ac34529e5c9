"""The objectives on whole stacks: every phi, any size, and the options that trade for speed."""

from dataclasses import replace

import numpy as np
import pytest
import reference_layers
import reference_objectives as plain
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from trial_objectives import (
    OBJECTIVES,
    ROUND_SLOTS,
    SIGMA,
    assert_gradient,
    assert_value,
    noise_for,
)
from trial_stacks import N_INPUTS, STARTS, as_type, random_stack, samples, stack_of_all, stack_with

import natcore
from natcore._stack import MAX_LAYERS, PHI_NAMES
from natimg.layers._stacks import parameters_of
from reference import assert_close

MOST_DRAWS = 64

each_objective = pytest.mark.parametrize("name", OBJECTIVES)


def with_option(option):
    return [name for name, objective in OBJECTIVES.items() if option in objective.options]


@each_objective
@pytest.mark.parametrize("phi", PHI_NAMES)
def test_every_phi_on_outputs_of_both_signs(name, phi):
    objective, stack = OBJECTIVES[name], stack_with("linear", "middle", phi)
    x = objective.data(stack, 21)
    assert_value(objective, stack, x)
    assert_gradient(objective, stack, x)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    name=st.sampled_from(list(OBJECTIVES)),
    side=st.integers(3, 9),
    layers=st.lists(
        st.tuples(st.sampled_from(list(STARTS)), st.integers(8, 70)), min_size=1, max_size=4
    ),
    n=st.integers(1, 150),
)
def test_any_layers_of_any_size(name, side, layers, n):
    starts, sizes = zip(*layers)
    phis = {0: "log", len(layers) - 1: "scaled threshold"}
    objective, stack = OBJECTIVES[name], random_stack(starts, sizes, phis, side * side)
    x = samples(n, stack.n_inputs)
    assert_close(natcore.log_density(stack, x), reference_layers.log_density(stack, x), 1e-8)
    assert_gradient(objective, stack, objective.data(stack, n))


@each_objective
@pytest.mark.parametrize("n", [1, ROUND_SLOTS + 37])
def test_one_sample_and_several_rounds(name, n):
    objective, stack = OBJECTIVES[name], random_stack(["linear", "normalise", "pool"], [5, 5, 3])
    x = objective.data(stack, n)
    assert_value(objective, stack, x)
    assert_gradient(objective, stack, x)


@pytest.mark.parametrize("form", ["euclidean", "spherical"])
def test_exact_score_matching_over_several_rounds(form):
    stack, x = random_stack(["linear", "pool"]), samples(ROUND_SLOTS + 37)
    parts = np.array_split(x, 10)
    losses = [natcore.score_matching(stack, part, form) for part in parts]
    sizes = [len(part) for part in parts]
    whole = natcore.score_matching(stack, x, form)
    assert_close(whole.value, np.average([loss.value for loss in losses], 0, sizes))
    assert_close(whole.gradient, np.average([loss.gradient for loss in losses], 0, sizes))


@pytest.mark.parametrize("name", ["cnce on own spheres", "denoising on own spheres"])
def test_the_most_draws(name):
    objective = replace(OBJECTIVES[name], n_draws=MOST_DRAWS)
    stack, x = random_stack(["linear", "pool"], [5, 3]), samples(67)
    assert_value(objective, stack, x)
    assert_gradient(objective, stack, x)


@each_objective
def test_the_most_layers(name):
    turn = np.linalg.qr(samples(N_INPUTS))[0]
    bottom, top = random_stack(["linear", "pool"], [N_INPUTS, 3]).layers
    turning = replace(bottom, learned={"weights": turn}, name="")
    stack = natcore.Stack([bottom, *[turning] * (MAX_LAYERS - 2), top])
    x = OBJECTIVES[name].data(stack, 5)
    assert_value(OBJECTIVES[name], stack, x)


@each_objective
def test_an_index_picks_the_samples(name):
    objective, stack = OBJECTIVES[name], stack_of_all()
    x = objective.data(stack, 200)
    index = np.random.default_rng(0).integers(len(x), size=len(x))
    picked = objective.run(stack, x, index=index)
    assert_array_equal(picked.gradient, objective.run(stack, x[index]).gradient)


def test_error_rates():
    stack, x = stack_of_all(), samples(131)
    noise = noise_for("own sphere", N_INPUTS)
    drawn = plain.draw(noise, 77, N_INPUTS)
    assert natcore.nce(stack, x, noise, 77).error == pytest.approx(plain.nce(stack, x, drawn)[1])
    e = plain.paired_normals(noise, x.shape, 3)
    excess = plain.excess_of_copies(stack, np.repeat(x, 3, axis=0), e, SIGMA, noise.radius)
    loss = natcore.conditional_nce(stack, x, SIGMA, noise=noise, n_draws=3)
    assert loss.error == pytest.approx(np.mean(excess >= 0))


@pytest.mark.parametrize("domain", ["own sphere", "sphere"])
def test_samples_at_the_center_and_the_rim_of_a_sphere(domain):
    """Rounding may put a sample just outside."""
    stack, noise = stack_of_all(), noise_for(domain, N_INPUTS)
    x = np.zeros((3, N_INPUTS))
    x[1:, 0] = noise.radius, noise.radius * (1 + 1e-6)
    for loss in (
        natcore.conditional_nce(stack, x, SIGMA, noise=noise),
        natcore.score_matching(stack, x, "denoising", sigma=SIGMA, noise=noise),
    ):
        assert np.isfinite(loss.value) and np.isfinite(loss.gradient).all()


@pytest.mark.parametrize("name", [name for name in with_option("int8") if "own sph" not in name])
@pytest.mark.parametrize(("n_inputs", "size"), [(9, 7), (49, 33), (64, 32), (81, 70)])
def test_int8_products_change_a_gradient_less_than_another_batch_does(name, n_inputs, size):
    starts = ["linear", "normalise", "linear", "pool"]
    stack = as_type(random_stack(starts, [size] * 4, n_inputs=n_inputs), np.float32)
    objective = OBJECTIVES[name]
    x = objective.data(stack, 301)
    exact, fast = objective.run(stack, x), objective.run(stack, x, int8=True)
    assert fast.value == pytest.approx(exact.value, rel=2e-2)
    other_batch = objective.run(stack, objective.data(stack, 602)[301:]).gradient
    for parameter in parameters_of(stack).values():
        gradients = map(parameter.within, (exact.gradient, fast.gradient, other_batch))
        expected, found, other = gradients
        assert np.linalg.norm(found - expected) <= 0.4 * np.linalg.norm(
            other - expected
        ) + 0.04 * np.linalg.norm(expected)
    assert not np.array_equal(fast.gradient, exact.gradient)


@pytest.mark.parametrize("name", with_option("thinning"))
def test_thinning_has_no_bias_and_leaves_the_loss(name):
    """Each seed has other noise, so thinning is judged by the change that it makes."""
    n_seeds = 150
    stack, x = random_stack(["linear", "normalise", "pool"], [4, 4, 3]), samples(70)
    changes = []
    for seed in range(n_seeds):
        objective = replace(OBJECTIVES[name], seed=seed)
        exact, thinned = objective.run(stack, x), objective.run(stack, x, thinning=0.9)
        assert thinned.value == exact.value
        changes.append(thinned.gradient - exact.gradient)
    standard_errors = np.std(changes, axis=0) / n_seeds**0.5
    assert standard_errors[parameters_of(stack)["out0.weights"].place].min() > 1e-6
    assert (np.abs(np.mean(changes, axis=0)) <= 4.5 * standard_errors).all()
