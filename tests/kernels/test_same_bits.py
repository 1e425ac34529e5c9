"""Every kernel gives the same bits at any thread count.

Threads change how the work is cut up: few samples are cut into pieces narrower than a vector, and
large matrices into more tiles. Many samples take several rounds.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from trial_objectives import OBJECTIVES, ROUND_SLOTS
from trial_stacks import as_type, random_stack, samples, sphere, stack_of_all

import natcore
import reference

THREAD_COUNTS = [2, 3, 7, 64]
# Inputs, units in a layer, and samples.
SHAPES = {"few": (25, 21, 37), "wide": (81, 61, 70), "many": (9, 6, ROUND_SLOTS + 131)}
SPEED_OPTIONS = {"int8": True, "thinning": 0.5}

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])
each_shape = pytest.mark.parametrize("shape", SHAPES)


def bits_of(result):
    parts = result if isinstance(result, tuple) else [result]
    return [np.asarray(part).tobytes() for part in parts if part is not None]


def assert_same_bits(calls):
    """`calls` has functions by name. Threads are slow to start, so each count runs them all."""

    def run_all(count):
        with natcore.threads(count):
            return {name: bits_of(call()) for name, call in calls.items()}

    expected = run_all(1)
    for count in THREAD_COUNTS:
        different = [name for name, bits in run_all(count).items() if bits != expected[name]]
        assert not different, f"on {count} threads"


@each_shape
def test_objectives_of_any_stack(shape, dtype):
    n_inputs, size, n = SHAPES[shape]
    # Rounds are the same for every kind of layer, so a short stack will do for many samples.
    stack = random_stack(["linear", "pool"]) if shape == "many" else stack_of_all(n_inputs, size)
    stack = as_type(stack, dtype)
    calls = {}
    for name, objective in OBJECTIVES.items():
        x = objective.data(stack, n)
        options = {option: SPEED_OPTIONS[option] for option in objective.options}
        calls[name] = partial(objective.run, stack, x)
        if options:
            calls[f"{name}, faster"] = partial(objective.run, stack, x, **options)
    assert_same_bits(calls)


def test_other_ways_to_call_them(dtype):
    stack = as_type(stack_of_all(), dtype)
    calls = {}
    for name, objective in OBJECTIVES.items():
        x = objective.data(stack, 100)
        stored = natcore.Int8(natcore.encode_int8(x), x.shape[1])
        backward = np.arange(len(x))[::-1]
        calls[f"{name}, no gradient"] = partial(objective.run, stack, x, gradient=False)
        calls[f"{name}, partly fixed"] = partial(objective.run, replace(stack, n_fixed=3), x)
        calls[f"{name}, stored"] = partial(objective.run, stack, stored, index=backward)
    x, noise = samples(100), sphere(stack.n_inputs)
    calls["given noise"] = partial(natcore.nce, stack, x, noise, noise_samples=-x, thinning=0.5)
    assert_same_bits(calls)


@each_shape
def test_exact_score_matching(shape, dtype):
    n_inputs, size, n = SHAPES[shape]
    rng = np.random.default_rng(0)
    n_units = 9
    mixed = np.linspace(0, 1, n_units)[:, None]  # from an empty pool to a full one
    x = samples(n, n_inputs)
    calls = {}
    for name, density in {"sparse": 0.1, "dense": 1, "mixed": mixed}.items():
        block = reference.random_block(rng, n_inputs, size, n_units, "spline", density, dtype)
        for form in ("euclidean", "spherical"):
            calls[f"{name}, {form}"] = partial(natcore.score_matching, block, x, form)
    assert_same_bits(calls)


@each_shape
def test_evaluating_and_drawing(shape, dtype):
    n_inputs, size, n = SHAPES[shape]
    stack = as_type(stack_of_all(n_inputs, size), dtype)
    x = samples(n, n_inputs)
    x[::5] = 0
    filters = stack.layers[0].learned["weights"]
    calls = {
        "forward": partial(natcore.forward, stack, x),
        "score": partial(natcore.score, stack, x, samples(n, stack.n_outputs)),
        "image_score": partial(natcore.image_score, stack, samples(45, 15)),
        "draw_noise": partial(natcore.draw_noise, sphere(n_inputs), n, n_inputs, dtype),
        "ica_sums": partial(natcore.ica_sums, filters, x),
        "ica_sums, faster": partial(natcore.ica_sums, filters, x, int8=True),
    }
    assert_same_bits(calls)


def test_gabor_grid(dtype):
    starts = ["gain that removes the average", "pool", "gain", "rectify"]
    stack = as_type(random_stack(starts, n_inputs=5 * 6), dtype)
    grid = {
        "rows": np.linspace(0, 4, 11),
        "columns": np.linspace(0, 5, 27),
        "orientations": np.linspace(0, 3, 13),
        "phases": [0, 1],
    }
    call = partial(natcore.gabor_grid, stack, (5, 6), frequency=0.2, sigma=1.5, **grid)
    assert_same_bits({"gabor_grid": call})


def test_adam(dtype):
    values = np.random.default_rng(0).random((4, 100_003), dtype)

    def step():
        arrays = values.copy()
        natcore.adam_step(*arrays, step=3, step_size=0.1, lower=0.2)
        return arrays

    assert_same_bits({"adam": step})
