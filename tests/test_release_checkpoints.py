"""Fits that the release left in the middle of a stage go on from there."""

import json
import shutil

import numpy as np
import pytest
from sklearn.base import clone

from release import inputs
from release.checkpoints import FITS
from release.records import STORED

MARK = 12345.0
# Of the weights' norm. Other draws in the thinning move them by 0.01 to 0.02.
TOLERANCE = 0.03


def marked_copy(source, target):
    """Give the history losses that no fit would, so that work which is done again shows."""
    with np.load(source) as archive:
        members = dict(archive)
    header = json.loads(str(members["header"]))
    for entry in header["history"]:
        entry["loss"] = MARK
    members["header"] = json.dumps(header)
    with target.open("wb") as file:
        np.savez(file, **members)
    return header["history"]


@pytest.mark.filterwarnings("ignore:the checkpoint was made with", "ignore:layer . has not learned")
@pytest.mark.parametrize("name", FITS)
def test_resuming(name, tmp_path):
    fit = FITS[name]
    done = marked_copy(STORED / f"{name}.checkpoint", tmp_path / "run")
    model = fit.run(checkpoint=tmp_path / "run", resume=True)

    kept, following = model.history_[: len(done)], model.history_[len(done)]
    assert [(entry["stage"], entry["step"], entry["loss"]) for entry in kept] == [
        (entry["stage"], entry["step"], MARK) for entry in done
    ]
    assert following["stage"] == done[-1]["stage"] == fit.stage
    assert following["step"] > done[-1]["step"]

    with np.load(STORED / f"{name}.unbroken.npz") as unbroken:
        for weights in fit.weights:
            distance = np.linalg.norm(getattr(model, weights) - unbroken[weights])
            assert distance < TOLERANCE * np.linalg.norm(unbroken[weights]), weights


@pytest.mark.filterwarnings("ignore:the checkpoint was made with", "ignore:layer . has not learned")
def test_a_run_that_began_with_other_defaults_keeps_them(tmp_path):
    shutil.copy(STORED / "layers-1-2.checkpoint", tmp_path / "run")
    patches, resuming = inputs.training_patches(6), {"checkpoint": tmp_path / "run", "resume": True}
    model = FITS["layers-1-2"].model()
    with pytest.raises(ValueError, match="batch_size was 256 and is now 100"):
        clone(model).set_params(batch_size=100).fit(patches, **resuming)
    model.fit(patches, **resuming)
    assert (model.batch_size, model.noise_ratio, model.noise_ratio3) == (256, 6, 15)
    assert not model.tidy_pools
    # It is still such a run when it has been saved again.
    again = FITS["layers-1-2"].model().fit(patches, **resuming)
    np.testing.assert_array_equal(again.weights3_, model.weights3_)
