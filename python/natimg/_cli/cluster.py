"""Running as one of the processes that mpiexec or srun has started."""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

import natcore
from natcore._affinity import processors


def join_ranks() -> Any:
    """The communicator of all ranks."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise ValueError(
            f"--mpi needs mpi4py (the extra [mpi]) and an MPI library: {error}"
        ) from error
    return MPI.COMM_WORLD


def share_of_threads(comm: Any) -> int:
    """Ranks that may run on the same processors divide them. 0 is the default number."""
    if comm is None:
        return 0
    from mpi4py import MPI

    own = processors()
    on_this_machine = comm.Split_type(MPI.COMM_TYPE_SHARED).allgather(own)
    if "OMP_NUM_THREADS" in os.environ:
        return 0
    n_rivals = sum(1 for other in on_this_machine if other & own)
    return max(1, natcore.build_info().threads // n_rivals)


def launcher(n_ranks: int) -> list[str]:
    """The start of a command that runs as many ranks again."""
    # One that was installed beside Python belongs to the MPI library there.
    beside = shutil.which("mpiexec", path=Path(sys.executable).parent)
    return [beside or "mpiexec", "-n", str(n_ranks)]
