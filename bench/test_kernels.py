"""Each kernel beside its peers, which are first checked to give the same answer.

`flops` counts the dense matrix products of the plain formula, however many an entry performs.
"""

import numpy as np
import pytest

import natcore
import natimg
import peers
from natimg import analysis
from natimg._training.objectives import THINNING

PRECISIONS = ["float32", *["bfloat16"] * natcore.build_info().bfloat16]
EVERYONE = ["natcore", *peers.IMPLEMENTATIONS]
FORWARD_FLOPS = 2 * (1024 * 1023 + 600 * 300 + 300 * 100 + 100 * 150)


def backend_for(impl, precision="float32"):
    library = pytest.importorskip(impl.partition(".")[0])
    if library.__name__ == "torch":
        library.set_num_threads(natcore.build_info().threads)
    if (impl, precision) == ("numpy", "bfloat16"):
        pytest.skip("NumPy has no bfloat16")
    return peers.Backend(impl, precision == "bfloat16")


def assert_same(found, expected, tolerance=2e-3):
    found, expected = (
        np.concatenate([np.ravel(np.asarray(a)) for a in x]) for x in (found, expected)
    )
    assert np.linalg.norm(found - expected) <= tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("impl", peers.IMPLEMENTATIONS)
def test_matrix_product(measure, impl, precision):
    backend = backend_for(impl, precision)
    a, b = map(backend.array, np.random.default_rng(0).random((2, 2048, 2048), np.float32))
    product = backend.compiled(backend.product)
    measure("matrix_product", impl, lambda: product(a, b), precision=precision, flops=2 * 2048**3)


@pytest.fixture(scope="module")
def nce_problem(model, patches):
    """As training has it: trained weights, and components dealt out among the quarters."""
    order = np.argsort(np.arange(600) % 4, kind="stable")
    x = model.responses(patches[:2000]).x
    x = x[x.any(axis=1)][:1024].take(order, 1)
    block = natcore.Block(
        model.weights1_[:, order],
        model.weights2_,
        "threshold",
        model.bias2_[:, None],
        model.constant2_,
    )
    return block, x


def noise(seed):
    return natcore.Noise(1023**0.5, 423, seed=seed)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("impl", [*EVERYONE, "natcore-plain"])
def test_nce_step(measure, nce_problem, impl, precision):
    block, x = nce_problem
    seeds, coarse = iter(range(10**9)), precision == "bfloat16"
    timing = {"precision": precision, "flops": 3072 * (4 * 600 * 300 + 6 * 300 * 100)}
    if impl.startswith("natcore"):
        options = {"thinning": THINNING, "quartets": True} if impl == "natcore" else {}

        def step(**options):
            return natcore.nce(block, x, noise(next(seeds)), 2048, **options).gradient

        # The shortcuts are random, so it is the mean gradient that must agree.
        own = np.array([step(**options, bfloat16=coarse) for _ in range(200)])
        plain = np.array([step() for _ in range(200)])
        chance = (own.var(axis=0).sum() + plain.var(axis=0).sum()) / 200
        assert np.sum((own.mean(axis=0) - plain.mean(axis=0)) ** 2) < 1.5 * chance
        timing["variance"] = float(own.var(axis=0).sum() / plain.var(axis=0).sum())
        return measure("nce_step", impl, lambda: step(**options, bfloat16=coarse), **timing)
    backend = backend_for(impl, precision)
    parts = block.filters, block.pooling, block.coefficients[:, 0], np.float32(block.constant)
    parameters, data = [backend.array(part) for part in parts], backend.array(x)
    step = peers.nce_step(backend, 2048, 1023**0.5, 423)
    value, gradients = step(
        parameters, data, backend.array(natcore.draw_noise(noise(0), 2048, 600))
    )
    expected = natcore.nce(block, x, noise(0), 2048)
    assert float(value) == pytest.approx(expected.value, rel=1e-2 if coarse else 1e-4)
    assert_same(gradients, [expected.gradient], 0.05 if coarse else 2e-3)
    measure("nce_step", impl, lambda: step(parameters, data), **timing)


@pytest.mark.parametrize("impl", EVERYONE)
@pytest.mark.parametrize("chunk", [2000, 50_000])
def test_forward(measure, model, patches, impl, chunk):
    """Peers get the patches at once, and in chunks that suit the cache."""
    patches = patches[np.resize(np.flatnonzero(patches.std(axis=1) > 1e-3), 50_000)]
    timing = {"flops": 50_000 * FORWARD_FLOPS}
    if impl == "natcore":
        if chunk == 50_000:
            return measure("forward", impl, lambda: model.transform(patches), **timing)
        pytest.skip("natcore does its own blocking")
    backend = backend_for(impl)
    respond = backend.compiled(peers.forward(backend, model))
    chunks = [backend.array(part) for part in np.split(patches, 50_000 // chunk)]
    assert_same([respond(part) for part in chunks], [model.transform(patches)], 1e-2)
    measure("forward", impl, lambda: [respond(part) for part in chunks], **timing)


@pytest.fixture(scope="module")
def two_layer(photos):
    patches = natimg.sample_patches(photos, 20_000, 12, rng=0)
    model = natimg.TwoLayerModel(120, spherical=False, random_state=0, verbose=False).fit(patches)
    return model, model.responses(patches[:1000]).x


@pytest.mark.parametrize("impl", EVERYONE)
@pytest.mark.parametrize("group", ["score_matching", "score_matching_sparse"])
def test_score_matching(measure, two_layer, group, impl):
    model, x = two_layer
    pooling = model.weights2_ + np.float32(0.01 * (group == "score_matching"))
    block = natcore.Block(model.weights1_, pooling, "root", np.zeros((120, 0)))
    timing = {"flops": 1000 * (6 * 120**3 + 22 * 120**2), "nonzero": float(np.mean(pooling > 0))}
    if impl == "natcore":
        return measure(group, impl, lambda: natcore.score_matching(block, x), **timing)
    backend = backend_for(impl)
    parameters, data = [backend.array(block.filters), backend.array(pooling)], backend.array(x)
    step, expected = peers.score_matching(backend), natcore.score_matching(block, x)
    value, gradients = step(parameters, data)
    assert float(value) == pytest.approx(expected.value, rel=1e-4)
    assert_same(gradients, [expected.gradient[:-1]])
    measure(group, impl, lambda: step(parameters, data), **timing)


@pytest.mark.parametrize("impl", EVERYONE)
def test_gabor_grid(measure, model, impl):
    def probe():
        return [analysis.gabor_responses(model, f) for f in (0.1, 0.15, 0.2, 0.25)]

    grids = probe()
    timing = {"flops": sum(grid.responses[..., 0].size for grid in grids) * FORWARD_FLOPS}
    if impl == "natcore":
        return measure("gabor_grid", impl, probe, **timing)
    backend = backend_for(impl)
    functions = [backend.compiled(peers.gabor_grid(backend, model, grid)) for grid in grids]

    def rows():
        return [
            f(backend.array(np.float32(row)))
            for f, grid in zip(functions, grids)
            for row in grid.rows
        ]

    assert_same(rows(), [grid.responses for grid in grids], 1e-2)
    measure("gabor_grid", impl, rows, **timing)
