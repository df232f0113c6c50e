"""Change one pool, within a transaction that has locked the pool's row."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from itertools import batched, chain
from typing import Any
from zlib import crc32

import sqlalchemy as sa

from langchain_sala.examples.entry import SEED_ORIGINS, Entry
from langchain_sala.storage import records
from langchain_sala.storage.database.connection import Database
from langchain_sala.storage.database.schema import blobs, examples, history, pools, results
from langchain_sala.storage.metadata import PoolMetadata
from langchain_sala.storage.protocol import RETAINED_REVISIONS, Change, Edit, Position
from langchain_sala.storage.redaction import purge_operations
from langchain_sala.storage.sql_reader import BATCH_SIZE, HAS_ID, POOL, ROWS, PoolReader

_PRUNE_INTERVAL_REVISIONS = 100

_ROWS_BY_ID = ROWS.where(HAS_ID)
_INVALIDATE_MODEL = pools.update().where(pools.c.name == POOL).values(voided_at=pools.c.revision)
_DERIVED_BLOB_NAMES = sa.select(blobs.c.name).where(
    blobs.c.pool == POOL, blobs.c.name.not_in(records.METADATA_BLOBS)
)


class PoolWriter(PoolReader):
    """Rows are erased and inserted, never updated, so that a file retains no old copy of one.

    Args:
        position: The position that this transaction creates.
    """

    def __init__(
        self, database: Database, connection: sa.Connection, pool_name: str, position: Position
    ) -> None:
        super().__init__(connection, pool_name)
        self._database, self._position, self._revision = database, position, position.revision

    def clear_pool(self) -> None:
        """Remove a pool that is being replaced, even a corrupt one."""
        try:
            has_llm_results = self.read_metadata().settings.source == "llm"
        except ValueError, KeyError, TypeError:
            has_llm_results = True
        if has_llm_results:
            self.connection.execute(results.delete())
        for table in (blobs, examples):
            self._erase_rows(table)
        self._execute(history.delete().where(history.c.pool == POOL))

    def write_snapshot(
        self, snapshot: Change, options: Mapping[str, Any], tombstones: Collection[str]
    ) -> None:
        self._write_metadata(PoolMetadata(snapshot.settings, snapshot.catalogue, options))
        if snapshot.model:
            self._write_blobs({records.MODEL_BLOB: snapshot.model})
        rows = chain(
            map(records.encode_tombstone, tombstones),
            (records.encode_entry(entry, entry.revision) for entry in snapshot.added),
        )
        self._insert_rows(examples, rows)
        self._log_revision()

    def write_edit(self, edit: Edit) -> int:
        """Return the number of entries removed."""
        metadata = self.read_metadata()
        if edit.metadata_update:
            metadata = edit.metadata_update(metadata)
            self._write_metadata(metadata)
        if edit.model:
            self._write_model(*edit.model)
        removed = self._write_entries(edit, metadata)
        if removed or edit.updated:
            self._execute(_INVALIDATE_MODEL)
            if derived_names := self._execute(_DERIVED_BLOB_NAMES).scalars().all():
                self._erase_rows(blobs, blobs.c.name.in_(derived_names))
        if removed:
            self._purge_derived_text(metadata, removed)
        self._log_revision()
        if self._revision % _PRUNE_INTERVAL_REVISIONS == 0:
            self._prune_history()
        return len(removed)

    def _write_model(self, model: bytes, fitted_at: Position) -> None:
        is_valid = fitted_at.revision >= self._position.model_invalidated_revision
        if is_valid and self.has_position(fitted_at):
            self._write_blobs({records.MODEL_BLOB: model})

    def _write_entries(self, edit: Edit, metadata: PoolMetadata) -> list[Entry]:
        """Return the entries that were removed."""
        revision = self._revision
        removed_ids = {*edit.deleted_ids, *edit.removed_ids}
        written_ids = {entry.id for entry in chain(edit.added, edit.updated)}
        rows = self._select_by_ids(
            _ROWS_BY_ID, {*removed_ids, *written_ids, *edit.dropped_tombstones}
        )
        stored = {e.id: e for e in records.decode_entries(rows, metadata.settings.keys)[0]}
        tombstones = {row.id for row in rows if row.origin == records.TOMBSTONE}
        dropped_tombstones = tombstones.intersection(edit.dropped_tombstones)
        tombstones -= dropped_tombstones

        removed = [stored[id_] for id_ in removed_ids if id_ in stored]
        updated = [
            e for e in edit.updated if e.id in stored and stored[e.id].revision == e.revision
        ]
        added = [
            replace(
                entry,
                revision=revision,
                ordinal=ordinal,
                origin="seed_and_added" if entry.id in tombstones else entry.origin,
            )
            for ordinal, entry in enumerate(edit.added)
            if entry.origin != "seed" or entry.id not in tombstones
        ]
        replaced = [stored[entry.id] for entry in added if entry.id in stored]
        deleted = (stored[id_] for id_ in set(edit.deleted_ids) if id_ in stored)

        erased_ids = [entry.id for entry in chain(removed, updated, replaced)]
        erased_ids += dropped_tombstones | tombstones.intersection(entry.id for entry in added)
        for batch in batched(erased_ids, BATCH_SIZE, strict=False):
            self._erase_rows(examples, examples.c.id.in_(batch))
        new_rows = chain(
            (records.encode_tombstone(e.id) for e in deleted if e.origin in SEED_ORIGINS),
            (records.encode_removal_marker(entry, revision) for entry in chain(removed, replaced)),
            (records.encode_entry(entry, revision) for entry in chain(added, updated)),
        )
        self._insert_rows(examples, new_rows)
        return removed

    def _purge_derived_text(self, metadata: PoolMetadata, removed: list[Entry]) -> None:
        if metadata.settings.source == "llm":  # a cached result does not name its example
            self.connection.execute(results.delete())
        remaining = self.scan_entries(metadata.settings.keys)
        if (purged := purge_operations(metadata, removed, remaining)) is not metadata:
            self._write_metadata(purged)

    def _prune_history(self) -> None:
        oldest = self._revision - RETAINED_REVISIONS
        self._execute(history.delete().where(history.c.pool == POOL, history.c.revision < oldest))
        has_just_expired = examples.c.changed_at.between(oldest - _PRUNE_INTERVAL_REVISIONS, oldest)
        self._erase_rows(examples, has_just_expired, examples.c.origin == records.REMOVAL_MARKER)

    def _log_revision(self) -> None:
        self._insert_rows(history, [{"revision": self._revision, "token": self._position.token}])

    def _write_metadata(self, metadata: PoolMetadata) -> None:
        self._write_blobs(records.encode_metadata(metadata))

    def _write_blobs(self, data_by_name: Mapping[str, bytes]) -> None:
        self._erase_rows(blobs, blobs.c.name.in_(data_by_name))
        rows = [
            {"name": name, "revision": self._revision, "checksum": crc32(data), "data": data}
            for name, data in data_by_name.items()
        ]
        self._insert_rows(blobs, rows)

    def _insert_rows(self, table: sa.Table, rows: Iterable[records.Record]) -> None:
        for batch in batched(rows, BATCH_SIZE, strict=False):
            parameters = [{"pool": self.pool_name, **row} for row in batch]
            self.connection.execute(table.insert(), parameters)

    def _erase_rows(self, table: sa.Table, *conditions: sa.ColumnElement[bool]) -> None:
        self._database.erase_rows(
            self.connection, table, table.c.pool == self.pool_name, *conditions
        )
