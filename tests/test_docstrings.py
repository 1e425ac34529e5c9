"""Every public name documents its parameters and results, and has an example that works."""

import doctest
import inspect
import re
from typing import NoReturn, get_args

import matplotlib.pyplot as plt
import pytest
from sklearn.base import BaseEstimator

import natcore
import natimg
from natimg._models.fitted import FittedStack
from natimg.layers._layer import Layer

MODULES = (
    natimg,
    natimg.analysis,
    natimg.inverse,
    natimg.layers,
    natimg.neural,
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
METHODS_WITH_EXAMPLES = {
    f"natimg.ThreeLayerModel.{name}": member
    for name, member in vars(FittedStack).items()
    if ">>>" in (member.__doc__ or "") and inspect.isfunction(member)
}


def parameters_of(documented):
    return [name for name in inspect.signature(documented).parameters if name != "self"]


def methods_with_arguments():
    """Those of natimg's public classes. The base class documents the methods of all layers."""
    classes = {
        Layer if issubclass(each, Layer) else each
        for each in filter(inspect.isclass, PUBLIC.values())
    }
    return {
        method.__qualname__: method
        for each in classes
        for name, method in inspect.getmembers(each, inspect.isfunction)
        if method.__module__.startswith("natimg.") and name[0] != "_" and parameters_of(method)
    }


DOCUMENTED = PUBLIC | methods_with_arguments()


def section(documented, heading):
    """The text under that heading, which is empty if there is no such section."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-+\n", inspect.getdoc(documented) or "", flags=re.M)
    return dict(zip(parts[::2], parts[1::2])).get(heading, "")


def names_in(text):
    """The names of a section's entries, which are on its lines that are not indented."""
    entries = re.findall(r"^\S.*", text, re.M)
    return [name.lstrip("*") for entry in entries for name in entry.split(" : ")[0].split(", ")]


@pytest.mark.parametrize("name", sorted(DOCUMENTED))
def test_sections(name):
    documented = DOCUMENTED[name]
    if documented is not natimg.objectives.Batch:  # which only the training loop makes
        listed = names_in(section(documented, "Parameters"))
        assert sorted(listed) == sorted(parameters_of(documented))
    if name in PUBLIC:
        assert ">>>" in section(documented, "Examples")
    if inspect.isclass(documented):
        assert not issubclass(documented, BaseEstimator) or section(documented, "Attributes")
    elif (result := inspect.signature(documented).return_annotation) not in (None, NoReturn):
        assert section(documented, "Returns")
        if name.startswith("natimg."):  # a named tuple may be within a list or a dict
            fields = getattr((result, *get_args(result))[-1], "_fields", ())
            assert set(fields) <= set(re.findall(r"\w+", section(documented, "Returns")))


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


@pytest.mark.parametrize("name", [*PUBLIC, *METHODS_WITH_EXAMPLES])
def test_example(name, common_names, tmp_path, monkeypatch, drafts):
    monkeypatch.chdir(tmp_path)
    run_examples((PUBLIC | METHODS_WITH_EXAMPLES)[name], name, common_names[name.split(".")[0]])
    plt.close("all")
