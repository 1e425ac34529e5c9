"""Choosing a layer of a model, and finding its parts in the model's stack.

The papers' analyses count layers of units. They work on `numbered(model)`, which has those numbers
as its names whatever the user called the layers.
"""

from copy import copy
from typing import NamedTuple, TypeGuard

from sklearn.utils.validation import check_is_fitted

from natimg._data.geometry import Geometry
from natimg._models.energy_model import EnergyModel, check_energy_model, is_convolutional
from natimg._models.fitted import image_geometry
from natimg._utils.types import Array
from natimg.layers._gain import GainControl, gain_of
from natimg.layers._linear import Linear
from natimg.layers._numbering import (
    depth,
    has_signed_outputs,
    layer_numbers,
    papers_names,
    with_papers_names,
)
from natimg.layers._pool import Pool
from natimg.layers._rectify import Rectify
from natimg.layers._stacks import layer_named, resolve_layer, weights_of

# A number from 1, or the name of an output, such as "y2" or "drive3".
LayerKey = int | str
Shape = tuple[int, ...]
POOL = "pool"  # the first pools before their logarithm, which the stack does not give by itself
THIRD = 3  # the layer that reads the pools, in the paper


def numbered(model: EnergyModel) -> EnergyModel:
    """The same model, with its layers of units named "y1", "y2" and so on."""
    check_model_of_patches(model)
    if model.layer_names_ == ("x", *papers_names(model.stack_.layers)):
        return model
    renamed = copy(model)
    renamed.stack_ = with_papers_names(model.stack_)
    renamed.preprocessing_ = model.preprocessing_.renamed("x")
    return renamed


def check_model_of_patches(model: EnergyModel) -> None:
    check_energy_model(model)
    if is_convolutional(model):
        raise ValueError("this needs a model of patches or vectors, not a convolutional one")


def is_model_of_patches(target: object) -> TypeGuard[EnergyModel]:
    """Or of vectors."""
    return isinstance(target, EnergyModel) and not is_convolutional(target)


def depth_of(model: EnergyModel) -> int:
    return depth(numbered(model).stack_)


def patch_of(model: EnergyModel) -> Geometry:
    check_model_of_patches(model)
    return image_geometry(model)


def layer_weights(model: EnergyModel, number: int) -> Array:
    """With a row for each unit of that layer."""
    return weights_of(numbered(model).stack_, number)


def is_signed(model: EnergyModel, number: int) -> bool:
    return has_signed_outputs(numbered(model).stack_.up_to(f"y{number}"))


def has_pools(model: EnergyModel) -> bool:
    """Whether layer 1 is filters, and layer 2 pools them."""
    stack = numbered(model).stack_
    if depth(stack) < 2 or stack.layers[0].kind != Linear.kind:
        return False
    return stack.layers[stack.position("y1") + 1].kind == Pool.kind


def pooling_weights(model: EnergyModel) -> Array:
    if not has_pools(model):
        raise ValueError("this needs a model that starts with Linear and then Pool")
    return layer_weights(model, 2)


def upper_layers(model: EnergyModel) -> range:
    """The numbers of those above the filters and their pools."""
    return range(THIRD if has_pools(model) else 2, depth_of(model) + 1)


def thresholds_of(model: EnergyModel) -> dict[int, Array]:
    """By number, for the layers that have them."""
    return {int(name[1:]): levels for name, levels in numbered(model).thresholds_.items()}


def learns_gain(model: EnergyModel) -> bool:
    """Whether its responses grow with contrast and saturate."""
    return model.preprocessing_.domain == "own sphere"


class Output(NamedTuple):
    name: str
    before_logarithm: bool = False


def output_of(model: EnergyModel, layer: LayerKey | None, *, rectified: bool = True) -> Output:
    """Unless `rectified`, a rectifier that is not chosen by its name stands for its input."""
    check_is_fitted(model)
    names, layers = model.layer_names_, model.stack_.layers
    pools = [each.name for each in layers if each.kind == Pool.kind]
    before_logarithm = (POOL,) if pools and POOL not in names else ()
    name = resolve_layer(layer, (*before_logarithm, *names))
    if name in before_logarithm:
        return Output(pools[0], before_logarithm=True)
    if rectified or isinstance(layer, str) or name == names[0]:
        return Output(name)
    is_rectifier = layer_named(model.stack_, name).kind == Rectify.kind
    return Output(names[names.index(name) - 1] if is_rectifier else name)


def layer_number(model: EnergyModel, layer: LayerKey | None, lowest: int = 1) -> int:
    """That of the layer of units to which `layer` belongs, which must be `lowest` or more."""
    if depth_of(model) < lowest:
        raise ValueError(
            f"this needs a model with a layer {lowest}, such as a ThreeLayerModel; "
            f"this model has {depth_of(model)} layers"
        )
    numbers = dict(zip(model.stack_.names, layer_numbers(model.stack_.layers)))
    last_of_each = {number: name for name, number in numbers.items() if number >= lowest}
    return numbers[resolve_layer(layer, list(last_of_each.values()))]


class UpperFilters(NamedTuple):
    """An upper layer's filters are ``weights @ whitening``, on the outputs of the layer below."""

    name: str  # of their output, in the numbered model
    weights: Array
    whitening: Array


def has_upper_filters(model: EnergyModel, number: int) -> bool:
    layers = model.stack_.layers
    own = [layer.kind for layer, its in zip(layers, layer_numbers(layers)) if its == number]
    return own[:2] == [GainControl.kind, Linear.kind]


def reads_pools(model: EnergyModel) -> bool:
    """Whether it starts with the three layers of the paper."""
    return has_pools(model) and has_upper_filters(model, THIRD)


def upper_filters(model: EnergyModel, number: int) -> UpperFilters:
    if not has_upper_filters(model, number):
        raise ValueError("this needs a layer that starts with GainControl and then Linear")
    stack = numbered(model).stack_
    position = stack.position(f"z{number - 1}")
    gain, filters = stack.layers[position : position + 2]
    return UpperFilters(filters.name, filters.learned["weights"], gain_of(gain).projection)


def upper_number(model: EnergyModel, layer: LayerKey | None) -> int:
    """For analyses of a layer's weights on the one below. By default it is the lowest such."""
    fitting = [number for number in upper_layers(model) if has_upper_filters(model, number)]
    lowest = min(fitting, default=THIRD)
    number = layer_number(model, layer, lowest)
    return lowest if layer is None else number
