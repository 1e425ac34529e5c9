"""The linear filters of a convolutional stack, as weights on the maps that they read."""

import numpy as np

import natcore
from natimg._utils.types import Array
from natimg.layers._linear import Linear
from natimg.layers._numbering import layer_numbers
from natimg.layers._polarities import Polarities
from natimg.layers._window import Window


def conv_filters(stack: natcore.Stack, number: int) -> Array | None:
    """(filters, side, side, units below) for that layer of units, or None if it has no filters.

    They are the product of all its linear layers, without their biases or any gain control between.
    """
    own = [each for each, its in zip(stack.layers, layer_numbers(stack.layers)) if its == number]
    kinds = [layer.kind for layer in own]
    own = own[: kinds.index(Polarities.kind)] if Polarities.kind in kinds else own
    filters = None
    for below, layer in zip([None, *own], own):
        if layer.kind != Linear.kind:
            continue
        weights = layer.learned["weights"]
        if below is not None and below.kind == Window.kind:
            side = int(below.settings["side"])
            by_place = weights[:, :-1].reshape(len(weights), side, side, -1)
            filters = by_place if filters is None else by_place @ filters[:, 0, 0]
        else:
            filters = (
                weights[:, None, None] if filters is None else np.tensordot(weights, filters, 1)
            )
    return filters


def first_conv_filters(stack: natcore.Stack) -> Array:
    """As (filters, side, side), with any channels last."""
    filters = conv_filters(stack, 1)
    assert filters is not None
    return filters[..., 0] if stack.n_inputs == 1 else filters
