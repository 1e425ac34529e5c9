"""Writing files so that a failure leaves what was there."""

import glob
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from natimg._base.types import PathLike


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete and on the disk."""
    target = Path(path).resolve()
    check_writable(path)
    partial = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("x+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)


def remove_with_partials(path: Path) -> None:
    """Remove a file, and any that were being written in its place when a process was killed."""
    for leftover in [path, *path.parent.glob(f".{glob.escape(path.name[:100])}.*.partial")]:
        leftover.unlink(missing_ok=True)


def check_writable(path: PathLike) -> None:
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it exists, and is not a file")
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise type(error)(f"cannot write {path}: {error.strerror} ({target.parent})") from error
