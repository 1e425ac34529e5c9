"""The processes that train one model: one alone, or the ranks of an MPI communicator."""

from typing import Any, TypeVar

from natimg._data.patches import scramble
from natimg._data.rows import Rows
from natimg._train.fingerprints import differences, listed, versions
from natimg._utils.types import Array

Value = TypeVar("Value")


class Team:
    def __init__(self, comm: Any = None) -> None:
        self._comm = comm
        self.rank: int = 0 if comm is None else comm.Get_rank()
        self.size: int = 1 if comm is None else comm.Get_size()
        self.leads = self.rank == 0

    def allreduce(self, array: Array) -> Array:
        """Sum a dense array over the ranks, in place."""
        if self.size > 1:
            from mpi4py import MPI

            self._comm.Allreduce(MPI.IN_PLACE, array)
        return array

    def broadcast(self, value: Value) -> Value:
        """The leader's value."""
        return self._comm.bcast(value) if self.size > 1 else value

    def check_agreement(self, fingerprint: dict[str, Any]) -> None:
        """Stop every rank, unless all have the leader's data, settings and versions."""
        own = {**versions(), **fingerprint}
        changes = differences(self.broadcast(own), own, "is {1} here and {0} there")
        for rank, found in enumerate(self._comm.allgather(changes)):
            if found:
                raise ValueError(f"rank {rank} differs from rank 0: {listed(found)}")

    def portion(self, count: int) -> int:
        return -(-count // self.size)

    def shard(self, rows: Rows, seed: int, turn: int = 0, n_turns: int = 1) -> Rows:
        """This rank's rows for one turn. Each shard takes one row at random from every run of
        neighbors, so it is a fair sample even of sorted data, and is read in the file's order."""
        n_shards, own = n_turns * self.size, turn * self.size + self.rank
        if n_shards == 1:
            return rows
        if len(rows) < n_shards:
            raise ValueError(f"{len(rows)} samples are too few for {self.size} ranks")
        return rows.select(
            len(rows) // n_shards,
            lambda run: run * n_shards + (scramble(run, seed) % n_shards + own) % n_shards,
        )
