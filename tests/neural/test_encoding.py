"""Encoding models, on simulated neurons whose answers are known."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import natimg
from natimg import neural
from natimg.analysis._extractors import extractors_of
from natimg.neural import EncodingModel, GaborBank, Pixels, _readouts
from natimg.neural._pooling import PooledFeatures
from natimg.neural._stimuli import Framing, Stimuli

TRAIN, TEST = slice(0, 400), slice(400, None)


def identity(vectors):
    return vectors


def as_maps(images):
    return images[:, None]


def test_the_ceiling_is_what_the_true_rates_score(rng):
    true_rates = rng.gamma(2, [0.2, 1, 5], (20_000, 3))
    trials = rng.poisson(true_rates[..., None], (20_000, 3, 6)).astype(float)
    trials[rng.random(trials.shape) < 0.5] = np.nan
    is_shown = ~np.isnan(trials).all(axis=2).any(axis=1)
    means = np.nanmean(trials[is_shown], axis=2)
    best = [np.corrcoef(true_rates[is_shown, k], means[:, k])[0, 1] for k in range(3)]
    assert_allclose(neural.noise_ceiling(trials), best, atol=0.015)
    trials[:, 0] = 0
    assert np.isnan(neural.noise_ceiling(trials)[0])
    with pytest.raises(ValueError, match="needs repeated trials"):
        neural.noise_ceiling(true_rates)


def test_simulated_neurons_are_recovered_to_their_ceiling(rng):
    x = rng.standard_normal((3000, 20))
    true_rates = x @ rng.standard_normal((20, 8)) / 20**0.5
    trials = true_rates[..., None] + 2 * rng.standard_normal((3000, 8, 4))
    encoder = EncodingModel(identity).fit(x[:2000], trials[:2000])
    known = true_rates.std(axis=0) / np.sqrt(true_rates.var(axis=0) + 1)
    assert_allclose(encoder.neuron_scores(x[2000:], trials[2000:]), known, atol=0.06)
    assert encoder.score(x[2000:], trials[2000:], normalize=True) == pytest.approx(1, abs=0.04)


def test_each_neuron_has_its_own_penalty(shown, rates, rng):
    noisy = rates[:, [1, 1]] + [0.01, 3] * rng.standard_normal((600, 2))
    quiet, loud = EncodingModel(Pixels()).fit(shown, noisy).alpha_
    assert loud > 100 * quiet


def test_signed_outputs_keep_their_sign(shown):
    def differences(images):
        return np.diff(images, axis=2)[:, None]

    rising = np.maximum(differences(shown), 0)[:, 0, :8, :8].mean(axis=(1, 2))
    encoder = EncodingModel(differences, grid=2).fit(shown[TRAIN], rising[TRAIN])
    assert encoder.coef_.shape == (1, 2, 2, 2)
    assert_allclose(encoder.predict(shown[TEST]), rising[TEST], atol=0.02 * rising.std())


def test_image_features_split_signs_as_well(model, shown):
    halves = natimg.ImageFeatures(model, layer=1, grid=1, signed=True).fit_transform(shown[:3])
    maps = model.feature_maps(shown[:3], 1)
    expected = np.hstack([np.maximum(sign * maps, 0).mean(axis=(2, 3)) for sign in (1, -1)])
    assert_allclose(halves, expected, atol=1e-5)
    pools = natimg.ImageFeatures(model, layer=2, grid=1, signed=True).fit(shown[:3])
    assert len(pools.get_feature_names_out()) == 12


def test_the_gabor_bank_predicts_complex_cells_and_pixels_do_not(shown, rates):
    bank, pixels = (
        EncodingModel(each, grid=8)
        .fit(shown[TRAIN], rates[TRAIN])
        .neuron_scores(shown[TEST], rates[TEST])
        for each in (GaborBank((3, 6)), Pixels())
    )
    assert pixels[:2].min() > 0.99 and pixels[3] < 0.4
    assert bank[0] > 0.9 and bank[3] > 0.9


@pytest.mark.parametrize(("orientation", "wavelength"), [(0, 6), (45, 10), (112.5, 6)])
def test_a_complex_cell_prefers_its_grating_at_any_phase(orientation, wavelength):
    rows, columns = np.indices((64, 64))
    angle = np.radians(orientation)
    grating = 0.1 * np.cos(
        2 * np.pi * (rows * np.cos(angle) + columns * np.sin(angle)) / wavelength
    )
    maps = GaborBank((6, 10), gain=20).feature_maps(grating + 7)[:, 8:-8, 8:-8]
    best = 8 * (wavelength == 10) + round(orientation / 22.5)
    assert maps.mean(axis=(1, 2)).argmax() == best
    assert_allclose(maps[best], np.log1p(2**2), rtol=0.05)


@pytest.mark.parametrize(("most_work", "least_score"), [(1e10, 0.99), (0, 0.95)])
def test_missing_trials_and_silent_neurons(most_work, least_score, shown, rates, rng, monkeypatch):
    monkeypatch.setattr(_readouts, "_MOST_WORK", most_work)
    responses = np.column_stack([rates[:, [1, 1, 1]], np.zeros(600), np.full(600, np.nan)])
    responses[rng.random(600) < 0.1, 1] = np.nan
    responses[:250, 2] = np.nan
    encoder = EncodingModel(Pixels()).fit(shown[TRAIN], responses[TRAIN])
    scores = encoder.neuron_scores(shown[TEST], responses[TEST])
    assert scores[:3].min() > least_score and np.isnan(scores[3:]).all()
    assert encoder.score(shown[TEST], responses[TEST]) == pytest.approx(scores[:3].mean())
    predictions = encoder.predict(shown[TEST])
    assert_array_equal(predictions[:, 3], 0)
    assert_allclose(predictions[:, :3].std(axis=0), rates[TEST, 1].std(), rtol=0.2)


def test_repeated_images_do_not_lower_the_penalty(rng):
    x, y = rng.standard_normal((60, 200)), rng.standard_normal((60, 3))
    once = EncodingModel(identity).fit(x, y)
    thrice = EncodingModel(identity).fit(np.tile(x, (3, 1)), np.tile(y, (3, 1)))
    assert_allclose(thrice.alpha_, once.alpha_, rtol=1e-3)


def test_a_gaussian_field_is_recovered_in_the_originals_pixels(rng):
    images = rng.random((800, 24, 24))
    rows, columns = np.indices((24, 24))
    centers, widths = np.array([(7.0, 14.5), (15.0, 9.0)]), np.array([1.5, 3])
    fields = [
        np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / (2 * width**2))
        for (row, column), width in zip(centers, widths)
    ]
    responses = np.tensordot(images, np.transpose(fields, (1, 2, 0)), 2)
    encoder = EncodingModel(as_maps, grid=20, readout="gaussian", crop=20)
    encoder.fit(images[:600], responses[:600] + rng.normal(0, 0.2, (600, 2)))
    assert_allclose(encoder.field_centers_, centers, atol=0.3)
    assert_allclose(encoder.field_widths_, widths, rtol=0.15)
    assert encoder.score(images[600:], responses[600:]) > 0.98
    assert (
        np.corrcoef(encoder.receptive_field(0).ravel(), fields[0][2:-2, 2:-2].ravel())[0, 1] > 0.95
    )


def test_what_a_neuron_responds_to(shown, rates):
    encoder = EncodingModel(GaborBank((6,)), grid=4).fit(shown, rates)
    peak = np.unravel_index(encoder.receptive_field(3).argmax(), (16, 16))
    assert np.hypot(*np.subtract(peak, (11, 10))) < 4
    most, least = encoder.extreme_images(shown, 10)
    assert rates[most[3], 3].min() > 1 > 0 > rates[least[3], 3].max()
    optimal = encoder.optimal_image(3)
    assert shown.min() <= optimal.min() and optimal.max() <= shown.max()
    assert encoder.predict(optimal[None])[0, 3] > np.quantile(encoder.predict(shown)[:, 3], 0.99)
    across, down = (np.abs(np.diff(optimal[8:15, 7:14], axis=axis)).mean() for axis in (1, 0))
    assert across > 2 * down  # its stripes are vertical, as the cell's are


def test_a_field_is_measured_in_the_image_and_not_in_the_maps(shown):
    def patch_far_from_its_place(images):
        return images[:, None, 3:6, 10:13]

    encoder = EncodingModel(patch_far_from_its_place, grid=3).fit(shown, shown[:, 4, 11])
    assert_allclose(encoder.field_centers_[0], (4, 11), atol=0.5)


def small_network():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    nn = torch.nn
    return nn.Sequential(nn.Conv2d(3, 5, 3, 2), nn.Tanh(), nn.Conv2d(5, 4, 3), nn.Flatten())


@pytest.mark.parametrize("kind", ["patches", "prior", "gabors", "pixels", "module"])
def test_the_gradient_behind_optimal_images(kind, model, scene, rng):
    source, layer = {
        "patches": lambda: (model, [1, 2]),
        "prior": lambda: (natimg.pretrained("deep-denoiser"), 3),
        "gabors": lambda: (GaborBank((3, 6), gain=10), None),
        "pixels": lambda: (Pixels(), None),
        "module": lambda: (small_network(), "1"),
    }[kind]()
    image = np.float32(scene[:19, :22] + rng.normal(0, 0.05, (19, 22, 3)))
    stimuli = Stimuli([image], Framing())
    pooling = PooledFeatures(extractors_of(source, layer, stimuli.form, 3, 2), 3)
    weights = rng.standard_normal(pooling.of(stimuli).shape[1:])
    gradient = pooling.gradient(image, weights, rng)
    step = 2e-3 * gradient / np.abs(gradient).max()
    up, down = pooling.of(Stimuli([image + step, image - step], Framing()))
    assert np.sum(weights * (up - down)) / 2 == pytest.approx(np.sum(gradient * step), rel=0.03)


def test_a_pytorch_module_gives_its_maps(shown):
    torch, network = pytest.importorskip("torch"), small_network()
    with torch.no_grad():
        maps = network[:3](torch.tensor(shown)[:, None].expand(-1, 3, -1, -1)).numpy()
    target = maps[:, 2, 0, 4]
    encoder = EncodingModel(network, layer="2", grid=5).fit(shown[TRAIN], target[TRAIN])
    assert encoder.score(shown[TEST], target[TEST]) > 0.999
    twin = neural.random_twin(network, rng=0)
    assert not torch.equal(twin[0].weight, network[0].weight)


def test_crops_and_sizes_in_degrees_are_recorded(rng):
    images, seen = rng.random((8, 40, 60)), []

    def record(given):
        seen.append(given)
        return given.reshape(len(given), -1)

    settings = {"pixels_per_degree": 10, "crop": 2, "center": (-0.5, 1)}
    encoder = EncodingModel(record, **settings).fit(images, rng.random(8))
    assert_allclose(seen[-1], images[:, 5:25, 30:50], atol=1e-7)
    encoder.set_params(resolution=5).fit(images, rng.random(8))
    assert encoder.preparation_ == ((40, 60), (5, 30, 20, 20), (10, 10), 5, 1)
    assert str(encoder.preparation_) == (
        "40 x 60 pixels, cropped to 20 x 20 from row 5, column 30, resized to 10 x 10, "
        "at 5 pixels a degree"
    )
    assert EncodingModel(record, size=20).fit(images, rng.random(8)).preparation_.size == (20, 30)


def test_files_bytes_and_lists_give_the_same(shown, rates, model, tmp_path):
    as_bytes = np.uint8(np.rint(255 * shown[:30]))
    for number, image in enumerate(as_bytes):
        Image.fromarray(image).save(tmp_path / f"img{number}.png")
    encoder = EncodingModel(model, 2).fit(as_bytes / 255, rates[:30])
    expected = encoder.predict(as_bytes / 255)
    paths = [str(tmp_path / f"img{number}.png") for number in range(30)]
    for images in (
        as_bytes,
        as_bytes.astype(float),
        tmp_path,
        paths,
        np.array(paths),
        list(map(Image.fromarray, as_bytes)),
    ):
        assert_allclose(encoder.predict(images), expected, atol=1e-3)
    assert EncodingModel(GaborBank()).fit(tmp_path, rates[:30]).optimal_image(0).shape == (16, 16)
    with pytest.warns(UserWarning, match="other units"):
        encoder.predict(4000 * shown[:30])
    with pytest.raises(ValueError, match="Reshape flat images"):
        encoder.fit(shown.reshape(600, -1), rates)


def test_scikit_learn_and_pickles(model, shown, rates):
    encoder = EncodingModel(model, layer=2, grid=4)
    assert cross_val_score(encoder, shown, rates[:, 3:], cv=2).min() > 0.4
    copy = pickle.loads(pickle.dumps(encoder.fit(shown, rates)))
    assert_allclose(copy.predict(shown[:5]), encoder.predict(shown[:5]), atol=1e-5)
    assert not hasattr(clone(encoder), "coef_")


def test_many_features_of_many_images_are_projected(monkeypatch, rng):
    x = rng.standard_normal((500, 10)) @ rng.standard_normal((10, 300))
    y = np.maximum(x[:, :3], 0)
    monkeypatch.setattr(_readouts, "_MOST_DIMENSIONS", 250)
    monkeypatch.setattr(_readouts, "_COLUMNS_AT_ONCE", 128)
    assert EncodingModel(identity).fit(x[:400], y[:400]).score(x[400:], y[400:]) > 0.97


@pytest.mark.parametrize(
    ("settings", "transposed", "message"),
    [
        ({}, True, "600 images, but responses to 4.*first axis"),
        ({"crop": 17}, False, "does not lie within an image of 16 x 16"),
        ({"resolution": 4}, False, "needs pixels_per_degree"),
        ({"layer": "y7"}, False, "'simple', 'complex', 'color'"),
        ({"readout": "lasso"}, False, "readout must be one of"),
        ({"model": lambda x: x.mean((1, 2)), "readout": "gaussian"}, False, "needs feature maps"),
        ({"model": lambda x: x[1:]}, False, "numbers for each of"),
        ({"model": GaborBank}, False, "features come from"),
    ],
)
def test_mistakes_are_named(settings, transposed, message, shown, rates):
    encoder = EncodingModel(**{"model": GaborBank((3,)), **settings})
    with pytest.raises(ValueError, match=message):
        encoder.fit(shown, rates.T if transposed else rates)
