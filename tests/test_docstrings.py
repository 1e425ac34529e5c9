"""Every public name has an example, and it gives what it says."""

import doctest
import inspect

import matplotlib.pyplot as plt
import pytest

import natcore
import natimg
from natimg._models.fitted import FittedStack

MODULES = (
    natimg,
    natimg.analysis,
    natimg.inverse,
    natimg.layers,
    natimg.objectives,
    natimg.plot,
    natcore,
)
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in MODULES
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}
METHODS = {
    f"natimg.ThreeLayerModel.{name}": member
    for name, member in vars(FittedStack).items()
    if ">>>" in (member.__doc__ or "") and inspect.isfunction(member)
}


def run_examples(documented, name, names):
    """Gives the names that the examples leave defined."""
    examples = doctest.DocTestParser().get_doctest(documented.__doc__ or "", names, name, None, 0)
    result = doctest.DocTestRunner(verbose=False).run(examples, clear_globs=False)
    assert result.attempted, f"{name} has no example"
    assert not result.failed
    return examples.globs


@pytest.fixture(scope="module")
def common_names():
    return {each.__name__: run_examples(each, each.__name__, {}) for each in (natimg, natcore)}


@pytest.mark.parametrize("name", [*PUBLIC, *METHODS])
def test_example(name, common_names, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples((PUBLIC | METHODS)[name], name, common_names[name.split(".")[0]])
    plt.close("all")
