from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import natcore
import reference
from reference import assert_close, finite_differences, random_block

PHIS = ["threshold", "root", "log", "spline", "scaled threshold", "log cosh"]
FORMS = ["euclidean", "spherical", "denoising"]
SPHERE, GAUSSIAN = natcore.Noise(3.0, 4, seed=5), natcore.Noise(seed=6, first=10)


def objective(name, block, x, **options):
    if name in FORMS:
        return natcore.score_matching(block, x, name, sigma=0.6, noise=GAUSSIAN, **options)
    noise = GAUSSIAN if name == "nce-gaussian" else SPHERE
    return natcore.nce(block, x, noise, 2 * len(x) + 3, **options)


def plain_objective(name, block, x):
    def draw(noise, n):
        return natcore.draw_noise(noise, n, x.shape[1], np.float64)

    if name == "denoising":
        return reference.denoising(block, x, draw(GAUSSIAN, len(x)), 0.6)
    if name in FORMS:
        return reference.score_matching(block, x, name == "spherical")
    noise = draw(GAUSSIAN if name == "nce-gaussian" else SPHERE, 2 * len(x) + 3)
    return reference.nce(block, x, noise, name == "nce-gaussian")[0]


OBJECTIVES = [*FORMS, "nce", "nce-gaussian"]


@pytest.mark.parametrize("phi", PHIS)
@pytest.mark.parametrize(
    ("name", "n_units", "density"),
    [(name, 4, density) for name in OBJECTIVES for density in (1, 0.5, 0.15)] + [("nce", None, 1)],
)
def test_loss_and_gradient(name, n_units, density, phi):
    rng = np.random.default_rng(0)
    block, x = random_block(rng, 5, 7, n_units, phi, density), rng.standard_normal((70, 5))
    loss = objective(name, block, x)
    assert loss.value == pytest.approx(plain_objective(name, block, x), rel=1e-10, abs=1e-12)
    assert objective(name, block, x, gradient=False).value == pytest.approx(loss.value, rel=1e-12)
    numeric = finite_differences(
        lambda flat: objective(name, block.unflatten(flat), x, gradient=False).value,
        block.flatten(),
    )
    assert_close(loss.gradient, numeric, 1e-6)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(OBJECTIVES), st.sampled_from(PHIS), st.integers(2, 70), st.integers(1, 80),
    st.integers(1, 40), st.sampled_from([1, 0.8, 0.6, 0.1]), st.integers(1, 600),
)  # fmt: skip
def test_any_size_and_precision(name, phi, d, n_filters, n_units, density, n):
    rng = np.random.default_rng(1)
    block, x = random_block(rng, d, n_filters, n_units, phi, density), rng.standard_normal((n, d))
    loss, flat = objective(name, block, x), block.flatten()
    assert loss.value == pytest.approx(plain_objective(name, block, x), rel=1e-9, abs=1e-9)
    direction = rng.standard_normal(block.size)
    slope = finite_differences(
        lambda s: plain_objective(name, block.unflatten(flat + s * direction), x), np.zeros(1), 1e-7
    )
    assert loss.gradient @ direction == pytest.approx(
        slope[0], abs=1e-5 * np.linalg.norm(loss.gradient) + 1e-6
    )
    single = natcore.Block(
        block.filters.astype(np.float32), block.pooling, phi, block.coefficients, block.constant,
        knot_spacing=block.knot_spacing,
    )  # fmt: skip
    assert_close(objective(name, single, x).gradient, loss.gradient, 1e-3)


def test_the_reference_hessian_is_the_brute_force_one():
    rng = np.random.default_rng(2)
    for phi in PHIS:
        block, x = random_block(rng, 4, 6, 3, phi), rng.standard_normal(4)

        def gradient(v, block=block):
            return finite_differences(lambda u: reference.log_density(block, u[None])[0], v, 1e-4)

        assert_close(
            reference.hessian(block, x[None])[0], finite_differences(gradient, x, 1e-4), 1e-5
        )


def test_given_samples_indices_and_error_rate():
    rng = np.random.default_rng(3)
    block = random_block(rng, 9, 12, 5)
    data, noise = rng.standard_normal((2, 200, 9))
    first, second = rng.integers(200, size=77), rng.integers(200, size=130)
    loss = natcore.nce(block, data, SPHERE, index=first, noise_samples=noise, noise_index=second)
    assert (loss.value, loss.error) == pytest.approx(
        reference.nce(block, data[first], noise[second])
    )


@pytest.mark.parametrize("name", ["nce", "denoising"])
@pytest.mark.parametrize("sizes", [(33, 47, 9), (64, 32, 16), (7, 3, 2)])
def test_int8_products_and_storage_stay_near_float32(name, sizes):
    rng = np.random.default_rng(4)
    block = random_block(rng, *sizes, density=0.5, dtype=np.float32)
    x = rng.standard_normal((777, sizes[0]))
    exact, fast = objective(name, block, x), objective(name, block, x, int8=True)
    stored = objective(name, block, natcore.Int8(natcore.encode_int8(x), x.shape[1]))
    for loss in (fast, stored):
        assert loss.value == pytest.approx(exact.value, rel=5e-3)
        assert_close(loss.gradient, exact.gradient, 5e-2)
    assert not np.array_equal(fast.gradient, exact.gradient)


def test_thinning_adds_variance_and_no_bias():
    rng = np.random.default_rng(5)
    block, (data, noise) = random_block(rng, 6, 8, 5), rng.standard_normal((2, 100, 6))

    def gradient(seed, thinning):
        sphere = natcore.Noise(1.0, seed=seed)
        return natcore.nce(block, data, sphere, noise_samples=noise, thinning=thinning).gradient

    draws = np.array([gradient(seed, 0.9) for seed in range(3000)])
    error = draws.std(0) / np.sqrt(len(draws))
    assert error[: block.filters.size].min() > 1e-6
    assert (np.abs(draws.mean(0) - gradient(0, 0)) < 4.5 * error + 1e-10).all()


@pytest.mark.parametrize(
    ("dtype", "int8", "tolerance"),
    [(np.float64, False, None), (np.float32, False, None), (np.float32, True, 3e-2)],
)
def test_ica_sums(dtype, int8, tolerance):
    rng = np.random.default_rng(6)
    filters, x = rng.standard_normal((11, 21)).astype(dtype) / 4, rng.standard_normal((333, 21))
    g = np.tanh(x @ filters.T)
    outer, slopes = natcore.ica_sums(filters, x, int8=int8)
    assert_close(outer, g.T @ x, tolerance)
    assert_close(slopes, (1 - g**2).sum(0), tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_adam(dtype):
    rng = np.random.default_rng(7)
    expected, m, v = rng.standard_normal(40_001), 0, 0
    actual, moments = expected.astype(dtype), np.zeros((2, 40_001), dtype)
    for step in (1, 2, 3):
        g = rng.standard_normal(40_001)
        natcore.adam_step(actual, g, *moments, step=step, step_size=0.1, beta2=0.99, lower=-1)
        m, v = 0.9 * m + 0.1 * g, 0.99 * v + 0.01 * g * g
        move = 0.1 * m / (1 - 0.9**step) / (np.sqrt(v / (1 - 0.99**step)) + 1e-8)
        expected = np.maximum(expected - move, -1)
    assert_close(actual, expected)


@pytest.mark.parametrize(("d", "n_noise"), [(5, 3), (37, 300), (64, 256), (201, 700)])
def test_quartets_are_the_drawn_noise_with_other_signs(d, n_noise):
    rng = np.random.default_rng(2)
    block, x = random_block(rng, d, 9, 6), rng.standard_normal((70, d))
    noise = natcore.Noise(d**0.5, 4, seed=3)
    quarter = np.arange(d) // (16 * -(-d // 64))
    signs = np.kron([[1, 1], [1, -1]], [[1, 1], [1, -1]])[:, quarter]
    drawn = natcore.draw_noise(noise, 192, d, np.float64).reshape(3, 1, 64, d)
    samples = (drawn * signs[:, None]).reshape(-1, d)[:n_noise]
    plain = natcore.nce(block, x, noise, noise_samples=samples)
    fast = natcore.nce(block, x, noise, n_noise, quartets=True)
    assert (fast.value, fast.error) == pytest.approx(reference.nce(block, x, samples))
    assert_close(fast.gradient, plain.gradient)
    single = natcore.Block(
        block.filters.astype(np.float32),
        block.pooling,
        block.phi,
        block.coefficients,
        block.constant,
    )
    for int8, tolerance in ((False, 2e-4), (True, 3e-2)):
        coarse = natcore.nce(single, x, noise, n_noise, quartets=True, int8=int8)
        assert_close(coarse.gradient, plain.gradient, tolerance)


@pytest.mark.parametrize("phi", PHIS)
@pytest.mark.parametrize("side", [5, 13])
def test_denoising_whole_images(phi, side):
    rng = np.random.default_rng(3)
    block, clean = random_block(rng, 9, 5, 4, phi), rng.standard_normal((3, side * side))
    noise = natcore.draw_noise(GAUSSIAN, 3, side * side, np.float64).reshape(3, side, side)
    noisy = clean.reshape(noise.shape) + 0.6 * noise

    def plain(flat):
        miss = noise / 0.6
        for r, c in np.ndindex(side - 2, side - 2):
            at = np.s_[:, r : r + 3, c : c + 3]
            miss[at] += reference.score(block.unflatten(flat), noisy[at].reshape(3, 9)).reshape(
                3, 3, 3
            )
        return np.sum(miss[:, 2:-2, 2:-2] ** 2) / 2 / 3

    loss, flat = objective("denoising", block, clean, image_side=side), block.flatten()
    assert loss.value == pytest.approx(plain(flat), rel=1e-10)
    numeric = finite_differences(
        lambda p: objective("denoising", block.unflatten(p), clean, image_side=side).value, flat
    )
    assert_close(loss.gradient, numeric, 1e-6)
    single = natcore.Block(
        block.filters.astype(np.float32), block.pooling, phi, block.coefficients, knot_spacing=0.7
    )
    coarse = objective("denoising", single, clean, image_side=side)
    assert_close(coarse.gradient, loss.gradient, 2e-4)


def test_thinning_quartets_adds_no_bias():
    rng = np.random.default_rng(5)
    block, data = random_block(rng, 64, 3, 2), rng.standard_normal((1, 64))
    block = replace(block, filters=block.filters / 4, constant=-2.0)

    def filter_gradient(seed, thinning):
        noise = natcore.Noise(8.0, seed=seed)
        loss = natcore.nce(block, data, noise, 256, quartets=True, thinning=thinning)
        return block.unflatten(loss.gradient).filters.ravel()

    exact, thinned = (np.array([filter_gradient(s, t) for s in range(3000)]) for t in (0, 0.9))
    assert thinned.var(axis=0).sum() > 2 * exact.var(axis=0).sum()
    changes = thinned - exact
    assert (np.abs(changes.mean(axis=0)) < 4.5 * changes.std(axis=0) / len(changes) ** 0.5).all()
