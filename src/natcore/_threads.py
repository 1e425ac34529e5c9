"""The number of threads that kernels called from Python use."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from operator import index

requested: ContextVar[int] = ContextVar("natcore_threads", default=0)


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Set the number of threads for the kernels that this Python thread calls.

    Parameters
    ----------
    count : int
        Up to 1024. With 0, there is one for each processor that the process may use.

    Returns
    -------
    context manager
        The count holds within its ``with`` block.

    Examples
    --------
    >>> with natcore.threads(1):
    ...     natcore.build_info().threads
    1
    """
    if not 0 <= index(count) <= 1024:
        raise ValueError(f"the number of threads must be from 0 to 1024, got {count}")
    token = requested.set(count)
    try:
        yield
    finally:
        requested.reset(token)
