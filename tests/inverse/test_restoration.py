import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from skimage.restoration import denoise_tv_chambolle, inpaint_biharmonic

import natimg
from natimg.layers import _tiles as tiles

CLEAN = skimage.data.camera()[60:260, 150:380] / 255


def psnr(image, clean=CLEAN):
    return -10 * np.log10(np.mean((image - clean) ** 2))


@pytest.mark.parametrize("sigma", [5 / 255, 25 / 255, 75 / 255])
def test_it_beats_the_best_total_variation(sigma, rng):
    noisy = CLEAN + rng.normal(0, sigma, CLEAN.shape)
    rival = max(
        psnr(denoise_tv_chambolle(noisy, weight=w * sigma)) for w in (0.3, 0.5, 0.7, 1, 1.4)
    )
    assert psnr(natimg.denoise(noisy, sigma)) > rival + 0.5
    assert natimg.estimate_sigma(noisy) == pytest.approx(sigma, rel=0.12)
    assert psnr(natimg.denoise(noisy)) > rival + 0.3


def test_units_and_tiles_do_not_matter(rng, monkeypatch):
    noisy = CLEAN + rng.normal(0, 0.1, CLEAN.shape)
    whole = natimg.denoise(noisy, 0.1)
    assert_allclose(natimg.denoise(noisy * 4000 + 500, 400), whole * 4000 + 500, atol=0.05)
    monkeypatch.setattr(tiles, "_TILE", 57)
    assert_allclose(natimg.denoise(noisy, 0.1), whole, atol=1e-5)


@pytest.mark.parametrize("shape", [(3, 40), (20, 20, 2), (20, 20, 4)])
def test_any_shape_is_smoothed_and_keeps_its_type_and_alpha(shape, rng):
    image = rng.integers(100, 140, shape, np.uint8)
    result = natimg.denoise(image, 12, alpha=len(shape) == 3)
    assert (result.shape, result.dtype) == (shape, np.uint8)
    assert np.atleast_3d(result)[..., 0].std() < 0.6 * np.atleast_3d(image)[..., 0].std()
    if len(shape) == 3:
        assert_array_equal(result[..., -1], image[..., -1])
    assert_array_equal(natimg.denoise(np.full(shape, 255, np.uint8), 12), 255)


def test_a_single_pixel_stays():
    assert_array_equal(natimg.denoise(np.uint8([[120]]), 12), [[120]])


def test_inpainting(rng):
    missing = rng.random(CLEAN.shape) < 0.7
    missing[90:94] = True
    result = natimg.inpaint(np.where(missing, np.nan, CLEAN), missing)
    assert_array_equal(result[~missing], CLEAN[~missing])
    assert psnr(result) > psnr(inpaint_biharmonic(CLEAN, missing)) + 0.3


def test_a_prior_fitted_to_gaussian_images_nears_the_wiener_filter(rng, tmp_path):
    def field():
        return gaussian_filter(rng.standard_normal((256, 256)), (0.5, 1.5), mode="wrap")

    impulse = gaussian_filter(np.eye(1, 256**2).reshape(256, 256), (0.5, 1.5), mode="wrap")
    power, clean = np.abs(np.fft.fft2(impulse)) ** 2, field()
    noisy = clean + rng.normal(0, 0.3, clean.shape)
    wiener = np.fft.ifft2(np.fft.fft2(noisy) * power / (power + 0.09)).real
    prior = natimg.DenoisingPrior(
        5, 16, 8, levels=[1.0, 2.0], n_steps=1500, random_state=0, verbose=False
    )
    prior.fit(natimg.sample_patches([field() for _ in range(6)], 10_000, 20, rng=0)).save(
        tmp_path / "p.npz"
    )
    result = natimg.denoise(noisy, 0.3, prior=natimg.load(tmp_path / "p.npz"))
    assert psnr(result, clean) > psnr(wiener, clean) - 0.2


def test_bad_input():
    for call, message in [
        (lambda: natimg.denoise(np.ones(9), 1), "shape"),
        (lambda: natimg.denoise(CLEAN, -1), "sigma"),
        (lambda: natimg.denoise(CLEAN * np.nan, 1), "NaN"),
        (lambda: natimg.denoise(CLEAN[:5]), "too small to estimate"),
        (lambda: natimg.inpaint(CLEAN, np.ones((3, 3))), "mask has shape"),
        (lambda: natimg.inpaint(CLEAN, CLEAN > -1), "whole image"),
        (lambda: natimg.pretrained("other"), "three-layer"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_the_pretrained_three_layer_model(photos):
    model = natimg.pretrained("three-layer")
    assert [len(w) for w in (model.weights1_, model.weights2_, model.weights3_)] == [300, 100, 50]
    assert model.score(natimg.sample_patches(photos[1], 2000, 32, rng=0)) > 0.9


def test_places_with_less_noise_than_stated_are_only_smoothed(rng):
    noisy = CLEAN + rng.normal(0, 0.1, CLEAN.shape) * (np.arange(CLEAN.shape[1]) < 100)
    everywhere = CLEAN + rng.normal(0, 0.1, CLEAN.shape)
    assert psnr(natimg.denoise(noisy, 0.1)) > psnr(natimg.denoise(everywhere, 0.1)) - 0.5
