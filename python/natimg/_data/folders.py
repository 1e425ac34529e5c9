"""Finding the image files in a folder."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from natimg._base.report_folder import own_files
from natimg._data.filetypes.table import UNREAD, format_of, is_image_file

_LABELS = ("batches.meta.mat", "meta.mat", "train_y.bin", "test_y.bin")  # CIFAR's and STL-10's
_NOT_IMAGES = ("__MACOSX", "@eaDir", *_LABELS)
_MOST_DIGITS = 255


def find_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """The image files under `folder`, in natural order, and the pictures that have no reader.

    Models, and the figures of natimg's reports, are passed over.
    """
    above = folder.resolve().parent
    files = list(_walk(folder, set(), {above / name for name in own_files(above)}))
    readable = [path for path in files if is_image_file(path)]
    return readable, [path for path in files if format_of(path) in UNREAD]


def _walk(folder: Path, seen: set[Path], ours: set[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in seen:  # a link that leads back
        return
    seen.add(real)
    ours = ours | {real / name for name in own_files(folder)}
    for path in sorted(folder.iterdir(), key=_natural):
        if path.name.startswith(".") or path.name in _NOT_IMAGES or real / path.name in ours:
            continue
        if path.is_dir():
            yield from _walk(path, seen, ours)
        else:
            yield path


def _natural(path: Path) -> tuple[bytes, bytes]:
    """A key that puts frame2 before frame10, whatever the locale."""
    name = os.fsencode(path.name)
    return re.sub(rb"\d+", lambda number: number[0].zfill(_MOST_DIGITS), name), name


def describe_unread(paths: list[Path]) -> str:
    """How many pictures there are of each format, and what to do about them."""
    counts = sorted(Counter(map(format_of, paths)).items())
    advice = "; ".join(f"{count} {suffix}: {UNREAD[suffix]}" for suffix, count in counts)
    return f"{len(paths)} picture(s) that natimg does not read, such as {paths[0]} ({advice})"
