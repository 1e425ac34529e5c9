from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import natcore
import natimg
from natimg._models.recipes.health import overlaps
from natimg._models.recipes.tidy_pools import (
    PENALTY_INTERVAL,
    DiversityPenalty,
    overlap_penalty,
    with_modest_scale,
)
from natimg.layers._linear import linear
from natimg.layers._pool import pool


def test_the_penalty_against_differences(rng):
    weights = rng.random((6, 5)) + 0.5
    direction, change = rng.standard_normal(weights.shape), 1e-6
    value, gradient = overlap_penalty(weights)
    above, below = (overlap_penalty(weights + sign * change * direction)[0] for sign in (1, -1))
    assert value > 0
    assert np.vdot(gradient, direction) == pytest.approx((above - below) / (2 * change), rel=1e-6)
    assert overlap_penalty(np.eye(4) + 0.1)[0] == 0


def test_the_steps_bear_the_whole_penalty_between_them(rng):
    weights = rng.random((6, 5)) + 0.5
    stack = natcore.Stack([linear(np.eye(5), "y1"), pool(weights, "y2")])
    penalized = DiversityPenalty(SimpleNamespace(loss=lambda *_: (0, np.zeros(stack.size))))
    steps = [penalized.loss(stack, SimpleNamespace(step=n)) for n in range(2 * PENALTY_INTERVAL)]
    value, gradient = penalized.loss(stack, SimpleNamespace(step=None))
    assert value == pytest.approx(overlap_penalty(weights)[0])
    assert np.mean([each[0] for each in steps]) == pytest.approx(value)
    assert_allclose(np.mean([each[1] for each in steps], axis=0), gradient)


def test_the_scale_leaves_each_pool_active_on_the_same_inputs(rng):
    x = rng.standard_normal((2000, 5))
    term = natcore.Term("threshold", -rng.uniform(7, 9, (4, 1)))
    layers = [linear(20 * rng.standard_normal((6, 5)), "y1"), pool(rng.random((4, 6)), "y2", term)]
    long = natcore.Stack(layers)
    short = with_modest_scale(long)
    biases = [stack.layers[1].term.coefficients[:, 0] for stack in (long, short)]
    active = [natcore.forward(stack, x) > -own for stack, own in zip((long, short), biases)]
    assert 0.1 < active[0].mean() < 0.9
    assert_array_equal(*active)
    assert_allclose(np.median(biases[1]), -5, atol=0.01)


def test_pools_copy_each_other_only_in_plain_nce(small, rng):
    """One subspace is often strong, and deserves a steeper term than a single pool can give it."""
    mean_free = np.linalg.svd(np.eye(16) - 1 / 16)[0][:, :15]
    sources = rng.standard_normal((30_000, 15))
    sources[:, :3] *= np.where(rng.random((30_000, 1)) < 0.15, 8, 1)
    sizes = {"n_components": None, "n_filters": 12, "n_pools": 6, "n_steps": 1500}
    plain, tidy = (
        small(**sizes, tidy_pools=each).fit(sources @ mean_free.T) for each in (False, True)
    )
    assert overlaps(plain.weights2_).max() > 0.99 > overlaps(tidy.weights2_).max()
    shares = tidy.weights2_ * np.sum(tidy.weights1_**2, axis=1)
    shares /= shares.max(axis=1, keepdims=True)
    assert shares[shares > 0].min() > 0.399


@pytest.mark.parametrize("tidy_pools", [False, True])
def test_the_setting_is_saved(small, patches, tmp_path, tidy_pools):
    small(tidy_pools=tidy_pools).fit(patches[:3000]).save(tmp_path / "m.npz")
    assert natimg.load(tmp_path / "m.npz").tidy_pools == tidy_pools
