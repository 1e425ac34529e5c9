"""Reading a model's file, by the table of its own version."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from natimg._data.geometry import Geometry
from natimg._serialization.fields import (
    CHANNELS,
    COMMON_VALUES,
    FEATURE_NAMES,
    FRAMES,
    LATER_SETTINGS,
    SHRINK_TO,
    VERSIONS,
    Fields,
    Saved,
)
from natimg._utils.archive import read_archive
from natimg._utils.types import Array, PathLike
from natimg.layers._stored import stack_from_arrays


@contextmanager
def blaming(path: object) -> Iterator[None]:
    """Report whatever goes wrong with a file's contents as damage to that file."""
    try:
        yield
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {type(error).__name__}: {error}") from error


def read_model(path: PathLike | BinaryIO) -> Saved:
    version, header, arrays = read_archive(path, "model")
    if header.get("kind") == "checkpoint":
        raise ValueError(f"{path} is a checkpoint, not a model: resume the fit to finish it")
    with blaming(path):
        numbers = (array for array in arrays.values() if array.dtype.kind != "U")
        if not all(np.isfinite(array).all() for array in numbers):
            raise ValueError("it holds NaN or infinite values")
        return _model(VERSIONS[version], header, arrays)


def _under(name: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    prefix = f"{name}/"
    return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}


def _settings(header: dict[str, Any]) -> dict[str, Any]:
    given = {name: _setting(value) for name, value in header["settings"].items()}
    return LATER_SETTINGS.get(header["kind"], {}) | given


def _setting(value: Any) -> Any:
    if isinstance(value, dict):
        return Saved(value["kind"], _settings(value), {})
    return tuple(map(_setting, value)) if isinstance(value, list) else value


def _model(table: dict[str, Fields], header: dict[str, Any], arrays: Mapping[str, Array]) -> Saved:
    fields, values = table[header["kind"]], header["fitted"]
    frames, channels = values.pop(FRAMES, 1), values.pop(CHANNELS, 1)
    fitted = {name: values[name] for name in (*COMMON_VALUES, *fields.values)}
    for name in fields.arrays:
        fitted[name] = arrays[name]
    for name in fields.optional_arrays:
        fitted[name] = arrays[name] if name in header["arrays"] else values[name]
    for name in fields.models:
        fitted[name] = _model(table, values[name], _under(name, arrays))
    for name in fields.stacks:
        fitted[name] = stack_from_arrays(_under(name, arrays))
    for name in fields.optional_stacks:
        fitted[name] = None if name in values else stack_from_arrays(_under(name, arrays))
    if fitted["patch_shape_"] is not None:
        rows, columns = fitted["patch_shape_"]
        patch = Geometry(frames=frames, rows=rows, columns=columns, channels=channels)
        if patch.size != fitted["n_features_in_"]:
            raise ValueError(f"{patch} are not {fitted['n_features_in_']} inputs")
        fitted["patch_shape_"] = patch.shape
    if SHRINK_TO in values:
        fitted[SHRINK_TO] = values[SHRINK_TO]
    if FEATURE_NAMES in values:
        fitted[FEATURE_NAMES] = np.array(values[FEATURE_NAMES], dtype=object)
    return Saved(header["kind"], _settings(header), _users_own(header, arrays) | fitted)


def _users_own(header: dict[str, Any], arrays: Mapping[str, Array]) -> dict[str, Any]:
    """The first release also saved any attribute that a user had added, if it ended in "_"."""
    members = {**header["fitted"], **{name: arrays[name] for name in header["arrays"]}}
    for name in members:
        if name.startswith("_") or not name.endswith("_"):
            raise KeyError(name)
    return members
