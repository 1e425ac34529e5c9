import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import gammaln, ive

import natimg
from natimg._models.sampling.annealing import estimate_log_z
from natimg._models.sampling.hmc import Support, run_chains

QUIET = {"random_state": 0, "verbose": False}
SCALES = np.array([0.3, 1, 2, 0.5])


def gaussian(x):
    return -np.sum((x / SCALES) ** 2, axis=1) / 2, -x / SCALES**2


def von_mises_fisher(x):
    """Concentration 12, on a sphere of radius 2."""
    return 6 * x[:, 0], np.broadcast_to(6 * np.eye(x.shape[1])[0], x.shape)


def test_chains_sample_known_distributions(rng):
    x, report = run_chains(gaussian, Support(4), rng.standard_normal((3000, 4)), 100, rng)
    assert min(stats.kstest(column, "norm").pvalue for column in (x / SCALES).T) > 0.001
    assert 0.5 < report.acceptance < 0.9 and report.r_hat < 1.1
    sphere = Support(5, 2.0)
    x, _ = run_chains(von_mises_fisher, sphere, sphere.draw(rng, 3000, np.dtype(float)), 60, rng)
    assert_allclose(np.linalg.norm(x, axis=1), 2)
    exact = stats.vonmises_fisher(np.eye(5)[0], 12).rvs(20_000, random_state=rng)
    assert stats.ks_2samp(x[:, 0] / 2, exact[:, 0]).pvalue > 0.001


def test_r_hat_notices_chains_that_are_stuck(rng):
    def two_wells(x):
        center = 50 * np.sign(x)
        return (-((x - center) ** 2) / 2 + 5 * np.sign(x))[:, 0], center - x

    assert (
        run_chains(two_wells, Support(1), 50.0 * np.resize([1, -1], (20, 1)), 60, rng)[1].r_hat > 2
    )


@pytest.mark.parametrize(
    ("density", "support", "truth"),
    [
        (gaussian, Support(4), np.log(SCALES * np.sqrt(2 * np.pi)).sum()),
        (
            von_mises_fisher,
            Support(5, 2.0),
            gammaln(2.5) + 1.5 * np.log(2 / 12) + np.log(ive(1.5, 12)) + 12,
        ),
    ],
)
def test_log_z_and_its_error_where_z_is_known(density, support, truth, rng):
    runs = [estimate_log_z(density, support, 100, 60, rng, np.dtype(float)) for _ in range(12)]
    misses = np.array([(run.log_z - truth) / run.error for run in runs])
    assert max(run.error for run in runs) < 0.1
    assert abs(misses.mean()) < 1 and 0.4 < misses.std() < 2


@pytest.mark.parametrize(
    "model",
    [
        pytest.param(natimg.TwoLayerModel(n_steps=300), marks=pytest.mark.long),
        natimg.TwoLayerModel(5, remove_dc=False, n_steps=300),
        natimg.TwoLayerModel(gain_control=False, nonlinearity="log", n_steps=600, n_pools=1),
        natimg.ThreeLayerModel(6, 6, 3, 2, n_steps=200, n_steps3=100),
    ],
)
@pytest.mark.filterwarnings("ignore:layer . has not learned")
def test_the_density_is_normalized_and_near_the_truth(model, rng, tmp_path):
    """On data from p, the mean of q / p is q's integral. Any wrong Jacobian would show."""
    mixing = 3 * rng.standard_normal((9, 9))
    center = np.eye(9) - 1 / 9
    truth = stats.multivariate_t(
        np.zeros(9), center @ mixing @ mixing.T @ center + 2, df=12, seed=rng
    )
    density = natimg.PixelDensity(model, n_temperatures=200, **QUIET).fit(truth.rvs(40_000))
    fresh = truth.rvs(40_000)
    log_ratio = density.score_samples(fresh) - truth.logpdf(fresh)
    assert np.log(np.mean(np.exp(log_ratio))) == pytest.approx(
        0, abs=0.05 + 3 * density.log_z_error_
    )
    assert -0.6 < log_ratio.mean() < 0.02
    assert density.log_likelihood(fresh, "bits") == pytest.approx(
        density.score(fresh) / 9 / np.log(2)
    )
    drawn = density.sample(3000, rng=0, n_steps=60).reshape(-1, 9)
    assert_allclose(np.median(np.abs(drawn), axis=0), np.median(np.abs(fresh), axis=0), rtol=0.2)
    density.save(tmp_path / "d.npz")
    assert_array_equal(
        natimg.load(tmp_path / "d.npz").score_samples(fresh), density.score_samples(fresh)
    )


def test_a_fitted_model_is_kept_and_beats_a_gaussian(two_layer, patches, unseen, rng):
    train, test = (x.reshape(-1, 64) + rng.random((len(x), 64)) / 255 for x in (patches, unseen))
    density = natimg.PixelDensity(two_layer, n_temperatures=300, **QUIET).fit(train)
    assert_array_equal(density.model_.weights1_, two_layer.weights1_)
    assert (
        density.score(test)
        > stats.multivariate_normal(train.mean(0), np.cov(train.T)).logpdf(test).mean() + 20
    )


def test_chains_that_have_not_mixed_are_not_passed_off_as_samples(model):
    with pytest.warns(UserWarning, match="have not mixed"):
        model.sample(8, rng=0, n_steps=8)


def test_samples_lie_on_the_support_and_excite_the_model(model, rng):
    samples, report = model.sample(40, rng=0, n_steps=60, diagnostics=True)
    assert_array_equal(samples, model.sample(40, rng=0, n_steps=60))
    assert_allclose(
        np.sum((samples.reshape(40, -1) @ model.whitening_.T) ** 2, axis=1), 63, rtol=1e-3
    )
    assert_allclose(model.score_samples(samples), report.log_density[-1], atol=0.05)
    assert np.median(report.log_density) > 0
