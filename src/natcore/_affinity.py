"""Which processors this process may use, and how many.

Under OMP_PROC_BIND, which clusters often set, OpenMP ties the thread that loads it to one place.
Threads that start later inherit that one place, and so does a second copy of OpenMP that loads
later, such as ours after scikit-learn's. Every kernel would then run on one processor.
"""

import ctypes
import os
import re
from pathlib import Path

_BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")
_RUNTIME = re.compile(r"/.*/libgomp[^/\n]*$", re.MULTILINE)


def processors() -> set[int]:
    """The processors that this process may use, whether or not this thread is tied to a few."""
    if not hasattr(os, "sched_getaffinity"):
        return set(range(os.cpu_count() or 1))
    return os.sched_getaffinity(0) | _processors_of_places()


def unbind_thread() -> None:
    """Let the calling thread run in any of OpenMP's places."""
    if _processors_of_places():
        os.sched_setaffinity(0, processors())


def _processors_of_places() -> set[int]:
    maps = Path("/proc/self/maps")
    if not any(name in os.environ for name in _BINDING_VARIABLES) or not maps.exists():
        return set()
    found: set[int] = set()
    for library in set(_RUNTIME.findall(os.fsdecode(maps.read_bytes()))):
        if not Path(library).exists():  # it was replaced since it was loaded
            continue
        runtime = ctypes.CDLL(library)
        for place in range(runtime.omp_get_num_places()):
            numbers = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
            runtime.omp_get_place_proc_ids(place, numbers)
            found.update(numbers)
    return found


def _count_processors() -> int:
    """As many as a container's quota allows; or 0, for no limit, if loky is not installed."""
    try:
        from loky import cpu_count
    except ImportError:
        return 0
    return cpu_count()


# Both must happen before the kernels load their OpenMP, which may bind this thread again.
unbind_thread()
N_PROCESSORS = _count_processors()
