"""What every kind of layer must do. Listing a kind in `KINDS` puts it through all of these."""

import io
from dataclasses import replace

import numpy as np
import pytest
import reference_layers
from numpy.testing import assert_array_equal
from trial_objectives import OBJECTIVES, assert_gradient, assert_value
from trial_stacks import (
    KINDS,
    N_INPUTS,
    PLACES,
    STARTS,
    as_type,
    random_stack,
    samples,
    stack_with,
)

import natcore
from natimg.layers._stacks import parameters_of
from natimg.layers._stored import stack_from_arrays, stack_to_arrays
from reference import assert_close

X = samples(71)
BY_DIFFERENCES = 1e-7
ROUNDED_GRADIENT = 1e-3

each_kind = pytest.mark.parametrize("kind", KINDS)
each_start = pytest.mark.parametrize("start", STARTS)
each_place = pytest.mark.parametrize("place", PLACES)
each_type = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@each_kind
def test_it_has_a_reference(kind):
    assert kind in reference_layers.FORWARD, f"add its forward pass to {reference_layers.__file__}"


@each_kind
@each_type
@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_its_start_fits_the_inputs_and_keeps_the_bounds(kind, dtype, scale):
    inputs = (scale * X).astype(dtype)
    layer = STARTS[kind](inputs, 6, np.random.default_rng(0))
    assert (layer.kind, layer.n_inputs) == (kind, N_INPUTS)
    for array in [*layer.learned.values(), *layer.fixed.values()]:
        assert array is None or array.dtype == dtype
    for key, bound in KINDS[kind].lower_bounds.items():
        assert layer.learned[key].min() >= dtype(bound)
    outputs = natcore.forward(natcore.Stack([layer]), inputs)
    assert np.isfinite(outputs).all() and outputs.any()


@each_start
@each_place
@each_type
def test_outputs_and_log_p(start, place, dtype):
    stack = as_type(stack_with(start, place), dtype)
    for name, expected in zip(stack.names, reference_layers.outputs(stack, X), strict=True):
        outputs = natcore.forward(stack, X, name)
        assert outputs.dtype == dtype
        assert_close(outputs, expected)
    assert_close(natcore.log_density(stack, X), reference_layers.log_density(stack, X))


@each_start
@each_place
@each_type
def test_scores(start, place, dtype):
    stack = as_type(stack_with(start, place), dtype)
    tolerance = BY_DIFFERENCES if dtype == np.float64 else None
    expected = reference_layers.score(stack, X)
    log_p, score = natcore.score(stack, X)
    assert_array_equal(log_p, natcore.log_density(stack, X))
    assert_close(score, expected, tolerance)

    grad_output = samples(len(X), stack.n_outputs)

    def weighted_outputs(rows):
        top = reference_layers.outputs(stack, rows)[-1]
        return np.vecdot(top, np.resize(grad_output, top.shape))

    expected += reference_layers.gradient_in_rows(weighted_outputs, X)
    assert_close(natcore.score(stack, X, grad_output)[1], expected, tolerance)

    image = samples(7, 17)
    expected = reference_layers.image_score(stack, image[None])[0]
    assert_close(natcore.image_score(stack, image), expected, tolerance)


@each_start
@each_place
@pytest.mark.parametrize("name", OBJECTIVES)
def test_objectives(start, place, name):
    objective, stack = OBJECTIVES[name], stack_with(start, place)
    x = objective.data(stack, 21)
    assert_value(objective, stack, x)
    assert_gradient(objective, stack, x)
    exact = objective.run(stack, x)
    rounded = objective.run(as_type(stack, np.float32), x)
    assert rounded.value == pytest.approx(exact.value, rel=1e-4, abs=1e-4)
    assert_close(rounded.gradient, exact.gradient, ROUNDED_GRADIENT)


@each_start
@each_place
def test_fixed_layers_get_zeros_and_change_nothing_else(start, place):
    stack = stack_with(start, place)
    for name, objective in OBJECTIVES.items():
        x = objective.data(stack, 21)
        whole = objective.run(stack, x)
        n_zeros = 0
        for n_fixed, layer in enumerate(stack.layers, start=1):
            n_zeros += sum(array.size for array in layer.parameters.values())
            filled = np.full(stack.size, np.nan)
            loss = objective.run(replace(stack, n_fixed=n_fixed), x, gradient=filled)
            assert loss.value == pytest.approx(whole.value, rel=1e-12), name
            assert not loss.gradient[:n_zeros].any(), name
            assert_close(loss.gradient[n_zeros:], whole.gradient[n_zeros:])


@each_start
def test_alone_and_without_a_term(start):
    stack = random_stack([start], phis={})
    assert_close(natcore.forward(stack, X), reference_layers.outputs(stack, X)[0])
    assert not natcore.score(stack, X)[1].any()
    for name, objective in OBJECTIVES.items():
        assert not objective.run(stack, objective.data(stack, 5)).gradient[:-1].any(), name


@each_start
@each_type
@pytest.mark.parametrize(
    ("first", "blank"), [("linear", 0), ("gain that removes the average", 0.5)]
)
def test_blank_samples_give_zeros_in_every_layer(start, first, blank, dtype):
    # A gain subtracts a mean, so it would make something of nothing.
    stack = as_type(random_stack([first, start, "gain", "linear", start], [8] * 5), dtype)
    x = X.copy()
    blanks = [0, 13, len(x) - 1]
    x[blanks] = blank
    for name, expected in zip(stack.names, reference_layers.outputs(stack, x)):
        outputs = natcore.forward(stack, x, name)
        assert not outputs[blanks].any()
        assert_close(outputs, expected)
    assert_close(natcore.log_density(stack, x), reference_layers.log_density(stack, x))
    assert np.isfinite(natcore.score(stack, x)[1]).all()
    gradient = natcore.mean_log_density(stack, x[blanks]).gradient
    for name, parameter in parameters_of(stack).items():
        if not name.endswith(("coefficients", "constant")):
            assert not gradient[parameter.place].any(), name


@each_start
@each_type
def test_a_grid_of_gabors_passes_through_it(start, dtype):
    stack = as_type(random_stack(["gain that removes the average", start]), dtype)
    orientation, phase, frequency = 0.4, 1.0, 0.2
    r, c = np.mgrid[-1:2, -1:2]
    wave = 2 * np.pi * frequency * (r * np.cos(orientation) + c * np.sin(orientation))
    stimulus = np.exp(-(r**2 + c**2) / 2) * np.cos(wave + phase)
    grid = {"rows": [1], "columns": [1], "orientations": [orientation], "phases": [phase]}
    responses = natcore.gabor_grid(stack, (3, 3), frequency=frequency, sigma=1, **grid)
    expected = reference_layers.outputs(stack, stimulus.reshape(1, -1))[-1]
    assert_close(responses.reshape(1, -1), expected)


@each_start
@each_type
def test_its_stored_form(start, dtype):
    stack = as_type(stack_with(start, "middle", "spline"), dtype)
    file = io.BytesIO()
    np.savez(file, **stack_to_arrays(stack))
    file.seek(0)
    with np.load(file, allow_pickle=False) as arrays:
        again = stack_from_arrays(arrays)
    assert again.to_bytes() == stack.to_bytes()
    assert list(parameters_of(again)) == list(parameters_of(stack))
    assert_array_equal(natcore.log_density(again, X), natcore.log_density(stack, X))
