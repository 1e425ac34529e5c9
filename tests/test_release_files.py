"""The release's saved models and pickles keep their content."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import natimg
from release import models
from release.records import STORED, assert_as_recorded, recorded


@pytest.mark.parametrize("name", models.NAMES)
def test_saving_again_keeps_everything_under_its_name(name, tmp_path):
    models.load(name).save(tmp_path / "again.npz")
    with np.load(STORED / f"{name}.npz") as old, np.load(tmp_path / "again.npz") as new:
        for member in set(old.files) - {"format_version", "header"}:
            assert_array_equal(new[member], old[member], err_msg=member, strict=True)
        old_header, new_header = (json.loads(str(each["header"])) for each in (old, new))
    assert_header_kept(new_header, old_header)


def assert_header_kept(new, old):
    assert new["kind"] == old["kind"]
    assert set(new["arrays"]) >= set(old["arrays"])
    if "model_" in old["fitted"]:
        assert_header_kept(new["fitted"].pop("model_"), old["fitted"].pop("model_"))
    for part in ("settings", "fitted"):
        assert_as_recorded(new[part], old[part], tolerance=1e-9)


@pytest.mark.parametrize("name", models.PICKLED)
def test_pickles(name, tmp_path):
    model = pickle.loads((STORED / f"{name}.pickle").read_bytes())
    expected = recorded("attributes")[name]
    assert_as_recorded(models.attributes(model, expected.keys() - {"settings"}), expected, 1e-4)
    model.save(tmp_path / "saved.npz")
    for each in (model, natimg.load(tmp_path / "saved.npz")):
        models.assert_methods_as_recorded(name, each)
