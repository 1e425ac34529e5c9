"""The shipped three-layer model, and new fits, have the statistics that the paper reports."""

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


@pytest.mark.long
def test_three_fits_to_the_papers_scenes(real_data, command):
    scenes, summaries = real_data / "scenes13", []
    held_out = natimg.PatchStream(scenes, 10_000, 32, rng=0, part="held-out")
    for seed in range(3):
        command(f"fit {scenes} --seed {seed} --out model.npz --quiet")
        summaries.append(analysis.summarize(natimg.load("model.npz"), held_out))
    found = {key: np.array([summary[key] for summary in summaries]) for key in summaries[0]}

    assert found["layer2_copies"].max() <= 2 and found["thresholds_negative"].all()
    assert found["max_correlation"].min() >= 0.88 and found["max_correlation_random"].max() < 0.1
    assert found["homogeneous"].mean() >= 0.6 and found["inhomogeneous"].mean() <= 0.15
    assert found["layer2_error"].mean() <= 0.122 and found["layer3_error"].mean() <= 0.1
    for key, in_the_paper, spread in (
        ("variance_kept", 0.98, 0.005),
        ("layer2_active", 0.10, 0.03),
        ("layer3_active", 0.23, 0.08),
        ("pooling_zero", 0.97, 0.01),
        ("inhibition_drop", 0.41, 0.09),
    ):
        assert found[key] == pytest.approx(in_the_paper, abs=spread), key
    assert np.median(found["inhibition_angle_mode"]) == pytest.approx(83, abs=7)
    assert found["gini_layer3"] == pytest.approx(found["gini_layer1"], abs=0.05)
    assert found["gini_layer2"].max() < 0.3
