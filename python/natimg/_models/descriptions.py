"""Layers and objectives in the saved form, which holds no code."""

from dataclasses import dataclass, fields
from inspect import isabstract
from typing import Any, NoReturn

import numpy as np

import natcore
from natimg import layers, objectives
from natimg._data.image_set import checksum
from natimg._serialization.fields import Saved
from natimg._train.batches import Batch
from natimg._utils.types import Array
from natimg.layers._layer import Layer, function_name
from natimg.objectives import Objective


@dataclass(frozen=True)
class UnsavedFunction:
    """A term that was a Python function. A fitted model has its spline in place of this."""

    name: str

    def __call__(self, outputs: Array) -> NoReturn:
        raise ValueError(f"the function {self.name} was not saved: set the layers again")


@dataclass(frozen=True)
class UnsavedObjective(Objective):
    """An objective of the user's own."""

    name: str

    def refuse(self) -> NoReturn:
        raise ValueError(
            f"the objective {self.name} was not saved with the model, which holds no code: "
            "give it again with set_params(objective=...)"
        )

    def loss(self, stack: natcore.Stack, batch: Batch) -> NoReturn:
        self.refuse()


def _is_description(kind: type) -> bool:
    return issubclass(kind, Layer | Objective) and not isabstract(kind)


_PUBLIC = [getattr(module, name) for module in (layers, objectives) for name in module.__all__]
CLASSES: dict[str, type] = {
    each.__name__: each
    for each in (*filter(_is_description, _PUBLIC), UnsavedFunction, UnsavedObjective)
}


def saved_description(description: Any) -> Saved:
    """Of a layer, an objective, or a term's function."""
    kind = type(description)
    if CLASSES.get(kind.__name__) is kind:
        values = {each.name: getattr(description, each.name) for each in fields(description)}
        settings = {
            name: saved_description(own) if callable(own) else own for name, own in values.items()
        }
        return Saved(kind.__name__, settings, {})
    if isinstance(description, Objective):
        return saved_description(UnsavedObjective(kind.__name__))
    if isinstance(description, Layer):
        raise ValueError(f"{description} is not one of natimg's layers, and cannot be saved")
    return saved_description(UnsavedFunction(function_name(description)))


def is_users_own(objective: Objective | None) -> bool:
    return objective is not None and type(objective) not in CLASSES.values()


def summary_of(objective: Objective) -> str:
    """Its class and plain settings, which are the same in every process."""
    own = getattr(objective, "__dict__", {})
    shown = {name: _shown(value) for name, value in own.items() if not name.startswith("_")}
    settings = [f"{name}={text}" for name, text in shown.items() if text]
    return f"{type(objective).__name__}({', '.join(settings)})"


def _shown(value: object) -> str:
    """Nothing for an object whose text could hold its address."""
    if isinstance(value, np.ndarray | np.generic):
        return f"<checksum {checksum(np.atleast_1d(value)):08x}>"
    if isinstance(value, dict):
        return _shown(list(value.items()))
    if isinstance(value, list | tuple):
        return f"({', '.join(map(_shown, value))})"
    return repr(value) if isinstance(value, bool | int | float | str | None) else ""
