"""Pickles name the modules in which an earlier release kept their classes and functions.

Models are now pickled in the saved format, so these tables grow only when another class moves.
"""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_READERS = "arrays axes cifar hdf5 matlab netpbm pillow png records tiff van_hateren video"
_INVERSE = "blurred measurement noisy shrunk solver"
_MOVED = {
    "_data.bands": "_io.bands",
    "_data.filetypes": "_io",
    **{f"_data.filetypes.{name}": f"_io.{name}" for name in _READERS.split()},
    "_data.images": "_data.image_set",
    "_data.stack": "_io.image_stack",
    "_models.layered": "_models.responses",
    "_prior": "_models",
    "_prior.denoising_prior": "_models.denoising_prior",
    "_prior.pixel_density": "_models.pixel_density",
    "_restoration": "inverse",
    **{f"_restoration.{name}": f"inverse._{name}" for name in _INVERSE.split()},
    "_sampling": "_models.sampling",
    "_sampling.hmc": "_models.sampling.hmc",
}
# The classes that have another name or other fields now.
_CLASSES = {
    "_data.bands": {"Bands": "Bands"},
    "_data.images": {"Part": "Part"},
    "_data.stack": {"Notes": "ImageMetadata", "Stack": "ImageStack"},
}
_FUNCTIONS = {
    "_data.filetypes.arrays": {"_load_member": "load_member"},
    "_models.layered": {"_responses": "as_responses"},
}
_FIELDS = {"colours": "colors", "n_grey": "n_gray", "notes": "metadata"}


def _upgrading(current: type) -> type:
    """A class whose instances become those of `current` as they are unpickled."""

    def set_state(instance: Any, state: dict[str, Any]) -> None:
        object.__setattr__(instance, "__class__", current)
        if state.get("colours") == "grey":
            state["colours"] = "gray"
        vars(instance).update({_FIELDS.get(name, name): value for name, value in state.items()})

    return type(current.__name__, (current,), {"__setstate__": set_state})


class _Finder(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        package, _, inner = name.partition(".")
        is_moved = package == "natimg" and inner in _MOVED
        return ModuleSpec(name, self, is_package=True) if is_moved else None

    def exec_module(self, module: ModuleType) -> None:
        inner = module.__name__.removeprefix("natimg.")
        moved = vars(import_module(f"natimg.{_MOVED[inner]}"))
        vars(module).update({name: moved[name] for name in moved if not name.startswith("__")})
        for former, current in _CLASSES.get(inner, {}).items():
            setattr(module, former, _upgrading(moved[current]))
        for former, current in _FUNCTIONS.get(inner, {}).items():
            setattr(module, former, moved[current])


def install() -> None:
    sys.meta_path.append(_Finder())
