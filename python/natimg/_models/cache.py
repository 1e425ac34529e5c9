"""Keeping what is costly to build from a model's weights, which users may edit, in place too."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

Value = TypeVar("Value")
# Not on the models themselves, which then do not change by being used, and pickle without it.
_caches: WeakKeyDictionary[object, dict[str, Any]] = WeakKeyDictionary()


def cached(owner: object, name: str, inputs: list[Any], build: Callable[[], Value]) -> Value:
    """`build()`, kept for `owner` until `inputs` change."""
    cache = _caches.setdefault(owner, {})
    if name not in cache or not _are_same(cache[name][0], inputs):
        cache[name] = deepcopy(inputs), build()
    return cache[name][1]


def forget(owner: object) -> None:
    _caches.pop(owner, None)


def _are_same(old: list[Any], new: list[Any]) -> bool:
    return len(old) == len(new) and all(map(_is_same, old, new))


def _is_same(old: Any, new: Any) -> bool:
    if isinstance(old, np.ndarray) or isinstance(new, np.ndarray):
        return np.array_equal(old, new)
    return bool(old == new)
