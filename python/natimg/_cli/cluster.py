"""Running as one of the processes that mpiexec or srun has started."""

import os
import shutil
import sys
import warnings
from pathlib import Path
from typing import Any

import natcore
from natcore._binding import processors

# What each launcher tells its processes: how many they are, and which one this is.
_COUNTS = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_RANKS = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "MV2_COMM_WORLD_RANK", "SLURM_PROCID")


def _sign_of_other_copies() -> str | None:
    for names, least in ((_COUNTS, 2), (_RANKS, 1)):
        for name in names:
            value = os.environ.get(name, "")
            if value.isdecimal() and int(value) >= least:
                return f"{name}={value}"
    return None


def join_ranks(wanted: bool) -> Any:
    """The communicator of all ranks, or None for a process that works alone."""
    sign = _sign_of_other_copies()
    if not wanted:
        if sign:
            warnings.warn(
                f"a launcher has started several copies ({sign}), and each will fit its own "
                "model, as rank 0 of 1: add --mpi if they should share one fit",
                stacklevel=1,
            )
        return None
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise ValueError(
            f"--mpi needs mpi4py (the extra [mpi]) and an MPI library: {error}"
        ) from error
    if sign and MPI.COMM_WORLD.Get_size() == 1:
        library = " ".join(MPI.Get_library_version().split()[:3])
        raise ValueError(
            f"a launcher has started several copies ({sign}), but MPI sees each as rank 0 of 1. "
            f"mpi4py uses {library}: start them with that library's mpiexec, or give srun the "
            "matching --mpi=pmi2 or --mpi=pmix"
        )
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
    if "SLURM_STEP_NUM_TASKS" in os.environ and "HYDI_CONTROL_FD" not in os.environ:
        cpus = os.environ.get("SLURM_CPUS_PER_TASK", "1")
        return ["srun", "-n", str(n_ranks), f"--cpus-per-task={cpus}"]
    # One that was installed beside Python belongs to the MPI library there.
    beside = shutil.which("mpiexec", path=Path(sys.executable).parent)
    return [beside or "mpiexec", "-n", str(n_ranks)]
