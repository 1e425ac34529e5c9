"""Pickles name the modules in which an earlier release kept their classes.

Models are now pickled in the saved format, so this table grows only when another class moves.
"""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MOVED = {
    "natimg._prior": "natimg._models",
    "natimg._prior.denoising_prior": "natimg._models.denoising_prior",
    "natimg._prior.pixel_density": "natimg._models.pixel_density",
    "natimg._models.layered": "natimg._models.fitted",
}


class _Finder(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in _MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        moved = vars(import_module(_MOVED[module.__name__]))
        vars(module).update({name: moved[name] for name in moved if not name.startswith("__")})


def install() -> None:
    sys.meta_path.append(_Finder())
