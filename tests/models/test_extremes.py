"""Extreme values give the right answer, or a message that names the cause."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import natcore
import natimg
from natimg import analysis


@pytest.fixture
def noisy(scene, rng):
    return scene[..., 0] + rng.normal(0, 0.05, scene.shape[:2])


@pytest.mark.parametrize("sigma", [0.05, None])
@pytest.mark.parametrize(
    ("mark", "place"),
    [
        (-3.4e38, np.s_[:, :40]),
        (1e20, np.s_[20, 30]),
        (-9999, np.s_[:8]),
        (np.finfo(float).min, np.s_[5:9, 5:9]),
    ],
)
def test_no_data_stays_and_the_rest_is_denoised(noisy, scene, sigma, mark, place):
    marked = noisy.astype(np.float64 if mark < -1e300 else np.float32)
    marked[place] = mark
    rest = np.abs(marked) < 10
    result = natimg.denoise(np.ma.masked_array(marked, ~rest), sigma).data
    assert_array_equal(result[~rest], marked[~rest])
    errors = [np.std((x - scene[..., 0])[rest]) for x in (result, natimg.denoise(noisy, 0.05))]
    assert errors[0] < 1.15 * errors[1]


@pytest.mark.filterwarnings("error")
def test_a_wide_range_is_not_taken_for_no_data(rng):
    star = 1e7 * np.exp(-np.sum((np.indices((64, 64)) - 32) ** 2, axis=0) / 20)
    result = natimg.denoise(star + rng.normal(0, 1, star.shape), 1)
    assert np.std((result - star)[:10]) < 0.5


def test_a_masked_array_stays_masked(noisy, scene):
    hidden = np.zeros(noisy.shape, bool)
    hidden[10:20] = True
    result = natimg.denoise(np.ma.masked_array(np.where(hidden, np.nan, noisy), hidden), 0.05)
    assert_array_equal(result.mask, hidden)
    assert np.ma.std(result - scene[..., 0]) < 0.03


@pytest.mark.parametrize("sigma", [1e-20, 1e-300])
def test_next_to_no_noise_changes_nothing(noisy, sigma):
    for image in (noisy, noisy.astype(np.float32)):
        assert_allclose(natimg.denoise(image, sigma), image, rtol=1e-15)


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e7), (1e-200, 0), (1e200, -1e205)])
def test_restoration_is_free_of_units(noisy, scale, offset):
    holes = np.eye(*noisy.shape, dtype=bool)
    for restore in (
        lambda image, unit: natimg.denoise(image, 0.05 * unit),
        lambda image, unit: natimg.denoise(image),
        lambda image, unit: natimg.inpaint(image, holes, n_steps=4),
    ):
        result = (restore(noisy * scale + offset, scale) - offset) / scale
        assert_allclose(result, restore(noisy, 1), atol=1e-4)


def test_large_whole_numbers_keep_their_digits(noisy):
    counts = (noisy * 200).astype(np.int32)
    result = natimg.denoise(counts + 2_000_000_000, 10) - 2_000_000_000
    assert np.abs(result - natimg.denoise(counts, 10)).max() <= 1


def test_inpainting_beside_no_data(noisy):
    holes, marked = np.eye(*noisy.shape, dtype=bool), noisy.copy()
    marked[40:, :5] = -3.4e38
    result = natimg.inpaint(np.ma.masked_less(marked, -1e38), holes).data
    assert_allclose(result[holes], natimg.inpaint(noisy, holes)[holes], atol=0.02)


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [
        ("f4", 1e-20, 0),
        ("f4", 1e20, 0),
        ("f4", 3e38, 0),
        ("f4", 1e-37, 0),
        ("f8", 1e-300, 0),
        ("f8", 1e300, 0),
        ("f8", 1, 1e7),
    ],
)
def test_responses_and_the_density_at_extreme_scales(model, unseen, dtype, scale, offset):
    patches = (unseen[:200].astype(float) * scale + offset).astype(dtype)
    assert_allclose(model.score_samples(patches), model.score_samples(unseen[:200]), atol=0.05)
    if scale < 1:
        assert not model.transform(patches).any()
    elif scale > float(np.finfo(np.float32).max):
        with pytest.raises(ValueError, match="a value beyond float32"):
            model.transform(patches)
    else:
        strong = unseen[:200].std(axis=(1, 2)) > 1 / 255
        assert_allclose(
            model.transform(patches[strong]), model.transform(unseen[:200][strong]), atol=0.01
        )


@pytest.mark.parametrize("scale", [2.0**-70, 2.0**70])
def test_the_kernels_and_the_gradient_are_free_of_scale(model, unseen, scale):
    rows, network = unseen[:100].reshape(100, -1), model.to_network()
    network = replace(network, layer1=replace(network.layer1, taper_contrast=0))
    scaled = rows * np.float32(scale)
    assert_array_equal(natcore.forward(network, scaled), natcore.forward(network, rows))
    gradient = model.log_density_gradient(rows)
    assert_allclose(model.log_density_gradient(scaled) * scale, gradient, rtol=1e-4, atol=1e-2)


def test_a_model_of_very_faint_images(small, patches, unseen):
    scale = np.float32(2.0**-80)
    usual, faint = (small(n_steps=5, n_steps3=5).fit(patches[:3000] * s) for s in (1, scale))
    assert_allclose(faint.transform(unseen * scale), usual.transform(unseen), atol=0.05)
    grids = [
        analysis.gabor_responses(m, 0.25, n_orientations=4, layer="y2") for m in (faint, usual)
    ]
    assert_allclose(grids[0].responses, grids[1].responses, atol=0.05)


def test_a_result_beyond_the_range_is_an_error():
    data = natimg.make_isa(500, 6, 3, rng=0).data
    model = natimg.TwoLayerModel(remove_dc=False, gain_control=False, n_steps=5, verbose=False)
    for method in (model.fit(data).transform, model.score_samples, model.responses):
        with pytest.raises(ValueError, match="beyond this model's range"):
            method(data * 1e25)


@pytest.mark.parametrize("kind", ["three-layer", "denoiser"])
def test_no_data_is_not_learned_from(command, photos, kind):
    image = (photos[0] / 255).astype(np.float32)
    image[100:200, 100:200] = -3.4e38
    np.save("a.npy", image)
    message = command(f"fit a.npy --model {kind} --preset quick --steps 5 --out m.npz", 1)
    assert "a.npy: the value -3.4e+38 lies far from all the others" in message


def test_an_image_that_float32_cannot_follow(noisy):
    for image in (noisy + 1e7, noisy * 1e-60):
        with pytest.raises(ValueError, match="float32 cannot follow"):
            natimg.load_images(image)
    with pytest.raises(ValueError, match="beyond float32"):
        natimg.load_images(noisy * 1e60)
