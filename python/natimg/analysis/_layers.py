"""Choosing a layer of a model, and finding its parts in the model's stack."""

from typing import NamedTuple

from natimg._base.types import Array
from natimg._data.geometry import Geometry
from natimg._layers.gain import gain_of
from natimg._layers.stacks import layer_of, resolve_layer
from natimg._models.layered import LayeredModel, check_layered

# A number from 1, or the name of an output, such as "y2" or "drive3".
Layer = int | str
Shape = tuple[int, ...]
POOL = "pool"  # y2 before its logarithm, which the stack does not give by itself
FIRST_UPPER = 3  # layers from here up have gain control, filters and a rectifier


def depth_of(model: LayeredModel) -> int:
    """It refuses anything but a fitted model with layers."""
    check_layered(model)
    model._check_fitted()
    return model._depth


def patch_of(model: LayeredModel) -> Geometry:
    depth_of(model)
    return model._patch


def upper_layers(model: LayeredModel) -> range:
    return range(FIRST_UPPER, depth_of(model) + 1)


def pooling_weights(model: LayeredModel) -> Array:
    depth_of(model)
    return model._weights(2)


def thresholds_of(model: LayeredModel) -> dict[int, Array]:
    """By number, for the layers that have them."""
    found = {number: model._thresholds(number) for number in range(2, depth_of(model) + 1)}
    return {number: levels for number, levels in found.items() if levels is not None}


def learns_gain(model: LayeredModel) -> bool:
    """Whether its responses grow with contrast and saturate."""
    return model._preprocessing.domain == "own sphere"


def output_name(model: LayeredModel, layer: Layer | None, *, rectified: bool = True) -> str:
    """None is the top layer. Unless `rectified`, an upper layer's number means its drive."""
    depth_of(model)
    name = resolve_layer(layer, (*model._energy().names, POOL))
    if rectified or isinstance(layer, str) or layer_of(name) < FIRST_UPPER:
        return name
    return f"drive{layer_of(name)}"


def layer_number(model: LayeredModel, layer: Layer | None, lowest: int = 1) -> int:
    """For analyses of a layer as a whole, to which "y3" and 3 are the same."""
    depth = depth_of(model)
    if depth < lowest:
        raise ValueError(
            f"this needs a ThreeLayerModel, or a DeepModel with a layer {lowest}; "
            f"this model has {depth} layers"
        )
    names = [f"y{number}" for number in range(lowest, depth + 1)]
    return layer_of(resolve_layer(layer, names))


class UpperFilters(NamedTuple):
    """An upper layer's filters are ``weights @ whitening``, on the outputs of the layer below."""

    name: str  # of their output
    weights: Array
    whitening: Array


def upper_filters(model: LayeredModel, number: int) -> UpperFilters:
    energy = model._energy()
    position = energy.position(f"z{number - 1}")
    gain, filters = energy.layers[position : position + 2]
    return UpperFilters(filters.name, filters.learned["weights"], gain_of(gain).projection)
