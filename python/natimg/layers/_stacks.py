"""Finding things in a stack, and making one stack from others."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

import natcore
from natimg._utils.types import Array
from natimg.layers._gain import GainControl, gain_of
from natimg.layers._kinds import KINDS
from natimg.layers._layer import CONSTANT
from natimg.layers._linear import Linear

# The weight of a "log cosh" term. Below zero, filters pair up to cancel each other, and are lost.
_LEAST_SPARSITY = 0.1


def resolve_layer(layer: int | str | None, names: Sequence[str]) -> str:
    """One of `names`, from `layer=`: that name, a number k for "yk", or None for the last."""
    if layer is None:
        return names[-1]
    is_number = isinstance(layer, Integral) and not isinstance(layer, bool)
    name = f"y{layer}" if is_number else layer
    if isinstance(name, str) and name in names:
        return name
    numbers = [own[1:] for own in names if own[0] == "y" and own[1:].isdecimal()]
    by_number = f"a whole number from {numbers[0]} to {numbers[-1]}, or " if numbers else ""
    raise ValueError(
        f"layer must be {by_number}one of {', '.join(map(repr, names))}; got {layer!r}"
    )


def layer_keys(stack: natcore.Stack) -> list[str]:
    """A name for every layer: its own, or else its kind and position."""
    return [layer.name or f"{layer.kind}{position}" for position, layer in enumerate(stack.layers)]


def layer_named(stack: natcore.Stack, name: str) -> natcore.Layer:
    return stack.layers[stack.position(name)]


def weights_of(stack: natcore.Stack, number: int) -> Array:
    """Those of a numbered layer, with a row for each of its units."""
    below = stack.up_to(f"y{number}").layers
    found = [layer.learned["weights"] for layer in below if "weights" in layer.learned]
    return found[-1] if found else np.eye(below[-1].n_outputs, dtype=stack.dtype)


def with_layer(stack: natcore.Stack, layer: natcore.Layer) -> natcore.Stack:
    """With `layer` in place of the one that has its name."""
    layers = list(stack.layers)
    layers[stack.position(layer.name)] = layer
    return replace(stack, layers=layers)


def with_top(stack: natcore.Stack, *layers: natcore.Layer) -> natcore.Stack:
    return replace(stack, layers=[*stack.layers, *layers])


def without_terms(stack: natcore.Stack) -> natcore.Stack:
    return natcore.Stack([replace(layer, term=None) for layer in stack.layers])


def folded_arrays(stack: natcore.Stack) -> list[Any]:
    """Those that `folded` may multiply. Its result shares all the others with the stack."""
    filters = [layer.learned["weights"] for layer in stack.layers if layer.kind == Linear.kind]
    gains = [layer.fixed["projection"] for layer in stack.layers if layer.kind == GainControl.kind]
    return [*filters, *gains]


def folded(stack: natcore.Stack) -> natcore.Stack:
    """The same at less cost: filters that follow a gain are multiplied into its projection."""
    layers = [stack.layers[0]]
    for layer in stack.layers[1:]:
        below = layers[-1]
        if (below.kind, layer.kind) != (GainControl.kind, Linear.kind) or below.term is not None:
            layers.append(layer)
            continue
        weights = layer.learned["weights"]
        projection: Any = below.fixed["projection"]
        product = (weights.astype(np.float64) @ projection).astype(weights.dtype)
        layers[-1] = replace(
            below,
            n_outputs=layer.n_outputs,
            fixed={**below.fixed, "projection": product},
            term=layer.term,
            name=layer.name,
        )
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
        bounds = dict(KINDS[layer.kind].lower_bounds)
        if layer.term is not None and layer.term.phi == "log cosh":
            bounds["coefficients"] = _LEAST_SPARSITY
        for key, array in layer.parameters.items():
            place = slice(start, start + array.size)
            found[f"{layer.name}.{key}"] = Parameter(place, array.shape, bounds.get(key, -np.inf))
            start += array.size
    return {**found, CONSTANT: Parameter(slice(start, start + 1), (1,), -np.inf)}
