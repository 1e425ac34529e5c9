"""The shipped three-layer model has the statistics that the paper reports."""

import numpy as np
import pytest
import skimage.data

import natimg
from natimg import analysis


@pytest.fixture(scope="module")
def shipped():
    return natimg.pretrained("three-layer")


@pytest.fixture(scope="module")
def scenery():
    names = ("camera", "astronaut", "coffee", "chelsea", "grass", "gravel")
    return natimg.sample_patches([getattr(skimage.data, name)() for name in names], 3000, 32, rng=0)


def test_pools_are_sparse_and_act_like_a_maximum(shipped, scenery):
    correlations = analysis.max_correlation(shipped, scenery)
    assert analysis.pooling_zero(shipped) > 0.95
    assert np.nanmedian(correlations.learned) > 0.8
    assert np.nanmedian(correlations.random) < 0.2


def test_few_units_are_above_threshold(shipped, scenery):
    activity = analysis.activity(shipped, scenery)
    assert activity["L2"].lifetime.mean() == pytest.approx(0.10, abs=0.04)
    assert activity["L3"].lifetime.mean() == pytest.approx(0.23, abs=0.08)


def test_pooling_lowers_sparsity_and_layer_3_restores_it(shipped, scenery):
    gini = {
        name: np.nanmean(each.lifetime[0])
        for name, each in analysis.sparsity(shipped, scenery).items()
    }
    assert gini["L2"] < 0.2
    assert gini["L3"] == pytest.approx(gini["L1"], abs=0.1)
