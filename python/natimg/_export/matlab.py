"""A model's weights as a MATLAB file. docs/reference/saved-format.md lists the names."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import savemat, whosmat
from scipy.io.matlab import MatReadError

import natcore
from natimg._data.geometry import Geometry
from natimg._serialization.fields import Saved
from natimg._utils.types import Array
from natimg.layers._stacks import layer_keys
from natimg.layers._window import Window

_OVER_PIXELS = ("whitening", "mean", "filters", "features")  # along their last axis
_LEFT_OUT = ("history_", "feature_names_in_", "patch_shape_")


def matlab_bytes(model: Saved, patch: Geometry | None, derived: dict[str, Any]) -> bytes:
    """`derived` has further arrays and scalars, by name."""
    variables = _variables(model) | derived
    if patch is not None:
        numbers = np.arange(patch.size).reshape(patch.full_shape)
        by_columns = np.moveaxis(numbers, 0, -1).ravel(order="F")
        for name in _OVER_PIXELS:
            if name in variables:
                variables[name] = variables[name][..., by_columns]
        variables["patch_size"] = np.array([*patch.sides, patch.channels, patch.frames])
    content = io.BytesIO()
    as_doubles = {name: _as_double(value) for name, value in variables.items()}
    savemat(content, as_doubles, do_compression=True, oned_as="column")
    return content.getvalue()


def holds_other_variables(path: Path) -> bool:
    """Whether a file is there that is no earlier export."""
    if not path.exists() or not path.stat().st_size:
        return False
    try:
        return not {"kind", "n_features_in"} <= {name for name, *_ in whosmat(path)}
    except (MatReadError, NotImplementedError, ValueError):
        return True


def _as_double(value: Any) -> Any:
    return value if isinstance(value, str) else np.asarray(value, np.float64)


def _variables(model: Saved) -> dict[str, Any]:
    variables: dict[str, Any] = {}
    for name, value in model.fitted.items():
        if isinstance(value, Saved):
            variables = _variables(value) | variables
        elif isinstance(value, natcore.Stack):
            prefix = name.removesuffix("stack_")
            variables |= {prefix + key: own for key, own in _of_stack(value).items()}
        elif name not in _LEFT_OUT and isinstance(
            value, np.ndarray | np.number | int | float | str
        ):
            variables[name.removesuffix("_")] = value
    return variables | {"kind": model.kind}


def _of_stack(stack: natcore.Stack) -> dict[str, Any]:
    variables: dict[str, Any] = {"constant": stack.constant}
    names = layer_keys(stack)
    for name, layer, below in zip(names, stack.layers, [None, *stack.layers]):
        members = {"kind": layer.kind, **layer.parameters, **layer.fixed, **layer.settings}
        if layer.term is not None:
            members |= {"phi": layer.term.phi, "knot_spacing": layer.term.knot_spacing}
            members["first_knot"] = layer.term.first_knot
        if below is not None and below.kind == Window.kind and "weights" in layer.learned:
            members |= _as_convolution(layer.learned["weights"], int(below.settings["side"]))
        variables |= {f"{name}_{key}": own for key, own in members.items() if own is not None}
    return variables | {"layers": " ".join(names)}


def _as_convolution(weights: Array, side: int) -> dict[str, Array]:
    """The weights as (rows, columns, inputs, units), and apart from them the biases."""
    filters = weights[:, :-1].reshape(len(weights), side, side, -1)
    return {"weights": np.moveaxis(filters, 0, -1), "bias": weights[:, -1]}
