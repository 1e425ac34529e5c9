"""Counting a stack's layers as the papers do.

They count layers of units, with the outputs "y1", "y2" and so on. Between two of those may lie gain
control ("z2"), and the filters ("drive3") that a rectifier follows. In a hierarchy, a whole stage
counts as one layer.
"""

from collections.abc import Sequence
from dataclasses import replace

import natcore
from natimg.layers._blur import Blur
from natimg.layers._compress import Compress
from natimg.layers._gain import GainControl
from natimg.layers._layer import Layer
from natimg.layers._linear import Linear
from natimg.layers._normalize import Normalize
from natimg.layers._polarities import Polarities
from natimg.layers._pool import Pool
from natimg.layers._rectify import Rectify
from natimg.layers._window import Window

Layers = Sequence[Layer] | Sequence[natcore.Layer]
_FILTERING = (Linear.kind, Normalize.kind)


def layer_numbers(layers: Layers) -> list[int]:
    """For each layer, the number of the layer of units that it belongs to."""
    numbers = [1]
    for position in range(len(layers) - 1):
        numbers.append(numbers[-1] + _is_counted(layers, position))
    return numbers


def _is_counted(layers: Layers, position: int) -> bool:
    layer = layers[position]
    if position == len(layers) - 1:
        return True
    above = [each.kind for each in layers[position + 1 :] if each.kind != Window.kind]
    if _leads_on_within_a_stage(layer.kind, above):
        return False
    if layer.term is not None:
        return True
    if layer.kind == above[0] == Linear.kind and layers[position - 1].kind == Window.kind:
        return layers[position + 1].kind == Window.kind  # or else the two are one set of filters
    if layer.kind in _FILTERING:
        return layers[position + 1].kind not in (Normalize.kind, Rectify.kind)
    return layer.kind not in (GainControl.kind, Window.kind)


def _leads_on_within_a_stage(kind: str, above: list[str]) -> bool:
    """A stage is filters, then polarities, then any blur and compression."""
    if kind in _FILTERING:
        return next((each for each in above if each not in _FILTERING), None) == Polarities.kind
    return kind in (Polarities.kind, Blur.kind) and above[0] in (Blur.kind, Compress.kind)


def has_signed_outputs(stack: natcore.Stack) -> bool:
    keep_signs = (Blur.kind, Compress.kind, Normalize.kind, Window.kind)
    kinds = (layer.kind for layer in reversed(stack.layers) if layer.kind not in keep_signs)
    return next(kinds, None) not in (Polarities.kind, Pool.kind, Rectify.kind)


def depth(stack: natcore.Stack) -> int:
    """How many layers of units it has."""
    return layer_numbers(stack.layers)[-1]


def papers_names(layers: Layers) -> list[str]:
    """What the papers would call each layer's output."""
    names: list[str] = []
    for position, number in enumerate(layer_numbers(layers)):
        if _is_counted(layers, position):
            name = f"y{number}"
        elif layers[position].kind == Window.kind:
            name = ""
        elif layers[position].kind == GainControl.kind:
            name = f"z{number - 1}"
        elif layers[position + 1].kind == Rectify.kind:
            name = f"drive{number}"
        else:
            name = f"linear{number}" if layers[position].kind in _FILTERING else ""
        names.append(f"{name}_{position}" if name and name in names else name)
    return names


def with_papers_names(stack: natcore.Stack) -> natcore.Stack:
    """The same arrays, under those names."""
    renamed = zip(stack.layers, papers_names(stack.layers))
    return replace(stack, layers=[replace(layer, name=name) for layer, name in renamed])
