"""Optimal images, synthesis, invariance, and the probes of V2, on units with known answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import natimg
from natimg import analysis, plot


@pytest.fixture(scope="module")
def hierarchy():
    return natimg.pretrained("hierarchy")


def test_optimal_images_of_the_first_stage_are_its_filters(hierarchy):
    found = analysis.optimal_images(hierarchy, layer=1, units=[3, 48 + 3, 20], n_steps=60)
    expected = hierarchy.filters_[[3, 3, 20]] * np.array([1, -1, 1])[:, None, None, None]
    cosines = np.sum(found * expected, axis=(1, 2, 3)) / np.sqrt(
        147 * np.sum(expected**2, (1, 2, 3))
    )
    assert cosines.min() > 0.4
    assert_allclose(np.mean(found**2, axis=(1, 2, 3)), 1, rtol=1e-4)


def test_optimal_images_excite_their_own_units_and_are_smooth(hierarchy, scene):
    units = list(range(0, 384, 40))
    found = analysis.optimal_images(hierarchy, layer=2, units=units, n_steps=30)
    shown = hierarchy.mean_level_ + 1.5 * hierarchy.contrast_ * found
    shown = np.pad(shown, [(0, 0), (9, 9), (9, 9), (0, 0)], constant_values=hierarchy.mean_level_)
    own = hierarchy.feature_maps(shown, 2)[np.arange(len(units)), units].max(axis=(1, 2))
    usual = np.quantile(hierarchy.feature_maps(scene, 2)[units], 0.95, axis=(1, 2))
    assert np.mean(own > usual) >= 0.9
    assert np.mean(found[:, 1:] * found[:, :-1]) > 0.5


def test_the_natural_ascent_takes_a_model_of_patches(model, unseen):
    found = analysis.optimal_images(model, layer=2, natural=True, n_steps=50)
    own = np.diag(model.transform(0.1 * found, 2))
    assert np.mean(own > np.quantile(model.transform(unseen, 2), 0.95, axis=0)) > 0.8
    with pytest.raises(ValueError, match="from 0 to 11"):
        analysis.optimal_images(model, layer=2, natural=True, units=[12])


@pytest.mark.parametrize("kind", ["hierarchy", "patches"])
def test_a_texture_has_the_responses_and_not_the_pixels(kind, hierarchy, model, photos):
    target, brick = {"hierarchy": hierarchy, "patches": model}[kind], photos[1][:96:2, :96:2] / 255
    texture = analysis.synthesize(target, brick, layer=2, n_steps=40)
    shuffled = np.random.default_rng(0).permutation(brick.ravel()).reshape(brick.shape)
    wanted, found, of_noise = (
        target.feature_maps(each, 2, padding="same").mean(axis=(1, 2))
        for each in (brick, texture, shuffled)
    )
    assert np.linalg.norm(found - wanted) < 0.15 * np.linalg.norm(of_noise - wanted)
    assert abs(np.corrcoef(texture.ravel(), brick.ravel())[0, 1]) < 0.5
    assert brick.min() - 1e-6 <= texture.min() and texture.max() <= brick.max() + 1e-6


def test_more_regions_keep_more_of_the_image(hierarchy, scene, tmp_path):
    picture = np.uint8(255 * scene[:160:4, :160:4])
    Image.fromarray(picture).save(tmp_path / "picture.png")
    one, many = (
        analysis.synthesize(hierarchy, tmp_path / "picture.png", 1, regions=regions, n_steps=40)
        for regions in (1, None)
    )
    assert np.std(many - picture / 255) < 0.5 * np.std(one - picture / 255)
    with pytest.raises(ValueError, match="flat"):
        analysis.synthesize(hierarchy, np.ones((9, 9)))


def test_tolerances_of_known_units():
    rows, columns = np.indices((17, 17)) - 8
    envelope = np.exp(-(rows**2 + columns**2) / 32)
    wave = envelope * np.exp(2j * np.pi * columns / 4)

    def measured(function):
        return analysis.invariance(function, shape=(17, 17))

    simple = measured(lambda x: np.tensordot(x, wave.imag, 2))
    complex_cell = measured(lambda x: np.abs(np.tensordot(x, wave, 2)))
    blob = measured(lambda x: np.tensordot(x, envelope, 2))
    assert_allclose(simple.tolerance["phase"][0], np.cos(np.radians([45, 90, 180])), atol=0.25)
    assert complex_cell.tolerance["phase"].min() > 0.95
    assert simple.tolerance["shift"][0, 1] < 0.4 < 0.85 < complex_cell.tolerance["shift"][0, 1]
    assert_allclose(simple.tolerance["contrast"][0, 0], 2 * 0.5 / (1 + 0.5**2), atol=0.02)
    assert blob.tolerance["rotation"].min() > 0.99 > 0.7 > complex_cell.tolerance["rotation"][0, -1]
    assert simple.tolerance["scale"][0, 0] > simple.tolerance["scale"][0, -1]
    steady, rare = (
        measured(f).selectivity[0]
        for f in (lambda x: 9 + x[:, 0, 0] / 99, lambda x: x[:, 0, 0] ** 8)
    )
    assert steady < 0.01 and rare > 0.8 and simple.twin is None


def test_a_models_layers_are_set_beside_its_twins(model, photo_folder):
    found = analysis.invariance(model, photo_folder)
    assert found.layers == found.twin.layers == ["y1", "y2", "y3"]
    assert found.tolerance["shift"][1, 0] > found.tolerance["shift"][0, 0]
    assert "y2, random" in repr(found) and len(plot.invariance(found).axes) == 6


def test_shape_and_texture_are_the_probes_of_the_cortex():
    model = natimg.pretrained("denoiser")
    alone = analysis.shape_and_texture(model, layer=2)
    among_all = analysis.compare_to_cortex(model, layer=2, baselines=False)
    texture_index = among_all.properties["texture_index"].values
    is_known = np.isfinite(texture_index)
    assert np.corrcoef(alone.texture_index[is_known], texture_index[is_known])[0, 1] > 0.7


def test_a_line_detector_prefers_straight_lines():
    rows, columns = np.indices((24, 24)) - 11.5
    line = np.exp(-(rows**2) / 2 - columns**2 / 100)
    found = analysis.shape_and_texture(
        lambda x: np.tensordot(x, line[..., None], 2), shape=(24, 24)
    )
    assert found.angle_index[0] < -0.1 and found.preferred_angle[0] == 180
