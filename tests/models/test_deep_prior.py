"""The convolutional prior: its energy, its fit, its file, and looking into it."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

import natcore
import natimg
from browsing import walk_down_the_layers
from natimg import analysis
from natimg._data.luminance import opponent_mixing
from natimg._models.deep_prior import in_color
from natimg._train.orthogonal import orthogonal_step
from natimg._train.run import Stopped
from natimg.layers._window import field_margin, total_stride
from natimg.objectives import MultiscaleScoreMatching

STORED = Path(__file__).parents[1] / "stored"
SMALL = {"layers": (12, 6, 5, 4), "filter_size": 4, "random_state": 0, "verbose": False}


@pytest.fixture(scope="module")
def crops():
    return natimg.sample_patches([skimage.data.astronaut()], 600, 16, rng=0, color=True)


@pytest.fixture(scope="module")
def small(crops):
    return natimg.DeepPrior(**SMALL, n_steps=60, precision="float64").fit(crops)


@pytest.mark.parametrize("shape", [(21, 30), (13, 18, 3)])
def test_its_step_is_the_gradient_of_its_log_density(small, shape, rng):
    image, direction = rng.normal(100, 20, (2, *shape))
    up, down = (small.log_density(image + step * direction, 7) for step in (1e-6, -1e-6))
    gradient = small.log_density_gradient(image, 7)
    assert np.sum(gradient * direction) == pytest.approx((up - down) / 2e-6, rel=1e-4)
    assert small.log_density(3 * image + 50, 21) == pytest.approx(small.log_density(image, 7))
    one_step = natimg.inverse.Solver(1).solve(natimg.inverse.Noisy(image, 7), small)
    assert_allclose(one_step, image + 49 * gradient, atol=1e-3)


def test_the_shipped_one_finds_a_photograph_likelier_than_its_shuffled_pixels(rng):
    prior = natimg.pretrained("deep-denoiser")
    for photo in (skimage.data.camera(), skimage.data.astronaut()):
        noisy = photo[100:164, 200:264] + rng.normal(0, 10, photo[:64, :64].shape)
        shuffled = rng.permuted(noisy, axis=1)
        assert prior.log_density(noisy, 10) > prior.log_density(shuffled, 10) + noisy.size / 10
    assert (Path(natimg.__file__).parent / "_pretrained/deep-denoiser.npz").stat().st_size < 3e6


def test_sharp_color_is_not_blurred(rng):
    clean = np.full((64, 64, 3), 250.0)
    clean[10:50:6, 5:60], clean[:, 15:60:9] = (200, 20, 20), (10, 10, 220)
    noisy = clean + rng.normal(0, 25, clean.shape)
    deep, two_layer = (
        np.std(natimg.denoise(noisy, 25, prior=natimg.pretrained(name)) - clean)
        for name in ("deep-denoiser", "denoiser")
    )
    assert deep < two_layer


def test_fitted_to_gaussian_images_it_nears_the_wiener_filter_at_each_level(rng):
    def blurred(image):
        return gaussian_filter(image, (0.5, 1.5), mode="wrap")

    clean, *others = map(blurred, rng.standard_normal((7, 256, 256)))
    power = np.abs(np.fft.fft2(blurred(np.eye(1, 256**2).reshape(256, 256)))) ** 2
    prior = natimg.DeepPrior(
        (32, 16, 8), noise_range=(0.4, 2), n_steps=1200, random_state=0, verbose=False
    )
    prior.fit(natimg.sample_patches(others, 5000, 24, rng=0))
    for sigma in (0.15, 0.5):
        noisy = clean + rng.normal(0, sigma, clean.shape)
        wiener = np.fft.ifft2(np.fft.fft2(noisy) * power / (power + sigma**2)).real
        step = noisy + sigma**2 * prior.log_density_gradient(noisy, sigma)
        assert np.mean((step - clean) ** 2) < 1.12 * np.mean((wiener - clean) ** 2)


@pytest.mark.parametrize("shape", [(5, 9), (9, 5)])
def test_an_orthogonal_step_goes_equally_far_along_each_singular_direction(shape, rng):
    gradient, (weights, momentum) = rng.normal(size=shape), np.zeros((2, *shape))
    orthogonal_step(weights, gradient, momentum, step_size=0.1, beta=0.9)
    left, _, right = np.linalg.svd(gradient, full_matrices=False)
    assert_allclose(weights, -0.1 * 3 * left @ right, atol=1e-4)


@pytest.mark.parametrize("form", ["grey", "colour"])  # the stages' keys
def test_a_stopped_fit_resumes_to_the_same_bits(crops, form, tmp_path, monkeypatch):
    steps, loss = [], MultiscaleScoreMatching.loss

    def counted(self, stack, batch):
        if batch.is_held_out:
            return loss(self, stack, batch)
        steps.append((batch.source.key, batch.step))
        if steps[-1] == (form, 7) and steps.count(steps[-1]) == 1:
            raise Stopped(2)
        return loss(self, stack, batch)

    def fit(**options):
        return natimg.DeepPrior(**SMALL, n_steps=20).fit(crops, **options)

    whole = fit()
    monkeypatch.setattr(MultiscaleScoreMatching, "loss", counted)
    with pytest.raises(Stopped):
        fit(checkpoint=tmp_path / "c")
    with natcore.threads(3):
        resumed = fit(checkpoint=tmp_path / "c", resume=True)
    assert len(steps) == 20 + 10 + 10 + 1
    for name in ("stack_", "color_stack_"):
        assert_array_equal(getattr(resumed, name).flatten(), getattr(whole, name).flatten())


def test_a_gray_prior_is_saved_and_denoises_color_plane_by_plane(crops, tmp_path, rng):
    natimg.DeepPrior(**SMALL, n_steps=150).fit(crops[..., 1]).save(tmp_path / "p.npz")
    prior = natimg.load(tmp_path / "p.npz")
    noise = rng.normal(0, 1, (30, 30, 3))
    assert prior.color_stack_ is None and natimg.denoise(noise, 1, prior=prior).std() < 0.7
    with pytest.raises(ValueError, match="fitted to gray images"):
        prior.log_density(noise, 1)


def test_the_color_form_starts_as_the_gray_one_on_opponent_planes(small, rng):
    image = rng.normal(size=(1, 12, 12, 3))
    found = natcore.forward(in_color(small.stack_), image, "y1")
    unbiased = natcore.forward(small.stack_, 0 * image[..., :1], "y1")
    planes = np.moveaxis(image @ opponent_mixing(3).T, -1, 0)[..., None]
    on_planes = [natcore.forward(small.stack_, plane, "y1") for plane in planes]
    expected = on_planes[0], on_planes[1] - unbiased, on_planes[2] - unbiased
    matches = np.array([np.isclose(found, each).all(axis=(0, 1, 2)) for each in expected])
    assert (matches.sum(axis=0) == 1).all() and matches.sum(axis=1).tolist() == [8, 2, 2]


def test_a_stored_one():
    prior = natimg.load(STORED / "v3-deep-prior.npz")
    with np.load(STORED / "v3-deep-prior-expected.npz") as expected:
        for image, form in ((expected["image"][..., 0], "grey"), (expected["image"], "colour")):
            assert_allclose(prior.log_density_gradient(image, 0.1), expected[form], atol=1e-3)


@pytest.mark.parametrize("layer", [1, 2, 3, 4])
def test_probes_see_what_a_map_does(small, layer, rng):
    subject = analysis._subject.as_subject(small, None, layer)
    stack, side = small.stack_.up_to(f"y{layer}"), subject.shape[0]
    image, place = rng.normal(size=(48, 48)), 5
    first = place * total_stride(stack) - field_margin(stack)
    field = image[None, first : first + side, first : first + side]
    on_image, on_blank = (small.feature_maps(each, layer, sigma=0.5) for each in (image, 0 * image))
    assert_allclose(subject(field)[0], (on_image - on_blank)[:, place, place], atol=1e-5)


def test_the_shipped_filters_are_tuned():
    prior = natimg.pretrained("deep-denoiser")
    assert np.median(analysis.tuning_curves(prior, layer=1).circular_variance) < 0.6
    index = analysis.color_tuning(prior, layer=1).color_index
    assert index.min() < -0.3 and index.max() > 0.3


@pytest.mark.usefixtures("drafts")
def test_from_files_to_a_report(command, photo_folder, tmp_path):
    sizes = "--layers 12,6,5,4 --set filter_size=4 --patch-size 24 --patches 500 --steps 200"
    command(f"fit {photo_folder} --model deep-denoiser {sizes} --out p.npz")
    command(f"report p.npz {photo_folder} --out report")
    summary = json.loads((tmp_path / "report/summary.json").read_text())
    assert 0 < summary["decibels_faint"] < summary["decibels_medium"] > 2
    with (tmp_path / "report/units.csv").open() as file:
        assert [row["layer"] for row in csv.DictReader(file)] == list("1" * 12 + "222222333334444")
    assert 'id="layer4"' in (tmp_path / "report/report.html").read_text("utf-8")
    assert "Its map" in walk_down_the_layers(tmp_path / "report/report.html", 4, "prior")
    assert "single images" in command("fit . --model deep-denoiser --frames 3 --out q.npz", 1)


def test_bad_input(small, crops):
    for call, message in [
        (lambda: natimg.DeepPrior((8,)).fit(crops), "layers must list"),
        (lambda: natimg.DeepPrior(noise_range=(0, 1)).fit(crops), "noise_range"),
        (lambda: natimg.DeepPrior(filter_size=9).fit(crops), "at least 18 pixels"),
        (lambda: natimg.DeepPrior().fit(crops[..., :2]), "gray or RGB"),
        (lambda: natimg.DeepPrior(verbose=False).fit(0 * crops), "all flat"),
        (lambda: small.log_density(np.ones((9, 9, 2)), 1), "shape"),
        (lambda: small.log_density(np.full((9, 9), np.nan), 1), "NaN"),
        (lambda: small.log_density(np.ones((9, 9)), 0), "sigma"),
        (lambda: small.feature_maps(np.ones((9, 9)), 5, sigma=1), "layer"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
