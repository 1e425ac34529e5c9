"""Every call with `layer` takes a number or an output's name."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import natimg
import stored_a1db050 as stored
from natimg import analysis, plot

MODEL = natimg.load(stored.FOLDER / "three-layer.npz")
PRIOR = natimg.load(stored.FOLDER / "deep-prior.npz")
PATCHES = stored.samples_for("three-layer")
IMAGE = stored.photo()[:20, :20, 1]
CALLS = {
    "transform": lambda layer: MODEL.transform(PATCHES, layer),
    "score_samples": lambda layer: MODEL.score_samples(PATCHES, layer=layer),
    "feature_maps": lambda layer: MODEL.feature_maps(IMAGE, layer),
    "a prior's maps": lambda layer: PRIOR.feature_maps(IMAGE / 255, layer, sigma=0.1),
    "ImageFeatures": lambda layer: natimg.ImageFeatures(MODEL, layer=layer).fit_transform([IMAGE]),
    "best_images": lambda layer: analysis.best_images(MODEL, PATCHES, layer=layer),
    "gabors": lambda layer: analysis.gabor_responses(MODEL, 0.2, layer=layer).responses,
    "plot": lambda layer: plot.feature_map(MODEL, IMAGE, 0, layer=layer).images[1].get_array(),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_name_is_as_good_as_a_number(call):
    assert_array_equal(call("y2"), call(np.int64(2)))
    for wrong in ("Y2", "2", 9, 2.0, True):
        with pytest.raises(ValueError, match=f"one of .*'y2', .*'y3'.*; got {wrong!r}"):
            call(wrong)


def test_outputs_between_the_numbered_layers():
    responses = MODEL.responses(PATCHES)
    assert_allclose(MODEL.transform(PATCHES, "z2"), responses.z2, atol=2e-3)
    assert_allclose(MODEL.transform(PATCHES, "drive3"), responses.z2 @ MODEL.weights3_.T, atol=2e-3)


def test_the_command_lists_the_names(command):
    np.save("x.npy", IMAGE)
    line = f"transform {stored.FOLDER / 'two-layer.npz'} x.npy --out y.npy --layer drive3"
    assert "'y1', 'y2'; got 'drive3'" in command(line, status=1)
