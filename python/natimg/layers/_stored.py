"""A stack as named arrays, for models and checkpoints, as docs/reference/saved-format.md says."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

import natcore
from natimg._utils.types import Array
from natimg.layers._kinds import KINDS

_OUTLINE = "outline"


def stack_to_arrays(stack: natcore.Stack) -> dict[str, Array]:
    """The layers' arrays, under names such as "3.weights", and all else as JSON text."""
    arrays = {}
    for position, layer in enumerate(stack.layers):
        for key, array in {**layer.parameters, **layer.fixed}.items():
            if array is not None:
                arrays[f"{position}.{key}"] = array
    outline = {"constant": stack.constant, "layers": [_outline(layer) for layer in stack.layers]}
    return {_OUTLINE: np.array(json.dumps(outline, allow_nan=False)), **arrays}


def _outline(layer: natcore.Layer) -> dict[str, Any]:
    term = layer.term
    settings = {key: float(value) for key, value in layer.settings.items()}
    if not settings.get("taper_contrast"):  # a model's own follows from its variances
        settings.pop("taper_contrast", None)
    return {
        "kind": layer.kind,
        "name": layer.name,
        "n_inputs": layer.n_inputs,
        "n_outputs": layer.n_outputs,
        "learned": list(layer.learned),
        "fixed": {key: array is not None for key, array in layer.fixed.items()},
        "settings": settings,
        "term": None if term is None else _outline_of_term(term),
    }


def _outline_of_term(term: natcore.Term) -> dict[str, Any]:
    outline = {"phi": term.phi, "knot_spacing": term.knot_spacing}
    if term.first_knot:
        outline["first_knot"] = float(term.first_knot)
    return outline


def stack_from_arrays(arrays: Mapping[str, Array]) -> natcore.Stack:
    outline = json.loads(str(arrays[_OUTLINE]))
    layers = [_layer(each, arrays, position) for position, each in enumerate(outline["layers"])]
    return natcore.Stack(layers, float(outline["constant"]))


def _layer(outline: dict[str, Any], arrays: Mapping[str, Array], position: int) -> natcore.Layer:
    def array(key: str) -> Array:
        return arrays[f"{position}.{key}"]

    if outline["kind"] not in KINDS:
        raise ValueError(f"this natimg has no {outline['kind']!r} layer")
    term = None
    if outline["term"] is not None:
        phi, spacing = outline["term"]["phi"], outline["term"]["knot_spacing"]
        first_knot = outline["term"].get("first_knot", 0.0)
        term = natcore.Term(phi, array("coefficients"), knot_spacing=spacing, first_knot=first_knot)
    return natcore.Layer(
        outline["kind"],
        outline["n_inputs"],
        outline["n_outputs"],
        learned={key: array(key) for key in outline["learned"]},
        fixed={key: array(key) if has else None for key, has in outline["fixed"].items()},
        settings=outline["settings"],
        term=term,
        name=outline["name"],
    )
