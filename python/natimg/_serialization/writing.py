"""Writing a model's file, in the newest version."""

import io
from typing import Any, BinaryIO

import numpy as np

from natimg._data.geometry import Geometry
from natimg._serialization.fields import (
    CHANNELS,
    COMMON_VALUES,
    FEATURE_NAMES,
    FRAMES,
    NEWEST,
    SHRINK_TO,
    VERSIONS,
    Saved,
)
from natimg._utils.archive import write_archive
from natimg._utils.files import replacing
from natimg._utils.types import Array, PathLike
from natimg.layers._stored import stack_to_arrays


def write_model(path: PathLike, model: Saved) -> None:
    with replacing(path) as file:
        _write(file, model, compress=True)


def model_bytes(model: Saved) -> bytes:
    file = io.BytesIO()
    _write(file, model, compress=False)
    return file.getvalue()


def _write(file: BinaryIO, model: Saved, compress: bool) -> None:
    header, arrays = _members(model)
    for name, array in arrays.items():
        if array.dtype.kind != "U" and not np.isfinite(array).all():
            raise ValueError(f"{name} holds NaN or infinite values, and could not be loaded")
    write_archive(file, header, dict(sorted(arrays.items())), max(VERSIONS), compress=compress)


def _about_samples(model: Saved) -> dict[str, Any]:
    values = {SHRINK_TO: model.fitted[SHRINK_TO]} if model.fitted.get(SHRINK_TO) else {}
    shape = model.fitted.get("patch_shape_")
    if shape is not None and (patch := Geometry.of(shape)) != patch.gray_still:
        values |= {"patch_shape_": patch.sides, FRAMES: patch.frames, CHANNELS: patch.channels}
    return values


def _description(value: Any) -> Any:
    if isinstance(value, Saved):
        settings = {name: _description(own) for name, own in value.settings.items()}
        return {"kind": value.kind, "settings": settings}
    return list(map(_description, value)) if isinstance(value, list) else value


def _members(model: Saved) -> tuple[dict[str, Any], dict[str, Array]]:
    fields, fitted = NEWEST[model.kind], model.fitted
    values = {name: fitted[name] for name in (*COMMON_VALUES, *fields.values)}
    values |= _about_samples(model)
    arrays = {name: np.asarray(fitted[name]) for name in fields.arrays}
    for name in fields.optional_arrays:
        if fitted[name] is None:
            values[name] = None
        else:
            arrays[name] = np.asarray(fitted[name])
    if FEATURE_NAMES in fitted:
        values[FEATURE_NAMES] = list(fitted[FEATURE_NAMES])
    own_arrays = sorted(arrays)
    for name in fields.models:
        values[name], inner = _members(fitted[name])
        arrays |= {f"{name}/{key}": array for key, array in inner.items()}
    for name in (*fields.stacks, *fields.optional_stacks):
        if fitted[name] is None:
            values[name] = None
            continue
        arrays |= {f"{name}/{key}": array for key, array in stack_to_arrays(fitted[name]).items()}
    header = {**_description(model), "fitted": dict(sorted(values.items())), "arrays": own_arrays}
    return header, arrays
