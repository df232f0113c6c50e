"""The store of a pool that has no `store=`. It lasts as long as the pool's selectors."""

import dataclasses
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping
from itertools import takewhile
from operator import attrgetter
from typing import Any, NamedTuple

from langchain_sala.concurrency.forks import block_forks
from langchain_sala.concurrency.locks import Lock
from langchain_sala.examples.entry import SEED_ORIGINS, Entry
from langchain_sala.examples.owners import MULTIPLE_OWNERS, get_owner
from langchain_sala.storage.metadata import PoolMetadata
from langchain_sala.storage.protocol import RETAINED_REVISIONS, Change, Edit, Position, Update
from langchain_sala.storage.redaction import purge_operations


class _Row(NamedTuple):
    """An entry under its id, or a removal marker, which has no entry, under a row key."""

    key: str | int
    owner: str
    changed_at: int
    entry: Entry | None


class MemoryStore:
    """Rows are ordered by their latest change, so a reader finds the new ones at the end."""

    is_shared = False

    def __init__(self) -> None:
        self._rows: dict[str | int, _Row] = {}
        self._rows_by_owner: defaultdict[str, dict[str | int, _Row]] = defaultdict(dict)
        self._removal_markers: deque[_Row] = deque()
        self._tombstones: set[str] = set()
        self._metadata: PoolMetadata
        self._position = Position("", 0)
        self._lock = Lock()

    def write(self, snapshot: Change, options: Mapping[str, Any], *, replace: bool) -> Position:
        self._metadata = PoolMetadata(snapshot.settings, snapshot.catalogue, options)
        for entry in snapshot.added:
            self._put_entry(entry, 0)
        return self._position

    def commit(self, epoch: str, edit: Edit) -> int:
        with block_forks(), self._lock:
            if edit.metadata_update:
                self._metadata = edit.metadata_update(self._metadata)
            revision = self._position.revision + 1
            self._tombstones.difference_update(edit.dropped_tombstones)
            deleted = self._remove_entries(edit.deleted_ids, revision)
            self._tombstones.update(entry.id for entry in deleted if entry.origin in SEED_ORIGINS)
            removed = deleted + self._remove_entries(edit.removed_ids, revision)
            self._write_entries(edit, revision)
            if removed:
                self._metadata = purge_operations(self._metadata, removed, self._iter_entries())
            self._position = dataclasses.replace(self._position, revision=revision)
            if removed or edit.updated:
                self._position = Position("", revision, model_invalidated_revision=revision)
            self._drop_expired_markers()
            return len(removed)

    def read(self, owner: str | None, last_position: Position | None) -> Update:
        with self._lock:
            position, metadata, since = self._position, self._metadata, -1
            if last_position and last_position.revision >= position.revision - RETAINED_REVISIONS:
                since = last_position.revision
            tables = [self._rows]
            if owner is not None:
                tables = [self._rows_by_owner.get(key, {}) for key in {owner, MULTIPLE_OWNERS}]
            rows = [
                row
                for table in tables
                for row in takewhile(lambda row: row.changed_at > since, reversed(table.values()))
            ]
        entries = sorted((row.entry for row in rows if row.entry), key=attrgetter("row_key"))
        change = Change(
            metadata.settings,
            metadata.catalogue,
            position.revision,
            added=[entry for entry in entries if entry.revision > since],
            updated=[entry for entry in entries if entry.revision <= since],
            removed_row_keys=[row.key for row in rows if isinstance(row.key, int)],
        )
        return Update(position, None if since == position.revision else change, since < 0)

    def count_entries(self) -> int:
        with self._lock:
            return len(self._rows) - len(self._removal_markers)

    def find_tombstones(self, ids: Collection[str] | None = None) -> set[str]:
        with self._lock:
            return set(self._tombstones) if ids is None else self._tombstones.intersection(ids)

    def _iter_entries(self) -> Iterator[Entry]:
        return (row.entry for row in self._rows.values() if row.entry)

    def _write_entries(self, edit: Edit, revision: int) -> None:
        for entry in edit.updated:
            row = self._rows.get(entry.id)
            if row and row.entry and row.entry.revision == entry.revision:
                self._drop_row(row)
                self._put_entry(entry, revision)
        added = [e for e in edit.added if e.origin != "seed" or e.id not in self._tombstones]
        self._remove_entries([entry.id for entry in added], revision)
        for ordinal, entry in enumerate(added):
            origin = "seed_and_added" if entry.id in self._tombstones else entry.origin
            self._tombstones.discard(entry.id)
            stored = dataclasses.replace(entry, revision=revision, ordinal=ordinal, origin=origin)
            self._put_entry(stored, revision)

    def _remove_entries(self, ids: Collection[str], revision: int) -> list[Entry]:
        removed = []
        for id_ in ids:
            if (row := self._rows.get(id_)) and row.entry:
                removed.append(row.entry)
                self._drop_row(row)
                self._put_row(marker := _Row(row.entry.row_key, row.owner, revision, None))
                self._removal_markers.append(marker)
        return removed

    def _put_entry(self, entry: Entry, changed_at: int) -> None:
        self._put_row(_Row(entry.id, get_owner(entry.example), changed_at, entry))

    def _put_row(self, row: _Row) -> None:
        self._rows[row.key] = self._rows_by_owner[row.owner][row.key] = row

    def _drop_row(self, row: _Row) -> None:
        del self._rows[row.key], self._rows_by_owner[row.owner][row.key]

    def _drop_expired_markers(self) -> None:
        oldest_revision = self._position.revision - RETAINED_REVISIONS
        while self._removal_markers and self._removal_markers[0].changed_at <= oldest_revision:
            self._drop_row(self._removal_markers.popleft())
