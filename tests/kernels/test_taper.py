"""Outputs go smoothly to zero with contrast, in every kernel that gives them."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import reference_layers
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from trial_objectives import OBJECTIVES
from trial_stacks import as_type, random_stack, samples

import natcore
from reference import assert_close

CONTRAST = 0.01
SIDE = 12
AVERAGE_REMOVED = "gain that removes the average"
# Their contrasts run from far below the taper's to far above.
X = samples(71) * np.geomspace(0.02, 10, 71)[:, None] * CONTRAST

each_type = pytest.mark.parametrize("dtype", [np.float32, np.float64])
each_first = pytest.mark.parametrize("first", [AVERAGE_REMOVED, "gain", "gain without a norm"])


def with_settings(stack, **settings):
    first, *rest = stack.layers
    return replace(stack, layers=[replace(first, settings=first.settings | settings), *rest])


def tapered_stack(first, contrast=CONTRAST, n_inputs=9):
    """Its second gain subtracts a mean, so it would undo a taper that was applied below it."""
    starts = [first, "pool", "gain", "linear"]
    stack = random_stack(starts, (50, 7, 7, 5), {1: "threshold", 3: "threshold"}, n_inputs)
    return with_settings(stack, taper_contrast=contrast)


def about_the_mean(stack, x):
    mean = stack.layers[0].fixed["mean"]
    return x if mean is None else x + mean


@each_first
@each_type
def test_every_layer_is_tapered_and_strong_samples_keep_their_bits(first, dtype):
    stack = as_type(tapered_stack(first), dtype)
    x = about_the_mean(stack, X).astype(dtype)
    for name in stack.names:
        outputs = natcore.forward(stack, x, name)
        assert_close(outputs, reference_layers.tapered_outputs(stack.up_to(name), x.astype(float)))
        plain = natcore.forward(with_settings(stack, taper_contrast=0), x, name)
        assert_array_equal(outputs[-15:], plain[-15:])
        assert np.abs(outputs[:10]).max() < 1e-3 * np.abs(plain[:10]).max()


@each_first
def test_log_p_and_the_objectives_do_not_see_it(first):
    stack = tapered_stack(first, contrast=5)
    plain = with_settings(stack, taper_contrast=0)
    for found, expected in zip(natcore.score(stack, X), natcore.score(plain, X)):
        assert_array_equal(found, expected)
    for objective in OBJECTIVES.values():
        x = objective.data(stack, 21)
        assert_array_equal(objective.run(stack, x).gradient, objective.run(plain, x).gradient)


@each_type
@pytest.mark.parametrize("has_mean", [False, True])
def test_a_gradient_from_above_passes_through_it(dtype, has_mean):
    stack = tapered_stack(AVERAGE_REMOVED, contrast=1)
    first, *rest = stack.layers
    mean = np.linspace(0, 0.3, 9) if has_mean else None
    stack = replace(stack, layers=[replace(first, fixed=first.fixed | {"mean": mean}), *rest])
    x, grad_output = X[20:] / CONTRAST, 10 * samples(len(X) - 20, stack.n_outputs)

    def weighted_outputs(rows):
        top = reference_layers.tapered_outputs(stack, rows)
        return np.vecdot(top, np.resize(grad_output, top.shape))

    expected = reference_layers.score(stack, x) + reference_layers.gradient_in_rows(
        weighted_outputs, x
    )
    found = natcore.score(as_type(stack, dtype), x, grad_output)[1]
    assert_close(found, expected, 1e-7 if dtype == np.float64 else None)


@pytest.mark.parametrize("scale", [2.0**-90, 2.0**90])
def test_it_works_in_any_units(scale):
    stack = as_type(tapered_stack(AVERAGE_REMOVED), np.float32)
    scaled = with_settings(stack, taper_contrast=CONTRAST * scale)
    assert_array_equal(natcore.forward(scaled, X * scale), natcore.forward(stack, X))
    plain = natcore.forward(with_settings(stack, taper_contrast=0), X)
    assert_array_equal(natcore.forward(stack, X * scale), plain if scale > 1 else 0)


@each_type
@pytest.mark.parametrize("stride", [(1, 1), (2, 3), (5, SIDE)])
@pytest.mark.parametrize("remove_dc", [True, False])
def test_feature_maps(dtype, stride, remove_dc):
    stack = tapered_stack(AVERAGE_REMOVED, n_inputs=SIDE * SIDE)
    stack = as_type(with_settings(stack, remove_dc=remove_dc), dtype)
    ramp = np.geomspace(0.1, 10, 150) * CONTRAST
    image = np.random.default_rng(0).standard_normal((140, 150)) * ramp + 0.5 * remove_dc
    image = image.astype(dtype)
    maps_of = partial(natcore.feature_maps, stack, image[None, ..., None], (1, SIDE, SIDE))
    maps = maps_of(stride=stride)[:, 0]

    windows = sliding_window_view(image, (SIDE, SIDE))[:: stride[0], :: stride[1]]
    rows = windows.reshape(-1, SIDE * SIDE)
    expected = reference_layers.tapered_outputs(stack, rows.astype(float))
    assert_close(maps.reshape(len(maps), -1).T, expected, 1e-3 if dtype == np.float32 else None)
    if stride == (1, 1):  # the faint windows too share their work, and so differ in their bits
        assert (natcore.forward(stack, rows[:20]) != maps[:, 0, :20].T).any()
    with natcore.threads(3):
        assert_array_equal(maps_of(stride=stride)[:, 0], maps)


@each_type
@pytest.mark.parametrize("remove_dc", [True, False])
def test_a_grid_of_gabors(dtype, remove_dc):
    stack = tapered_stack(AVERAGE_REMOVED, contrast=0.2, n_inputs=SIDE * SIDE)
    stack = as_type(with_settings(stack, remove_dc=remove_dc), dtype)
    grid = {"rows": [0, 5.5], "columns": [-1, 4], "orientations": [0, 1], "phases": [0, 1, 2]}
    found = natcore.gabor_grid(stack, (SIDE, SIDE), frequency=0.1, sigma=2, **grid)

    row, column, angle, phase = (
        axis.reshape(-1, 1) for axis in np.broadcast_arrays(*np.ix_(*grid.values()))
    )
    down, across = np.indices((SIDE, SIDE)).reshape(2, -1)
    r, c = down - row, across - column
    wave = 2 * np.pi * 0.1 * (r * np.cos(angle) + c * np.sin(angle))
    stimuli = np.exp(-(r**2 + c**2) / 8) * np.cos(wave + phase)
    assert stimuli.std(axis=1).min() < 0.1 and stimuli.std(axis=1).max() > 0.2
    assert_close(found.reshape(len(stimuli), -1), reference_layers.tapered_outputs(stack, stimuli))


def test_a_network_has_it_too_and_exports_it():
    gain = natcore.Gain.from_whitening(np.eye(9)[:4], np.eye(9), remove_dc=True)
    plain = natcore.Network(gain, np.ones((2, 4)))
    network = replace(plain, layer1=replace(gain, taper_contrast=CONTRAST))
    assert_allclose(
        natcore.forward(network, X, "y2"), reference_layers.tapered_outputs(network._stack, X)
    )
    assert network.to_bytes() == network._stack.to_bytes() != plain.to_bytes()
