"""Finding the image files in a folder."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from natimg._io.readers import READERS, UNREAD, format_of, is_image_file, is_video
from natimg._utils.report_folder import own_files

_LABELS = ("batches.meta.mat", "meta.mat", "train_y.bin", "test_y.bin")  # CIFAR's and STL-10's
_NOT_IMAGES = ("__MACOSX", "@eaDir", *_LABELS)
_MOST_DIGITS = 255


def files_in(folder: Path) -> list[Path]:
    """To any depth and in natural order, without hidden files and the figures of reports."""
    above = folder.resolve().parent
    return list(_walk(folder, set(), {above / name for name in own_files(above)}))


def find_images(folder: Path, with_videos: bool) -> list[Path]:
    files = files_in(folder)
    readable = [path for path in files if is_image_file(path)]
    unread = [path for path in files if format_of(path) in UNREAD]
    if not readable:
        found = f", only {_describe(unread)}" if unread else f" ({' '.join(READERS)})"
        raise ValueError(f"the folder {folder} has no image files{found}")
    if unread:
        warnings.warn(f"left out {_describe(unread)}", stacklevel=5)
    # A few films would swamp the photographs that they lie among.
    videos = [path for path in readable if is_video(path)]
    if with_videos or len(videos) in (0, len(readable)):
        return readable
    advice = "name them, or pass video=True or --frames"
    warnings.warn(f"left out {len(videos)} video(s), such as {videos[0]}: {advice}", stacklevel=5)
    return [path for path in readable if not is_video(path)]


def is_passed_over(name: str) -> bool:
    return name.startswith(".") or name in _NOT_IMAGES


def _walk(folder: Path, seen: set[Path], ours: set[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in seen:  # a link that leads back
        return
    seen.add(real)
    ours = ours | {real / name for name in own_files(folder)}
    for path in sorted(folder.iterdir(), key=_natural):
        if is_passed_over(path.name) or real / path.name in ours:
            continue
        if path.is_dir():
            yield from _walk(path, seen, ours)
        else:
            yield path


def _natural(path: Path) -> tuple[bytes, bytes]:
    """A key that puts frame2 before frame10, whatever the locale."""
    name = os.fsencode(path.name)
    return re.sub(rb"\d+", lambda number: number[0].zfill(_MOST_DIGITS), name), name


def _describe(paths: list[Path]) -> str:
    """How many pictures there are of each format, and what to do about them."""
    counts = sorted(Counter(map(format_of, paths)).items())
    advice = "; ".join(f"{count} {suffix}: {UNREAD[suffix]}" for suffix, count in counts)
    return f"{len(paths)} picture(s) that natimg does not read, such as {paths[0]} ({advice})"
