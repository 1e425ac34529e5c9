"""Checking, before any work, that a command's outputs will harm none of its inputs."""

import os
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from natimg._io.folders import files_in
from natimg._io.readers import is_image_file
from natimg._utils.files import check_writable

# Every argument of any command that names a file. A new one goes in one of these.
_INPUTS = ("model", "models", "data", "image", "mask", "prior", "kernel", "sigma")
_OUTPUTS = ("out", "places", "sources", "spread")


def check_outputs(arguments: Namespace) -> None:
    outputs, inputs = _paths(arguments, _OUTPUTS), _paths(arguments, _INPUTS)
    if len({os.path.realpath(path) for path in outputs}) < len(outputs):
        raise ValueError("each output needs a file of its own")
    folders = [path for path in inputs if path.is_dir()]
    if any(path.exists() for path in outputs):
        found = [file for folder in folders for file in files_in(folder) if is_image_file(file)]
        check_spared(arguments, [*inputs, *found])
    for path in outputs:
        check_writable(path)
        if is_image_file(path) and path.suffix != ".npz":  # models are known, and passed over
            _check_outside(path, folders)


def check_new_folder(arguments: Namespace) -> None:
    """For an --out that will hold many files, which could not be told from the user's own."""
    out = arguments.out
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise FileExistsError(f"{out} exists: name a folder that is new or empty")
    check_writable(out / "sources.csv" if out.exists() else out)
    _check_outside(out, _paths(arguments, _INPUTS))


def _check_outside(out: Path, folders: Iterable[Path]) -> None:
    for folder in folders:
        if folder.resolve() in out.resolve().parents:
            raise ValueError(
                f"{out} is inside {folder}, where later runs would take it for images: "
                "write it outside that folder"
            )


def check_spared(arguments: Namespace, inputs: Iterable[Path]) -> None:
    """Refuse an output that is one of these files, under any name."""
    existing = [path for path in _paths(arguments, _OUTPUTS) if path.exists()]
    for given in inputs:
        for path in existing:
            if given.exists() and path.samefile(given):
                raise ValueError(
                    f"{path} is an input, and would be overwritten: choose another name"
                )


def _paths(arguments: Namespace, names: Iterable[str]) -> list[Path]:
    values = [getattr(arguments, name, None) for name in names]
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return [item for item in items if isinstance(item, Path)]
