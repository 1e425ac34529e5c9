"""The models as scikit-learn's users meet them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import natimg

pytestmark = pytest.mark.filterwarnings("ignore:layer . has not learned")
QUICK = {"remove_dc": False, "n_steps": 5, "random_state": 0, "verbose": False}
OF_VECTORS = [
    natimg.TwoLayerModel(gain_control=False, **QUICK),
    natimg.DeepModel((4, 3, 2), None, **QUICK),
]


@parametrize_with_checks(OF_VECTORS)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.fixture
def table(rng):
    return pd.DataFrame(rng.laplace(size=(2000, 4)) @ rng.random((4, 4)), columns=list("abcd"))


@pytest.mark.parametrize("unfitted", OF_VECTORS, ids=type)
def test_columns_in_another_order_are_an_error(unfitted, table, tmp_path):
    shuffled = table[list("bacd")]
    clone(unfitted).fit(table).save(tmp_path / "model.npz")
    model = natimg.load(tmp_path / "model.npz")
    density = natimg.PixelDensity(model, n_chains=8, n_temperatures=20, verbose=False)
    assert list(model.feature_names_in_) == list("abcd")
    assert_array_equal(model.transform(table), model.transform(table.to_numpy()))
    for call in [
        model.transform,
        model.score,
        model.score_samples,
        model.responses,
        model.log_density_gradient,
        model.refit_nonlinearity,
        lambda X: clone(unfitted).fit(table, validation=X),
        density.fit(table.to_numpy()).score_samples,
        density.fit,
    ]:
        with pytest.raises(ValueError, match="order"):
            call(shuffled)


def test_a_new_fit_forgets_the_columns(table):
    model = clone(OF_VECTORS[0]).fit(table).fit(table.to_numpy())
    assert not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize("unit", [1e-7, 1e-20, 1e9])
def test_a_column_in_very_different_units_is_kept(table, unit):
    samples = table.to_numpy() * [1, unit, 1, 1]
    model = clone(OF_VECTORS[0]).fit(samples, validation=samples)
    assert model.n_components_ == 4
    assert_allclose(np.cov(model.responses(samples).x.T), np.eye(4), atol=2e-3)


def test_columns_that_add_nothing_are_still_dropped(table):
    samples = table.assign(constant=0.1, copy=table["a"] * 1e-9, zero=0).to_numpy()
    assert clone(OF_VECTORS[0]).fit(samples).n_components_ == 4
