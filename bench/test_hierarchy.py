"""The default fit of a hierarchy: its cost, and its score on V4 beside the shipped model's."""

import numpy as np
import pytest

import natimg
from natimg import neural
from neurons import halves
from processes import NATIMG, cost_of
from recordings import DEVELOPMENT_DAYS, V4_SIZE, v4

PHOTOGRAPHS = ("bsds300/train", "bsds500-extra")


def scores_by_stage(model, data, stages=(1, 2, 3, 4)):
    by_day = []
    for day in DEVELOPMENT_DAYS:
        images, responses = v4(data, day)
        options = {"folds": halves(len(images)), "size": V4_SIZE, "baselines": False}
        found = neural.compare(model, images, responses, layers={"model": stages}, **options)
        by_day.append([found["model", stage].score.value for stage in stages])
    return np.mean(by_day, axis=0)


@pytest.fixture(scope="module")
def shipped(scenes):
    return scores_by_stage(natimg.pretrained("hierarchy"), scenes.parent)


def test_each_stage_adds_and_learning_earns_it(shipped, scenes):
    photographs = [scenes.parent / folder for folder in PHOTOGRAPHS]
    crops = natimg.PatchStream(photographs, 10_000, 64, rng=0, color=True)
    twin = neural.random_twin("hierarchy", 0, images=crops)
    of_twin = scores_by_stage(twin, scenes.parent)
    print(f"\nshipped {shipped.round(3)}; twin, on the same photographs {of_twin.round(3)}")
    assert np.all(np.diff(shipped) > 0) and shipped.max() >= 0.51
    assert shipped.max() >= of_twin.max() + 0.04


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_default_fit(seed, shipped, scenes, tmp_path):
    photographs = [scenes.parent / folder for folder in PHOTOGRAPHS]
    options = ["--model", "hierarchy", "--seed", seed, "--quiet", "--out", tmp_path / "model.npz"]
    cost = cost_of(*NATIMG, "fit", *photographs, *options)
    (score,) = scores_by_stage(natimg.load(tmp_path / "model.npz"), scenes.parent, [4])
    print(f"\nseed {seed}: {cost}; stage 4 scores {score:.3f}")
    assert cost.seconds < 300 and cost.megabytes < 1500
    assert score > shipped.max() - 0.015
