"""The kernels on another system, cross-compiled and emulated by `make test-arm` or `test-windows`.

Values are held to the plain formulas. Gradients are held to this machine's in float64, which the
other tests hold to finite differences.
"""

import os
import shlex
import subprocess
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import reference_layers
import test_int8
import trial_objectives
from test_whole_images import plain, stack_of
from trial_objectives import OBJECTIVES
from trial_stacks import as_type, random_stack, samples, stack_of_all

import natcore
import reference
from reference import assert_close

COMMAND = shlex.split(os.environ.get("NATCORE_CROSS_COMMAND", ""))
FORMS = ("euclidean", "spherical", "denoising")
N_SAMPLES = 131
N_INPUTS = 49
N_UNITS = 23  # so that products have whole tiles, and short ones

pytestmark = [
    pytest.mark.skipif(not COMMAND, reason="`make test-arm` and `make test-windows` run it"),
    pytest.mark.parametrize("dtype", [np.float32, np.float64]),
]


def elsewhere(job, stack, x, n_out, **settings):
    """The loss and the array that a job gives, which must be the same on 1 thread and on 5."""
    results = set()
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("stack", "samples", "out")]
        paths[0].write_bytes(stack.to_bytes())
        np.asarray(x, stack.dtype).tofile(paths[1])
        for threads in (1, 5):
            named = {"n": len(x), "n_out": n_out, "threads": threads, **settings}
            pairs = [text for name, value in named.items() for text in (name, str(float(value)))]
            printed = subprocess.check_output([*COMMAND, job, *paths, *pairs], text=True)
            results.add((printed, paths[2].read_bytes()))
    assert len(results) == 1
    printed, content = results.pop()
    isa, loss = printed.split()
    assert isa == os.environ["NATCORE_CROSS_ISA"]
    return float(loss), np.frombuffer(content, stack.dtype)


class Emulated:
    """Stands in for natcore's objectives."""

    Noise = natcore.Noise

    def mean_log_density(self, stack, x):
        return elsewhere("mean", stack, x, stack.size)

    def nce(self, stack, x, noise, n_noise, **options):
        return elsewhere("nce", stack, x, stack.size, n_noise=n_noise, **asdict(noise), **options)

    def conditional_nce(self, stack, x, noise, **options):
        return elsewhere("conditional", stack, x, stack.size, **asdict(noise), **options)

    def score_matching(self, stack, x, form, noise=Noise(), **options):  # noqa: B008
        job = "denoising" if "n_draws" in options else "matching"
        return elsewhere(
            job, stack, x, stack.size, form=FORMS.index(form), **asdict(noise), **options
        )


@pytest.fixture
def stack():
    return stack_of_all(N_INPUTS, N_UNITS)


def test_outputs_density_and_score(stack, dtype):
    x = samples(N_SAMPLES, N_INPUTS)
    expected = {
        "outputs": natcore.forward(stack, x),
        "log_p": reference_layers.log_density(stack, x),
        "score": reference_layers.score(stack, x),
    }
    for job, values in expected.items():
        _, found = elsewhere(job, as_type(stack, dtype), x, values.size)
        assert_close(found, values.ravel(), 1e-3 if dtype == np.float32 else 1e-6)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_objectives(stack, name, dtype, monkeypatch):
    objective = OBJECTIVES[name]
    x = objective.data(stack, N_SAMPLES)
    expected = objective.run(stack, x)
    plain = objective.plain(stack, x)
    monkeypatch.setattr(trial_objectives, "natcore", Emulated())
    loss, gradient = objective.run(as_type(stack, dtype), x)
    tolerance = 1e-3 if dtype == np.float32 else 1e-7
    assert loss == pytest.approx(expected.value if plain is None else plain, rel=tolerance)
    assert_close(gradient, expected.gradient, tolerance)


@pytest.mark.parametrize("form", FORMS[:2])
@pytest.mark.parametrize("density", [1, 0.1])
def test_exact_score_matching(form, density, dtype):
    block = reference.random_block(np.random.default_rng(0), 19, 35, 13, "root", density)
    x = samples(N_SAMPLES, 19)
    loss, gradient = Emulated().score_matching(as_type(block._stack, dtype), x, form)
    assert loss == pytest.approx(reference.score_matching(block, x, form == "spherical"), rel=1e-4)
    assert_close(gradient, natcore.score_matching(block, x, form).gradient)


def test_image_score(dtype):
    stack, image = stack_of_all(), samples(14, 14)
    _, found = elsewhere("image_score", as_type(stack, dtype), image, image.size, side=3)
    expected = reference_layers.image_score(stack, image[None])
    assert_close(found, expected.ravel(), 1e-3 if dtype == np.float32 else 1e-6)


def test_gabor_stimulus(dtype):
    stack = random_stack(["gain that removes the average", "pool"], n_inputs=N_INPUTS)
    gabor = {"center": 2.5, "orientation": 0.4, "phase": 1.0, "frequency": 0.2, "sigma": 2.0}
    r, c = np.indices((7, 7)) - gabor["center"]
    across = r * np.cos(gabor["orientation"]) + c * np.sin(gabor["orientation"])
    window = np.exp(-(r**2 + c**2) / (2 * gabor["sigma"] ** 2))
    stimulus = window * np.cos(2 * np.pi * gabor["frequency"] * across + gabor["phase"])
    _, found = elsewhere("gabor", as_type(stack, dtype), [], stack.n_outputs, side=7, **gabor)
    assert_close(found, natcore.forward(stack, stimulus.reshape(1, -1))[0])


def test_noise(stack, dtype):
    _, found = elsewhere("noise", as_type(stack, dtype), [], N_INPUTS, n=1, seed=7, first=3)
    assert_close(found, reference.normals(7, 3, N_INPUTS), 1e-5)


def test_ica_sums(stack, dtype):
    x, filters = samples(N_SAMPLES, N_INPUTS), stack.layers[0].learned["weights"]
    bent = np.tanh(x @ filters.T)
    expected = np.concatenate([(bent.T @ x).ravel(), (1 - bent**2).sum(axis=0)])
    assert_close(elsewhere("ica", as_type(stack, dtype), x, expected.size)[1], expected)


@pytest.mark.parametrize("size", [3, 161, 600])
def test_8_bit_products(size, dtype):
    if dtype != np.float32:
        pytest.skip("they are for float32")
    x, weights = test_int8.whole_numbers(size)
    is_fast, found = elsewhere("int8", test_int8.filters(weights), x, len(x) * len(weights))
    assert is_fast
    np.testing.assert_array_equal(found, (x @ weights.T).ravel())
    worst = test_int8.worst_rows(size)
    _, found = elsewhere("int8", test_int8.filters(worst), worst, len(worst) ** 2)
    test_int8.assert_near_product(found.reshape(len(worst), -1), worst, worst)


def test_adam(stack, dtype):
    parameters, gradient, mean, power = arrays = samples(4, 1001)
    power **= 2
    settings = {"step_size": 0.1, "beta1": 0.9, "beta2": 0.99, "lower": -1}
    _, found = elsewhere("adam", as_type(stack, dtype), arrays, 1001, n=1001, **settings)
    move = (9 * mean + gradient) / np.sqrt(99 * power + gradient**2)
    assert_close(found, np.maximum(parameters - 0.1 * move, -1))


def test_feature_maps(dtype):
    rng = np.random.default_rng(0)
    network, layers = reference.random_network(rng, 144, 60, 53, 11, 7, dtype)
    image = rng.random((130, 130))
    windows = np.lib.stride_tricks.sliding_window_view(image, (12, 12))
    expected = layers(windows.reshape(-1, 144))["y3"].T.ravel()
    _, maps = elsewhere("maps", network._stack, image, expected.size, side=12)
    assert_close(maps, expected)


@pytest.mark.parametrize("plan", ["as the prior", "as the hierarchy", "wide enough for Winograd"])
def test_whole_images(plan, dtype):
    stack, image = stack_of(plan), np.random.default_rng(0).standard_normal((37, 37))
    images = image[None, ..., None]
    log_p, score = elsewhere("whole_score", as_type(stack, dtype), image, image.size)
    assert log_p == pytest.approx(plain(stack, images)[1][0], rel=1e-4)
    assert_close(score, natcore.evaluate_images(stack, images, score=True).score.ravel())
    loss, gradient = elsewhere("whole_match", as_type(stack, dtype), image, stack.size)
    expected = natcore.match_images(stack, images, images)
    assert loss == pytest.approx(expected.value, rel=1e-4)
    assert_close(gradient, expected.gradient)
