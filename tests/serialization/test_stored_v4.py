"""Composed models that were stored in format version 4 open, and give what they gave then.

The export is read by a C program, in export/test_embedding.py.
"""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import natimg
import stored_v4 as stored
from natimg.layers import Conv, GainControl, Linear, Pool
from stored_v4 import FOLDER

RECORDED = dict(np.load(FOLDER / "results.npz"))
FIRST_LAYERS = {
    "patches": [
        GainControl(12),
        Linear(10, name="simple"),
        Pool(6, term="threshold", name="complex"),
    ],
    "conv": [Conv(6, 4, stride=2, name="simple"), Pool(4, term="spline", name="complex")],
}


@pytest.mark.filterwarnings("ignore:layer . has not learned")
@pytest.mark.parametrize("file", ["patches.npz", "patches.pickle", "conv.npz"])
def test_models_and_pickles(file, tmp_path):
    name, path = file.split(".")[0], FOLDER / file
    original = pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else natimg.load(path)
    original.save(tmp_path / "again.npz")
    for model in (original, natimg.load(tmp_path / "again.npz")):
        for key, found in stored.results(name, model).items():
            expected = RECORDED[f"{name}/{key}"]
            assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max(), err_msg=key)
        assert model.layers[: len(FIRST_LAYERS[name])] == FIRST_LAYERS[name]
        y = np.linspace(0, 1, 5)
        assert np.ptp(model.layers[-1].term(y) + np.log1p(y**2)) < 0.01

    history = list(original.history_)
    original.set_params(warm_start=True, n_steps=5).fit(stored.windows(stored.SIDES[name])[::5])
    assert original.history_[: len(history)] == history != original.history_
