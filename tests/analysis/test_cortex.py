"""The probes, on cells that are built by hand so that the answers are known."""

from copy import deepcopy
from functools import cache, partial

import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_allclose, assert_array_equal

import natimg
from natimg import analysis
from natimg.analysis._cortex.cells import PROPERTIES
from natimg.analysis._cortex.scores import scored, similarity

compare_to_cortex = partial(analysis.compare_to_cortex, baselines=False)
SIDE, FREQUENCY, WIDTH, LENGTH, TILT = 32, 0.16, 2.2, 3.0, 40
PLACE = 14.0, 17.5
REST = 0.25 / 4  # a quarter of the complex cell's peak
HALF_POWER = np.sqrt(np.log(2))  # sigmas from its middle, at which a Gaussian has fallen to 0.707


@cache
def gabor(orientation=TILT, place=PLACE, frequency=FREQUENCY, width=WIDTH, length=LENGTH):
    down, right = np.indices((SIDE, SIDE)) - np.reshape(place, (2, 1, 1))
    cos, sin = np.cos(np.radians(orientation)), np.sin(np.radians(orientation))
    across, along = down * cos + right * sin, right * cos - down * sin
    window = np.exp(-((across / width) ** 2 + (along / length) ** 2) / 2)
    return window * np.exp(2j * np.pi * frequency * across) / window.sum()


def energy(images, *where, **shape):
    field = gabor(*where, **shape)
    return sum(np.tensordot(images, np.float32(part)) ** 2 for part in (field.real, field.imag))


def normalized(images):
    """Divided by the mean square within a round window of sigma 4, which has no orientation."""
    pool = np.abs(gabor(width=4, length=4))
    return energy(images, width=1.5, length=1.5) / (
        0.01 + np.tensordot(images**2, np.float32(pool))
    )


def corner(images):
    """It needs both a horizontal edge to the right of a point, and a vertical one below it."""
    small = {"width": 1.5, "length": 2.5}
    right, below = energy(images, 0, (10, 18), **small), energy(images, 90, (18, 10), **small)
    return np.sqrt(right * below)


def two_parts(images):
    return energy(images, 0, (8, 8), 0.2) + energy(images, 75, (23, 23), 0.2)


def on_an_arc(images):
    """It needs three edges, along an arc that turns by 120 degrees over the probe's length."""
    radius = 0.7 * SIDE / np.radians(120)
    small = {"frequency": 0.2, "width": 1.3, "length": 1.8}
    parts = []
    for turn in np.radians([-45, 0, 45]):
        place = 14 + radius * (1 - np.cos(turn)), 16 + radius * np.sin(turn)
        parts.append(energy(images, -np.degrees(turn), place, **small))
    return np.prod(parts, axis=0) ** (1 / 3)


def peaked(images):
    """High for the rare, strong edges of a photograph, which its scrambled copy lacks."""
    squares = np.diff(images, axis=2) ** 2
    return np.mean(squares * squares * squares, axis=(1, 2))


CELLS = {
    "simple": lambda images: np.tensordot(images, gabor().real),
    "complex": energy,
    "normalized": normalized,
    "corner": corner,
    "two parts": two_parts,
    "arc": on_an_arc,
    "peaked": peaked,
    "silent": lambda images: np.full(len(images), 3.0),
    "with a resting rate": lambda images: REST + energy(images),
    "simple, with a resting rate": lambda images: 1 + np.tensordot(images, gabor().real),
    "simple, with a threshold": lambda images: np.tensordot(images, gabor().real) - 0.25,
    "never above zero": lambda images: energy(images) - 1,
    "wide": lambda images: energy(images, width=9, length=9),
}


@pytest.fixture(scope="module")
def found():
    def cells(images):
        return np.column_stack([cell(images) for cell in CELLS.values()])

    return compare_to_cortex(cells, shape=(SIDE, SIDE))


@pytest.fixture(scope="module")
def value(found):
    return lambda cell, name: found.properties[name].values[list(CELLS).index(cell)]


def test_simple_and_complex_cells(value):
    assert value("simple", "f1_f0") == pytest.approx(np.pi / 2, abs=0.1)
    assert value("complex", "f1_f0") < 0.01


def expected_curve(power):
    """A Gabor filter's gain for whole gratings of its own frequency, at the probe's angles."""
    turn = np.radians(np.arange(12) * 15 - TILT)
    gains = [
        np.exp(-2 * (np.pi * FREQUENCY) ** 2 * (across**2 + (LENGTH * np.sin(turn)) ** 2))
        for across in (WIDTH * (np.cos(turn) - 1), WIDTH * (np.cos(turn) + 1))
    ]
    return np.maximum(*gains) ** power


@pytest.mark.parametrize(("cell", "power"), [("simple", 1), ("complex", 2)])
def test_orientation(value, cell, power):
    curve = expected_curve(power)
    variance = 1 - np.abs(curve @ np.exp(2j * np.radians(np.arange(12) * 15))) / curve.sum()
    assert value(cell, "preferred_orientation") == pytest.approx(TILT, abs=2)
    assert value(cell, "circular_variance") == pytest.approx(variance, abs=0.04)
    assert value(cell, "orthogonal_ratio") < 0.05
    # The smoothing adds its own variance, of 100 square degrees.
    sigma = np.degrees(1 / (2 * np.pi * FREQUENCY * LENGTH)) / power**0.5
    bandwidth = HALF_POWER * np.hypot(sigma, 10)
    assert value(cell, "orientation_bandwidth") == pytest.approx(bandwidth, rel=0.15)


def test_a_cell_with_no_orientation():
    found = compare_to_cortex(lambda x: np.mean(x**2, axis=(1, 2)), shape=(16, 16))
    assert found.properties["circular_variance"].values[0] > 0.97
    assert found.properties["orthogonal_ratio"].values[0] > 0.95
    assert found.properties["orientation_bandwidth"].histogram[-1] == 1


@pytest.mark.parametrize(("cell", "power"), [("simple", 1), ("complex", 2)])
def test_frequency_and_contrast(value, cell, power):
    half_width = HALF_POWER / (2 * np.pi * WIDTH) / power**0.5
    selectivity = 100 * (FREQUENCY - half_width) / (FREQUENCY + half_width)
    assert value(cell, "frequency_selectivity") == pytest.approx(selectivity, abs=5)
    assert value(cell, "half_contrast") == pytest.approx(0.5 ** (1 / power), abs=0.05)


def test_field_shape(value):
    assert value("simple", "field_width") == pytest.approx(WIDTH * FREQUENCY, rel=0.02)
    assert value("simple", "field_length") == pytest.approx(LENGTH * FREQUENCY, rel=0.02)
    assert np.isnan(value("complex", "field_width"))


def test_only_a_normalizing_surround_suppresses(value):
    for cell in ("simple", "complex"):
        assert value(cell, "suppression_index") < 0.03
        assert np.isnan(value(cell, "surround_ratio"))
        assert abs(value(cell, "cross_suppression")) < 0.03

    # Within a radius, a round Gaussian has 1 - exp(-r² / 2 sigma²) of its mass.
    radii = np.linspace(0.5, 30, 3000)
    center, pool = (1 - np.exp(-(radii**2) / (2 * sigma**2)) for sigma in (1.5, 4))
    curve = center**2 / (0.01 + pool / 2)
    summation = radii[np.argmax(curve >= 0.95 * curve.max())]
    surround = radii[curve > 1.05 * curve[-1]].max()
    index = 1 - curve[-1] / curve.max()
    assert value("normalized", "suppression_index") == pytest.approx(index, abs=0.08)
    assert value("normalized", "surround_ratio") == pytest.approx(surround / summation, rel=0.2)
    assert value("normalized", "cross_suppression") == pytest.approx(0.4, abs=0.1)
    assert value("normalized", "half_contrast") < 0.45


def test_local_orientations(value):
    assert value("complex", "local_orientations") < 15
    assert value("two parts", "local_orientations") == pytest.approx(75, abs=10)


def test_angles_and_arcs(value):
    assert value("corner", "preferred_angle") == 90
    assert value("corner", "angle_index") > 0.5
    assert value("arc", "preferred_curvature") == pytest.approx(120, abs=30)
    assert value("arc", "curvature_index") > 0.3
    long = compare_to_cortex(
        lambda x: energy(x, 30, width=1.5, length=6), shape=(SIDE, SIDE)
    ).properties
    assert (long["preferred_angle"].values, long["preferred_curvature"].values) == (180, 0)
    assert long["angle_index"].values < -0.2 and long["curvature_index"].values < -0.1


def test_textures(value):
    """A cell's mean energy depends on the spectrum alone."""
    assert abs(value("complex", "texture_index")) < 0.06
    assert value("peaked", "texture_index") > 0.3


def test_textures_of_ones_own(rng):
    def index(textures):
        found = compare_to_cortex(peaked, shape=(8, 8), textures=textures)
        return found.properties["texture_index"].values[0]

    assert abs(index(list(rng.standard_normal((4, 64, 64))))) < 0.1
    assert index([skimage.data.brick()]) > 0.5
    with pytest.raises(ValueError, match="texture 1 is flat, or smaller than the 8 x 8"):
        index([skimage.data.brick(), rng.random((5, 40))])


def test_silent_cells_are_counted_and_not_scored(found):
    silent = [list(CELLS).index(name) for name in ("silent", "never above zero")]
    assert np.flatnonzero(~found.responds).tolist() == silent
    for own in found.properties.values():
        assert np.isnan(own.values[silent]).all() and not own.cut_off[silent].any()
    assert found.properties["f1_f0"].histogram.sum() == len(CELLS) - 2
    assert f"{len(CELLS) - 2} of {len(CELLS)} units respond" in str(found)
    nothing = compare_to_cortex(CELLS["silent"], shape=(16, 16))
    assert nothing.scores == {} and nothing.properties["f1_f0"].note == "no unit has it"


def test_the_published_statistics_are_of_raw_rates(value):
    cell, curve = "with a resting rate", REST + 0.25 * expected_curve(2)
    variance = 1 - np.abs(curve @ np.exp(2j * np.radians(np.arange(12) * 15))) / curve.sum()
    assert value(cell, "circular_variance") == pytest.approx(variance, abs=0.03)
    assert value(cell, "circular_variance") > value("complex", "circular_variance") + 0.4
    assert value(cell, "orthogonal_ratio") == pytest.approx(0.2, abs=0.03)
    assert value(cell, "orientation_bandwidth") > value("complex", "orientation_bandwidth") + 1
    assert value("simple, with a resting rate", "f1_f0") == pytest.approx(0.5, abs=0.05)
    assert value("simple, with a threshold", "f1_f0") > value("simple", "f1_f0") + 0.1


def test_the_other_properties_are_of_the_rise_above_rest(value):
    for name in ("preferred_orientation", "frequency_selectivity", "half_contrast"):
        assert value("with a resting rate", name) == pytest.approx(value("complex", name), abs=1e-3)
    for name in ("preferred_orientation", "field_width"):
        with_rest = value("simple, with a resting rate", name)
        assert with_rest == pytest.approx(value("simple", name), abs=1e-3)


def test_a_deep_prior_keeps_its_resting_rates():
    prior = natimg.pretrained("deep-denoiser")
    resting = prior.feature_maps(np.zeros((32, 32)), 2, sigma=1)[:, 4, 4]
    assert np.median(resting) > 0.5
    disks = compare_to_cortex(prior, layer=2).curves["orientation"].responses
    for curves in (disks, analysis.tuning_curves(prior, layer=2).orientation_curves):
        assert np.median(curves.min(axis=1) / resting) > 0.95


def test_a_field_that_fills_the_patch_is_cut_off(found):
    suppression = found.properties["suppression_index"]
    wide = list(CELLS).index("wide")
    assert suppression.cut_off[wide] and np.isnan(suppression.values[wide])


def test_small_patches_are_marked(model):
    found = compare_to_cortex(model)
    for name in ("local_orientations", "angle_index"):
        assert found.properties[name].note == "patch too small"
    assert "local_orientations" not in found.scores and 0 < found.scores["circular_variance"] < 1


def test_a_model_and_its_own_transform_agree(model):
    """One goes through the grid kernel, and the other through images."""
    by_kernel = compare_to_cortex(model, layer=2)
    by_images = compare_to_cortex(lambda x: model.transform(x, 2), shape=(8, 8))
    for name in ("circular_variance", "orthogonal_ratio", "texture_index"):
        assert_allclose(*(each.properties[name].values for each in (by_kernel, by_images)), 0, 0.01)


def test_layers_together_and_dead_units(model):
    damaged = deepcopy(model)
    damaged.weights2_[1] = 0
    both = compare_to_cortex(damaged, layer=(1, 2))
    second = compare_to_cortex(damaged, layer=2)
    assert np.flatnonzero(~both.responds).tolist() == [31]
    f1_f0 = both.properties["f1_f0"]
    assert_array_equal(f1_f0.values[30:], second.properties["f1_f0"].values)
    assert (f1_f0.values[:30] > 1).all() and both.scores["f1_f0"] > second.scores["f1_f0"]


@pytest.mark.parametrize("name", ["denoiser", "deep-denoiser"])
def test_priors(name):
    found = compare_to_cortex(natimg.pretrained(name), layer="pool")
    assert found.responds.all()
    assert np.median(found.properties["circular_variance"].values) < 0.8


def test_of_very_many_units_a_sample_is_taken(monkeypatch):
    monkeypatch.setattr("natimg.analysis._cortex.recording.MOST_UNITS", 3)
    found = compare_to_cortex(lambda x: x * (np.arange(8) > 0), shape=(8, 8))
    assert found.units.tolist() == [0, 32, 63] and found.responds.tolist() == [False, False, True]


def test_a_function_that_divides_by_the_contrast():
    def invariant(images):
        return images[:, 3, 3] / np.linalg.norm(images, axis=(1, 2))

    found = compare_to_cortex(invariant, shape=(8, 8))
    assert found.properties["half_contrast"].values[0] < 0.01


def test_refusals(model):
    with pytest.raises(ValueError, match="at most 128 x 128"):
        compare_to_cortex(peaked, shape=(224, 224))
    with pytest.raises(ValueError, match="layer must be"):
        compare_to_cortex(model, layer=4)
    with pytest.raises(ValueError, match="several of a model's"):
        compare_to_cortex(peaked, shape=(8, 8), layer=(1, 2))


def test_the_score():
    cells = np.array([1, 2, 1])
    assert similarity(np.array([10, 20, 10]), cells) == 1
    assert similarity(np.array([5, 0, 0]), cells) == 0
    assert similarity(np.array([0, 5, 0]), cells) == pytest.approx(2 / 3)
    for definition in PROPERTIES.values():
        assert definition.cells is None or len(definition.cells) == len(definition.edges) - 1


def test_the_interval_is_the_spread_between_samples_of_units(rng):
    definition = PROPERTIES["circular_variance"]
    samples = [scored(definition, rng.beta(2, 4, 100), rng) for _ in range(200)]
    low, high = np.quantile([each.score for each in samples], [0.025, 0.975])
    assert_allclose(np.mean([each.interval for each in samples], axis=0), [low, high], atol=0.02)
