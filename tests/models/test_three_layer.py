import pickle
from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linear_sum_assignment
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import natimg
from natimg._models.recipes.health import warn_if_unlearned


def by_the_paper(model, patches):
    """Equations 1 to 7, in float64, from the public arrays."""

    def gain_control(v, whitening):
        white = v @ whitening.T.astype(float)
        return white * np.sqrt(len(whitening)) / np.linalg.norm(white, axis=1, keepdims=True)

    def centered(v):
        return v - v.mean(axis=1, keepdims=True)

    rows = patches.reshape(len(patches), -1).astype(float)
    x = gain_control(centered(rows), model.whitening_)[:, : model.n_components_]
    y1 = x @ model.weights1_.T
    y2 = np.log(y1**2 @ model.weights2_.T + 1)
    z2 = gain_control(centered(y2) - model.mean2_, model.whitening2_)
    y3 = np.maximum(z2 @ model.weights3_.T, 0)
    terms = np.logaddexp(0, 4 * np.hstack([y2 + model.bias2_, y3 + model.bias3_])) / 4
    return (x, y1, y2, z2, y3), terms.sum(axis=1)


def test_responses_follow_the_equations(model, unseen):
    layers, log_p = by_the_paper(model, unseen)
    for found, expected in zip(model.responses(unseen), layers):
        assert_allclose(found, expected, atol=3e-3)
    assert_allclose(model.transform(unseen), layers[-1], atol=3e-3)
    assert np.ptp(model.score_samples(unseen) - log_p) < 0.02
    raw = unseen.reshape(len(unseen), -1) @ model.filters_.T
    assert_allclose(np.corrcoef(raw[5], layers[1][5])[0, 1], 1, atol=1e-4)


def test_it_learns_from_photographs(model, unseen):
    assert model.score(unseen) > 0.6
    assert (model.weights2_ >= 0).all() and np.mean(model.weights2_ == 0) > 0.5
    assert (model.bias2_ < 0).all()
    lower = [record for record in model.history_ if record["stage"] == "layers 1-2"]
    assert lower[-1]["held_out_loss"] < lower[0]["held_out_loss"] - 0.1


def test_it_recovers_planted_pools(rng):
    """Each sample has extra energy in one of four subspaces, which are larger than a new pool."""
    mean_free = np.linalg.svd(np.eye(25) - 1 / 25)[0][:, :24]
    basis = mean_free @ np.linalg.qr(rng.standard_normal((24, 24)))[0]
    sources = rng.standard_normal((60_000, 24))
    sources[:, :16] *= np.where(np.arange(16) // 4 == rng.integers(4, size=(60_000, 1)), 6, 1)
    model = natimg.ThreeLayerModel(None, 16, 4, 3, n_steps=3000, n_steps3=300, verbose=False)
    model.set_params(random_state=0).fit(sources @ basis.T)
    energy = model.weights2_ @ (model.filters_ @ basis * sources.std(axis=0)) ** 2
    shares = (energy / energy.sum(axis=1, keepdims=True)).reshape(4, 6, 4)
    own = shares[linear_sum_assignment(-shares.sum(axis=2))]
    assert_allclose(own, 0.25, atol=0.05)


def test_units_layout_and_flat_patches_do_not_matter(model, unseen):
    levels = np.rint(unseen[:200] * 255).astype(np.uint8)
    expected = model.transform(levels / 255)
    read_only = levels.astype(np.float32)
    read_only.flags.writeable = False
    strided = np.repeat(levels, 2, axis=2)[:, :, ::2]
    big_endian = (levels * np.uint16(257)).astype(">u2")
    for form in (levels, levels * np.uint16(257), read_only, np.asfortranarray(levels), strided,
                 levels.reshape(200, 64), levels.tolist(), big_endian):  # fmt: skip
        assert_allclose(model.transform(form), expected, atol=2e-3)
    flat = np.full((2, 8, 8), 0.3)
    assert not any(layer.any() for layer in (*model.responses(flat), model.transform(flat)))
    assert np.isfinite(model.score_samples(flat)).all()
    assert not model.log_density_gradient(flat).any()


def test_flat_patches_are_left_out(small, patches, unseen):
    mixed = patches.copy()
    mixed[::2] = 0.5
    scores = [small().fit(data).score(unseen) for data in (mixed, patches[1::2])]
    assert scores[0] == pytest.approx(scores[1], abs=0.02)


def test_the_seed_decides_the_bits(small, patches):
    first, again, other = (small(random_state=seed).fit(patches[:5000]) for seed in (1, 1, 2))
    assert_array_equal(first.weights3_, again.weights3_)
    assert not np.array_equal(first.weights3_, other.weights3_)


@pytest.mark.parametrize("noise", ["sphere", "rescaled", "ball"])
@pytest.mark.parametrize("precision", ["mixed", "float64"])
def test_noise_readings_and_precisions(small, patches, unseen, noise, precision):
    model = small(noise=noise, precision=precision).fit(patches[:10_000])
    untrained = small(noise=noise, precision=precision, learning_rate=1e-9, n_steps=2, n_steps3=2)
    untrained.fit(patches[:10_000])
    assert model.score(unseen) > untrained.score(unseen) + 0.05
    squares = np.sum(model.responses(unseen).x ** 2, axis=1)
    assert np.allclose(squares, 40, atol=1e-2) == (noise == "rescaled")
    assert model.transform(unseen).dtype == (np.float64 if precision == "float64" else np.float32)


def test_oblong_patches_and_more_filters_than_components(small, patches):
    model = small(n_components=17, n_filters=23, n_pools=31, n_outputs=1).fit(patches[:, :5, :7])
    assert model.transform(patches[:9, :5, :7]).shape == (9, 1)
    with pytest.raises(ValueError, match=r"shape \(n, 5, 7\) or \(n, 35\), got \(9, 7, 5\)"):
        model.transform(patches[:9, :7, :5])


def test_joint_gradient_against_differences(small, patches, rng):
    model = small(precision="float64").fit(patches)
    x, direction = patches[:20].astype(float), rng.standard_normal((20, 8, 8))
    numeric = (
        model.score_samples(x + 1e-8 * direction) - model.score_samples(x - 1e-8 * direction)
    ) / 2e-8
    assert_allclose(
        (model.log_density_gradient(x) * direction).sum(axis=(1, 2)), numeric, rtol=1e-4
    )


def test_joint_constant_gives_even_odds(model, patches, rng):
    noise = rng.standard_normal((20_000, 63)) @ (model.whitening_ * model.variances_[:, None])
    belief = [
        np.mean(1 / (1 + np.exp(-model.score_samples(x).astype(float)))) for x in (patches, noise)
    ]
    assert np.mean(belief) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("together", [False, True])
def test_learned_nonlinearity_gains_on_held_out_data(model, patches, unseen, together):
    def loss(fitted):
        noise = np.random.default_rng(0).standard_normal((20_000, 63)) @ (
            model.whitening_ * model.variances_[:, None]
        )
        data, noise = (fitted.score_samples(x, layer=2) - np.log(2) for x in (unseen, noise))
        return np.logaddexp(0, -data).mean() + 2 * np.logaddexp(0, noise).mean()

    refitted = model.refit_nonlinearity(patches, together=together)
    assert loss(refitted) < loss(model) - 0.005
    assert np.array_equal(refitted.weights1_, model.weights1_) != together
    assert model.slopes2_ is None


@pytest.mark.parametrize("name", ["weights1_", "weights2_", "weights3_"])
def test_edited_weights_take_effect(model, unseen, name):
    edited = deepcopy(model)
    before = edited.transform(unseen)
    getattr(edited, name)[2] *= 3
    assert np.abs(edited.transform(unseen) - before).max() > 0.1
    assert_allclose(edited.transform(unseen), by_the_paper(edited, unseen)[0][-1], atol=3e-3)


def test_assigned_arrays_take_effect_and_the_whitening_cannot_be_edited(model, unseen):
    edited = deepcopy(model)
    edited.weights3_ = 2 * model.weights3_
    assert_allclose(edited.transform(unseen), 2 * model.transform(unseen), atol=1e-4)
    edited.bias2_ = model.bias2_ + 1
    assert (edited.score_samples(unseen, layer=2) > model.score_samples(unseen, layer=2)).all()
    with pytest.raises(ValueError, match="have shape"):
        edited.weights2_ = model.weights2_[:3]
    for name in ("whitening_", "whitening2_"):
        with pytest.raises(ValueError, match="read-only"):
            getattr(edited, name)[2] *= 3


def test_scikit_learn_tools(small, model, patches):
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).transform(patches), model.transform(patches)
    )
    with pytest.raises(NotFittedError):
        clone(model).transform(patches)
    rows = patches[:4000].reshape(4000, -1)
    assert make_pipeline(small(), Ridge()).fit(rows, rows.std(axis=1)).predict(rows).shape == (
        4000,
    )
    search = GridSearchCV(small(), {"n_filters": [2, 30]}, cv=2).fit(rows)
    assert search.best_params_ == {"n_filters": 30}


@pytest.mark.parametrize(
    ("changes", "spoil", "message"),
    [
        (
            {},
            lambda p: np.where(np.arange(len(p))[:, None, None] == 777, np.nan, p),
            "sample 777 holds NaN",
        ),
        ({}, lambda p: p.ravel(), "expected samples of shape"),
        ({}, lambda p: p[:50], "too few samples"),
        ({}, np.zeros_like, "flat ones are left out"),
        ({}, lambda p: p.repeat(2, axis=1)[:, :8], "vary in only 31 dimensions"),
        ({}, lambda p: p.astype(complex), "real numbers"),
        ({}, lambda p: np.zeros((2, 129, 129)), "128 x 128"),
        ({"n_components": 64}, lambda p: p, "only 63 dimensions"),
        ({"n_filters": 10**6}, lambda p: p, "n_filters must be"),
        ({"noise": "cube"}, lambda p: p, "noise must be one of"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(model, patches, changes, spoil, message):
    fitted = deepcopy(model).set_params(**changes)
    with pytest.raises(ValueError, match=message):
        fitted.fit(spoil(patches))
    assert_array_equal(fitted.weights1_, model.weights1_)


def test_progress_can_be_silenced(small, patches, capsys):
    small().fit(patches)
    assert capsys.readouterr() == ("", "")
    small(verbose=True).fit(patches)
    shown = capsys.readouterr().err
    assert all(
        text in shown for text in ("layers 1-2", "layer 3", "left", "loss", "held-out error")
    )


def test_warnings_when_nothing_is_learned(small, rng):
    with pytest.warns(ConvergenceWarning, match="near chance"):
        small().fit(rng.standard_normal((40_000, 8, 8)))
    outputs, weights = rng.random((100, 6)) * [1, 1, 1, 1, 0, 0], np.eye(6)[[0, 0, 0, 1, 2, 3]]
    with pytest.warns(
        ConvergenceWarning, match="2 of its 6 units are dead; 2 of its 6 units are copies"
    ):
        warn_if_unlearned("layer 2", 0.1, outputs, weights)


def test_training_samples_are_the_models_own_inputs():
    """With many components dropped, training finds the norm in a quicker way."""
    preprocessing = natimg.pretrained("three-layer").preprocessing_
    patches = np.random.default_rng(0).random((50, 1024), np.float32).cumsum(axis=1)
    np.testing.assert_allclose(
        preprocessing.usable(patches), preprocessing.apply(patches), atol=2e-3
    )
