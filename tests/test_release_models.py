"""Models that the release saved give the results that they gave then."""

import numpy as np
import pytest

from release import models
from release.records import assert_as_recorded, assert_same_statistics, recorded

TOLERANCE = 1e-3


@pytest.mark.parametrize("name", models.NAMES)
def test_attributes(name):
    expected = recorded("attributes")[name]
    found = models.attributes(models.load(name), expected.keys() - {"settings"})
    assert_as_recorded(found, expected, 1e-4)


@pytest.mark.parametrize("name", models.NAMES)
def test_methods(name):
    assert_as_recorded(models.methods(models.load(name)), recorded("methods")[name], TOLERANCE)


@pytest.mark.parametrize("name", models.SAMPLED)
def test_samples(name):
    assert_same_statistics(models.sample(models.load(name)), recorded("samples")[name])


def test_inpainting():
    """Loosely, since it adds noise as it goes."""
    assert_as_recorded(models.inpainting(), recorded("inpainting"), 0.04)


def test_annealing():
    old, new = models.load("pixel-density-vectors"), models.annealing()
    error = np.hypot(old.log_z_error_, new.log_z_error_)
    x = models.samples_for(old)
    assert new.log_z_error_ < 3 * old.log_z_error_
    assert new.score(x) == pytest.approx(old.score(x), abs=5 * error)


def test_functions_for_data():
    assert_as_recorded(models.data_functions(), recorded("data"), 1e-5)
