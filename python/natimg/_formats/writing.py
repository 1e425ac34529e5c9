"""Writing a model's file, in the oldest version that can hold it, which most people can read."""

from typing import Any

import numpy as np

from natimg._base.archive import write_archive
from natimg._base.types import Array, PathLike
from natimg._data.geometry import Geometry
from natimg._formats.fields import (
    CHANNELS,
    COMMON_VALUES,
    FEATURE_NAMES,
    FRAMES,
    LATER_SETTINGS,
    NEWEST,
    SAMPLES_VERSION,
    SETTINGS_VERSION,
    SHRINK_TO,
    VERSIONS,
    Saved,
)
from natimg._layers.stored import stack_to_arrays


def write_model(path: PathLike, model: Saved) -> None:
    header, arrays = _members(model)
    for name, array in arrays.items():
        if array.dtype.kind != "U" and not np.isfinite(array).all():
            raise ValueError(f"{name} holds NaN or infinite values, and could not be loaded")
    write_archive(path, header, dict(sorted(arrays.items())), _version(model), compress=True)


def _version(model: Saved) -> int:
    own = min(version for version, table in VERSIONS.items() if model.kind in table)
    if _about_samples(model):
        own = max(own, SAMPLES_VERSION)
    if _needed_settings(model).keys() & LATER_SETTINGS.get(model.kind, {}):
        own = max(own, SETTINGS_VERSION)
    inner = [
        value for value in (model.settings | model.fitted).values() if isinstance(value, Saved)
    ]
    return max([own, *map(_version, inner)])


def _about_samples(model: Saved) -> dict[str, Any]:
    values = {SHRINK_TO: model.fitted[SHRINK_TO]} if model.fitted.get(SHRINK_TO) else {}
    shape = model.fitted.get("patch_shape_")
    if shape is not None and (patch := Geometry.of(shape)) != patch.grey_still:
        values |= {"patch_shape_": patch.sides, FRAMES: patch.frames, CHANNELS: patch.channels}
    return values


def _needed_settings(model: Saved) -> dict[str, Any]:
    implied = LATER_SETTINGS.get(model.kind, {})
    return {
        name: value
        for name, value in model.settings.items()
        if name not in implied or value != implied[name]
    }


def _description(model: Saved) -> dict[str, Any]:
    settings = {
        name: _description(value) if isinstance(value, Saved) else value
        for name, value in _needed_settings(model).items()
    }
    return {"kind": model.kind, "settings": settings}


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
