"""The commands write what they wrote at the release."""

import pytest

from release import commands
from release.records import assert_as_recorded, assert_same_statistics, recorded

# Inpainting adds noise as it goes.
TOLERANCES = {"info": 0, "transform": 1e-3, "denoise": 1e-3, "inpaint": 0.04, "report": 5e-3}


@pytest.mark.parametrize("name", commands.CALLS)
def test_commands(name, tmp_path):
    assert_as_recorded(commands.CALLS[name](tmp_path), recorded("commands")[name], TOLERANCES[name])


def test_sample(tmp_path):
    assert_same_statistics(commands.sample(tmp_path), recorded("commands")["sample"])
