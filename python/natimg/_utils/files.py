"""Writing files so that a failure, or another process, leaves what was there."""

import os
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import TracebackType
from typing import BinaryIO, Self

import filelock

from natimg._utils.signals import exiting_on_sigterm
from natimg._utils.types import PathLike

_LONGEST_NAME = 255  # bytes, on the usual file systems
_PRIVATE = 0o600
_LEASE_SECONDS = 5  # for which a writer must be silent to count as dead


class Outputs:
    """Changes to files that all take effect as the `with` block ends, or that none do."""

    def __init__(self) -> None:
        self._written: list[tuple[Path, Path]] = []  # a partial file, and its target
        self._moved: list[tuple[Path, Path]] = []
        self._temporary: list[Path] = []
        self._new_folders: list[Path] = []
        self._at_the_end = ExitStack()

    def make_folder(self, folder: Path) -> None:
        for path in [*reversed(folder.parents), folder]:
            if not path.is_dir():
                with _naming(path):
                    path.mkdir()
                self._new_folders.append(path)

    @contextmanager
    def open(self, path: PathLike, *, through_links: bool = True) -> Iterator[BinaryIO]:
        """A file that will take the place of `path`, with its owner and permissions."""
        check_writable(path)
        target = _resolved(path) if through_links else Path(path)
        partial = self._temporary_name(target)
        replaces = target.exists()
        with _naming(path):
            # Nobody else may open it before it has the old file's permissions.
            partial.touch(_PRIVATE if replaces else 0o666, exist_ok=False)
            with partial.open("r+b") as file:
                if replaces:
                    _copy_permissions(target, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
        self._written.append((partial, target))

    def move(self, path: Path, destination: Path) -> None:
        self._moved.append((path, destination))

    def remove(self, path: Path) -> None:
        self.move(path, self._temporary_name(path))

    def _temporary_name(self, target: Path) -> Path:
        path = target.with_name(f"{_hidden_stem(target)}.{secrets.token_hex(4)}.partial")
        self._temporary.append(path)
        return path

    def _take_effect(self) -> None:
        """Rename the files. Old ones are only set aside, so that each step can be undone."""
        with ExitStack() as undo:

            def rename(source: Path, destination: Path) -> None:
                undo.callback(_put_back, destination, source)  # first, since a signal may come
                source.replace(destination)

            for source, destination in self._moved:
                with _naming(source):
                    rename(source, destination)
            for partial, target in self._written[:-1]:
                with _naming(target):
                    if target.exists():
                        rename(target, self._temporary_name(target))
                    rename(partial, target)
            # Nothing can fail after the last, so it is replaced in one step, as a lone file is.
            for partial, target in self._written[-1:]:
                with _naming(target):
                    partial.replace(target)
            undo.pop_all()
        self._new_folders.clear()

    def _clean_up(self) -> None:
        for path in self._temporary:
            path.unlink(missing_ok=True)
        for folder in reversed(self._new_folders):
            with suppress(OSError):
                folder.rmdir()

    def __enter__(self) -> Self:
        self._at_the_end.enter_context(exiting_on_sigterm())
        self._at_the_end.callback(self._clean_up)
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        with self._at_the_end:
            if error is None:
                self._take_effect()


def _put_back(moved: Path, source: Path) -> None:
    if not os.path.lexists(source):
        with suppress(FileNotFoundError):
            moved.replace(source)


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete and on the disk."""
    with Outputs() as outputs, outputs.open(path) as file:
        yield file


@contextmanager
def claiming(path: PathLike) -> Iterator[None]:
    """Be the only process that works toward `path`. The claim ends with the process."""
    check_writable(path)
    target = _resolved(path)
    stem = target.with_name(_hidden_stem(target))
    with ExitStack() as held:
        try:
            _hold_lock(stem, held)
        except filelock.Timeout:
            raise FileExistsError(
                f"another process is writing {path}, and separate runs each need a file of their "
                "own. Copies that mpiexec or srun started share a fit only with --mpi (or comm=), "
                "and only if that launcher belongs to mpi4py's MPI library: otherwise MPI sees "
                "each as rank 0 of 1. srun may need --mpi=pmi2 or --mpi=pmix"
            ) from None
        yield


def _hold_lock(stem: Path, held: ExitStack) -> None:
    lock_file = Path(f"{stem}.lock")
    try:
        # The usual fallback is a file that outlives a killed process, and bars other machines.
        held.enter_context(filelock.FileLock(lock_file, timeout=0, fallback_to_soft=False))
    except filelock.Timeout:
        raise
    except OSError:  # many clusters' file systems have no flock
        lease = filelock.SoftFileLease(
            f"{stem}.lease", lease_duration=_LEASE_SECONDS, timeout=1.5 * _LEASE_SECONDS
        )
        held.enter_context(lease)
    held.callback(_remove_if_possible, lock_file)


def _remove_if_possible(path: Path) -> None:
    with suppress(OSError):  # Windows removes no open file
        path.unlink()


def with_ending(path: Path, ending: str) -> Path:
    """`path` with more at the end of its name, which is shortened if it would be too long."""
    name = path.name
    if len(os.fsencode(name + ending)) > _LONGEST_NAME:
        name = name[:40] + _hidden_stem(path)
    return path.with_name(name + ending)


def remove_partials(path: Path) -> None:
    """Remove any files that were being written in place of `path` when a process was killed."""
    for leftover in path.parent.glob(f"{_hidden_stem(path)}.*.partial"):
        leftover.unlink(missing_ok=True)


def check_writable(path: PathLike) -> None:
    target = _resolved(path)
    with _naming(path):
        if target.exists() and not target.is_file():
            raise OSError(f"cannot write {path}: it exists, and is not a file")
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(f"cannot write {path}: it is read-only")
    try:
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise type(error)(f"cannot write {path}: {error.strerror} ({target.parent})") from error


def _resolved(path: PathLike) -> Path:
    """Writing to a link changes the file that it points to."""
    return Path(os.path.realpath(path))


def _hidden_stem(target: Path) -> str:
    """A short name that belongs to the target, however long the target's own is."""
    return f".natimg-{zlib.crc32(os.fsencode(target.name)):08x}"


def _copy_permissions(old: Path, new: Path) -> None:
    status = old.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)  # only root may
    with suppress(PermissionError):  # FAT has no permissions
        shutil.copystat(old, new)


@contextmanager
def _naming(path: PathLike) -> Iterator[None]:
    """Name the user's file in the system's errors, in place of our temporary one."""
    try:
        yield
    except OSError as error:
        if error.errno is None or "cannot write" in str(error):
            raise
        raise OSError(error.errno, f"cannot write {path}: {error.strerror}") from error
