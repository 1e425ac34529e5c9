import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import natcore
import reference
from reference import assert_close

DTYPES = [np.float32, np.float64]
LAYERS = ["y1", "y2", "drive3", "y3"]


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    st.integers(4, 90), st.integers(1, 70), st.integers(4, 40), st.integers(1, 20),
    st.integers(1, 200), st.sampled_from(DTYPES),
)  # fmt: skip
def test_every_layer_matches_the_formulas_at_any_size(pixels, n1, n2, n3, n, dtype):
    rng = np.random.default_rng(0)
    network, layers = reference.random_network(rng, pixels, pixels // 2, n1, n2, n3, dtype)
    x = rng.random((n, pixels))
    for layer, expected in layers(x).items():
        actual = natcore.forward(network, x, layer)
        assert actual.dtype == dtype
        assert_close(actual, expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_gain_control_and_flat_samples(dtype):
    rng = np.random.default_rng(1)
    whitening = rng.standard_normal((48, 49))
    whitening -= whitening.mean(1, keepdims=True)
    gain = natcore.Gain.from_whitening(whitening[:20].astype(dtype), whitening, remove_dc=True)
    x = rng.random((70, 49))
    x[3] = 0.3
    out = natcore.gain_control(gain, x)
    assert not out[3].any()
    assert_close(np.delete(out, 3, 0), reference.gain_control(np.delete(x, 3, 0), whitening, 20))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("sigma", [0.8, 3.0])
@pytest.mark.parametrize("n_evenly_spread", [None, 13, 14])  # which are found in mirrored pairs
def test_gabor_grid_matches_explicit_stimuli(layer, dtype, sigma, n_evenly_spread):
    rng = np.random.default_rng(2)
    network, layers = reference.random_network(rng, 9 * 14, 60, 23, 11, 7, dtype)
    grid = {
        "rows": np.linspace(0, 8, 5),
        "columns": np.linspace(0, 13, 15),
        "orientations": rng.uniform(0, np.pi, 14),
        "phases": rng.uniform(0, 6, 3),
    }
    if n_evenly_spread:
        grid["orientations"] = np.linspace(0, np.pi, n_evenly_spread, endpoint=False)
    r0, c0, o, p, r, c = np.meshgrid(*grid.values(), range(9), range(14), indexing="ij")
    window = np.exp(-((r - r0) ** 2 + (c - c0) ** 2) / (2 * sigma**2))
    stimuli = window * np.cos(0.4 * np.pi * ((r - r0) * np.cos(o) + (c - c0) * np.sin(o)) + p)
    actual = natcore.gabor_grid(network, (9, 14), frequency=0.2, sigma=sigma, layer=layer, **grid)
    assert_close(actual, layers(stimuli.reshape(-1, 126))[layer].reshape(*o.shape[:4], -1))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("phi", ["threshold", "root", "log", "spline"])
@pytest.mark.parametrize(("n_units", "density"), [(None, 1), (13, 1), (13, 0.1)])
def test_density_and_score(phi, n_units, density, dtype):
    rng = np.random.default_rng(3)
    block = reference.random_block(rng, 19, 35, n_units, phi, density, dtype)
    x, grad_output = rng.standard_normal((131, 19)), rng.standard_normal((131, n_units or 35))
    assert_close(natcore.activations(block, x), reference.activations(block, x))
    assert_close(natcore.log_density(block, x), reference.log_density(block, x))
    found = natcore.score(block, x, pull=grad_output)[1]
    assert_close(found, reference.score(block, x, grad_output))
    numeric = reference.finite_differences(lambda v: reference.log_density(block, v[None])[0], x[0])
    assert_close(natcore.score(block, x)[1][0], numeric, 1e-4)


@pytest.mark.parametrize("dtype", DTYPES)
def test_log_and_exp_are_accurate_over_their_range(dtype):
    one, y = np.ones((1, 1), dtype), np.geomspace(1, 1e15, 5000, dtype=dtype)[:, None]
    block = natcore.Block(one, one, "root", np.empty((1, 0)))
    epsilon, exact = np.finfo(dtype).eps, y.astype(np.longdouble) ** 2
    np.testing.assert_allclose(natcore.activations(block, y), np.log1p(exact), 4 * epsilon)
    t = natcore.activations(block, y)[:, 0].astype(np.longdouble)
    np.testing.assert_allclose(natcore.log_density(block, y), -np.exp(t / 2), 4 * epsilon)
    assert np.isnan(natcore.log_density(block, [[np.nan]])).all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(4, 4), (23, 9), (9, 150)])
def test_image_score_adds_up_the_patches(shape, dtype):
    rng = np.random.default_rng(4)
    block = reference.random_block(rng, 16, 21, 10, "log", 0.3, dtype)
    image, expected = rng.standard_normal(shape), np.zeros(shape)
    for r, c in np.ndindex(shape[0] - 3, shape[1] - 3):
        patch = image[r : r + 4, c : c + 4].reshape(1, 16)
        expected[r : r + 4, c : c + 4] += reference.score(block, patch).reshape(4, 4)
    assert_close(natcore.image_score(block, image), expected)
