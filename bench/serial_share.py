"""Run a natimg command, and print the seconds in which only one thread could work.

That is all the time outside the kernels and the pools of threads, plus each kernel's own checks
and set-up, which are timed on one sample. What a pool's threads do under the GIL is left out.
"""

import sys
import threading
import time
import timeit
from concurrent.futures import ThreadPoolExecutor

KERNELS = ["adam_step", "draw_noise", "encode_int8", "forward", "forward_int8", "gain_control"]
KERNELS += ["ica_sums", "log_density", "nce"]


class Watch:
    """Adds up the time during which any of the functions that it wraps is running."""

    def __init__(self):
        self.seconds, self.n_steps = 0, 0
        self._lock, self._n_running, self._since = threading.Lock(), 0, 0

    def wrapped(self, function):
        def watched(*arguments, **options):
            self._count(1)
            try:
                return function(*arguments, **options)
            finally:
                self._count(-1)
                self.n_steps += function.__name__ == "nce"

        return watched

    def _count(self, change):
        with self._lock:
            now = time.perf_counter()
            if self._n_running:
                self.seconds += now - self._since
            self._n_running, self._since = self._n_running + change, now


def seconds_a_call(natcore):
    """Of a step's kernel at the paper's sizes, with next to no samples."""
    import problems

    stack, x = problems.contrast(2, is_dense=False)

    def call():
        natcore.nce(stack, x[:1], problems.NOISE, 1, gradient=False)

    with natcore.threads(1):
        return min(timeit.repeat(call, number=20)) / 20


def main():
    start = time.perf_counter()
    import natcore
    from natimg._cli.main import main as command

    watch, submit = Watch(), ThreadPoolExecutor.submit
    for name in KERNELS:
        setattr(natcore, name, watch.wrapped(getattr(natcore, name)))
    ThreadPoolExecutor.submit = lambda pool, work, *rest: submit(pool, watch.wrapped(work), *rest)
    if status := command(sys.argv[1:]):
        sys.exit(status)
    seconds, parallel, n_steps = time.perf_counter() - start, watch.seconds, watch.n_steps
    print(seconds, seconds - parallel + n_steps * seconds_a_call(natcore))


if __name__ == "__main__":
    main()
