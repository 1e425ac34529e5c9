"""How many threads there are, and that they work in any process."""

import os
import subprocess
import sys

import loky
import pytest

from programs import ROOT, run

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or loky.cpu_count() < 2,
    reason="this needs Linux and two processors",
)
PRINT_THREADS = "import natcore; print(natcore.build_info().threads)"
CALL_A_KERNEL = """
import natcore, numpy as np
with natcore.threads(2):
    ones = natcore.gain_control(natcore.Gain(np.eye(4)), np.ones((9000, 4)))
"""


def python(script, **variables):
    inherited = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    command = [sys.executable, "-c", script]
    return subprocess.check_output(
        command, env=inherited | variables, text=True, timeout=60
    ).strip()


def test_the_default_follows_the_affinity_mask_as_it_changes():
    script = "import natcore, os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    assert python(script + PRINT_THREADS) == "1"
    assert python(script + PRINT_THREADS, OMP_NUM_THREADS="3") == "3"


def test_bound_threads():
    everything = python(PRINT_THREADS)
    # scikit-learn's own OpenMP ties the main thread to one processor before ours loads.
    assert python(f"import sklearn; {PRINT_THREADS}", OMP_PROC_BIND="true") == everything
    one_place = f"{{{min(os.sched_getaffinity(0))}}}"
    assert python(PRINT_THREADS, OMP_PLACES=one_place, OMP_PROC_BIND="true") == "1"


def test_pythons_threads_are_not_bound_to_the_first_place():
    script = "import os; from natimg._utils.threads import parallel_map; "
    script += "print(len(*parallel_map(os.sched_getaffinity, [0])))"
    assert int(python(script, OMP_PROC_BIND="true")) == len(os.sched_getaffinity(0))


def test_the_default_is_within_what_loky_counts():
    """It knows a container's quota, for which its own variable stands in here."""
    assert python(PRINT_THREADS, LOKY_MAX_CPU_COUNT="1") == "1"
    assert python(PRINT_THREADS, LOKY_MAX_CPU_COUNT="1", OMP_NUM_THREADS="3") == "3"


def test_loky_is_not_needed():
    script = f"import sys; sys.modules['loky'] = None; {PRINT_THREADS}"
    assert int(python(script, LOKY_MAX_CPU_COUNT="1")) >= 2


def test_a_child_of_a_parent_that_used_openmp_before_we_were_imported():
    script = f"""
import ctypes, os, signal
nothing = ctypes.cast(ctypes.CDLL(None).getpid, ctypes.c_void_p)
ctypes.CDLL("libgomp.so.1").GOMP_parallel(nothing, None, 2, 0)
if not os.fork():
    signal.alarm(20)
    exec({CALL_A_KERNEL!r})
    print(ones.sum(), flush=True)
    os._exit(0)
os.wait()
"""
    assert python(script) == "36000.0"


def test_a_pool_ends_with_the_thread_that_it_served():
    script = f"""
import os, threading, time
import natcore, numpy
def count():
    return len(os.listdir("/proc/self/task"))
before, during = count(), []
def work():
    exec({CALL_A_KERNEL!r})
    during.append(count())
for _ in range(20):
    (thread := threading.Thread(target=work)).start()
    thread.join()
deadline = time.monotonic() + 10
while count() > before and time.monotonic() < deadline:
    time.sleep(0.01)
print(max(during) > before + 1, count() - before)
"""
    assert python(script) == "True 0"


def test_a_build_without_openmp_has_threads_too(tmp_path):
    library = ROOT / "src/natcore/c"
    sources = [library / "lib/thread_pool.c", library / "lib/processors.c"]
    includes = [f"-I{library / 'lib'}", f"-I{library / 'include'}"]
    run(tmp_path, "cc", *includes, *sources, ROOT / "tests/consumers/shares.c", "-pthread")
    assert run(tmp_path, "./a.out", OMP_NUM_THREADS="3").split() == ["3", "4"]
    assert run(tmp_path, "./a.out", OMP_NUM_THREADS="").split() == ["1", "4"]
