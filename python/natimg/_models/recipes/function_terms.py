"""Keeping each term that is a Python function tabulated over the range of its layer's outputs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import natcore
from natimg._utils.types import Array
from natimg.layers._layer import Layer
from natimg.layers._splines import GOOD_ERROR, WORST_ERROR, spline_error, tabulated
from natimg.layers._stacks import layer_named, with_layer

_RARE = 1e-3  # a share of outputs that is too small to have had a say in training


@dataclass(frozen=True)
class FunctionTerms:
    layers: Sequence[Layer]
    probe: Array  # preprocessed samples

    def are_in(self, stack: natcore.Stack) -> bool:
        return any(callable(layer.term) for layer in self.layers[: len(stack.layers)])

    def tabulated(self, layer: Layer, outputs: Array) -> natcore.Term:
        return _naming(layer, tabulated, layer.term, outputs)

    def updated(self, stack: natcore.Stack) -> natcore.Stack:
        """With a new spline wherever the present one is not good enough."""
        before = natcore.log_density(stack, self.probe)
        for layer, fitted, outputs in self._each(stack):
            if _naming(layer, spline_error, fitted.term, layer.term, outputs) > GOOD_ERROR:
                stack = with_layer(stack, replace(fitted, term=self.tabulated(layer, outputs)))
        # Each spline differs from its function by a constant of its own.
        shift = np.median(natcore.log_density(stack, self.probe) - before)
        return replace(stack, constant=stack.constant - float(shift))

    def outgrown(self, stack: natcore.Stack) -> str | None:
        """A layer whose usual outputs lie where its spline no longer follows its function."""
        for layer, fitted, outputs in self._each(stack):
            usual = np.quantile(outputs, [_RARE, 1 - _RARE])
            if _naming(layer, spline_error, fitted.term, layer.term, usual) > WORST_ERROR:
                return repr(layer)
        return None

    def _each(self, stack: natcore.Stack) -> Iterator[tuple[Layer, natcore.Layer, Array]]:
        for layer in self.layers[: len(stack.layers)]:
            if callable(layer.term) and layer.name:
                outputs = natcore.forward(stack, self.probe, layer.name)
                yield layer, layer_named(stack, layer.name), outputs.reshape(-1, outputs.shape[-1])


def _naming(layer: Layer, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the term of {layer} cannot be used: {error}") from error
