"""Models that are fitted a stage at a time."""

import json
import pickle

import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import correlate
from scipy.stats import kurtosis

import natcore
import natimg
from natimg import EnergyModel, HierarchicalModel, analysis, neural, objectives
from natimg._report.convolutional import _inner_places
from natimg._train import loop
from natimg.layers import Blur, Compress, Conv, Linear, Polarities, Pool, Whiten

QUICK = {"n_steps": 150, "n_windows": 8000, "random_state": 0, "verbose": False}
SIZES = (12, 80, 16)  # the third stage has a bottleneck


@pytest.fixture(scope="module")
def crops():
    return natimg.sample_patches([skimage.data.astronaut()], 400, 24, rng=0, color=True)


@pytest.fixture(scope="module")
def fitted(crops):
    return HierarchicalModel(SIZES, **QUICK).fit(crops)


@pytest.mark.parametrize("objective", [objectives.ScoreMatching(), objectives.ConditionalNCE()])
def test_a_stage_recovers_independent_sources(objective, rng):
    mixing = np.eye(4) + 0.4 * rng.standard_normal((4, 4))
    images = rng.laplace(size=(100, 16, 16, 4)) @ mixing.T + 3
    layers = [Whiten(4, 1), Linear(4, term="log cosh")]
    model = EnergyModel(layers, objective, n_steps=200, random_state=0, verbose=False).fit(images)
    unmixed = np.abs(model.filters_[:, 0, 0] @ mixing)
    assert sorted(unmixed.argmax(axis=1)) == [0, 1, 2, 3]
    assert (unmixed.max(axis=1) > 0.99 * np.linalg.norm(unmixed, axis=1)).all()


def test_partial_whitening_favors_the_strong_components(rng):
    """Both sources lie between the principal axes, whose deviations are 4 and 1."""
    images = rng.laplace(size=(50, 16, 16, 2)) @ np.array([[4, 1], [4, -1]]) + 5
    for strength, ratio in [(1, 1 / 4), (0.5, 1 / 2), (0, 1)]:
        layers = [Whiten(2, 1, strength=strength, name="white"), Linear(2, term="log cosh")]
        model = EnergyModel(layers, n_steps=50, random_state=0, verbose=False).fit(images)
        assert_allclose(np.abs(np.divide(*model.filters_[:, 0, 0].T)), ratio, rtol=0.1)
        assert_allclose(model.feature_maps(images).std(axis=(0, 2, 3)), 1, atol=0.05)
    white = model.feature_maps(images, "white").swapaxes(0, 1).reshape(2, -1)
    assert_allclose(white @ white.T / white.shape[1], np.eye(2), atol=0.05)


def test_a_stage_is_its_formula(fitted, scene):
    image = scene[:20, :22].astype(float)
    _, whitening, _, filters, *_ = (each.learned.get("weights") for each in fitted.stack_.layers)
    kernels = whitening[:, :-1].reshape(-1, 7, 7, 3)
    planes = np.moveaxis(image / fitted.contrast_, -1, 0)
    white = np.array(
        [sum(correlate(planes[c], own[..., c], mode="mirror") for c in range(3)) for own in kernels]
    )
    white += whitening[:, -1, None, None]
    drives = np.tensordot(filters, white / np.sqrt(25 + np.mean(white**2, axis=0)), 1)
    energies = np.pad(np.maximum([*drives, *-drives], 0) ** 2, [(0, 0), (1, 1), (1, 1)])
    taps = np.outer([1, 3, 3, 1], [1, 3, 3, 1]) / 64
    pooled = sum(taps[i, j] * energies[:, i:, j:][:, :20:2, :22:2] for i, j in np.ndindex(4, 4))
    assert_allclose(fitted.feature_maps(image, 1), np.log1p(4 * pooled), atol=2e-4)


def test_stages_are_counted_and_take_any_image(fitted, scene):
    assert fitted.n_layers_ == 3 and fitted.filters_.shape == (12, 7, 7, 3)
    shapes = [fitted.feature_maps(scene[:45, :30], k).shape for k in (1, 2, 3)]
    assert shapes == [(24, 23, 15), (160, 12, 8), (32, 6, 4)]
    gray = scene[:16, :16, 0]
    assert_allclose(fitted.feature_maps(gray), fitted.feature_maps(np.dstack([gray] * 3)), 1e-4)
    assert not np.allclose(fitted.feature_maps(gray + 0.2), fitted.feature_maps(gray), atol=0.01)
    with pytest.warns(UserWarning, match="same units"):
        fitted.feature_maps(255.0 * gray)


def test_every_way_to_the_maps_agrees(fitted, crops):
    maps = fitted.feature_maps(crops[:6], 2)
    assert_allclose(fitted.transform(crops[:6], 2), maps.reshape(6, -1), atol=1e-4)
    assert_allclose(
        natcore.forward(fitted.to_stack(2), crops[:6]), np.moveaxis(maps, 1, -1), atol=1e-4
    )
    pooled = natimg.ImageFeatures(fitted, layer=2, grid=1).fit_transform(crops[:6])
    assert_allclose(pooled, maps.mean(axis=(2, 3)), atol=1e-4)
    torch = pytest.importorskip("torch")
    module = fitted.to_torch(2)
    images = torch.tensor(crops[:6]).movedim(-1, 1)
    assert_allclose(module(images).detach(), maps, atol=1e-4)
    assert_allclose(-module.energy(images).detach(), fitted.score_samples(crops[:6]), rtol=1e-4)


def test_learned_filters_are_sparser_than_the_twins(fitted, crops):
    twin = neural.random_twin(fitted, 0, images=crops)
    for layer in ("drive1", "drive2"):
        own, random = (
            np.median(kurtosis(each.feature_maps(crops, layer)[..., 1:-1, 1:-1], axis=(0, 2, 3)))
            for each in (fitted, twin)
        )
        assert own > 1.2 * random
    white = twin.feature_maps(crops, "white3")[..., 1:-1, 1:-1]
    assert_allclose(white.std(axis=(0, 2, 3)), 1, atol=0.15)  # it is fitted to the random stages


def test_saving_and_pickling(fitted, crops, tmp_path):
    composed = EnergyModel(
        [Whiten(6, 3), Linear(6), Pool(4, term="log"), Blur(2, 2), Compress(2.0)],
        n_steps=20,
        verbose=False,
    ).fit(crops[:100])
    for model in (fitted, composed):
        model.save(tmp_path / "model.npz")
        for copy in (natimg.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
            assert_array_equal(copy.transform(crops[:3]), model.transform(crops[:3]))
            assert copy.plain_params() == model.plain_params()


def test_a_resumed_fit_has_the_same_bits(crops, tmp_path, monkeypatch):
    model = HierarchicalModel((8, 8), **QUICK)
    whole = model.fit(crops).stack_.flatten()
    summed_loss = loop.summed_loss

    def failing(run, stage, stack, step, message):
        if run.prefix == "stage 2: " and step == 40:
            raise loop.Stopped(2)
        return summed_loss(run, stage, stack, step, message)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "summed_loss", failing)
        model.fit(crops, checkpoint=tmp_path / "state")
    model.fit(crops, checkpoint=tmp_path / "state", resume=True)
    assert_array_equal(model.stack_.flatten(), whole)


def test_a_warm_start_adds_a_stage(crops):
    model = HierarchicalModel((8,), warm_start=True, **QUICK).fit(crops)
    before = model.transform(crops[:3])
    with pytest.raises(ValueError, match="no stage has been added"):
        model.fit(crops)
    model.set_params(layers=(8, 6)).fit(crops)
    assert_array_equal(model.transform(crops[:3], 1), before)
    assert model.n_layers_ == 2


def test_commands(command, photo_folder, tmp_path, drafts):
    sizes = "--layers 6,6 --steps 30 --patch-size 24 --set n_windows=2000"
    command(f"fit {photo_folder} --model hierarchy {sizes} --out m.npz")
    assert natimg.load(tmp_path / "m.npz").channels_ == (1,)  # as the images are
    command("export m.npz --out m.mat")
    command(f"report m.npz {photo_folder} --out report")
    stages = json.loads((tmp_path / "report/summary.json").read_text())["stages"]
    assert (
        stages["layer2"]["learned"]["shift_tolerance"]
        > stages["layer1"]["learned"]["shift_tolerance"]
    )
    assert "texture_index" in stages["layer2"]["random_twin"]
    assert (tmp_path / "report/figures/layer2.png").exists()


def test_borders_do_not_choose_the_best_crops(fitted):
    assert list(_inner_places(fitted.to_stack(1), 24)) == list(range(2, 10))
    assert list(_inner_places(fitted.to_stack(3), 24)) == [1]


def test_the_shipped_hierarchy_is_small_and_has_gabor_filters():
    model = natimg.pretrained("hierarchy")
    assert model.n_layers_ == 4 and model.stack_.size < 2_000_000
    assert np.median(analysis.fit_gabors(model).r_squared) > 0.7


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (HierarchicalModel((8,) * 8), "1 to 7 sizes"),
        (HierarchicalModel(estimator="ica"), "estimator must be"),
        (HierarchicalModel((4,) * 4), "at least 17 x 17"),
        (EnergyModel([Whiten(4, 3), Conv(4, 3, term="log")]), "has no Conv"),
        (EnergyModel([Conv(4, 3), Whiten(4, 3), Linear(4, term="log")]), "does not go with"),
        (EnergyModel([Whiten(4, 3), Polarities(), Blur(), Linear(4, term="log")]), "never learn"),
        (EnergyModel([Whiten(4, 3, bottleneck=2), Linear(4, term="log")]), "no bottleneck"),
        (EnergyModel([Linear(4, term="log"), Blur()]), "needs images or maps"),
    ],
)
def test_mistakes_are_named(model, message, crops):
    with pytest.raises(ValueError, match=message):
        model.fit(crops[:, :16, :16])


def test_there_is_no_density_of_whole_images(fitted, crops):
    for call in (fitted.sample, lambda: fitted.score(crops)):
        with pytest.raises(ValueError, match="density of its own"):
            call()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_whole_numbers_are_scaled_as_in_training(fitted, dtype):
    brightest = np.iinfo(dtype).max
    image = skimage.data.astronaut()[100:132, 200:232].astype(dtype) * (brightest // 255)
    assert_allclose(fitted.feature_maps(image), fitted.feature_maps(image / brightest), atol=1e-3)
    features = natimg.ImageFeatures(fitted).fit([image])
    assert_allclose(features.transform([image]), features.transform([image / brightest]), atol=1e-3)


def test_a_warm_start_refuses_other_units(fitted, crops):
    grown = pickle.loads(pickle.dumps(fitted)).set_params(layers=(*SIZES, 8), warm_start=True)
    assert grown.describe() == fitted.describe()
    with pytest.raises(ValueError, match="in the same units"):
        grown.fit(255 * crops)
