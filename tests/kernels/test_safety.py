"""Arguments are checked, and the kernels are good guests in their process."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import natcore
import reference

RNG = np.random.default_rng(0)
BLOCK = reference.random_block(RNG, 16, 30, 10, density=0.2, dtype=np.float32)
NETWORK = reference.random_network(RNG, 16, 9, 12, 6, 4, np.float32)[0]
X = RNG.standard_normal((1000, 16)).astype(np.float32)
NOISE = natcore.Noise(4.0, 3)
GRID = {"frequency": 0.2, "rows": [1], "columns": [1], "orientations": [0], "phases": [0]}


def gradient():
    return natcore.nce(BLOCK, X, NOISE, 2000).gradient


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: natcore.forward(NETWORK, X[:, :15]), r"shape \(any, 16\)"),
        (lambda: natcore.forward(NETWORK, X[0]), "shape"),
        (lambda: natcore.forward(NETWORK, X + 1j), "real numbers"),
        (lambda: natcore.forward(NETWORK, X, "y4"), "layer"),
        (lambda: natcore.forward(BLOCK, X), "Network"),
        (lambda: natcore.forward(natcore.Network(NETWORK.layer1, NETWORK.pooling), X), "third"),
        (lambda: natcore.Network(NETWORK.layer1, np.ones((3, 5))), "pooling"),
        (lambda: natcore.Network(NETWORK.layer1, np.ones((3, 12)), NETWORK.layer3), "layer3"),
        (lambda: natcore.Gain(np.ones((2, 3)), np.ones((3, 3))), "diagonal"),
        (lambda: natcore.Block(np.ones((0, 3)), None, "root", np.ones((0, 0))), "sides"),
        (lambda: natcore.Block(np.ones((2, 3)), None, "log", np.ones((3, 1))), "coefficients"),
        (lambda: natcore.Block(np.ones((2, 3)), None, "spline", np.ones((2, 129))), "128"),
        (lambda: natcore.nce(BLOCK, X, NOISE, 5, index=[1000]), "outside"),
        (lambda: natcore.nce(BLOCK, X, NOISE, 5, index=[-1]), "outside"),
        (lambda: natcore.nce(BLOCK, X[:0], NOISE, 5), "no samples"),
        (lambda: natcore.nce(BLOCK, X, NOISE, 0), "n_noise"),
        (lambda: natcore.nce(BLOCK, X, NOISE, 5, gradient=np.empty(3, np.float32)), "gradient"),
        (lambda: natcore.score(BLOCK, X, np.ones((1000, 9))), "pull"),
        (lambda: natcore.score_matching(BLOCK, X, "denoising"), "sigma"),
        (lambda: natcore.image_score(BLOCK, X[:3]), "no square patch"),
        (lambda: natcore.gabor_grid(NETWORK, (4, 5), sigma=1, **GRID), "16 pixels"),
        (lambda: natcore.gabor_grid(NETWORK, (4, 4), sigma=np.nan, **GRID), "finite"),
        (lambda: natcore.adam_step(X.copy(), X, X[:5], X, step=1, step_size=1), "first_moment"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        call()


def test_awkward_arrays_give_the_same_result():
    frozen = X.copy()
    frozen.flags.writeable = False
    expected = natcore.forward(NETWORK, X)
    for x in (frozen, np.asfortranarray(X), np.repeat(X, 2, 1)[:, ::2], X.astype(">f4")):
        np.testing.assert_array_equal(natcore.forward(NETWORK, x), expected)
    assert natcore.forward(NETWORK, X[:0]).shape == (0, 4)


def test_nan_in_one_call_does_not_reach_the_next():
    def results():
        return [
            natcore.nce(BLOCK, X[:3], NOISE, 5, int8=True).gradient,
            natcore.score_matching(BLOCK, X[:3]).gradient,
            natcore.forward(NETWORK, X[:3]),
        ]

    expected = results()
    poison = natcore.Block(np.full((200, 200), np.nan), None, "root", np.empty((200, 0)))
    natcore.nce(poison, np.full((900, 200), np.nan), NOISE, 900)
    for actual, clean in zip(results(), expected):
        np.testing.assert_array_equal(actual, clean)


def test_several_python_threads_at_once():
    expected = gradient()
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: gradient(), range(24)):
            np.testing.assert_array_equal(result, expected)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_does_not_hang():
    with natcore.threads(2):
        expected = gradient()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            np.testing.assert_array_equal(pool.apply_async(gradient).get(timeout=60), expected)


def test_float_mode_and_blas_threads_are_left_alone():
    before = threadpool_info()
    gradient()
    assert (np.float32(1e-38) / np.float32(100)).view(np.uint32) != 0
    assert threadpool_info() == before
