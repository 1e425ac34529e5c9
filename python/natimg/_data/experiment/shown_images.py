"""The images that were shown in an experiment, with their names."""

import os
import re
import warnings
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from natimg._data.experiment.names import IMAGE_LIST, are_file_names, some
from natimg._data.image_set import ImageSet
from natimg._data.loading import load_images
from natimg._io import variables
from natimg._io.folders import find_images
from natimg._io.read_options import Ambiguous, Shape, naming
from natimg._io.readers import is_picture
from natimg._io.unpacking import is_packed, unpack_images

_IMAGES = re.compile(r"(?<![a-z])(im|stim|pic|photo|frame|patch)", re.IGNORECASE)


class ShownImages(NamedTuple):
    images: ImageSet
    names: list[str]  # it is empty if they have none
    source: str  # for the page, so without any folder
    order: str  # in words
    key: str | None = None


def open_shown(
    source: Any, key: str | None, axes: str | None, scratch: Path, others: list[Path]
) -> ShownImages:
    """An archive is unpacked in `scratch`. `others` are files that are known not to be images."""
    if not isinstance(source, str | os.PathLike):
        images = source if isinstance(source, ImageSet) else load_in_color(source, key, axes)
        return ShownImages(images, _names_of_files(images), "Python", "in the order given")
    path = Path(source).expanduser()
    if path.is_dir():
        return _of_folder(path, path.resolve().name, key, axes, others)
    if is_packed(path):
        folder = scratch / path.name
        folder.mkdir()
        try:
            unpack_images(path, folder)
            return _of_folder(folder, path.name, key, axes, others)
        except ValueError as error:
            raise ValueError(str(error).replace(str(folder), str(path))) from error
    if path.suffix.lower() in variables.SUFFIXES and path.is_file():
        return _of_variables(path, key, axes)
    return ShownImages(load_in_color(path, key, axes), [], path.name, "in the order of the file")


def load_in_color(source: Any, key: str | None, axes: str | None) -> ImageSet:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r".* image\(s\) are gray")
        try:
            return load_images(source, color=True, key=key, axes=axes, cache_mb=64)
        except Ambiguous as error:
            message = re.sub(r"(key|axes)= or --\1", r"images_\1= or --images-\1", str(error))
            raise ValueError(message) from None


def _of_folder(
    folder: Path, source: str, key: str | None, axes: str | None, others: list[Path]
) -> ShownImages:
    passed_over = {path.resolve() for path in others}
    files = [file for file in find_images(folder, False) if file.resolve() not in passed_over]
    pictures = [file for file in files if is_picture(file)]
    if pictures and (rest := [file.name for file in files if not is_picture(file)]):
        warnings.warn(f"left out files that are not pictures: {some(rest)}", stacklevel=4)
    images = load_in_color(pictures or files, key, axes)
    order = "in the natural order of their names, in which img2 comes before img10"
    return ShownImages(images, _names_of_files(images), source, order)


def _names_of_files(images: ImageSet) -> list[str]:
    """From the deepest folder that holds them all. Frames of one file are numbered from 1."""
    sources = [images.source(number) for number in range(len(images))]
    files = [file for file, _ in sources if file]
    if len(files) < len(sources):
        return []
    root, counts = os.path.commonpath([file.parent for file in files]), Counter(files)
    return [
        file.relative_to(root).as_posix() + f" #{frame + 1}" * (counts[file] > 1)
        for file, (_, frame) in zip(files, sources)
    ]


def _of_variables(path: Path, key: str | None, axes: str | None) -> ShownImages:
    with naming(path):
        held = variables.open_variables(path)
    stacks = [name for name, shape in held.shapes.items() if len(shape) > 2]
    key = key.lstrip("/") if key else held.likeliest(stacks, _IMAGES)
    images = load_in_color(
        path, key or None, axes or _axes_of_squares(held.shapes.get(key or "", ()))
    )
    lists = {
        tuple(names)
        for name, names in held.lists.items()
        if len(set(names)) == len(names) == len(images)
        and (IMAGE_LIST.fullmatch(name) or are_file_names(names))
    }
    names = list(lists.pop()) if len(lists) == 1 else []
    source = f"{key!r} in {path.name}" if key else path.name
    return ShownImages(images, names, source, "in the order of the array", key)


def _axes_of_squares(shape: Shape) -> str | None:
    """Two equal sides are the height and width; the count of responses will confirm it."""
    if len(shape) != 3 or len(set(shape)) != 2:
        return None
    return "nhw" if shape[1] == shape[2] else "hwn" if shape[0] == shape[1] else None
