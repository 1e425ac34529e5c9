"""Convolutional stacks, against plain float64 NumPy and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
import reference_layers
from numpy.testing import assert_allclose, assert_array_equal
from trial_stacks import STARTS, as_type, perturbed, random_term

import natcore
import reference
from natimg.layers import Blur
from natimg.layers import _tiles as tiles
from natimg.layers._window import field_margin, field_side, total_stride, window

STEP = 1e-6
# A window's side and stride, or a kind and its size, and then any term.
PLANS = {
    "one stage": [(3, 1), ("linear", 5), ("pool", 3, "spline")],
    "as the prior": [
        *[(4, 2), ("linear", 6), ("pool", 5, "spline")],
        *[(3, 1), ("linear", 17), ("rectify", 0, "log")],
        *[(4, 2), ("linear", 4), ("rectify", 0, "log")],
    ],
    "as the hierarchy": [
        *[(3, 1), ("linear", 4), ("normalise", 0), ("linear", 5, "log cosh"), ("polarities", 0)],
        *[(4, 2), ("blur", 4), ("compress", 0), ("linear", 3)],
        *[(3, 1), ("linear", 3, "log cosh"), ("polarities", 0)],
        *[(3, 1), ("blur", 3), ("compress", 0)],
        *[(2, 2), ("blur", 2, "log")],
    ],
    "wide enough for Winograd": [
        *[(3, 1), ("linear", 17), ("rectify", 0)],
        *[(3, 1), ("linear", 18, "log cosh")],
        *[(4, 2), ("linear", 16), ("pool", 17, "spline")],
        *[(2, 1), ("linear", 16), ("compress", 0)],
        *[(6, 2), ("linear", 19), ("rectify", 0, "log")],
    ],
    "blurred first": [(3, 2), ("blur", 3), (3, 1), ("linear", 4, "threshold")],
    "odd": [
        *[(5, 3), ("linear", 4, "threshold")],
        *[(1, 1), ("linear", 3), ("normalise", 0), ("linear", 4, "scaled threshold")],
        *[(2, 2), ("linear", 3), ("pool", 2, "root")],
    ],
}
each_plan = pytest.mark.parametrize("plan", PLANS)


def stack_of(plan, n_channels=1):
    rng, layers, n_features = np.random.default_rng(0), [], n_channels
    for start, size, *phi in PLANS[plan]:
        if isinstance(start, int):
            layer = window(n_features, start, size)
        elif start == "blur":
            layer = Blur(size, 1).start(np.empty((0, n_features)), rng)
        else:
            layer = perturbed(STARTS[start](rng.standard_normal((300, n_features)), size, rng), rng)
        term = random_term(phi[0], layer.n_outputs, rng) if phi else None
        layers.append(replace(layer, term=term))
        n_features = layer.n_outputs
    return natcore.Stack(layers, 1.5)


def parameter_slices(stack):
    """For each learned array, its layer's position and where it lies in a gradient."""
    start = 0
    for position, layer in enumerate(stack.layers):
        for array in layer.parameters.values():
            yield position, slice(start, start + array.size)
            start += array.size


def windows(maps, side, stride, mode):
    before = (side - stride) // 2
    padded = np.pad(maps, [(0, 0), (before, side), (before, side), (0, 0)], mode)
    n, height, width, _ = maps.shape
    rows = [
        [padded[:, r : r + side, c : c + side].reshape(n, -1) for c in range(0, width, stride)]
        for r in range(0, height, stride)
    ]
    return np.insert(np.moveaxis(rows, 2, 0), rows[0][0].shape[1], 1, axis=3)


def plain(stack, images):
    """The last maps, and log p."""
    maps, log_p = images, np.full(len(images), stack.constant)
    for position, layer in enumerate(stack.layers):
        if layer.kind == "window":
            maps = windows(maps, **layer.settings, mode="constant" if position else "reflect")
            continue
        rows = reference_layers.forward(layer, maps.reshape(-1, layer.n_inputs))
        maps = rows.reshape(*maps.shape[:3], -1)
        if layer.term is not None:
            log_p += reference.phi(layer.term, rows).reshape(len(images), -1).sum(axis=1)
    return maps, log_p


@each_plan
@pytest.mark.parametrize("shape", [(2, 23, 30, 1), (3, 9, 7, 3), (1, 1, 12, 1), (2, 2, 1, 2)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-6), (np.float32, 1e-3)])
def test_maps_log_density_and_score(plan, shape, dtype, tolerance):
    rng, stack = np.random.default_rng(1), stack_of(plan, shape[3])
    images = rng.standard_normal(shape)
    found = natcore.evaluate_images(
        as_type(stack, dtype), images, maps=True, log_p=True, score=True
    )
    maps, log_p = plain(stack, images)
    assert_allclose(found.maps, maps, atol=tolerance)
    assert_allclose(found.log_p, log_p, tolerance, tolerance)
    for direction in rng.standard_normal((3, *shape)):
        up, down = (plain(stack, images + step * direction)[1] for step in (STEP, -STEP))
        along = np.sum(found.score * direction, axis=(1, 2, 3))
        assert_allclose(along, (up - down) / (2 * STEP), 10 * tolerance, 10 * tolerance)


@each_plan
def test_a_grad_from_above_passes_down_to_the_images(plan):
    rng, stack = np.random.default_rng(1), stack_of(plan, 2)
    images, direction = rng.standard_normal((2, 3, 19, 22, 2))
    grad_output = rng.standard_normal(plain(stack, images)[0].shape)

    def total(step):
        maps, log_p = plain(stack, images + step * direction)
        return log_p.sum() + np.sum(grad_output * maps)

    _, gradient = natcore.score(stack, images, grad_output)
    change = (total(STEP) - total(-STEP)) / (2 * STEP)
    assert np.sum(gradient * direction) == pytest.approx(change, rel=1e-5)


@each_plan
@pytest.mark.parametrize("shape", [(3, 37, 41, 1), (2, 6, 5, 3)])
def test_the_gradient_of_the_loss(plan, shape):
    rng, stack = np.random.default_rng(2), stack_of(plan, shape[3])
    images, targets = rng.standard_normal((2, *shape))

    def loss(flat):
        score = natcore.evaluate_images(stack.unflatten(flat), images, score=True).score
        return np.sum((score - targets) ** 2) / 2 / len(images)

    found, flat = natcore.match_images(stack, images, targets), stack.flatten()
    assert found.value == pytest.approx(loss(flat))
    for place in [*(place for _, place in parameter_slices(stack)), slice(-1, None)]:
        direction = np.zeros_like(flat)
        direction[place] = 1e-7 * rng.standard_normal(len(flat[place]))
        change = (loss(flat + direction) - loss(flat - direction)) / 2
        assert found.gradient @ direction == pytest.approx(change, rel=2e-3, abs=1e-12)


@each_plan
@pytest.mark.parametrize("shape", [(3, 37, 41, 1), (2, 6, 5, 3)])
def test_the_gradient_of_a_weighted_mean_of_log_p(plan, shape):
    rng, stack = np.random.default_rng(2), stack_of(plan, shape[3])
    images, weights = rng.standard_normal(shape), rng.standard_normal(shape[0])

    def mean(flat):
        return np.mean(weights * plain(stack.unflatten(flat), images)[1])

    found, flat = natcore.mean_log_density(stack, images, weights=weights), stack.flatten()
    assert found.value == pytest.approx(mean(flat))
    for place in [*(place for _, place in parameter_slices(stack)), slice(-1, None)]:
        direction = np.zeros_like(flat)
        direction[place] = STEP * rng.standard_normal(len(flat[place]))
        change = (mean(flat + direction) - mean(flat - direction)) / 2
        assert found.gradient @ direction == pytest.approx(change, rel=2e-3, abs=1e-11)


def matched(stack, images, **options):
    return natcore.match_images(stack, images, images[::-1], **options)


@pytest.mark.parametrize("loss", [matched, natcore.mean_log_density])
@pytest.mark.parametrize("n_fixed", range(1, 10))
@pytest.mark.parametrize("plan", ["as the prior", "wide enough for Winograd"])
def test_fixed_layers_get_zero_and_change_no_other(plan, n_fixed, loss):
    stack = stack_of(plan)
    images = np.random.default_rng(3).standard_normal((2, 14, 15, 1))
    expected = loss(stack, images).gradient
    for position, place in parameter_slices(stack):
        expected[place] *= position >= n_fixed
    stale = np.full(stack.size, np.nan)
    loss(replace(stack, n_fixed=n_fixed), images, gradient=stale)
    assert_allclose(stale, expected, atol=1e-12)


@each_plan
def test_the_same_bits_at_any_thread_count(plan):
    stack = as_type(stack_of(plan), np.float32)
    images, targets = np.random.default_rng(4).standard_normal((2, 3, 70, 45, 1), np.float32)
    results = []
    for count in (1, 3, 40):
        with natcore.threads(count):
            gradient = natcore.match_images(stack, images, targets).gradient
            of_log_p = natcore.mean_log_density(stack, images).gradient
            results.append([gradient, of_log_p, *natcore.score(stack, images)])
    for other in results[1:]:
        for found, expected in zip(other, results[0]):
            assert_array_equal(found, expected)
    exact = natcore.match_images(stack_of(plan), images, targets).gradient
    assert np.linalg.norm(gradient - exact) < 1e-3 * np.linalg.norm(exact)


@each_plan
@pytest.mark.parametrize("wanted", ["maps", "log_p", "score"])
def test_tiles_have_no_seams(plan, wanted, monkeypatch):
    monkeypatch.setattr(tiles, "_TILE", 25)
    stack, image = stack_of(plan, 2), np.random.default_rng(5).standard_normal((83, 71, 2))
    whole = getattr(natcore.evaluate_images(stack, image[None], **{wanted: True}), wanted)[0]
    assert_allclose(tiles.evaluate_in_tiles(stack, image, wanted), whole, atol=1e-10)


@each_plan
def test_the_field_of_a_unit(plan):
    """It is the pixels that change its output."""
    stack, side = stack_of(plan), 40
    image = np.random.default_rng(6).standard_normal((side, side, 1))
    poked = image + 1e-3 * np.eye(side)[:, :, None, None]
    maps = natcore.evaluate_images(stack, np.array([image, *poked]), maps=True).maps
    place = maps.shape[1] // 2
    rows = np.flatnonzero(np.abs(maps[1:, place] - maps[0, place]).max(axis=(1, 2)) > 1e-11)
    stride = -(-side // maps.shape[1])
    assert (rows[0], len(rows)) == (place * stride - field_margin(stack), field_side(stack))


@each_plan
def test_without_padding_it_gives_the_places_that_see_no_edge(plan):
    stack = stack_of(plan)
    stride, margin, side = total_stride(stack), field_margin(stack), field_side(stack)
    image = np.random.default_rng(8).standard_normal((2, 95, 90, 1))
    place = -(-margin // stride)
    first = place * stride - margin
    expected = natcore.forward(stack, image)[:, place:, place:]
    for size, n_places in ((side, 1), (side + 6 * stride - 1, 6)):
        part = image[:, first : first + size, first : first + size]
        found = natcore.evaluate_images(stack, part, maps=True, padded=False).maps
        assert_allclose(found, expected[:, :n_places, :n_places], atol=1e-10)
    with pytest.raises(ValueError, match="too small"):
        natcore.evaluate_images(stack, image[:, : side - 1], maps=True, padded=False)


def test_many_images_give_what_each_does_alone():
    """They have too many maps for one group."""
    stack = as_type(stack_of("wide enough for Winograd"), np.float32)
    images = np.random.default_rng(7).standard_normal((7, 150, 160, 1), np.float32)
    together = natcore.evaluate_images(stack, images, maps=True, log_p=True, score=True)
    _, pulled = natcore.score(stack, images, together.maps)
    for number in (0, 3, 6):
        one = images[number][None]
        alone = natcore.evaluate_images(stack, one, maps=True, log_p=True, score=True)
        for found, expected in zip(together, alone):
            reference.assert_close(found[number], expected[0])
        reference.assert_close(pulled[number], natcore.score(stack, one, alone.maps)[1][0])


def test_a_blur_needs_its_own_window():
    first, blur, *_ = stack_of("blurred first").layers
    with pytest.raises(ValueError, match="refused"):
        natcore.forward(natcore.Stack([blur]), np.ones((2, blur.n_inputs), np.float32))
    wider = natcore.Layer("blur", blur.n_inputs, 3, fixed={"taps": np.ones((1, 3))})
    with pytest.raises(ValueError, match="refused"):
        natcore.forward(natcore.Stack([first, wider]), np.ones((1, 9, 9, 1)))


def test_refusals():
    stack, images = stack_of("as the prior"), np.zeros((1, 8, 8, 1))
    first, *rest = stack.layers
    for call, message in [
        (lambda: natcore.score_matching(stack, np.zeros((4, 1))), "whole images"),
        (lambda: natcore.evaluate_images(natcore.Stack(rest[:2]), images), "starts with a window"),
        (lambda: natcore.evaluate_images(natcore.Stack([first]), images), "filters after each"),
        (lambda: natcore.evaluate_images(stack, images[:, :0]), "no pixels"),
        (lambda: natcore.evaluate_images(stack, np.zeros((1, 8, 8, 3))), "shape"),
        (lambda: natcore.match_images(stack, images, images[:, 1:]), "targets"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    for stride in (0, 1.5, 5, np.nan):
        invalid = replace(first, settings={"side": 4, "stride": stride})
        with pytest.raises(ValueError, match="is no 'window' layer"):
            natcore.evaluate_images(natcore.Stack([invalid, *rest]), images)
