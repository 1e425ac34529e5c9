"""All that is needed to go on with a run, and its file."""

import json
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from natimg._train.fingerprints import differences, listed
from natimg._train.migration import as_recorded_before, was_misread
from natimg._utils.archive import read_archive, write_archive
from natimg._utils.files import replacing
from natimg._utils.types import Array, PathLike

FIRST_VERSION = 1
_VERSION = 2


@dataclass
class Progress:
    """`results` holds named arrays for each piece of work that is done, or under way."""

    seed: int
    fingerprint: dict[str, Any]
    machine: dict[str, Any]
    results: dict[str, dict[str, Array]] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)
    finished: bool = False
    version: int = _VERSION  # of the format that the run began in, which says what its steps are

    def save(self, path: PathLike) -> None:
        header = {
            name: value for name, value in vars(self).items() if name not in ("results", "version")
        }
        arrays = {
            f"{work}/{name}": array
            for work, result in self.results.items()
            for name, array in result.items()
        }
        header["kind"] = "checkpoint"
        with replacing(path) as file:
            write_archive(file, header, arrays, self.version, compress=False)

    @classmethod
    def load(cls, path: PathLike) -> "Progress":
        version, header, arrays = read_archive(path, "checkpoint")
        if header.get("kind") != "checkpoint":
            raise ValueError(f"{path} is not a natimg checkpoint")
        loaded = cls(header["seed"], header["fingerprint"], header["machine"], version=version)
        loaded.history, loaded.finished = header["history"], header["finished"]
        for key, array in arrays.items():
            work, _, name = key.rpartition("/")
            loaded.results.setdefault(work, {})[name] = array
        return loaded

    @classmethod
    def find(cls, path: PathLike, resume: bool) -> "Progress | None":
        """The progress to go on from, if any. A fresh start may replace only a finished run."""
        stored = cls.load(path) if Path(path).exists() else None
        if stored and not resume and not stored.finished:
            raise FileExistsError(
                f"{path} holds an unfinished run: go on with it (--resume, or resume=True), "
                "or delete it"
            )
        return stored if resume else None

    def check_continues(self, fresh: "Progress", path: PathLike) -> None:
        """Refuse to go on as `fresh` if its data or settings are not the stored ones."""
        old, new = self.fingerprint, json.loads(json.dumps(fresh.fingerprint, default=int))
        if was_misread(old, new):
            warnings.warn(
                f"natimg misread some of these files when it wrote {path}, and now reads them "
                "rightly: the result will not have the same bits as an unbroken run",
                stacklevel=2,
            )
        elif changes := differences(old, as_recorded_before(new, old)):
            raise ValueError(f"cannot resume from {path}: {listed(changes)}")
        # The first release also kept the thread count, which its bits depended on.
        if any(self.machine[name] != value for name, value in fresh.machine.items()):
            warnings.warn(
                f"the checkpoint was made with {self.machine} and this run has {fresh.machine}: "
                "the result will not have the same bits as an unbroken run",
                stacklevel=2,
            )
