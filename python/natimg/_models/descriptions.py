"""Layers and objectives in the saved form, which holds no code."""

from dataclasses import dataclass, fields
from typing import Any, NoReturn

import natcore
from natimg._serialization.fields import Saved
from natimg._train.batches import Batch
from natimg._utils.types import Array
from natimg.layers._kinds import KINDS
from natimg.layers._layer import Layer, function_name
from natimg.objectives import BUILT_IN, Objective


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


_SAVABLE: list[type] = [*KINDS.values(), *BUILT_IN, UnsavedFunction, UnsavedObjective]
CLASSES = {each.__name__: each for each in _SAVABLE}


def saved_form(description: Any) -> Saved:
    """Of a layer, an objective, or a term's function."""
    kind = type(description)
    if CLASSES.get(kind.__name__) is kind:
        values = {each.name: getattr(description, each.name) for each in fields(description)}
        settings = {name: saved_form(own) if callable(own) else own for name, own in values.items()}
        return Saved(kind.__name__, settings, {})
    if isinstance(description, Objective):
        return saved_form(UnsavedObjective(kind.__name__))
    if isinstance(description, Layer):
        raise ValueError(f"{description} is not one of natimg's layers, and cannot be saved")
    return saved_form(UnsavedFunction(function_name(description)))


def summary_of(objective: Objective) -> str:
    """Its class and plain settings, which are the same in every process."""
    plain = bool | int | float | str | None
    settings = [
        f"{name}={value!r}"
        for name, value in getattr(objective, "__dict__", {}).items()
        if isinstance(value, plain) and not name.startswith("_")
    ]
    return f"{type(objective).__name__}({', '.join(settings)})"
