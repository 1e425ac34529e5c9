"""All that is needed to go on with a run, and its file."""

import json
import warnings
from dataclasses import dataclass, field
from typing import Any

from natimg._base.archive import read_archive, write_archive
from natimg._base.types import Array, PathLike


@dataclass
class Progress:
    """`results` holds named arrays for each piece of work that is done, or under way."""

    seed: int
    fingerprint: dict[str, Any]
    machine: dict[str, Any]
    results: dict[str, dict[str, Array]] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)
    finished: bool = False

    def save(self, path: PathLike) -> None:
        header = {name: value for name, value in vars(self).items() if name != "results"}
        arrays = {
            f"{work}/{name}": array
            for work, result in self.results.items()
            for name, array in result.items()
        }
        write_archive(path, {"kind": "checkpoint", **header}, arrays, compress=False)

    @classmethod
    def load(cls, path: PathLike) -> "Progress":
        header, arrays = read_archive(path, "checkpoint")
        if header.get("kind") != "checkpoint":
            raise ValueError(f"{path} is not a natimg checkpoint")
        loaded = cls(header["seed"], header["fingerprint"], header["machine"])
        loaded.history, loaded.finished = header["history"], header["finished"]
        for key, array in arrays.items():
            work, _, name = key.rpartition("/")
            loaded.results.setdefault(work, {})[name] = array
        return loaded

    def check_continues(self, fresh: "Progress", path: PathLike) -> None:
        """Refuse to go on as `fresh` if its data or settings are not the stored ones."""
        old, new = self.fingerprint, json.loads(json.dumps(fresh.fingerprint, default=int))
        changes = []
        for name in {**old, **new}:
            # A setting that is newer than the checkpoint cannot have changed.
            if old.get(name) == new.get(name) or (name not in old and "data" not in name):
                continue
            if name not in old or name not in new:
                changes.append(f"{name} is {'new' if name in new else 'missing'}")
            elif "data" in name or isinstance(old[name], list):
                changes.append(f"{name} has changed")
            else:
                changes.append(f"{name} was {old[name]!r} and is now {new[name]!r}")
        if changes:
            listed = "; ".join(changes[:8]) + "; ..." * (len(changes) > 8)
            raise ValueError(f"cannot resume from {path}: {listed}")
        if self.machine != fresh.machine:
            warnings.warn(
                f"the checkpoint was made with {self.machine} and this run has {fresh.machine}: "
                "the result will not have the same bits as an unbroken run",
                stacklevel=2,
            )
