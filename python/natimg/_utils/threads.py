"""Sharing the cores between NumPy's work and the kernels."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

import natcore
from natcore._affinity import unbind_thread

Item = TypeVar("Item")
Result = TypeVar("Result")

_lock = threading.Lock()
_holders: list[Any] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (the controller sees only libraries that are loaded)

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, since its idle threads spin on the cores that the kernels need.

    The limit is process-wide, so the last holder to leave restores it.
    """
    with _lock:
        _holders.append(None if _holders else _controller().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            if first := _holders.pop():
                first.restore_original_limits()


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Results in order, one item on each core, with few of them waiting at any time.

    joblib's generators run ahead of their reader, and so would hold a whole stream in memory.
    """
    n_threads = natcore.build_info().threads

    def serially(item: Item) -> Result:
        with natcore.threads(1):
            return function(item)

    with serial_blas(), ThreadPoolExecutor(n_threads, initializer=unbind_thread) as pool:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(serially, item))
            if len(waiting) > n_threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
