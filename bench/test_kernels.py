"""Each kernel beside its peers, which are first checked to give the same answer.

A group's entries take several short turns, since a shared machine's speed changes within seconds.

The peers are given every saving that they can use. In the steps of NCE they have fused Adam, and
pooling is dense for all. In the forward pass they have the triangular factor in strips, and folded
filters. For feature maps they have their own convolutions or Fourier transforms, with the filters'
spectra found beforehand. Score matching uses the symmetry of pairs of filters, the Gabor grid has
the matrix form that builds no stimuli, and the prior takes the faster of convolutions and products.
"""

from functools import cache, partial
from itertools import count, product

import numpy as np
import pytest

import natcore
import natimg
import problems
from natimg import analysis
from natimg.layers._stacks import parameters_of
from natimg.objectives._nce import THINNING
from peers import contrast, forward, hierarchy, maps, matching, prior
from peers.backends import OWN_PRECISIONS, PEER_PRECISIONS, Adam, backend_for
from problems import N_NOISE, NOISE

N_TURNS = 3
WITH_GRADIENTS = ["torch", "torch.compile", "jax"]
UNCOMPILED = ["numpy", "torch", "jax"]  # torch.compile was no faster at the forward passes
N_GRADIENTS = 40  # to compare means by
FORWARD_CHUNK = 500  # patches at a time, which suits every peer
ORIENTATIONS_A_CHUNK = 30
IMAGES_AT_ONCE = {"torch": 4, "torch.compile": 16, "jax": 4}  # the fastest that we found for each


def in_turns(names, entries):
    """All entries take a turn before any takes its next."""
    values = [(*entry, turn) for turn in range(N_TURNS) for entry in entries]
    return pytest.mark.parametrize((*names, "turn"), values)


def assert_same(found, expected, tolerance=2e-3):
    found, expected = (np.concatenate([np.ravel(a) for a in x]) for x in (found, expected))
    assert np.linalg.norm(found - expected) <= tolerance * np.linalg.norm(expected)


def as_numpy(arrays):
    return [np.asarray(array) for array in arrays]


# ---- The machine's rate ----

PRODUCT_SIDE = 1536


@cache
def product_work(impl, precision):
    backend = backend_for(impl, precision)
    shape = 2, PRODUCT_SIDE, PRODUCT_SIDE
    a, b = map(backend.array, np.random.default_rng(0).random(shape, np.float32))
    multiply = backend.compiled(backend.product)
    return lambda: multiply(a, b)


PRODUCTS = [("numpy", "float32"), *((i, p) for i in ("torch", "jax") for p in PEER_PRECISIONS)]


@in_turns(("impl", "precision"), PRODUCTS)
def test_matrix_product(measure, impl, precision, turn):
    about = {"impl": impl, "precision": precision, "turn": turn, "flops": 2 * PRODUCT_SIDE**3}
    measure("matrix_product", product_work(impl, precision), **about)


# ---- A step of NCE: noise, loss, gradient and Adam. Its size is 0, so that the work stays. ----


def own_step(stack, x, **options):
    flat = stack.flatten()
    gradient, *moments = np.zeros((3, len(flat)), flat.dtype)
    stack, steps = stack.unflatten(flat), count(1)

    def step():
        number = next(steps)
        noise = natcore.Noise(NOISE.radius, NOISE.n_hidden, seed=number)
        natcore.nce(stack, x, noise, N_NOISE, gradient=gradient, **options)
        for part in parts:
            arrays = (array[part.place] for array in (flat, gradient, *moments))
            natcore.adam_step(*arrays, step=number, step_size=0, lower=part.lower_bound)
        return gradient

    parts = parameters_of(stack).values()
    return step


def step_with_shortcuts(stack, x, int8):
    """They are random, so it is the mean gradient that must agree."""
    step = own_step(stack, x, thinning=THINNING, quartets=True, int8=int8)
    plain_step = own_step(stack, x)
    own, plain = (np.array([f().copy() for _ in range(N_GRADIENTS)]) for f in (step, plain_step))
    own_variance, plain_variance = own.var(axis=0).sum(), plain.var(axis=0).sum()
    chance = (own_variance + plain_variance) / N_GRADIENTS
    rounding = allowed_rounding(stack, x) if int8 else 0  # of one batch, it does not average out
    assert np.sum((own.mean(axis=0) - plain.mean(axis=0)) ** 2) < 2 * chance + rounding
    return step, {"variance": float(own_variance / plain_variance)}


def allowed_rounding(stack, x):
    """As a squared error: a twentieth of the variance that the choice of a batch gives."""
    one, other = (natcore.nce(stack, half, NOISE, N_NOISE).gradient for half in (x[::2], x[1::2]))
    return np.sum((one - other) ** 2) / 4 / 20


def peer_step(backend, stack, x):
    arrays, bounds = contrast.arrays_of(stack)
    loss, data = contrast.nce_loss(backend, stack), backend.array(x)
    given = backend.array(natcore.draw_noise(NOISE, N_NOISE, stack.n_inputs))
    value, gradients = backend.with_gradient(loss)(list(map(backend.array, arrays)), data, given)
    expected = natcore.nce(stack, x, NOISE, N_NOISE)
    assert float(value) == pytest.approx(expected.value, rel=2e-2 if backend.bfloat16 else 1e-4)
    assert_same(as_numpy(gradients), [expected.gradient], 0.1 if backend.bfloat16 else 2e-3)

    draw = backend.compiled_draw(contrast.sphere_noise(backend, N_NOISE, stack.n_inputs, NOISE))
    norms = [np.linalg.norm(np.asarray(noise), axis=1) for noise in (draw(0), given)]
    assert np.std(norms[0]) == pytest.approx(np.std(norms[1]), rel=0.1)
    assert np.mean(norms[0]) == pytest.approx(np.mean(norms[1]), rel=0.005)
    step, seeds = backend.stepper(loss, arrays, Adam([0.0] * len(arrays), bounds)), count()
    return lambda: step(1, data, draw(next(seeds)))


@cache
def step_work(depth, impl, precision):
    """All but "natcore" have dense pooling and no shortcuts."""
    stack, x = problems.contrast(depth, is_dense=impl != "natcore")
    if impl == "natcore":
        return step_with_shortcuts(stack, x, precision == "int8")
    about = {"flops": problems.contrast_flops(stack)}
    if impl == "natcore-plain":
        return own_step(stack, x, int8=precision == "int8"), about
    return peer_step(backend_for(impl, precision), stack, x), about


STEPPERS = [
    *product(("natcore", "natcore-plain"), OWN_PRECISIONS),
    *product(WITH_GRADIENTS, PEER_PRECISIONS),
]


@in_turns(("impl", "precision"), STEPPERS)
def test_nce_step(measure, impl, precision, turn):
    work, about = step_work(2, impl, precision)
    measure("nce_step", work, impl=impl, precision=precision, turn=turn, **about)


@in_turns(("impl", "precision"), STEPPERS)
def test_deep_step(measure, impl, precision, turn):
    work, about = step_work(4, impl, precision)
    measure("deep_step", work, impl=impl, precision=precision, turn=turn, **about)


# ---- The forward pass ----


@cache
def forward_work(impl):
    model, patches = problems.model(), problems.patches()
    if impl == "natcore":
        return lambda: model.transform(patches)
    backend = backend_for(impl)
    respond = backend.compiled(forward.forward(backend, model))
    chunks = list(map(backend.array, np.split(patches, len(patches) // FORWARD_CHUNK)))
    found = as_numpy(respond(chunk) for chunk in chunks[:4])
    assert_same(found, [model.transform(patches[: 4 * FORWARD_CHUNK])], 1e-2)
    return lambda: [respond(chunk) for chunk in chunks]


@in_turns(("impl",), [(impl,) for impl in ("natcore", *UNCOMPILED)])
def test_forward(measure, impl, turn):
    measure("forward", forward_work(impl), impl=impl, turn=turn, flops=problems.FORWARD_FLOPS)


@cache
def maps_work(impl, by_transform):
    model, picture = problems.model(), problems.picture()
    if impl == "natcore":
        return lambda: model.feature_maps(picture)
    backend = backend_for(impl)
    if by_transform:
        respond = maps.by_transform(backend, model, picture.shape)
    else:
        respond = maps.by_convolution(backend, model)
    image = backend.array(picture)
    assert_same(as_numpy([respond(image)]), [model.feature_maps(picture)], 1e-2)
    return lambda: np.asarray(respond(image))


@in_turns(("impl",), [(impl,) for impl in ("natcore", "torch", "jax")])
def test_feature_maps(measure, impl, turn):
    measure("feature_maps", maps_work(impl, by_transform=False), impl=impl, turn=turn)


@in_turns(("impl",), [("natcore",), ("torch",)])  # JAX's transforms took nearly twice as long
def test_feature_maps_fourier(measure, impl, turn):
    measure("feature_maps_fourier", maps_work(impl, by_transform=True), impl=impl, turn=turn)


@cache
def hierarchy_work(impl, at_once):
    stack, images = natimg.pretrained("hierarchy").to_stack(), problems.color_crops()
    if impl == "natcore":
        return lambda: natcore.forward(stack, images)
    backend = backend_for(impl)
    respond = hierarchy.top_maps(backend, stack)
    chunks = list(map(backend.array, np.split(images, len(images) // at_once)))
    assert_same(as_numpy(map(respond, chunks)), [natcore.forward(stack, images)])
    return lambda: [respond(chunk) for chunk in chunks]


@in_turns(("impl", "at_once"), [("natcore", 64), *IMAGES_AT_ONCE.items()])
def test_hierarchy_maps(measure, impl, at_once, turn):
    measure("hierarchy_maps", hierarchy_work(impl, at_once), impl=impl, turn=turn)


def probe():
    return [analysis.gabor_responses(problems.model(), f) for f in problems.FREQUENCIES]


@cache
def gabor_work(impl):
    grids, model = probe(), problems.model()
    about = {"flops": problems.gabor_flops(grids)}
    if impl == "natcore":
        return probe, about
    backend = backend_for(impl)
    respond = backend.compiled(forward.gabor_grid(backend, model, grids[0].phases))

    def chunks_of(grid):
        down, across = forward.gabor_factors(grid, model.patch_shape_[0])
        for row in range(len(grid.rows)):
            for first in range(0, len(down), ORIENTATIONS_A_CHUNK):
                some = slice(first, first + ORIENTATIONS_A_CHUNK)
                yield backend.array(down[some, row].copy()), backend.array(across[some])

    def work():
        return [respond(*chunk) for grid in grids for chunk in chunks_of(grid)]

    by_orientation = [grid.responses.swapaxes(1, 2) for grid in grids]
    assert_same(as_numpy(work()), by_orientation, 1e-2)
    return work, about


@in_turns(("impl",), [(impl,) for impl in ("natcore", *UNCOMPILED)])
def test_gabor_grid(measure, impl, turn):
    work, about = gabor_work(impl)
    measure("gabor_grid", work, impl=impl, turn=turn, **about)


# ---- Exact score matching ----


@cache
def matching_work(is_dense, impl):
    block, x = problems.matching(is_dense)
    if impl == "natcore":
        return lambda: natcore.score_matching(block, x)
    backend = backend_for(impl)
    loss = (
        matching.dense_loss(backend) if is_dense else matching.sparse_loss(backend, block.pooling)
    )
    step = backend.with_gradient(loss)
    parameters = [backend.array(block.filters), backend.array(block.pooling)]
    data = backend.array(x)

    def work():
        value, gradients = step(parameters, data)
        return value / len(x), [gradient / len(x) for gradient in gradients]

    value, gradients = work()
    expected = natcore.score_matching(block, x)
    assert float(value) == pytest.approx(expected.value, rel=1e-4)
    assert_same(as_numpy(gradients), [expected.gradient[:-1]])
    return work


MATCHERS = [(impl,) for impl in ("natcore", *WITH_GRADIENTS)]


@in_turns(("impl",), MATCHERS)
def test_score_matching(measure, impl, turn):
    flops = problems.matching_flops(problems.matching(True)[0])
    measure("score_matching", matching_work(True, impl), impl=impl, turn=turn, flops=flops)


@in_turns(("impl",), MATCHERS)
def test_score_matching_sparse(measure, impl, turn):
    flops = problems.matching_flops(problems.matching(False)[0])
    measure("score_matching_sparse", matching_work(False, impl), impl=impl, turn=turn, flops=flops)


# ---- The convolutional prior ----


@cache
def prior_work(impl, precision):
    stack, noisy, targets = problems.noisy_crops()
    if impl == "natcore":
        about = {"flops": prior.step_flops(stack, noisy)}
        return lambda: natcore.match_images(stack, noisy, targets), about
    backend = backend_for(impl, precision)
    convolve = prior.by_convolution if impl == "torch" else prior.by_products
    both = backend.with_gradient(prior.denoising_loss(backend, stack, convolve))
    parameters = list(map(backend.array, prior.arrays_of(stack)))
    batch = backend.array(noisy), backend.array(targets)
    value, gradients = both(parameters, *batch)
    expected = natcore.match_images(stack, noisy, targets)
    assert float(value) == pytest.approx(expected.value, rel=2e-2 if backend.bfloat16 else 1e-4)
    assert_same(as_numpy(gradients), [expected.gradient[:-1]], 0.1 if backend.bfloat16 else 1e-2)
    return lambda: both(parameters, *batch), {}


@in_turns(
    ("impl", "precision"), [("natcore", "float32"), *product(WITH_GRADIENTS, PEER_PRECISIONS)]
)
def test_prior_step(measure, impl, precision, turn):
    work, about = prior_work(impl, precision)
    measure("prior_step", work, impl=impl, precision=precision, turn=turn, **about)


@in_turns(("impl",), [("deep-denoiser",), ("denoiser",), ("DnCNN in PyTorch",)])
def test_denoise(measure, impl, turn):
    """An image of BSD68's size."""
    noisy = problems.photos()[0][:321, :481] + np.random.default_rng(0).normal(0, 0.1, (321, 481))
    noisy = noisy.astype(np.float32)
    if impl == "DnCNN in PyTorch":
        denoise = prior.dncnn(backend_for("torch"))
    else:
        denoise = partial(natimg.denoise, sigma=0.1, prior=natimg.pretrained(impl))
    measure("denoise", lambda: denoise(noisy), impl=impl, turn=turn)
