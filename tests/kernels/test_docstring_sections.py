"""Every public name documents each of its parameters, and a function what it returns."""

import inspect
import re

import pytest

import natcore


def section(documented, heading):
    """Its lines that are not indented, which name things."""
    found = re.search(rf"^{heading}\n-+\n(.*?)\n\n", inspect.getdoc(documented), re.M | re.S)
    return [line for line in found[1].splitlines() if not line.startswith(" ")] if found else []


@pytest.mark.parametrize("name", natcore.__all__)
def test_parameters_and_returns(name):
    documented = getattr(natcore, name)
    lines = section(documented, "Parameters")
    listed = [each for line in lines for each in line.split(" : ")[0].split(", ")]
    assert sorted(listed) == sorted(inspect.signature(documented).parameters)
    assert inspect.isclass(documented) or section(documented, "Returns")
