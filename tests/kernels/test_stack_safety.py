"""Layers and stacks that make no sense are refused, with the reason, before memory is touched."""

from dataclasses import replace

import numpy as np
import pytest
from trial_objectives import OBJECTIVES
from trial_stacks import STARTS, as_type, random_stack, samples, stack_of_all, stack_with

import natcore
from natcore import Layer, Stack, Term
from natimg.layers._linear import linear
from natimg.layers._pool import pool
from natimg.layers._rectify import rectify
from natimg.layers._stored import stack_from_arrays, stack_to_arrays

X = samples(20)
STACK = stack_of_all()
BLOCK = random_stack(["linear", "pool"])
FILTERS = linear(np.ones((4, 9)))
GRID = {"frequency": 0.2, "rows": [1], "columns": [1], "orientations": [0], "phases": [0]}


def run(*layers):
    return natcore.score(Stack(layers), np.ones((3, max(layers[0].n_inputs, 0))))


def denoise(**options):
    return natcore.score_matching(STACK, X, "denoising", sigma=1, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Stack([]), "from 1 to 64 layers"),
        (lambda: Stack([rectify(3)] * 65), "from 1 to 64 layers"),
        (lambda: Stack([FILTERS, FILTERS]), "9 inputs cannot follow .* 4 outputs"),
        (lambda: Stack([FILTERS, pool(np.ones((2, 4), np.float32))]), "all float32"),
        (lambda: Stack([FILTERS], n_fixed=-1), "n_fixed"),
        (lambda: rectify(3, name="n" * 16), "shorter than 16"),
        (lambda: Layer("linear", 3, 3, learned={"weights": None}), "weights"),
        (lambda: Layer("linear", 3, 3, learned={"weights": np.ones((3, 3, 1))}), "or a matrix"),
        (lambda: rectify(3, term=Term("log", np.ones((2, 1)))), "each of 3 units"),
        (lambda: Term("cosine", np.ones((2, 1))), "phi must be one of"),
        (lambda: Term("scaled threshold", np.ones((2, 1))), r"shape \(any, 2\)"),
        (lambda: Term("spline", np.ones((2, 0))), "128 slopes"),
        (lambda: Term("spline", np.ones((2, 3)), first_knot=np.inf), "first_knot must be finite"),
        (lambda: Term("log", np.ones((2, 1)), first_knot=-1), "0 unless phi is 'spline'"),
        (lambda: Term("spline", np.ones((2, 3)), knot_spacing=np.nan), "knot_spacing"),
        (lambda: Layer("convolve", 4, 4), "kind must be one of .*'pool'.*, got 'convolve'"),
        (lambda: natcore.Gain(np.eye(3), taper_contrast=-1), "taper_contrast must be finite"),
        (lambda: run(rectify(0)), r"layers\[0\]"),
        (lambda: run(rectify(-2)), r"layers\[0\]"),
        (lambda: run(rectify(3, softness=-1)), r"layers\[0\]"),
        (lambda: run(rectify(3, softness=np.nan)), r"layers\[0\]"),
        (lambda: natcore.forward(STACK, X, "y9"), "layer must be one of"),
        (lambda: natcore.forward(STACK.layers, X), "Stack, got tuple"),
        (lambda: STACK.unflatten(np.zeros(3)), "flat must have shape"),
        (lambda: natcore.gabor_grid(STACK, (3, 3), sigma=1, **GRID), "first layer of gain"),
        (lambda: natcore.score_matching(STACK, X), "denoising form takes any"),
        (lambda: natcore.score_matching(replace(BLOCK, n_fixed=1), X), "denoising form takes any"),
        (lambda: natcore.conditional_nce(STACK, X, 0), "sigma must be positive"),
        (lambda: natcore.conditional_nce(STACK, X, 1, n_draws=65), "n_draws"),
        (lambda: natcore.conditional_nce(STACK, X, 1, thinning=2), "thinning"),
        (lambda: natcore.mean_log_density(STACK, X[:0]), "no samples"),
        (lambda: denoise(n_draws=0), "n_draws"),
        (lambda: denoise(image_side=4), "image_side"),
        (lambda: denoise(image_side=5, n_draws=2), "one draw of Gaussian noise"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def misshapen(layer):
    """The layer with one fault at a time."""
    yield replace(layer, n_inputs=layer.n_inputs + 1)
    yield replace(layer, n_outputs=layer.n_outputs + 1)
    for group in ("learned", "fixed"):
        arrays = getattr(layer, group)
        for key, array in arrays.items():
            if array is not None:
                yield replace(layer, **{group: {**arrays, key: array[..., 1:]}})
    for key, array in layer.learned.items():
        yield layer.with_parameters(**{key: array[1:]})


@pytest.mark.parametrize("start", STARTS)
def test_every_kind_checks_its_arrays(start):
    (layer,) = random_stack([start], phis={}).layers
    for faulty in misshapen(layer):
        with pytest.raises(ValueError, match=rf"layers\[0\] is no '{layer.kind}' layer"):
            run(faulty)


@pytest.mark.parametrize("weights", [np.ones((2, 2)), np.ones((4, 9), np.float32)])
def test_an_array_that_was_swapped_after_the_stack_was_made(weights):
    stack = Stack([linear(np.ones((4, 9)))])
    stack.layers[0].learned["weights"] = weights
    with pytest.raises(ValueError, match=r"layers\[0\]|cannot hold"):
        natcore.forward(stack, X)


def test_a_stored_layer_of_an_unknown_kind():
    arrays = stack_to_arrays(Stack([FILTERS]))
    arrays["outline"] = np.array(str(arrays["outline"]).replace("linear", "convolve"))
    with pytest.raises(ValueError, match="no 'convolve' layer"):
        stack_from_arrays(arrays)


@pytest.mark.parametrize("start", STARTS)
def test_nan_stays_in_its_own_sample_and_its_own_call(start):
    stack = as_type(stack_with(start, "middle"), np.float32)

    def gradients():
        return [each.run(stack, each.data(stack, 3)).gradient for each in OBJECTIVES.values()]

    clean = gradients()
    x = X.copy()
    x[7, 2] = np.nan
    log_p, score = natcore.score(stack, x)
    assert np.isnan(log_p[7])
    np.testing.assert_array_equal(
        np.delete(score, 7, 0), np.delete(natcore.score(stack, X)[1], 7, 0)
    )
    for objective in OBJECTIVES.values():
        assert np.isnan(objective.run(stack, np.nan * objective.data(stack, 200)).value)
    np.testing.assert_array_equal(gradients(), clean)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_normalizing_with_no_semisaturation(name):
    """The zeros that pad a block of samples must not become 0 / 0."""
    filters, layer, pools = random_stack(["linear", "normalise", "pool"]).layers
    layer = layer.with_parameters(semisaturation=np.zeros(layer.n_inputs))
    stack, objective = Stack([filters, layer, pools]), OBJECTIVES[name]
    loss = objective.run(stack, objective.data(stack, 5))
    assert np.isfinite(loss.value) and np.isfinite(loss.gradient).all()
