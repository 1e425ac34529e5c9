"""Models that the release saved give the results that they gave then."""

import numpy as np
import pytest

from release import inputs, models
from release.records import assert_as_recorded, assert_no_worse, assert_same_statistics, recorded


@pytest.mark.parametrize("name", models.NAMES)
def test_attributes(name):
    expected = recorded("attributes")[name]
    found = models.attributes(models.load(name), expected.keys() - {"settings"})
    assert_as_recorded(found, expected, 1e-4)


@pytest.mark.parametrize("name", models.NAMES)
def test_methods(name):
    models.assert_methods_as_recorded(name, models.load(name))


@pytest.mark.parametrize("name", models.SAMPLED)
def test_samples(name):
    assert_same_statistics(models.sample(models.load(name)), recorded("samples")[name])


def test_inpainting():
    assert_no_worse(models.inpainting(), recorded("inpainting"), inputs.clean_photo())


def test_annealing():
    old, new = models.load("pixel-density-vectors"), models.annealing()
    error = np.hypot(old.log_z_error_, new.log_z_error_)
    x = models.samples_for(old)
    assert new.log_z_error_ < 3 * old.log_z_error_
    assert new.score(x) == pytest.approx(old.score(x), abs=5 * error)


def test_functions_for_data():
    found, expected = models.data_functions(), dict(recorded("data"))
    assert abs(found["estimate_sigma"] - 0.08) < abs(expected.pop("estimate_sigma") - 0.08)
    assert_as_recorded(found, expected, 1e-5)
