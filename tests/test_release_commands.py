"""The commands write what they wrote at the release."""

import pytest

from release import commands, inputs
from release.records import assert_as_recorded, assert_no_worse, assert_same_statistics, recorded

TOLERANCES = {"info": 0, "transform": 1e-3, "report": 5e-3}


@pytest.mark.parametrize("name", TOLERANCES)
def test_commands(name, tmp_path):
    assert_as_recorded(commands.CALLS[name](tmp_path), recorded("commands")[name], TOLERANCES[name])


def test_restored_files_are_no_worse(tmp_path):
    clean, expected = 65535 * inputs.clean_photo(), recorded("commands")
    for name, found in commands.denoise(tmp_path).items():
        assert_no_worse(found, expected["denoise"][name], clean)
    assert_no_worse(commands.inpaint(tmp_path), expected["inpaint"], clean)


def test_sample(tmp_path):
    assert_same_statistics(commands.sample(tmp_path), recorded("commands")["sample"])
