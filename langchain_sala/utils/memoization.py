"""Memoize functions that run for every token of a query."""

from collections.abc import Callable

MAX_CACHE_SIZE = 32_768


def memoize[K, V](function: Callable[[K], V]) -> Callable[[K], V]:
    """A hit is one dictionary lookup, where `lru_cache` would also reorder a linked list."""

    class Cache(dict[K, V]):
        def __missing__(self, key: K) -> V:
            if len(self) >= MAX_CACHE_SIZE:
                self.clear()
            self[key] = value = function(key)
            return value

    return Cache().__getitem__
