"""What users stored with commit a1db050 opens, and gives the results that it gave then."""

import json
import pickle
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat

import natcore
import natimg
import stored_a1db050 as stored
from stored_a1db050 import FOLDER

RECORDED = dict(np.load(FOLDER / "results.npz"))
MARK = 12345.0  # a loss that no fit would give


def assert_as_recorded(name, model):
    for key, found in stored.results(name, model).items():
        expected = RECORDED[f"{name}/{key}"]
        assert_allclose(found, expected, atol=2e-3 * np.abs(expected).max(), err_msg=key)


def unpickled(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", stored.FITS)
def test_models_and_pickles(name, tmp_path):
    for model in (natimg.load(FOLDER / f"{name}.npz"), unpickled(name)):
        assert_as_recorded(name, model)
        model.save(tmp_path / "again.npz")
        assert_as_recorded(name, natimg.load(tmp_path / "again.npz"))


def test_pickled_image_features(monkeypatch):
    # The recorded means take in nearly blank windows, to which that commit responded in full.
    monkeypatch.setattr("natimg.layers._taper.TAPER_FRACTION", 0)
    assert_as_recorded("image-features", unpickled("image-features"))


def test_a_pickled_stack():
    rows = stored.samples_for("deep").reshape(-1, 36) / 255
    found = natcore.log_density(unpickled("stack"), rows)
    assert_allclose(found, RECORDED["stack/log_density"], rtol=1e-3, atol=1e-3)


def test_pickled_responses():
    as_written = b"cnatimg._models.layered\n_responses\n((dVy1\nI1\nsVy2\nI2\nstR."
    responses = pickle.loads(as_written)
    assert (responses.y1, responses.y2) == (1, 2)
    assert pickle.loads(pickle.dumps(responses)) == responses


def test_a_pickled_stream_of_every_format():
    with (FOLDER / "stream.pickle").open("rb") as file:
        stream = stored.Unpickler(file).load()
    assert_allclose(stream[np.arange(200)], RECORDED["stream/patches"], atol=2 / 255)


def copy_with_marked_history(source, target):
    """Work that is done again then shows in the history."""
    members = dict(np.load(source))
    header = json.loads(str(members["header"]))
    assert header["history"] and not header["finished"]
    for entry in header["history"]:
        entry["loss"] = MARK
    with target.open("wb") as file:
        np.savez(file, **members | {"header": json.dumps(header)})
    return len(header["history"])


@pytest.mark.filterwarnings("ignore:the checkpoint was made with", "ignore:layer . has not learned")
@pytest.mark.filterwarnings("ignore:left out")
@pytest.mark.parametrize("name", stored.STOPS)
def test_checkpoints(name, tmp_path):
    n_done = copy_with_marked_history(FOLDER / f"{name}.checkpoint", tmp_path / "run")
    model, samples = stored.unfitted(name)
    model.fit(samples, checkpoint=tmp_path / "run", resume=True)
    unbroken = natimg.load(FOLDER / f"{name}.npz")

    history = [entry for entry in model.history_ if entry["stage"] != "color, last steps"]  # new
    is_marked = [entry["loss"] == MARK for entry in history]
    assert is_marked == [number < n_done for number in range(len(unbroken.history_))]
    assert n_done < len(is_marked)
    # Another instruction set rounds differently.
    distance = np.linalg.norm(model.filters_ - unbroken.filters_)
    assert distance < 0.05 * np.linalg.norm(unbroken.filters_)


@pytest.mark.parametrize("name", ["three-layer", "deep"])
def test_matlab_exports_keep_their_variables(name, command):
    shutil.copy(FOLDER / f"{name}.npz", "model.npz")
    command("export model.npz --out model.mat")
    old, new = loadmat(FOLDER / f"{name}.mat"), loadmat("model.mat")
    for variable, value in old.items():
        if variable.startswith("__"):
            continue
        if value.dtype.kind != "f":
            assert_array_equal(new[variable], value, err_msg=variable)
        else:
            assert_allclose(new[variable], value, rtol=1e-3, atol=1e-4, err_msg=variable)


def test_an_onnx_export():
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(FOLDER / "three-layer.onnx")
    images = np.float32(stored.samples_for("three-layer")[:, None] / 255)
    (maps,) = session.run(["outputs"], {"images": images})
    model = natimg.load(FOLDER / "three-layer.npz")
    assert_allclose(maps[..., 0, 0], model.transform(images[:, 0]), atol=5e-3)
