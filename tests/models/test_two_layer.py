import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import natimg
from natimg import analysis


def on_vectors(**settings):
    defaults = {"remove_dc": False, "gain_control": False, "random_state": 0, "verbose": False}
    return natimg.TwoLayerModel(**{**defaults, **settings})


def purities(model, truth):
    """The least share of a filter's energy, and of a pool's, that lies in one true subspace."""
    members = truth.subspaces[:, None] == np.unique(truth.subspaces)
    filters = (model.filters_ @ truth.mixing) ** 2 @ members
    return [(e.max(axis=1) / e.sum(axis=1)).min() for e in (filters, model.weights2_ @ filters)]


@pytest.mark.parametrize(
    ("d", "size", "settings"),
    [
        pytest.param(21, 3, {}, marks=pytest.mark.long),
        (12, 2, {"schedule": "in-turn"}),
        (8, 4, {"schedule": "together"}),
        (9, 3, {"n_pools": 3}),
        (9, 3, {"optimizer": "lbfgs", "n_steps": 150, "precision": "float64"}),
        (9, 3, {"estimator": "nce"}),
        pytest.param(
            6, 3, {"estimator": "nce", "optimizer": "lbfgs", "n_steps": 100}, marks=pytest.mark.long
        ),
        (6, 2, {"n_pools": 9}),
    ],
)
def test_it_recovers_independent_subspaces(d, size, settings):
    truth = natimg.make_isa(10_000, d, size, rng=1)
    model = on_vectors(**settings).fit(truth.data + 5)
    assert min(purities(model, truth)) > 0.98
    assert_allclose(np.linalg.norm(model.weights2_, axis=1), 1, atol=1e-5)
    assert model.weights2_.min() >= 0


def test_a_unit_for_each_subspace_recovers_the_true_density():
    truth = natimg.make_isa(rng=0)
    model = on_vectors(n_pools=7).fit(truth.data)
    sources = np.linalg.solve(truth.mixing, truth.data.T).reshape(7, 3, -1)
    log_p = -np.linalg.norm(sources, axis=1).sum(axis=0)
    assert np.corrcoef(model.score_samples(truth.data), log_p)[0, 1] > 0.99
    assert ((model.weights2_ > 0.1).sum(axis=1) == 3).all()


def test_an_overcomplete_model_fits_as_well():
    train, test = np.split(natimg.make_isa(20_000, 6, 2, rng=0).data, 2)
    complete, larger = (on_vectors(n_filters=n, n_pools=3).fit(train) for n in (6, 12))
    assert larger.weights2_.shape == (3, 12)
    assert larger.score(test) > complete.score(test) - 0.05


def test_density_and_gradient_follow_the_poster(rng):
    data = natimg.make_isa(2000, 6, 3, rng=0).data
    model = on_vectors(n_steps=100, precision="float64").fit(data)
    y = (data - model.mean_) @ model.filters_.T
    assert_allclose(model.score_samples(data), -np.sqrt(y**2 @ model.weights2_.T + 1).sum(axis=1))
    step = 1e-6 * rng.standard_normal(data.shape)
    change = (model.score_samples(data + step) - model.score_samples(data - step)) / 2
    assert_allclose((model.log_density_gradient(data) * step).sum(axis=1), change, atol=1e-11)


def test_natural_images_give_living_cells_that_pool_like_filters(two_layer, unseen):
    summary = analysis.summarize(two_layer, unseen)
    assert summary["layer2_alive"] >= 0.9 and summary["complex_cells"] > 0.1
    assert summary["pooled_angle"] < summary["pooled_angle_chance"] - 5
    assert summary["pooled_distance"] < summary["pooled_distance_chance"]


def test_the_posters_loss_gives_sparser_pools_and_a_worse_density(two_layer, patches, unseen):
    poster = clone(two_layer).set_params(spherical=False).fit(patches)
    assert np.mean(poster.weights2_ == 0) > 0.8 > np.mean(two_layer.weights2_ == 0)
    assert poster.score(unseen) < two_layer.score(unseen)
    assert 0 < analysis.summarize(poster, unseen)["simple_cells"] < 1


@pytest.mark.parametrize("together", [False, True])
def test_learned_nonlinearity_gains_on_held_out_data(two_layer, patches, photos, together):
    fresh = natimg.sample_patches(photos, 10_000, 8, rng=7, part="train")
    assert two_layer.refit_nonlinearity(patches, together=together).score(fresh) > two_layer.score(
        fresh
    )


def test_impossible_settings():
    data = natimg.make_isa(500, 6, 3, rng=0).data
    with pytest.raises(ValueError, match="cannot make a density"):
        on_vectors(n_filters=4).fit(data)
    with pytest.raises(ValueError, match="raise memory_mb"):
        on_vectors(optimizer="lbfgs", memory_mb=0.001, batch_size=8).fit(data)
