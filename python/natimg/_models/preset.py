"""What the built-in models share: settings that stand for a list of layers and an objective."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NoReturn, overload

import numpy as np

import natcore
from natimg._data.rows import Rows
from natimg._models.energy_model import EnergyModel
from natimg._utils.limits import MAX_UNITS, check_count
from natimg._utils.types import Array
from natimg.layers._layer import Layer
from natimg.layers._numbering import layer_numbers
from natimg.layers._stacks import layer_named, with_layer
from natimg.objectives import Objective

# Files before version 4 do not hold a prior's contrast. This is that of photographs from 0 to 1.
_FORMER_SCALING = {"contrast_": 0.1, "noise_deviation_": 1.0}


class Preset(EnergyModel):
    """Its users see the layers that the papers count, and the gain control between them."""

    @abstractmethod
    def _given_layers(self) -> Sequence[Layer]: ...

    @abstractmethod
    def _given_objective(self) -> Objective: ...

    def _check_composition(self, rows: Rows) -> None:
        """Its own settings say more plainly what is wrong."""

    def _check_enough_filters(self, n_filters: int) -> None:
        """On all of space, the density would be level along any direction that no filter sees."""
        if n_filters < self.n_components_ and self._domain == "space":
            raise ValueError(
                f"without gain control, {n_filters} filters cannot make a density on "
                f"{self.n_components_} dimensions: raise n_filters or lower n_components"
            )

    def _is_in_responses(self, name: str) -> bool:
        return name.startswith(("y", "z"))

    def _frozen_names(self) -> set[str]:
        """Freezing "y3" also freezes the filters that it rectifies."""
        layers, chosen = self._stack_layers(), super()._frozen_names()
        numbered = list(zip(layers, layer_numbers(layers)))
        whole = {number for _, number in numbered if f"y{number}" in chosen}
        return chosen | {str(layer.name) for layer, number in numbered if number in whole}


class PriorPreset(Preset):
    """A convolutional model of noisy images, which is fitted to square crops."""

    filter_size: int
    learn_nonlinearity = None

    def _check_composition(self, rows: Rows) -> None:
        crop = rows.geometry
        if crop is None or not crop.rows == crop.columns >= 2 * self.filter_size:
            raise ValueError(
                f"the prior needs square crops at least {2 * self.filter_size} pixels wide, "
                f"got shape {rows.sample_shape}"
            )

    def _n_channels(self, train: Rows) -> int:
        return 1

    def refit_nonlinearity(self, X: Any, **options: Any) -> NoReturn:
        """A prior has learned its nonlinearities already, so this raises ValueError.

        Parameters
        ----------
        X, **options : ignored
        """
        raise ValueError("a prior learns its nonlinearities in fit")

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(_FORMER_SCALING | state)


def check_layer_sizes(
    sizes: Any, fewest: int, most: int, *, smallest: int = 1, largest: int = MAX_UNITS
) -> None:
    """For a preset whose `layers` lists from `fewest` to `most` numbers of units."""
    is_list = np.iterable(sizes) and isinstance(sizes, list | tuple | range | np.ndarray)
    if not is_list or not fewest <= len(sizes) <= most:
        raise ValueError(
            f"layers must list from {fewest} to {most} sizes, such as (64, 32), got {sizes!r}"
        )
    for number, size in enumerate(sizes, start=1):
        check_count(f"the size of layer {number} in layers", size, largest, low=smallest)


class Weights:
    """An attribute that is the weights of one layer of `stack_`."""

    def __init__(self, layer_name: str) -> None:
        self._layer_name = layer_name

    @overload
    def __get__(self, model: None, owner: Any = None) -> "Weights": ...
    @overload
    def __get__(self, model: EnergyModel, owner: Any = None) -> Array: ...
    def __get__(self, model: EnergyModel | None, owner: Any = None) -> "Weights | Array":
        if model is None:
            return self
        return layer_named(model.stack_, self._layer_name).learned["weights"]

    def __set__(self, model: EnergyModel, weights: Array) -> None:
        model.stack_ = with_array(model.stack_, self._layer_name, "weights", weights)


class Stored:
    """An attribute that reads the array or number of that name in the model's saved form."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: Any, owner: Any = None) -> Any:
        return self if model is None else model._papers_arrays()[self._name]

    def __set__(self, model: Any, value: Any) -> None:
        raise AttributeError(f"{self._name} cannot be set: change the model's stack_")


def with_array(stack: natcore.Stack, layer_name: str, key: str, array: Array) -> natcore.Stack:
    layer = layer_named(stack, layer_name)
    if np.shape(array) != layer.parameters[key].shape:
        raise ValueError(
            f"{layer_name}'s {key} have shape {layer.parameters[key].shape}, got {np.shape(array)}"
        )
    return with_layer(stack, layer.with_parameters(**{key: np.asarray(array, stack.dtype)}))
