"""Keeping what is costly to build from a model's weights, which users may edit, in place too."""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

Value = TypeVar("Value")
# Not on the models themselves, which then do not change by being used, and pickle without it.
_caches: WeakKeyDictionary[object, dict[str, Any]] = WeakKeyDictionary()


def cached(owner: object, name: str, inputs: list[Any], build: Callable[[], Value]) -> Value:
    """`build()`, kept for `owner` until `inputs` change."""
    cache = _caches.setdefault(owner, {})
    if name not in cache or cache[name][0] != [_state(value, memoryview) for value in inputs]:
        cache[name] = [_state(value, bytearray) for value in inputs], build()
    return cache[name][1]


def forget(owner: object) -> None:
    _caches.pop(owner, None)


def _state(value: Any, as_bytes: Callable[[Any], Any]) -> Any:
    """A bytearray compares itself with a view quickly. Other inputs must not change in place."""
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype, as_bytes(np.ascontiguousarray(value).data)
    return value
