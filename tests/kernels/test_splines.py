"""Splines that start anywhere, with up to the most slopes.

The splines of trial_stacks.py start below zero, so the other tests cover them too.
"""

import pickle
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import reference_layers
from numpy.testing import assert_array_equal
from trial_objectives import OBJECTIVES, assert_gradient, assert_value
from trial_stacks import FIRST_KNOT, as_type, random_stack, samples

import natcore
import reference
from natcore._stack import MAX_KNOTS
from natimg.layers._linear import linear
from natimg.layers._stored import stack_from_arrays, stack_to_arrays
from reference import assert_close, finite_differences

REACH = 4.0


def student(t):
    return -np.log1p(t**2)


def tabulated_student(n_units):
    knots, spacing = np.linspace(-REACH, REACH, MAX_KNOTS + 1, retstep=True)
    slopes = np.tile(np.diff(student(knots)) / spacing, (n_units, 1))
    return natcore.Term("spline", slopes, knot_spacing=spacing, first_knot=-REACH)


def one_unit(term):
    return natcore.Stack([replace(linear(np.ones((1, 1))), term=term)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_spline_follows_a_curve_on_both_sides_of_zero(dtype):
    stack = as_type(one_unit(tabulated_student(1)), dtype)
    t = np.linspace(-REACH, REACH, 301)[:, None]
    log_p, score = natcore.score(stack, t)
    assert_close(log_p, student(t[:, 0]) - student(-REACH), 1e-3)
    assert_close(score, -2 * t / (1 + t**2), 1e-2)
    assert_close(log_p, reference_layers.log_density(stack, t))


@pytest.mark.parametrize("name", OBJECTIVES)
def test_the_most_slopes_in_every_objective(name):
    (filters,) = random_stack(["linear"], [3]).layers
    stack = natcore.Stack([replace(filters, term=tabulated_student(3))], -6.0)
    x = OBJECTIVES[name].data(stack, 21)
    assert_value(OBJECTIVES[name], stack, x)
    assert_gradient(OBJECTIVES[name], stack, x)


@pytest.mark.parametrize("form", ["euclidean", "spherical"])
def test_exact_score_matching(form):
    stack, x = random_stack(["linear", "pool"], [5, 3], {1: "spline"}), samples(40)

    def plain_loss(flat):
        filters, pools = stack.unflatten(flat).layers
        weights = {"filters": filters.learned["weights"], "pooling": pools.learned["weights"]}
        block = SimpleNamespace(**weights, **vars(pools.term))
        return reference.score_matching(block, x, form == "spherical")

    loss = natcore.score_matching(stack, x, form)
    assert_close(loss.value, plain_loss(stack.flatten()))
    assert_close(loss.gradient, finite_differences(plain_loss, stack.flatten()), 1e-6)


def test_the_first_knot_is_stored():
    stack = random_stack(["linear"], phis={0: "spline"})
    assert stack_from_arrays(stack_to_arrays(stack)).layers[0].term.first_knot == FIRST_KNOT


def test_a_term_that_was_pickled_without_a_first_knot():
    term = natcore.Term("spline", np.ones((1, 3)))
    del vars(term)["first_knot"]
    stack = one_unit(pickle.loads(pickle.dumps(term)))
    assert_array_equal(natcore.log_density(stack, [[2.0]]), [2.0])


def test_the_form_in_pytorch():
    torch = pytest.importorskip("torch")
    from natimg._export.torch_layers import TorchLayer

    (layer,) = random_stack(["linear"], phis={0: "spline"}).layers
    t = samples(50, layer.n_outputs)
    found = TorchLayer(layer, is_first=True).term(torch.tensor(t)).detach().numpy()
    assert_close(found, reference.phi(layer.term, t).sum(axis=1))
