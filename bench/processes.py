"""Running natimg's commands, with their time and peak memory."""

import os
import subprocess
import sys
import time
from typing import NamedTuple

NATIMG = [sys.executable, "-m", "natimg"]

# A child's peak starts at its parent's size, so the measured process must have a small parent.
_WATCHER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.megabytes:.0f} MB"


def cost_of(*command, **variables):
    start = time.perf_counter()
    peak = subprocess.check_output(
        [sys.executable, "-c", _WATCHER, *map(str, command)], env=os.environ | variables
    )
    return Cost(
        time.perf_counter() - start, int(peak) / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    )


def beside_baseline(name, command, baseline, out):
    """The speed-up, and our memory. Ours runs twice, since the machine's speed drifts."""
    before = cost_of(*command, "--out", out.with_stem("before"))
    theirs = cost_of(*command, "--out", out.with_stem("baseline"), **baseline)
    after = cost_of(*command, "--out", out.with_stem("after"))
    ratio = 2 * theirs.seconds / (before.seconds + after.seconds)
    print(f"\n{name}: {before} and {after}; baseline {theirs}; speed-up {ratio:.2f}")
    return ratio, max(before.megabytes, after.megabytes)
