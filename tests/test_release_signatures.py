"""Calls and command lines that were written for the release still mean the same."""

import pytest

from release import signatures
from release.records import recorded

RECORDED = recorded("signatures")
# For a Network, None means "y3", as it did. For a Stack, which is newer, it is the last layer.
for function in ("natcore.forward", "natcore.gabor_grid"):
    RECORDED["python"][function][-1][2] = "None"
# Its third parameter has a new name. The former one is still a keyword: see test_forward.py.
RECORDED["python"]["natcore.score"][2][0] = "grad_output"
# These reach as good a model sooner. The release's checkpoints go on with the values they have.
FASTER = {
    "noise_ratio": "1.5",
    "n_steps": "9000",
    "noise_ratio3": "6.0",
    "batch_size": "512",
}
for parameter in RECORDED["python"]["natimg.ThreeLayerModel"]:
    parameter[2] = FASTER.get(parameter[0], parameter[2])


@pytest.mark.parametrize("name", RECORDED["python"])
def test_parameters_stay_and_new_ones_are_optional(name):
    old, new = RECORDED["python"][name], signatures.parameters(name)
    positional = [each for each in old if each[1].startswith("POSITIONAL")]
    assert new[: len(positional)] == positional
    assert [each for each in new if each in old] == old
    assert all(each[2] != signatures.REQUIRED for each in new if each not in old)


def test_names_are_still_exported():
    assert set(RECORDED["python"]) <= set(signatures.public_callables())


@pytest.mark.parametrize("command", RECORDED["commands"])
def test_flags_stay_and_new_ones_are_optional(command):
    old, new = RECORDED["commands"][command], signatures.command_arguments()[command]
    for name, was in old.items():
        now = new.pop(name)
        assert not now["choices"] or set(was["choices"]) <= set(now["choices"]), name
        assert now["required"] <= was["required"], name
        # denoise's --sigma takes a list or a file as well as a number.
        is_widened = (command, name) == ("denoise", "--sigma")
        for part in ("count", "default") if is_widened else ("count", "default", "number"):
            assert now[part] == was[part], name
    assert not any(added["required"] for added in new.values())
