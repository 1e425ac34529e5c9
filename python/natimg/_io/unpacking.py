"""Taking the images out of a zip or tar archive."""

import shutil
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO, NamedTuple

from natimg._io.folders import is_passed_over
from natimg._io.read_options import naming
from natimg._io.readers import READERS, UNREAD, format_of
from natimg._utils.limits import check_disk

_ENDINGS = (".zip", ".tar", ".tgz", ".tbz2", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz")


class _Member(NamedTuple):
    name: str
    n_bytes: int
    open: Callable[[], IO[bytes] | None]


def is_packed(path: Path) -> bool:
    return path.name.lower().endswith(_ENDINGS) and path.is_file()


def unpack_images(archive: Path, folder: Path) -> None:
    """Only plain files are ever made, so that no link can lead out of `folder`."""
    with naming(archive):
        for member in _members(archive):
            name = PureWindowsPath(member.name)  # which splits at either slash
            if name.anchor or any(part == ".." or part[1:2] == ":" for part in name.parts):
                raise ValueError(f"its member {member.name!r} lies outside it")
            target = folder.joinpath(*name.parts)
            is_image = format_of(target) in READERS or format_of(target) in UNREAD
            if is_image and not any(map(is_passed_over, name.parts)):
                _copy(member, target)


def _members(archive: Path) -> Iterator[_Member]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for info in (info for info in zipped.infolist() if not info.is_dir()):
                yield _Member(info.filename, info.file_size, partial(zipped.open, info))
    else:
        with tarfile.open(archive) as tarred:
            for entry in (entry for entry in tarred if not entry.isdir()):
                yield _Member(entry.name, entry.size, partial(tarred.extractfile, entry))


def _copy(member: _Member, target: Path) -> None:
    if target.exists():
        raise ValueError(f"it holds {member.name!r} twice")
    target.parent.mkdir(parents=True, exist_ok=True)
    check_disk(target, member.n_bytes)
    try:
        source = member.open()
    except KeyError:  # a link to something that is not in the archive
        source = None
    if source is None:
        raise ValueError(f"its member {member.name!r} is a link or a device, and not an image")
    with source, target.open("xb") as file:
        shutil.copyfileobj(source, file)
