"""The release's saved models, pickles and exported networks keep their content."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import natimg
from release import models
from release.records import STORED, assert_as_recorded, recorded

NETWORK_HEADER_BYTES = 88
# Bytes that the release's library passes over.
MINOR_VERSION, TAPER_CONTRAST = slice(20, 24), slice(44, 48)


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
        assert_as_recorded(new[part], old[part], tolerance=0)


@pytest.mark.parametrize("name", models.PICKLED)
def test_pickles(name, tmp_path):
    model = pickle.loads((STORED / f"{name}.pickle").read_bytes())
    expected = recorded("attributes")[name]
    assert_as_recorded(models.attributes(model, expected.keys() - {"settings"}), expected, 1e-4)
    model.save(tmp_path / "saved.npz")
    for each in (model, natimg.load(tmp_path / "saved.npz")):
        models.assert_methods_as_recorded(name, each)


@pytest.mark.parametrize("name", models.EXPORTED)
def test_exported_networks(name, tmp_path):
    """Programs that hold the release's library read the files that are exported today."""
    model = models.load(name)
    model.export(tmp_path / "network")
    old, new = (STORED / f"{name}.network").read_bytes(), (tmp_path / "network").read_bytes()
    assert new == model.to_network().to_bytes()
    header = bytearray(new[:NETWORK_HEADER_BYTES])
    header[MINOR_VERSION] = header[TAPER_CONTRAST] = bytes(4)
    assert header == old[:NETWORK_HEADER_BYTES]
    old_values, new_values = (
        np.frombuffer(content, model.weights1_.dtype, offset=NETWORK_HEADER_BYTES)
        for content in (old, new)
    )
    assert_allclose(new_values, old_values, rtol=1e-4, atol=1e-4)
