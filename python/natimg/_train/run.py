"""One call of fit: its seed, its progress, its checkpoints, and the signals that stop it."""

import signal
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import natcore
from natimg._train.checkpoint import Progress
from natimg._train.team import Team
from natimg._utils.threads import serial_blas
from natimg._utils.types import Array, PathLike


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(f"stopped by {signal.Signals(number).name}")
        self.number = number
        self.checkpoint: Path | None = None


class Run:
    """All randomness comes from the seed and a name, so a resumed run repeats an unbroken one."""

    def __init__(
        self,
        seed: int,
        *,
        verbose: bool = False,
        team: Team | None = None,
        memory_mb: float = 2048,
    ) -> None:
        self.team = team or Team()
        self.verbose, self.memory = verbose and self.team.leads, memory_mb * 1e6
        machine = {"isa": natcore.build_info().isa, "ranks": self.team.size}
        self.progress = Progress(self.team.broadcast(seed), {}, machine)
        self.pending_signal = 0
        self.prefix = ""  # of every name, within `part`
        self._path: Path | None = None
        self._interval, self._saved_at, self._deferring = 0.0, time.monotonic(), False

    def keep_checkpoints(
        self, path: PathLike, interval: float, stored: Progress | None, resume: bool
    ) -> None:
        """`stored` is the leader's progress to go on from."""
        self._path, self._interval = Path(path), interval
        if stored:
            stored.check_continues(self.progress, path)
            stored.machine, self.progress = self.progress.machine, stored
            self.say(f"resuming from {path}")
        elif resume:
            self.say(f"there is no checkpoint {path}: starting from the beginning")
        self.progress = self.team.broadcast(self.progress)

    @contextmanager
    def part(self, name: str) -> Iterator[None]:
        """Keep the seeds and results of some work apart from those of other work like it."""
        self.prefix = f"{name}: "
        try:
            yield
        finally:
            self.prefix = ""

    def seed(self, name: str) -> int:
        return int(self.rng(name).integers(2**63))

    def rng(self, name: str, *counters: int) -> np.random.Generator:
        key = zlib.crc32((self.prefix + name).encode())
        return np.random.default_rng([self.progress.seed, key, *counters])

    def say(self, message: str) -> None:
        if self.verbose:
            print(self.prefix + message, file=sys.stderr, flush=True)

    def once(self, name: str, compute: Callable[[], dict[str, Any]]) -> dict[str, Array]:
        """The arrays that `compute` gives, or gave before the checkpoint. All ranks call it."""
        name = self.prefix + name
        if name not in self.progress.results:
            result = {key: np.array(value, order="C") for key, value in compute().items()}
            self.progress.results[name] = self.team.broadcast(result)
            self.save_if_due()
        return self.progress.results[name]

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved_at >= self._interval:
            self._save()

    def _save(self) -> None:
        if self._path and self.team.leads:
            self.progress.save(self._path)
        self._saved_at = time.monotonic()

    @contextmanager
    def uninterrupted(self) -> Iterator[None]:
        """While the stored state is between two steps."""
        self._deferring = True
        yield
        self._deferring = False

    def _on_signal(self, number: int, _: object) -> None:
        # Ranks must stop at one step together, so they pass the signal on with their gradients.
        if self._deferring or self.team.size > 1:
            self.pending_signal = number
        else:
            self._deferring = True
            raise Stopped(number)

    @contextmanager
    def active(self) -> Iterator["Run"]:
        handled = self._path and threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if handled else ()
        previous = {number: signal.signal(number, self._on_signal) for number in numbers}
        try:
            with serial_blas():
                yield self
            self.progress.finished = True
            self._save()
        except Stopped as stop:
            self._deferring = True
            self._save()
            self.team.broadcast(None)  # no rank may exit before the leader has saved
            stop.checkpoint = self._path
            stop.add_note(f"Saved {self._path}. To go on, call fit again with resume=True.")
            raise
        finally:
            for number, handler in previous.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)
