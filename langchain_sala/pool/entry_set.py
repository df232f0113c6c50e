"""The entries that a replica has loaded, searchable by filter and by identity."""

from array import array
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import partial
from itertools import chain, takewhile
from typing import NamedTuple

from langchain_sala.concurrency.locks import Lock
from langchain_sala.examples.entry import Entry
from langchain_sala.pool.filters import NO_FILTER, Filter, list_values
from langchain_sala.pool.identity import get_identity
from langchain_sala.storage.metadata import PoolMetadata
from langchain_sala.storage.protocol import Change

MAX_LOGGED_IDS = 10_000
"""An index that is further behind than this many changed ids compares all of its entries."""


class Delta(NamedTuple):
    """Brings an index up to `revision`. It may repeat entries, and remove ids that are absent."""

    revision: int
    metadata: PoolMetadata
    entries: list[Entry]
    removed_ids: list[str]
    model: bytes | None


class EntrySet:
    """Entries in pool order, superseded ones included. Thread-safe.

    Attributes:
        revision: The pool's revision after the latest change that was applied.
    """

    def __init__(self, snapshot: Change) -> None:
        self.metadata = PoolMetadata(snapshot.settings, snapshot.catalogue)
        self.revision = snapshot.revision
        self._stored_model = snapshot.model
        self._change_log: deque[tuple[int, str]] = deque(maxlen=MAX_LOGGED_IDS)
        self._lock = Lock()
        self._reset_rows(snapshot.added)

    def __len__(self) -> int:
        return len(self._row_by_id)

    def get(self, id_: str) -> Entry | None:
        with self._lock:
            row = self._row_by_id.get(id_)
            return None if row is None else self._rows[row]

    def find_entries(self, filter: Filter = NO_FILTER) -> list[Entry]:
        """Return the entries that pass `filter`, in pool order. They are not copies."""
        with self._lock:
            entries = self._find_by_conditions(filter)
        if not filter.predicates:
            return entries
        # A user's function may be slow, so it runs outside the lock.
        predicates = Filter(predicates=filter.predicates)
        return [entry for entry in entries if predicates.accepts(entry)]

    def find_by_identity(self, identity: Hashable) -> list[Entry]:
        """Return the entries with `identity`, in pool order."""
        with self._lock:
            return self._get_entries(self._identity_index.find_rows(identity))

    def list_versions(self, entry: Entry) -> list[Entry]:
        """Return the entries that share the identity of `entry`, in pool order."""
        return self.find_by_identity(get_identity(entry, self.metadata.settings.keys.id_key))

    def apply(self, change: Change) -> None:
        with self._lock:
            if change.settings.keys.id_key != self.metadata.settings.keys.id_key:
                self._identity_index = _RowIndex(self._rows, self._list_identities)
            self.metadata = PoolMetadata(change.settings, change.catalogue)
            removed_ids = list(filter(None, map(self._remove_row, change.removed_row_keys)))
            for entry in change.updated:
                if (row := self._row_by_id.get(entry.id)) is not None:
                    self._rows[row] = entry
            for entry in change.added:
                self._row_by_id[entry.id] = len(self._rows)
                self._rows.append(entry)
                self._row_keys.append(entry.row_key)
            if len(self._rows) > 2 * len(self):
                self._reset_rows(filter(None, self._rows))
            if change.model or removed_ids or change.updated:
                self._stored_model = change.model
            changed_ids = chain(removed_ids, (e.id for e in chain(change.updated, change.added)))
            self._change_log.extend((change.revision, id_) for id_ in changed_ids)
            self.revision = change.revision

    def create_snapshot(self, filter: Filter = NO_FILTER) -> Change:
        """Return the change that builds a pool of the entries that pass `filter`."""
        with self._lock:
            settings, catalogue = self.metadata.settings, self.metadata.catalogue
            return Change(settings, catalogue, self.revision, self.find_entries(filter))

    def read_delta(self, filter: Filter, since: int, indexed_ids: Collection[str]) -> Delta:
        """Return what an index of `indexed_ids` lacks, if it was current at revision `since`."""
        with self._lock:
            changed_ids = self._list_changed_ids(since) if indexed_ids else None
            if changed_ids is None or len(changed_ids) > len(indexed_ids):
                entries, changed_ids = self.find_entries(filter), indexed_ids
            else:
                entries = [e for e in self._find_by_ids(changed_ids) if filter.accepts(e)]
            visible_ids = {entry.id for entry in entries} if changed_ids else ()
            removed_ids = [id_ for id_ in changed_ids if id_ not in visible_ids]
            model = None
            if not filter:  # only the unfiltered index may use it, so it is handed over once
                model, self._stored_model = self._stored_model, None
            return Delta(self.revision, self.metadata, entries, removed_ids, model)

    def _remove_row(self, row_key: int) -> str | None:
        """Remove the entry with `row_key` and return its id, if there is one."""
        row = bisect_left(self._row_keys, row_key)
        entry = self._rows[row] if row < len(self._rows) else None
        if entry is None or entry.row_key != row_key:
            return None
        self._rows[row] = None
        del self._row_by_id[entry.id]
        return entry.id

    def _reset_rows(self, entries: Iterable[Entry]) -> None:
        entries = list(entries)
        self._rows: list[Entry | None] = list(entries)
        self._row_keys = array("q", [entry.row_key for entry in entries])
        self._row_by_id = {entry.id: row for row, entry in enumerate(entries)}
        self._value_indexes: dict[str, _RowIndex] = {}
        self._identity_index = _RowIndex(self._rows, self._list_identities)

    def _list_identities(self, entry: Entry) -> list[Hashable]:
        return [get_identity(entry, self.metadata.settings.keys.id_key)]

    def _list_changed_ids(self, since: int) -> Collection[str] | None:
        """Return the ids that changed after revision `since`, or None if the log is too short."""
        records = list(takewhile(lambda record: record[0] > since, reversed(self._change_log)))
        return None if len(records) == MAX_LOGGED_IDS else {id_ for _, id_ in records}

    def _find_by_conditions(self, filter: Filter) -> list[Entry]:
        if filter.ids is not None:
            return self._find_by_ids(filter.ids)
        if not filter.conditions:
            return [entry for entry in self._rows if entry]
        row_groups = [
            [self._get_value_index(key).find_rows(value) for value in accepted_values]
            for key, accepted_values in filter.conditions
        ]
        smallest_group = min(row_groups, key=lambda group: sum(map(len, group)))
        entries = self._get_entries(set(chain.from_iterable(smallest_group)))
        if len(row_groups) == 1:
            return entries
        return [entry for entry in entries if filter.meets_conditions(entry.example)]

    def _get_value_index(self, key: str) -> _RowIndex:
        if key not in self._value_indexes:
            self._value_indexes[key] = _RowIndex(self._rows, partial(_list_entry_values, key))
        return self._value_indexes[key]

    def _find_by_ids(self, ids: Iterable[str]) -> list[Entry]:
        return self._get_entries(self._row_by_id[id_] for id_ in ids if id_ in self._row_by_id)

    def _get_entries(self, rows: Iterable[int]) -> list[Entry]:
        return [entry for row in sorted(rows) if (entry := self._rows[row])]


class _RowIndex:
    """Maps values to the rows that have them. It indexes new rows when it is searched."""

    def __init__(
        self, rows: list[Entry | None], list_values: Callable[[Entry], list[Hashable]]
    ) -> None:
        self._rows, self._list_values = rows, list_values
        self._rows_by_value: defaultdict[Hashable, array[int]] = defaultdict(partial(array, "q"))
        self._indexed_row_count = 0

    def find_rows(self, value: Hashable) -> Sequence[int]:
        """Return the rows that have `value`, removed rows included."""
        rows, rows_by_value, list_values = self._rows, self._rows_by_value, self._list_values
        for row in range(self._indexed_row_count, len(rows)):
            if entry := rows[row]:
                for row_value in list_values(entry):
                    rows_by_value[row_value].append(row)
        self._indexed_row_count = len(rows)
        return self._rows_by_value.get(value, ())


def _list_entry_values(key: str, entry: Entry) -> list[Hashable]:
    return list_values(entry.example, key)
