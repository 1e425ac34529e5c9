"""Composed models of whole images."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import correlate, gaussian_filter
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import natcore
import natimg
from natimg import EnergyModel, analysis, objectives, plot
from natimg._train.batches import Batch, Batches, scrambled
from natimg._train.run import Run
from natimg._train.team import Team
from natimg.layers import Conv, GainControl, Linear, Normalize, Pool, Rectify

QUICK = {"batch_size": 16, "random_state": 0, "verbose": False}
LAYERS = [
    Conv(16, 4, stride=2, name="simple"),
    Pool(10, term="spline", name="complex"),
    Conv(6, 3),
    Rectify(term=lambda y: -np.sqrt(1 + y**2), name="top"),
]


@pytest.fixture(scope="module")
def crops(photos):
    return natimg.sample_patches(photos, 2000, 16, rng=0)


@pytest.fixture(scope="module")
def fitted(crops):
    return EnergyModel(LAYERS, n_steps=200, **QUICK).fit(crops)


@pytest.fixture(scope="module")
def picture(photos):
    return photos[0][100:163, 200:270] / 255


def psnr(image, clean):
    return -10 * np.log10(np.mean((image - clean) ** 2))


def test_denoising_score_matching_finds_the_wiener_filter(rng):
    def draw(n):
        fields = gaussian_filter(rng.standard_normal((n, 16, 16)), (0, 1, 1), mode="reflect")
        return fields - fields.mean(axis=(1, 2), keepdims=True)

    layers = [Conv(24, 5), Pool(24, term="spline")]
    model = EnergyModel(layers, objectives.DenoisingScoreMatching(1), n_steps=200, **QUICK)
    model.fit(draw(2000))
    test = draw(3000)
    variances = np.linalg.eigvalsh(np.cov(test.reshape(3000, -1).T)) / model.contrast_**2
    best = np.mean(variances / (variances + 1))
    assert best < model.metrics(test)["denoising_loss"] + 0.01 < 1.2 * best + 0.01


@pytest.mark.parametrize(
    "objective",
    [
        objectives.NCE(1.5),
        objectives.ConditionalNCE(n_draws=3),
        objectives.DenoisingScoreMatching(0.5, n_draws=3),
        objectives.MultiscaleScoreMatching(augment=True),
        objectives.ScoreMatching(),
    ],
    ids=lambda objective: type(objective).__name__,
)
def test_each_objectives_gradient(objective, crops, rng):
    layers = [Conv(4, 3, stride=2), Pool(3, term="log"), Conv(2, 2, term="spline")]
    model = EnergyModel(layers, objective, n_steps=6, precision="float64", **QUICK)
    stack = model.fit(crops).stack_
    images = (crops[:4] - crops[:4].mean(axis=(1, 2), keepdims=True)) / model.contrast_
    rows = np.float64(images).reshape(4, -1)
    run = Run(0, verbose=False, team=Team(), memory_mb=10)
    batches = Batches(run, "test", None, rows, image_shape=(16, 16, 1))

    def loss(flat):
        return objective.loss(stack.unflatten(flat), Batch(batches, rows, None, 0, True))

    flat = stack.flatten()
    for direction in 1e-6 * rng.standard_normal((3, len(flat))):
        change = (loss(flat + direction)[0] - loss(flat - direction)[0]) / 2
        assert loss(flat)[1] @ direction == pytest.approx(change, rel=2e-3)


class Logistic(objectives.Objective):
    def loss(self, stack, batch):
        both = np.vstack([batch.data, batch.draw_noise(len(batch))])
        signs = np.repeat([1, -1], len(batch))
        margins = signs * natcore.log_density(stack, both)
        found = natcore.mean_log_density(stack, both, weights=-signs * expit(-margins))
        return np.mean(np.logaddexp(0, -margins)), found.gradient


@pytest.mark.parametrize("objective", [objectives.NCE(), Logistic()])
def test_it_learns_to_tell_images_from_their_scrambled_copies(objective, photos, rng):
    crops = natimg.sample_patches(photos[:1], 6000, 12, rng=0)
    crops = crops[crops.std(axis=(1, 2)) > 0.1]  # those with edges
    layers = [Conv(12, 3), Pool(8, term="spline")]
    model = EnergyModel(layers, objective, n_steps=200, **QUICK).fit(crops[200:])
    copies = scrambled(crops[:200, ..., None], rng)[..., 0]
    assert np.mean(model.score_samples(crops[:200]) > model.score_samples(copies)) > 0.75
    with pytest.raises(ValueError, match="with their noise"):
        natimg.denoise(crops[0], 0.1, prior=model)


def test_it_serves_as_a_prior(fitted, picture, rng):
    noisy = picture + rng.normal(0, 0.1, picture.shape)
    blurs = (gaussian_filter(noisy, width) for width in (0.6, 0.8, 1, 1.3))
    found = natimg.denoise(noisy, 0.1, prior=fitted)
    assert psnr(found, picture) > max(psnr(blur, picture) for blur in blurs)
    in_color = natimg.denoise(np.dstack([noisy, noisy[::-1], 1 - noisy]), 0.1, prior=fitted)
    assert psnr(in_color[..., 0], picture) > psnr(noisy, picture) + 4


def test_first_maps_are_correlations_with_the_filters(fitted, picture):
    maps = fitted.feature_maps(picture, "simple")
    assert maps.shape == (16, 32, 35)
    scaled, bias = picture / fitted.contrast_, fitted.weights_[0][3, -1]
    expected = correlate(scaled, fitted.filters_[3], mode="mirror", origin=-1)[::2, ::2] + bias
    assert_allclose(maps[3], expected, atol=1e-3)
    assert_allclose(fitted.feature_maps(picture, "simple", stride=3), maps[:, ::3, ::3], atol=1e-4)


def test_maps_in_pieces_and_in_other_units(fitted, picture, monkeypatch, tmp_path):
    whole = natcore.forward(fitted.to_stack(), picture[None, ..., None])[0].transpose(2, 0, 1)
    in_counts = fitted.feature_maps(900 * picture + 5, sigma=900 * fitted.contrast_)
    assert_allclose(in_counts, whole, atol=1e-3)
    monkeypatch.setattr("natimg._models.sliding_window._MOST_OUTPUTS", 500)
    assert_allclose(fitted.feature_maps(picture, out=tmp_path / "m.npy"), whole, atol=1e-3)


def test_rows_are_flattened_maps(fitted, crops):
    rows = fitted.transform(crops[:3], "complex")
    assert_allclose(rows, fitted.feature_maps(crops[:3], "complex").reshape(3, -1), atol=1e-4)
    assert_array_equal(fitted.responses(crops[:3]).complex, rows)
    assert len(fitted.get_feature_names_out()) == fitted.transform(crops[:3]).shape[1] == 6 * 64
    features = natimg.ImageFeatures(fitted, layer="complex", grid=1).fit_transform(crops[:3])
    assert_allclose(features, rows.reshape(3, 10, -1).mean(axis=2), rtol=1e-3)


def test_the_gradient_of_the_log_density(fitted, crops, rng):
    step = 1e-3 * rng.standard_normal(crops[:4].shape)
    change = (fitted.score_samples(crops[:4] + step) - fitted.score_samples(crops[:4] - step)) / 2
    along = np.sum(fitted.log_density_gradient(crops[:4]) * step, axis=(1, 2))
    assert_allclose(along, change, rtol=0.02, atol=2e-3)


def test_saving_pickling_and_cloning(fitted, crops, tmp_path):
    fitted.save(tmp_path / "m.npz")
    for copy in (natimg.load(tmp_path / "m.npz"), pickle.loads(pickle.dumps(fitted))):
        assert copy.layers[:3] == LAYERS[:3]
        assert (copy.contrast_, copy.noise_deviation_) == (fitted.contrast_, 1)
        assert_array_equal(copy.score_samples(crops[:5]), fitted.score_samples(crops[:5]))
    assert not hasattr(clone(fitted), "stack_")


@pytest.mark.parametrize("frozen", ["simple", "complex"])
def test_a_warm_start_with_a_frozen_layer(fitted, photos, frozen):
    model = pickle.loads(pickle.dumps(fitted))
    model.set_params(warm_start=True, frozen=[frozen], n_steps=5)
    model.fit(natimg.sample_patches(photos[1:], 300, 20, rng=1))
    for name, before, after in zip(["simple", "complex", ""], fitted.weights_, model.weights_):
        assert np.array_equal(before, after) == (name == frozen)
        assert np.corrcoef(before.ravel(), after.ravel())[0, 1] > 0.95


def test_every_kind_of_layer_works_at_each_place_and_in_color(scene):
    crops = natimg.sample_patches([scene], 500, 12, rng=0, color=True)
    layers = [Conv(12, 3), Normalize(), Pool(8, term="log"), GainControl(), Linear(4, term="log")]
    model = EnergyModel(layers, objectives.DenoisingScoreMatching(0.5), n_steps=100, **QUICK)
    assert model.fit(crops).score(crops) > 0.4
    assert model.filters_.shape == (12, 3, 3, 3)
    assert model.feature_maps(scene).shape == (4, 48, 64)
    assert natimg.denoise(scene, 0.02, prior=model).shape == scene.shape
    with pytest.raises(ValueError, match="fitted to color images"):
        natimg.denoise(scene[..., 0], 0.02, prior=model)


@pytest.mark.filterwarnings("ignore:the chains have not mixed")
def test_samples_are_smooth_like_images(fitted):
    samples = fitted.sample(4, rng=0, n_steps=60)
    assert samples.shape == (4, 16, 16)
    assert np.corrcoef(samples[..., 1:].ravel(), samples[..., :-1].ravel())[0, 1] > 0.5


def test_probes_and_plots(fitted, picture):
    assert analysis.tuning_curves(fitted, layer="complex").best_orientation.shape == (10,)
    assert analysis.optimal_images(fitted, layer="top", n_steps=2).shape == (6, 8, 8)
    assert analysis.fit_gabors(fitted).frequency.shape == (16,)
    assert len(plot.features(fitted).images) == 1
    overlay = plot.feature_map(fitted, picture, 0, layer="complex").images[1]
    assert overlay.get_extent() == [0, 70, 64, 0]
    with pytest.raises(ValueError, match="not a convolutional one"):
        analysis.pooling_zero(fitted)


def test_pytorch(fitted, crops):
    torch = pytest.importorskip("torch")
    module, images = fitted.to_torch("complex"), torch.tensor(crops[:3, None])
    assert_allclose(module(images).detach(), fitted.feature_maps(crops[:3], "complex"), atol=1e-3)
    assert_allclose(-module.energy(images).detach(), fitted.score_samples(crops[:3]), rtol=1e-3)
    module.stack.complex.weights.data *= 2
    assert_allclose(fitted.from_torch(module).weights_[1], 2 * fitted.weights_[1])


@pytest.mark.usefixtures("drafts")
def test_commands(fitted, command, photo_folder, tmp_path, picture):
    fitted.save(tmp_path / "m.npz")
    np.save(tmp_path / "picture.npy", picture)
    command("transform m.npz picture.npy --maps --layer complex --out maps")
    (path,) = (tmp_path / "maps").glob("*.npy")
    assert_allclose(np.load(path), fitted.feature_maps(picture, "complex"), atol=1e-3)
    command("export m.npz --out m.natcore")
    assert (tmp_path / "m.natcore").read_bytes() == fitted.to_stack().to_bytes()
    command(f"report m.npz {photo_folder} --out report")
    assert "What layer 3 adds" in (tmp_path / "report/report.html").read_text()


def test_a_term_that_cannot_learn_is_reported(crops):
    with pytest.warns(ConvergenceWarning, match="falls as its outputs grow"):
        EnergyModel([Conv(4, 3), Pool(2, term="threshold")], n_steps=20, **QUICK).fit(crops)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([GainControl(), Conv(4, 3, term="log")], r"layers\[1\].*\(3, 3, channels\).*\(255,\)"),
        ([Conv(4, 4, 4), Conv(2, 5, term="log")], r"layers\[1\].*\(5, 5, channels\).*\(4, 4, 4\)"),
        ([Conv(4, 17, term="log")], r"layers\[0\].*\(17, 17, channels\).*\(16, 16\)"),
        ([Conv(4, 1, term="log")], "blind to the mean"),
    ],
)
def test_layers_that_do_not_fit_are_refused(layers, message, crops):
    with pytest.raises(ValueError, match=message):
        EnergyModel(layers, objectives.NCE()).fit(crops)


def test_both_priors_are_presets(picture):
    for name, shape in (("deep-denoiser", (64, 32, 35)), ("denoiser", (48, 63, 70))):
        prior = natimg.pretrained(name)
        assert isinstance(prior, EnergyModel)
        assert prior.feature_maps(picture, 2, sigma=0.1).shape == shape
        assert prior.score(picture[None]) > 0.5
