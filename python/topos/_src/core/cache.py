"""A bounded cache of compiled functions."""

import itertools
import os
import threading
import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_clock = itertools.count()
_caches: "weakref.WeakSet[Cache[Any, Any]]" = weakref.WeakSet()


@dataclass(slots=True)
class _Entry(Generic[V]):
    value: V
    last_used: int


class Cache(Generic[K, V]):
    """Drops what was used longest ago. A hit takes no lock, and a value is made only once."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: dict[K, _Entry[V]] = {}
        self._lock = threading.RLock()
        _caches.add(self)

    def __len__(self) -> int:
        return len(self._entries)

    def find(self, key: K) -> V | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        entry.last_used = next(_clock)
        return entry.value

    def get(self, key: K, make: Callable[[], V]) -> V:
        with self._lock:
            value = self.find(key)
            if value is None:
                value = make()
                self._entries[key] = _Entry(value, next(_clock))
            if len(self._entries) > self._capacity:
                oldest, _ = min(self._entries.items(), key=lambda item: item[1].last_used)
                del self._entries[oldest]
            return value

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()


def _renew_locks() -> None:
    """A forked child lacks the threads that held them."""
    for cache in _caches:
        cache._lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_locks)
