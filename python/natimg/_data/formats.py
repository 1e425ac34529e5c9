"""Finding image files in folders, and the reader for each."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from natimg._base.archive import is_archive
from natimg._data import benchmarks, containers, pictures
from natimg._data.containers import Choice
from natimg._data.stack import Cache, Stack

Reader = Callable[[Path, Cache, Choice], list[Stack]]

_READERS: dict[tuple[str, ...], Reader] = {
    pictures.PICTURE_SUFFIXES: lambda path, cache, _: pictures.open_picture(path, cache),
    pictures.TIFF_SUFFIXES: lambda path, cache, _: pictures.open_tiff(path, cache),
    (".iml", ".imc"): lambda path, *_: benchmarks.open_van_hateren(path),
    (".npy",): containers.open_npy,
    (".npz",): containers.open_npz,
    (".mat",): containers.open_mat,
    (".h5", ".hdf5"): containers.open_hdf5,
    (".bin",): lambda path, _, choice: benchmarks.open_records(path, choice.key),
    (".pkl", ".pickle"): lambda path, cache, _: benchmarks.open_batch(path, cache),
}
READERS = {suffix: reader for suffixes, reader in _READERS.items() for suffix in suffixes}
_UNREAD_PICTURES = {".gif", ".webp", ".heic", ".avif", ".exr", ".jp2", ".dng", ".cr2", ".nef"}
_CIFAR_BATCH = re.compile(r"data_batch_\d+|test_batch|train|test")
_CIFAR_LABELS = ("batches.meta.mat", "meta.mat")
_REPORT_FILES = ("report.html", "summary.json")


def format_of(path: Path) -> str:
    return ".pkl" if _CIFAR_BATCH.fullmatch(path.name) else path.suffix.lower()


def is_image_file(path: Path) -> bool:
    return format_of(path) in READERS and not (path.suffix == ".npz" and is_archive(path))


def open_file(path: Path, cache: Cache, choice: Choice) -> list[Stack]:
    if format_of(path) not in READERS:
        raise ValueError(f"its extension is not one of {' '.join(READERS)}")
    return READERS[format_of(path)](path, cache, choice)


def find_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """The image files under `folder`, in a fixed order, and the pictures that have no reader.

    Models and reports that were saved among the images are passed over.
    """
    files = [path for path in _walk(folder, set()) if path.name not in _CIFAR_LABELS]
    return (
        [path for path in files if is_image_file(path)],
        [path for path in files if format_of(path) in _UNREAD_PICTURES],
    )


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    if folder.resolve() in seen:  # a link that leads back
        return
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir(), key=lambda p: os.fsencode(p.name)):
        if path.name.startswith(".") or path.name in ("__MACOSX", "@eaDir"):
            continue
        if not path.is_dir():
            yield path
        elif not all((path / name).exists() for name in _REPORT_FILES):
            yield from _walk(path, seen)
