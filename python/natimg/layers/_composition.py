"""Lists of layers as users compose them: their names, and whether they fit together."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count, takewhile
from math import prod

import natcore
from natcore._stack import MAX_LAYERS
from natimg._data.geometry import Geometry
from natimg.layers._blur import Blur
from natimg.layers._conv import Conv
from natimg.layers._gain import GainControl
from natimg.layers._layer import Layer, Shape
from natimg.layers._normalize import Normalize
from natimg.layers._preprocessing import Domain
from natimg.layers._whiten import Whiten


def named(layers: Sequence[Layer]) -> list[Layer]:
    """Those without a name get "y1", "y2" and so on, in order."""
    taken = {layer.name for layer in layers}
    free = (name for number in count(1) if (name := f"y{number}") not in taken)
    return [layer if layer.name else replace(layer, name=next(free)) for layer in layers]


def split_input(layers: Sequence[Layer]) -> tuple[GainControl | None, Sequence[Layer]]:
    """Gain control of the samples themselves is the preprocessing, and the rest is the stack."""
    first = layers[0]
    return (first, layers[1:]) if isinstance(first, GainControl) else (None, layers)


def parts_of(layers: Sequence[Layer]) -> list[Layer]:
    """A description for each layer of the stack that they make."""
    return [part for layer in layers for part in layer.parts()]


def domain_of(layers: Sequence[Layer]) -> Domain:
    """Where preprocessed samples lie."""
    if isinstance(layers[0], Conv | Whiten):
        return "images"
    gain, _ = split_input(layers)
    if gain is not None and gain.normalize:
        return "sphere"
    # Normalized outputs saturate, and so could not make a density on all of space.
    return "own sphere" if any(isinstance(layer, Normalize) for layer in layers) else "space"


def is_stagewise(layers: Sequence[Layer]) -> bool:
    """Whether each stage is an energy model of its own windows."""
    return isinstance(layers[0], Whiten)


def check_list(layers: object) -> None:
    """All that can be checked without the samples' size."""
    if not isinstance(layers, list | tuple) or not 0 < len(layers) < MAX_LAYERS:
        raise ValueError(f"layers must be a list of 1 to {MAX_LAYERS - 1} layers, got {layers!r}")
    names = []
    for position, layer in enumerate(layers):
        if not isinstance(layer, Layer):
            raise ValueError(
                f"layers[{position}] must be a layer, such as layers.Linear(10), got {layer!r}"
            )
        if layer.name and layer.name in names:
            raise ValueError(f"layers[{position}] has the name {layer.name!r} of an earlier layer")
        names.append(layer.name)
    if len(parts_of(layers)) >= MAX_LAYERS:
        raise ValueError(
            f"a model has up to {MAX_LAYERS - 1} layers; Conv, Whiten and Blur count as two"
        )
    if isinstance(layers[0], Conv) and layers[0].size < 2:
        raise ValueError(
            f"layers[0], {layers[0]}, would see nothing: it is blind to the mean, so its size "
            "must be 2 or more"
        )
    _check_stages(layers)
    with_terms = [position for position, layer in enumerate(layers) if layer.term is not None]
    if not with_terms:
        raise ValueError("no layer has a term, so there is no log density to learn: add term=")
    for position in range(with_terms[-1] + 1, len(layers)):
        if layers[position].is_learned:
            raise ValueError(
                f"layers[{position}], {layers[position]}, would never learn: it needs a term, or a "
                "layer with a term above it"
            )


def _check_stages(layers: Sequence[Layer]) -> None:
    first = layers[0]
    if isinstance(first, Whiten) and first.bottleneck:
        raise ValueError(f"layers[0], {first}, reads the image, and so can have no bottleneck")
    is_within_a_stage = False
    for position, layer in enumerate(layers):
        if isinstance(layer, Conv if is_stagewise(layers) else Whiten):
            raise ValueError(
                f"layers[{position}], {layer}, does not go with {first}: a model that starts with "
                "Whiten is fitted in stages that each start so, and has no Conv"
            )
        if isinstance(layer, Whiten | Blur):
            is_within_a_stage = isinstance(layer, Whiten)
        if not is_stagewise(layers) or not (layer.is_learned or layer.term):
            continue
        above = takewhile(lambda each: not isinstance(each, Whiten | Blur), layers[position:])
        if not is_within_a_stage or not any(each.term for each in above):
            raise ValueError(
                f"layers[{position}], {layer}, would never learn: a stage is a Whiten, then the "
                "layers that learn, up to one with a term, and only then any Blur"
            )


def check_sizes(layers: Sequence[Layer], sample_shape: Shape, geometry: Geometry | None) -> None:
    """`geometry` is that of the samples, if they are images."""
    shape: Shape = (prod(sample_shape),)
    if domain_of(layers) == "images" and geometry is not None and geometry.frames == 1:
        shape = (*geometry.sides, geometry.channels)
    below = f"the samples have shape {sample_shape}"
    for position, layer in enumerate(layers):
        if position == 0 and isinstance(layer, GainControl):
            layer = replace(layer, remove_dc=layer.removes_dc_of_samples)
        try:
            shape = layer.output_shape(shape)
        except ValueError as need:
            raise ValueError(
                f"layers[{position}], {layers[position]}, {need}, but {below}"
            ) from None
        below = f"layers[{position}], {layers[position]}, gives shape {shape}"


def check_begins_with(layers: Sequence[Layer], stack: natcore.Stack, any_curves: bool) -> None:
    """Refuse named layers that do not describe a fitted stack, with perhaps more on top.

    With `any_curves`, any term may have become a learned spline.
    """
    for position, fitted in enumerate(stack.layers):
        if position == len(layers):
            raise ValueError(
                "the settings describe fewer layers than were fitted: restore them, or fit afresh"
            )
        if not _describes(layers[position], fitted, any_curves):
            term = f" and a {fitted.term.phi!r} term" if fitted.term else ""
            raise ValueError(
                f"the fitted layer {fitted.name!r}, a {fitted.kind} layer with {fitted.n_outputs} "
                f"units{term}, does not match {layers[position]} in the settings: restore them, or "
                "fit afresh"
            )


def _describes(layer: Layer, fitted: natcore.Layer, any_curves: bool) -> bool:
    if (layer.kind, layer.name or "") != (fitted.kind, fitted.name):
        return False
    if not layer.describes(fitted):
        return False
    if layer.term is None or fitted.term is None:
        return layer.term is None and fitted.term is None
    may_be_spline = any_curves or callable(layer.term)
    return fitted.term.phi == layer.term or (fitted.term.phi == "spline" and may_be_spline)
