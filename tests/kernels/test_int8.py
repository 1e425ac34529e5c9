"""8-bit products: exact on whole numbers, and free of overflow on the worst inputs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import random_array

import natcore
from natimg.layers._linear import linear

# The limits of int8_product.h.
SEGMENT = 160
LARGEST_LEVEL, LARGEST_NORM = 127, 232
SIZES = [1, 3, 64, 159, 160, 161, 600, 1023]


def filters(weights):
    return natcore.Stack([linear(np.float32(weights), "y1")])


def worst_rows(size):
    """Saturated, constant and one-hot rows, and some that load one half of each quad."""
    rng, places = np.random.default_rng(0), np.arange(size)
    rows = [
        np.ones(size),
        (-1.0) ** places,
        rng.choice([-1, 1], size),
        places == 0,
        places == size - 1,
        places % 4 < 2,
        places < 8,
        1 + 0.004 * (places > 0),  # so that nearly all are rounded the same way
        rng.standard_normal(size),
        rng.standard_cauchy(size),
    ]
    return np.float32([*rows, *np.negative(rows, dtype=float), np.zeros(size)])


def assert_near_product(found, a, b):
    """An overflow would be off by about twice the product of the norms."""
    a, b = np.float64(a), np.float64(b)
    room = np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))
    assert np.all(np.abs(found - a @ b.T) <= 0.08 * room)


def whole_numbers(size):
    """Each segment has the largest level, so its scale is 1, and nothing is lost in rounding."""
    rng = np.random.default_rng(size)
    x, weights = rng.integers(-25, 26, (77, size)), rng.integers(-14, 15, (23, size))
    x[:, 0], weights[:, ::SEGMENT] = 126, -63
    return x, weights


@pytest.mark.parametrize("size", SIZES)
def test_whole_numbers_give_the_exact_product(size):
    x, weights = whole_numbers(size)
    assert_array_equal(natcore.forward_int8(filters(weights), x), x @ weights.T)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("unit", [1e-30, 1e-19, 1, 1e19, 1e30])
def test_no_input_overflows_the_forward_product(size, unit):
    rows = worst_rows(size)
    x, weights = rows * np.float32(unit), rows / np.float32(unit)
    assert_near_product(natcore.forward_int8(filters(weights), x), x, weights)


@pytest.mark.parametrize("n_samples", [1, 159, 160, 700])
def test_no_input_overflows_a_gradient(n_samples):
    """With these filters, both factors of ICA's sums are the worst rows, across the samples."""
    x = np.tile(worst_rows(n_samples).T.clip(-1, 1), 2)
    products, _ = natcore.ica_sums(20 * np.eye(x.shape[1], dtype="f4"), x, int8=True)
    rounded = natcore.Int8(natcore.encode_int8(x), x.shape[1])[:]
    assert_near_product(products, np.tanh(20 * rounded).T, x.T)


def test_a_gradient_keeps_what_is_too_small_for_a_level():
    x = np.full((16_000, 32), 1e-3, np.float32)
    x[::SEGMENT] = np.resize([1, -1], 100)[:, None]
    products, _ = natcore.ica_sums(np.full((32, 32), 1e4, "f4"), np.abs(x), int8=True)
    assert_allclose(products, np.abs(x).sum(axis=0)[0], rtol=0.03)  # 14% of it is in small values


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_stored_levels_keep_to_the_limits(size, unit):
    x = worst_rows(size) * np.float32(unit)
    stored = natcore.Int8(natcore.encode_int8(x), size)
    levels = stored.rows[:, :-4].astype(int) - 128
    assert np.abs(levels).max() <= LARGEST_LEVEL
    for first in range(0, size, SEGMENT):
        halves = levels[:, first : first + SEGMENT].reshape(len(x), -1, 2, 2)
        assert np.sum(halves**2, axis=(1, 3)).max() <= LARGEST_NORM**2
    largest = np.abs(x).max(axis=1, keepdims=True)
    assert np.all(np.abs(stored[:] - x) <= largest / 48)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_sample_that_is_not_finite_spoils_only_itself(value):
    x = np.zeros((5, 400), np.float32)
    x[2, 7] = value
    found = natcore.forward_int8(filters(np.ones((3, 400))), x)
    assert np.isfinite(found).all(axis=1).tolist() == [True, True, False, True, True]


def test_objectives_read_stored_samples_as_their_values():
    rng = np.random.default_rng(0)
    block = natcore.Block(np.float32(rng.normal(size=(9, 37))), None, "log cosh", np.ones((9, 1)))
    stored = natcore.Int8(natcore.encode_int8(rng.normal(size=(150, 37))), 37)
    index = rng.integers(150, size=99)
    found = natcore.nce(block, stored, natcore.Noise(6.0), 70, index=index)
    expected = natcore.nce(block, stored[index], natcore.Noise(6.0), 70)
    assert_array_equal(found.gradient, expected.gradient)


def test_a_gain_after_a_preconditioner():
    rng = np.random.default_rng(0)
    sparse = random_array((330, 340), density=0.05, format="csr", rng=rng, data_sampler=rng.normal)
    white = np.float32(rng.normal(size=(330, 330)))
    stack = natcore.Stack([natcore.Gain.from_whitening(white[:50], white).to_layer()])
    x = rng.normal(size=(100, 340))
    expected = natcore.forward(stack, x @ sparse.T)
    error = natcore.forward_int8(stack, x, sparse) - expected
    assert 0.005 < np.linalg.norm(error) / np.linalg.norm(expected) < 0.04


def test_bad_arguments_are_refused():
    stack, x = filters(np.ones((3, 8))), np.ones((2, 8))
    outside = random_array((8, 8), density=1, format="csr", rng=0)
    outside.indices[5] = 8
    with pytest.raises(ValueError, match="refused"):
        natcore.forward_int8(stack, x, outside)
    with pytest.raises(ValueError, match="csr_array with 8 rows"):
        natcore.forward_int8(stack, x, outside[:7])
    with pytest.raises(TypeError, match="float32 stack"):
        natcore.forward_int8(natcore.Stack([linear(np.ones((3, 8)))]), x)
    with pytest.raises(ValueError, match="must have 8 inputs, got 7"):
        natcore.forward_int8(stack, natcore.Int8(natcore.encode_int8(x[:, :7]), 7))
    with pytest.raises(ValueError, match=r"rows must have shape \(any, 16\)"):
        natcore.Int8(natcore.encode_int8(x), 9)
    with pytest.raises(ValueError, match="n_inputs must be a positive whole number"):
        natcore.Int8(natcore.encode_int8(x), 8.0)


def test_stored_samples_are_indexed_by_whole_rows():
    stored = natcore.Int8(natcore.encode_int8(np.ones((4, 100), np.float32)), 100)
    with pytest.raises(IndexError, match="whole rows"):
        stored[:2, :8]
