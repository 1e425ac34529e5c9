"""Finding things in a stack, and making one stack from others.

The papers number their layers by the outputs that they study: "y1", "y2" and so on. Between two of
those lie several of a stack's layers: gain control ("z2"), filters ("drive3") and a rectifier.
"""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import NamedTuple

import numpy as np

import natcore
from natimg._base.types import Array
from natimg._layers.gain import Gain, gain_of
from natimg._layers.kinds import WITH_WINDOW
from natimg._layers.linear import Linear

CONSTANT = "constant"


def depth(stack: natcore.Stack) -> int:
    """How many numbered layers it has."""
    return sum(name.startswith("y") for name in stack.names)


def output_named(stack: natcore.Stack, layer: int | str | None) -> str:
    """The name of the stack's output that `layer` stands for."""
    return resolve_layer(layer, stack.names)


def resolve_layer(layer: int | str | None, names: Sequence[str]) -> str:
    """One of `names`, given that name, its layer's number, or None for the top."""
    numbers = [layer_of(name) for name in names if name.startswith("y")]
    if layer is None:
        return f"y{numbers[-1]}"
    is_number = isinstance(layer, Integral) and not isinstance(layer, bool)
    name = f"y{layer}" if is_number else layer
    if not isinstance(name, str) or name not in names:
        raise ValueError(
            f"this model has {numbers[-1]} layers, and layer must be a whole number from "
            f"{numbers[0]} to {numbers[-1]}, or one of {', '.join(map(repr, names))}; got {layer!r}"
        )
    return name


def layer_of(name: str) -> int:
    """The number of a layer, from the name of its output: 2 for "y2"."""
    return int(name.removeprefix("y"))


def layer_keys(stack: natcore.Stack) -> list[str]:
    """A name for every layer: its own, or else its kind and position."""
    return [layer.name or f"{layer.kind}{position}" for position, layer in enumerate(stack.layers)]


def layer_named(stack: natcore.Stack, name: str) -> natcore.Layer:
    return stack.layers[stack.position(name)]


def weights_of(stack: natcore.Stack, number: int) -> Array:
    """Those of a numbered layer, with a row for each of its units."""
    below = stack.up_to(f"y{number}").layers
    return [layer.learned["weights"] for layer in below if "weights" in layer.learned][-1]


def with_layer(stack: natcore.Stack, layer: natcore.Layer) -> natcore.Stack:
    """With `layer` in place of the one that has its name."""
    layers = list(stack.layers)
    layers[stack.position(layer.name)] = layer
    return replace(stack, layers=layers)


def with_top(stack: natcore.Stack, *layers: natcore.Layer) -> natcore.Stack:
    return replace(stack, layers=[*stack.layers, *layers])


def without_terms(stack: natcore.Stack) -> natcore.Stack:
    return natcore.Stack([replace(layer, term=None) for layer in stack.layers])


def folded(stack: natcore.Stack) -> natcore.Stack:
    """The same at less cost: filters that follow a gain are multiplied into its projection."""
    layers = [stack.layers[0]]
    for layer in stack.layers[1:]:
        below = layers[-1]
        if (below.kind, layer.kind) != (Gain.name, Linear.name) or below.term is not None:
            layers.append(layer)
            continue
        gain = gain_of(below)
        projection = layer.learned["weights"].astype(np.float64) @ gain.projection
        both = replace(gain, projection=projection.astype(stack.dtype))
        layers[-1] = replace(both.to_layer(layer.name), term=layer.term)
    return replace(stack, layers=layers)


def as_network(stack: natcore.Stack) -> natcore.Network:
    """The forward pass of one of the papers' models, from its folded stack."""
    first, pools, *upper = stack.layers
    third = gain_of(upper[0]) if upper else None
    return natcore.Network(gain_of(first), pools.learned["weights"], third)


class Parameter(NamedTuple):
    """One learned array: its place in a flat vector, and the least that it may hold."""

    place: slice
    shape: tuple[int, ...]
    lower_bound: float

    def within(self, flat: Array) -> Array:
        return flat[self.place].reshape(self.shape)


def parameters_of(stack: natcore.Stack) -> dict[str, Parameter]:
    """By names such as "y2.weights", "y2.coefficients" and "constant"."""
    found, start = {}, 0
    for layer in stack.layers:
        bounds = WITH_WINDOW[layer.kind].lower_bounds
        for key, array in layer.parameters.items():
            place = slice(start, start + array.size)
            found[f"{layer.name}.{key}"] = Parameter(place, array.shape, bounds.get(key, -np.inf))
            start += array.size
    return {**found, CONSTANT: Parameter(slice(start, start + 1), (1,), -np.inf)}
