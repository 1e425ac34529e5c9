import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

import natimg
from natimg._models.sampling.annealing import estimate_log_z
from natimg._models.sampling.tail import fit_tail, mass_by_level, tempered, tempered_levels
from natimg.layers._support import Support

FLOAT = np.dtype(float)
SPHERE = Support(60, 1.0)
HEIGHTS = np.linspace(-1, 1, 40_001)[1:-1]
LOG_AREAS = 28.5 * np.log1p(-(HEIGHTS**2))
LOG_AREAS -= logsumexp(LOG_AREAS)
TAIL = np.array([[1.0, 1], [10, 7], [120, 60]])


def spiked(x):
    """Nearly all of its mass lies in a narrow mode near one pole."""
    height = x[:, :1]
    return (20 * height + 130 * height**9)[:, 0], (20 + 1170 * height**8) * np.eye(x.shape[1])[0]


LEVELS = spiked(HEIGHTS[:, None])[0]


def test_the_sweep_finds_the_mass_of_a_narrow_mode(rng):
    levels, log_mass = mass_by_level(spiked, SPHERE, (0, 140), 64, 800, rng, FLOAT)

    def log_odds(levels, log_mass):
        return logsumexp(log_mass[levels > 60]) - logsumexp(log_mass[levels < 20])

    truth = log_odds(LEVELS, LOG_AREAS + LEVELS)
    assert truth > 15
    assert log_odds(levels, log_mass) == pytest.approx(truth, abs=1.5)


def test_tempering_lets_annealing_find_z(rng):
    def miss(density, levels):
        found = estimate_log_z(density, SPHERE, 64, 200, rng, FLOAT)
        return found.log_z - logsumexp(LOG_AREAS + levels)

    data = rng.choice(LEVELS, 20_000, p=softmax(LOG_AREAS + np.minimum(LEVELS, 0.6 * LEVELS + 4)))
    tail = fit_tail(data, *mass_by_level(spiked, SPHERE, (0, data.max()), 64, 300, rng, FLOAT))
    assert miss(spiked, LEVELS) < -10
    assert abs(miss(tempered(spiked, tail), tempered_levels(tail, LEVELS))) < 0.15


@pytest.mark.parametrize("slope", [1, 0.6])
def test_a_known_slope_is_recovered(slope, rng):
    levels = np.linspace(-30, 30, 6001)
    log_volume = -(levels**2) / 18
    data = rng.choice(levels, 200_000, p=softmax(log_volume + slope * levels))
    knots = fit_tail(data, levels, log_volume + levels)[:6]
    assert_allclose(knots[:, 1] - knots[0, 1], slope * (knots[:, 0] - knots[0, 0]), atol=0.1)


def test_the_tempered_gradient():
    density, x = tempered(spiked, TAIL), np.array([[-0.2], [0.3], [0.8], [0.99]])
    differences = (density(x + 1e-6)[0] - density(x - 1e-6)[0]) / 2e-6
    assert_allclose(density(x)[1][:, 0], differences, rtol=1e-5)


def test_a_density_on_pixels_survives_an_overconfident_model(rng):
    """On data from p, the mean of q / p is q's integral."""
    train, fresh = rng.standard_normal((2, 40_000, 6))
    model = natimg.TwoLayerModel(remove_dc=False, n_steps=100, random_state=0, verbose=False)
    model.fit(train * rng.exponential(size=train.shape))
    density = natimg.PixelDensity(model, n_temperatures=300, random_state=0, verbose=False)
    log_q = density.fit(train).score_samples(fresh)
    log_p = -np.sum(fresh**2 + np.log(2 * np.pi), axis=1) / 2
    assert np.ptp(density.tail_[:, 1]) < 0.7 * np.ptp(density.tail_[:, 0])
    assert np.mean(np.exp(log_q - log_p)) == pytest.approx(1, abs=0.07)
