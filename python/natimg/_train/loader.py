"""Batches of prepared samples, within the memory budget."""

from collections.abc import Callable
from math import ceil

import numpy as np

import natcore
from natimg._data.rows import Rows
from natimg._train.run import Run
from natimg._utils.types import Array

_EPOCHS_A_VISIT = 5
Samples = Array | natcore.Int8


def rows_of(samples: Samples, index: Array | None) -> Array:
    """The rows that `index` lists, or all, as plain numbers."""
    return samples[slice(None) if index is None else index]


class BatchLoader:
    """Holds one shard of the data at a time, and shuffles it. If all fit, there is one shard.

    `prepare` turns a chunk of rows into at most as many samples of `width` values. `compact` keeps
    them as bytes. The batch for a step depends on nothing but the step and the run's seed.
    """

    def __init__(
        self,
        run: Run,
        name: str,
        rows: Rows,
        prepare: Callable[[Array], Array],
        *,
        width: int,
        n_steps: int,
        batch_size: int,
        compact: bool = False,
        share_of_memory: float = 1,
    ) -> None:
        self._run, self._name, self._rows = run, name, rows
        self._prepare, self._width, self._compact = prepare, width, compact
        self.batch_size = run.team.portion(batch_size)
        own = run.team.portion(len(rows))
        row_bytes = width * (1 if compact else rows.dtype.itemsize) + 8
        affordable = share_of_memory * run.memory // row_bytes
        self._n_shards = ceil(own / max(affordable, 2 * self.batch_size))
        epochs = n_steps * self.batch_size / own
        visits = min(ceil(epochs * self._n_shards), self._n_shards * ceil(epochs / _EPOCHS_A_VISIT))
        self._steps_a_visit = n_steps if self._n_shards == 1 else ceil(n_steps / visits)
        self._held: tuple[int, Samples] | None = None
        self._order: tuple[tuple[int, int], Array] | None = None

    def _shard(self, turn: int = 0) -> Samples:
        if self._held is None or self._held[0] != turn:
            self._held = None
            shard = self._run.team.shard(
                self._rows, self._run.seed(self._name), turn, self._n_shards
            )
            if self._compact:
                stored = shard.gather(lambda rows: natcore.encode_int8(self._prepare(rows)))
                self._held = turn, natcore.Int8(stored, self._width)
            else:
                self._held = turn, shard.gather(self._prepare)
            if self.holds_everything:
                del self._prepare  # which may refer to a larger loader
        return self._held[1]

    @property
    def n_rows(self) -> int:
        return len(self._rows)

    @property
    def holds_everything(self) -> bool:
        return self._n_shards == 1

    def everything(self) -> Samples:
        if not self.holds_everything:
            raise ValueError("L-BFGS-B needs all the data in memory: raise memory_mb, or use Adam")
        return self._shard()

    def __getitem__(self, step: int) -> tuple[Samples, Array]:
        """The samples that are held, and the rows of them for this step."""
        visit, step = divmod(step, self._steps_a_visit)
        samples = self._shard(visit % self._n_shards)
        epoch, step = divmod(step, max(1, len(samples) // self.batch_size))
        if self._order is None or self._order[0] != (visit, epoch):
            rng = self._run.rng(self._name, self._run.team.rank, visit, epoch)
            self._order = (visit, epoch), rng.permutation(len(samples))
        index = self._order[1][step * self.batch_size :][: self.batch_size]
        return samples, index if len(index) == self.batch_size else np.resize(
            index, self.batch_size
        )
