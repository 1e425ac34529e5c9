"""Comparing models on common folds, random twins, and representational similarity."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.spatial.distance import pdist
from scipy.stats import pearsonr, spearmanr
from sklearn.model_selection import KFold, PredefinedSplit

import natimg
from natimg import neural
from natimg.neural import GaborBank

ALONE = {"baselines": False, "n_resamples": 200}


def identity(vectors):
    return vectors


def flattened(images):
    return images.reshape(len(images), -1)


def test_baselines_are_included_and_differences_judged(model, shown, rates, rng):
    trials = rates[:, 2:, None] + 0.5 * rng.standard_normal((600, 2, 3))
    found = neural.compare({"ours": model}, shown, trials, n_resamples=200)
    assert found.baselines == ["pixels", "Gabor bank", "ours, random"]
    assert [each.layer for each in found.results[:4]] == ["y1", "y2", "y3", "best"]
    assert found["ours", 2].layer == "y2"
    assert found.difference("Gabor bank", "pixels").low > 0
    assert found.difference("pixels", "pixels") == (0, 0, 0)
    bank = found["Gabor bank"]
    assert bank.normalized.value == pytest.approx(bank.score.value / found.ceiling.mean())
    assert "noise ceiling" in repr(found) and "against the Gabor bank" in repr(found)


def test_shuffled_responses_score_zero(rng):
    x, y = rng.standard_normal((100, 30)), 5 + rng.standard_normal((100, 400))
    score = neural.compare(identity, x, y, **ALONE)["model"].score
    assert abs(score.value) < 0.02


@pytest.mark.parametrize(("n_features", "noise"), [(3, 0.7), (30, 4)])
def test_intervals_cover_the_truth(n_features, noise, rng):
    weights = rng.standard_normal((n_features, 10)) / n_features**0.5

    def score_of_a_recording():
        x = rng.standard_normal((120, n_features))
        trials = (x @ weights)[..., None] + noise * rng.standard_normal((120, 10, 3))
        return neural.compare(identity, x, trials, folds=3, **ALONE)["model"].score

    values, lows, highs = np.transpose([score_of_a_recording() for _ in range(60)])
    assert np.mean((lows < values.mean()) & (values.mean() < highs)) > 0.85
    assert np.mean(highs - lows) == pytest.approx(3.92 * values.std(), rel=0.2)


def test_resampling_neurons_too_widens_the_interval(shown, rates):
    narrow, wide = (
        neural.compare(neural.Pixels(), shown, rates, resample=each, **ALONE)["model"].score
        for each in ("images", "both")
    )
    assert wide.high - wide.low > 3 * (narrow.high - narrow.low)


def test_the_best_layer_is_chosen_without_the_test_images(shown, rates):
    """Complex cells explain the first half's responses, and the mean level the second half's."""
    responses = np.concatenate([rates[:300, 3], rates[300:, 0]])
    first, second = np.split(np.arange(600), 2)
    found = neural.compare(
        {"bank": GaborBank((6,))},
        shown,
        responses,
        layers={"bank": ["complex", "color"]},
        folds=[(first, second), (second, first)],
        **ALONE,
    )
    assert found.best_layers["bank"] == ["complex", "color"]
    assert_array_equal(
        found["bank"].predictions[second], found["bank", "complex"].predictions[second]
    )


def as_jpeg(image):
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=60)
    return np.asarray(Image.open(file))


@pytest.mark.parametrize("folds", [5, KFold(3)])
def test_copies_of_an_image_stay_on_one_side(folds, photos, rng):
    tiles = photos[2].reshape(16, 32, 16, 32).swapaxes(1, 2).reshape(-1, 32, 32)[:60]
    images = np.concatenate([tiles, tiles, list(map(as_jpeg, tiles))])
    responses = np.tile(rng.standard_normal((60, 40)), (3, 1))  # only memory could predict them
    order = rng.permutation(180)
    found = neural.compare(flattened, images[order], responses[order], folds=folds, **ALONE)
    for train, test in found.splits:
        assert not set(order[train] % 60) & set(order[test] % 60)
    assert abs(found.scores["model"]) < 0.1


def test_near_copies_do_not_lower_the_penalty(shown, rates, rng):
    noisy = rates[:150, 1] + rng.standard_normal(150)
    once = neural.EncodingModel(neural.Pixels()).fit(shown[:150], noisy)
    images = np.concatenate([shown[:150], shown[:150] + rng.normal(0, 1e-3, (150, 16, 16))])
    twice = neural.EncodingModel(neural.Pixels()).fit(images, np.tile(noisy, 2))
    assert twice.alpha_ > once.alpha_ / 3


def test_images_that_share_a_background_are_not_copies(scene, rates, rng):
    images = np.repeat(scene[None, :96, :96, 0], 100, axis=0)
    images[:, 40:48, 40:48] = rng.random((100, 8, 8))
    assert neural.compare(neural.Pixels(), images, rates[:100], **ALONE).n_distinct == 100


def test_rows_of_one_image_are_its_repeats(rng):
    x, folds = rng.standard_normal((60, 4)), np.arange(60) % 3
    trials = x[:, :2, None] + rng.standard_normal((60, 2, 4))
    rows = np.repeat(x, 4, axis=0), trials.swapaxes(1, 2).reshape(-1, 2)
    one = neural.compare(identity, x, trials, folds=PredefinedSplit(folds), **ALONE)
    other = neural.compare(identity, *rows, folds=PredefinedSplit(np.repeat(folds, 4)), **ALONE)
    assert_allclose(other.ceiling, one.ceiling)
    assert other.scores["model"] == pytest.approx(one.scores["model"], abs=1e-3)


@pytest.mark.parametrize("folds", [KFold(5), 10])
def test_the_true_model_scores_one_however_the_folds_differ(folds, rng):
    x = rng.standard_normal((30, 4))
    x[:, 0].sort()
    assert neural.compare(identity, x, x[:, 0], folds=folds, **ALONE).scores["model"] > 0.999


def test_groups_stay_together_and_a_fine_series_does_not_become_one(rng):
    phases = np.linspace(0, 2 * np.pi, 200, endpoint=False)[:, None, None]
    gratings = np.cos(np.arange(16) + phases) * np.ones((16, 1))
    found = neural.compare(flattened, gratings, np.cos(phases[:, 0]), **ALONE)
    assert found.scores["model"] > 0.99
    groups = np.arange(200) % 20
    found = neural.compare(identity, rng.random((200, 30)), rng.random(200), groups=groups, **ALONE)
    assert all(not set(groups[train]) & set(groups[test]) for train, test in found.splits)


@pytest.mark.parametrize("name", ["three-layer", "deep", "deep-denoiser", "denoiser"])
def test_a_twin_has_the_architecture_and_none_of_the_filters(name, model, patches, shown, tmp_path):
    if name == "deep":
        settings = {"gain_control": "learned", "n_steps": 60, "verbose": False, "random_state": 0}
        model = natimg.DeepModel((12, 8, 6, 4), 20, **settings).fit(patches[:3000])
    elif name != "three-layer":
        model = natimg.pretrained(name)
    before = [weights.copy() for weights in model.weights_]
    twin = neural.random_twin(model, rng=0)
    twin.save(tmp_path / "twin.npz")
    maps = twin.feature_maps(shown[:20])
    assert maps.shape == model.feature_maps(shown[:20]).shape
    assert np.mean(maps.std(axis=(0, 2, 3)) > 0) > 0.7
    assert_allclose(natimg.load(tmp_path / "twin.npz").feature_maps(shown[:20]), maps, atol=1e-4)
    assert_array_equal(neural.random_twin(model, rng=0).weights_[0], twin.weights_[0])
    for learned, kept, random in zip(before, model.weights_, twin.weights_):
        assert_array_equal(kept, learned)
        assert learned.shape != random.shape or not np.allclose(learned, random)
    assert abs(np.corrcoef(before[0].ravel(), twin.weights_[0].ravel())[0, 1]) < 0.25


@pytest.mark.parametrize("method", ["spearman", "pearson"])
@pytest.mark.parametrize("distance", ["correlation", "euclidean"])
def test_rsa_and_cka_against_their_definitions(distance, method, rng):
    x = rng.standard_normal((40, 12))
    y = x @ rng.standard_normal((12, 7)) + 3 * rng.standard_normal((40, 7))
    found = neural.rsa(identity, x, y, distance=distance, method=method)
    metric = {"euclidean": "sqeuclidean"}.get(distance, distance)
    correlate = {"spearman": spearmanr, "pearson": pearsonr}[method]
    assert found.rsa == pytest.approx(correlate(pdist(x, metric), pdist(y, metric))[0], abs=1e-5)
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    cka = np.linalg.norm(x.T @ y) ** 2 / np.linalg.norm(x.T @ x) / np.linalg.norm(y.T @ y)
    assert found.cka == pytest.approx(cka, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layers": {"theirs": [1]}}, "keys are among the names"),
        ({"layers": {"ours": [7]}}, "from 1 to 3"),
        ({"folds": 400}, "need more than"),
        ({"folds": [(range(9), [20, 21, 22])] * 2}, "none of them twice"),
        ({"groups": [1, 2]}, "a label for each of 600"),
    ],
)
def test_mistakes_are_named(options, message, model, shown, rates):
    with pytest.raises(ValueError, match=message):
        neural.compare({"ours": model}, shown, rates, **options)
