"""Images of one size that are read on demand, and the cache that their readers share."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from natimg._base.limits import check_image_size
from natimg._base.types import Array


@dataclass(frozen=True)
class Stack:
    """`read` takes rising, distinct image numbers and gives (n, height, width, channels)."""

    count: int
    height: int
    width: int
    read: Callable[[Array], Array]

    def __post_init__(self) -> None:
        check_image_size(self.height, self.width)


class Cache:
    """Decoded files, up to a number of bytes. The two most recent stay whatever their size."""

    def __init__(self, capacity: float) -> None:
        self._capacity, self._size = capacity, 0
        self._entries: OrderedDict[Hashable, Array] = OrderedDict()
        self._lock = threading.Lock()
        self._loading: dict[Hashable, threading.Lock] = {}

    def get(self, key: Hashable, load: Callable[[], Array]) -> Array:
        with self._loading.setdefault(key, threading.Lock()):
            with self._lock:
                if key in self._entries:
                    self._entries.move_to_end(key)
                    return self._entries[key]
            value = load()
            with self._lock:
                self._entries[key] = value
                self._size += value.nbytes
                while self._size > self._capacity and len(self._entries) > 2:
                    self._size -= self._entries.popitem(last=False)[1].nbytes
            return value
