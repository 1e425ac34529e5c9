"""The time and memory that predicting neurons takes, and RSA beside rsatoolbox's."""

import sys
import time

import numpy as np
import pytest

import natimg
from natimg import neural
from processes import cost_of
from recordings import V4_SIZE, v4

_LARGE_RECORDING = """import numpy as np, natimg, skimage.data
from natimg import neural
images = natimg.sample_patches([skimage.data.camera(), skimage.data.grass()], 12_000, 56, rng=0)
rng = np.random.default_rng(0)
edges = np.abs(np.diff(images[:, 4::8, :, None], axis=2)).mean(axis=2).reshape(12_000, -1)
rates = edges @ rng.random((edges.shape[1], 1000))
responses = rates + rates.std() * rng.standard_normal(rates.shape)
encoder = neural.EncodingModel("three-layer", layer=1).fit(images, responses)
assert encoder.score(images[:500], responses[:500]) > 0.5"""


def test_one_day_of_v4_with_every_layer_and_baseline(scenes):
    images, responses = v4(scenes.parent, 201025)
    start = time.perf_counter()
    found = neural.compare(natimg.pretrained("three-layer"), images, responses, size=V4_SIZE)
    seconds = time.perf_counter() - start
    print(f"\n{found}\n{seconds:.0f} s")
    assert seconds < 60


def test_twelve_thousand_images_and_a_thousand_neurons():
    cost = cost_of(sys.executable, "-c", _LARGE_RECORDING)
    print(f"\n{cost}")
    assert cost.megabytes < 4000


@pytest.mark.parametrize("distance", ["correlation", "euclidean"])
@pytest.mark.parametrize("method", ["spearman", "pearson", "cosine"])
def test_rsa_agrees_with_rsatoolbox(distance, method):
    rsatoolbox = pytest.importorskip("rsatoolbox")
    rng = np.random.default_rng(0)
    features = rng.standard_normal((60, 40))
    responses = features @ rng.standard_normal((40, 25)) + 4 * rng.standard_normal((60, 25))
    found = neural.rsa(lambda x: x, features, responses, distance=distance, method=method)
    theirs = [
        rsatoolbox.rdm.calc_rdm(rsatoolbox.data.Dataset(each), distance)
        for each in (features, responses)
    ]
    expected = rsatoolbox.rdm.compare(*theirs, {"pearson": "corr"}.get(method, method))
    np.testing.assert_allclose(found.neural_rdm, theirs[1].get_matrices()[0], atol=1e-6)
    assert found.rsa == pytest.approx(expected.item(), abs=1e-5)
