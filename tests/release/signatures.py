"""The parameters of the public functions, classes and commands."""

import argparse
import ctypes
import inspect
import pkgutil
from unittest import mock

import natcore
import natcore.api
import natimg
from release.commands import SCRIPT

MODULES = (natcore, natimg, natimg.analysis, natimg.plot)
REQUIRED = "required"


def public_callables():
    """Dotted names. Methods that scikit-learn supplies follow its versions, and are left out."""
    for module in MODULES:
        for name in module.__all__:
            value = getattr(module, name)
            if callable(value):
                yield f"{module.__name__}.{name}"
            if inspect.isclass(value):
                yield from (f"{module.__name__}.{name}.{method}" for method in _methods(value))


def _methods(kind):
    for name, method in inspect.getmembers(kind, callable):
        is_ours = (getattr(method, "__module__", None) or "").startswith(("natimg", "natcore"))
        if is_ours and not name.startswith("_"):
            yield name


def parameters(dotted_name):
    """The name, kind and default of each parameter, in order."""
    signature = inspect.signature(pkgutil.resolve_name(dotted_name))
    return [[p.name, p.kind.name, _default(p)] for p in signature.parameters.values()]


def _default(parameter):
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return "empty"
    return REQUIRED if parameter.default is parameter.empty else repr(parameter.default)


def command_arguments():
    """For the program ("") and each command, its flags, and its positional arguments by number."""
    # The entry point is public and its parser is not, so catch the parser as it is used.
    with mock.patch.object(argparse.ArgumentParser, "parse_args", autospec=True) as parse:
        parse.return_value.version = True
        SCRIPT.load()(["--version"])
    parser = parse.call_args.args[0]
    (commands,) = (action.choices for action in parser._actions if action.dest == "command")
    return {name: _arguments(each) for name, each in {"": parser, **commands}.items()}


def _arguments(parser):
    positional = [action for action in parser._actions if not action.option_strings]
    named = {flag: action for action in parser._actions for flag in action.option_strings}
    named |= {f"argument {number}": action for number, action in enumerate(positional)}
    return {
        name: {
            "count": action.nargs,
            "default": str(action.default),
            "required": action.required,
            "choices": sorted(action.choices or []),
            "number": action.type.__name__ if action.type in (int, float) else None,
        }
        for name, action in named.items()
    }


def cython_functions():
    """The C type of each, which a compiled module checks when it imports natcore.api."""
    prototype = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    name_of = prototype(("PyCapsule_GetName", ctypes.pythonapi))
    return {name: name_of(capsule).decode() for name, capsule in natcore.api.__pyx_capi__.items()}
