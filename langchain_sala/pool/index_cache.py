"""The indexes of a pool's filtered views, of which the least recently used are dropped."""

from collections import OrderedDict

from langchain_sala.concurrency.locks import Lock
from langchain_sala.pool.entry_set import EntrySet
from langchain_sala.pool.filters import Filter
from langchain_sala.pool.index import Index

MAX_CACHED_VIEWS = 500
MAX_CACHED_EXAMPLES = 20_000
MIN_CACHED_VIEWS = 8
"""This many views stay cached even if together they exceed `MAX_CACHED_EXAMPLES`."""


class IndexCache:
    def __init__(self) -> None:
        self._indexes: OrderedDict[tuple[str | None, Filter], Index] = OrderedDict()
        self._lock = Lock()

    def find_index(self, owner: str | None, source: EntrySet, filter: Filter) -> Index | None:
        """Return the cached index of `filter` over `source`, which is the replica of `owner`."""
        if not filter.is_pure:
            return None
        with self._lock:
            index = self._indexes.get((owner, filter))
            return index if _is_valid(index, source) else None

    def get_index(self, owner: str | None, source: EntrySet, filter: Filter) -> Index:
        """Return the index of `filter` over `source`. A new one is empty until it is updated."""
        if not filter.is_pure:
            # A function may give another result at each call, so its result is the cache key.
            filter = Filter(ids=frozenset(entry.id for entry in source.find_entries(filter)))
        key = owner, filter
        with self._lock:
            index = self._indexes.pop(key, None)
            if index is None or not _is_valid(index, source):
                self._evict()
                index = Index(source, filter)
            self._indexes[key] = index
            return index

    def list_subsets(self, index: Index) -> list[Index]:
        """Return the indexes of function filters whose entries `index` contains too."""
        if (ids := index.filter.ids) is None:
            return []
        with self._lock:
            others = [other for other in self._indexes.values() if other.source is index.source]
        return [other for other in others if other.filter.ids and other.filter.ids < ids]

    def _evict(self) -> None:
        example_count = sum(map(len, self._indexes.values()))
        while len(self._indexes) >= MAX_CACHED_VIEWS or (
            example_count > MAX_CACHED_EXAMPLES and len(self._indexes) >= MIN_CACHED_VIEWS
        ):
            example_count -= len(self._indexes.popitem(last=False)[1])


def _is_valid(index: Index | None, source: EntrySet) -> bool:
    return index is not None and index.source is source and not index.is_corrupt
