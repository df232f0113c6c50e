"""Read one pool within a transaction. Corrupt data raises `ValueError`."""

from collections.abc import Collection, Iterator
from itertools import batched, chain
from typing import Any

import sqlalchemy as sa

from langchain_sala.concurrency.garbage import pause_collector
from langchain_sala.examples.entry import Entry
from langchain_sala.examples.keys import Keys
from langchain_sala.examples.owners import MULTIPLE_OWNERS, NO_OWNER
from langchain_sala.storage import records
from langchain_sala.storage.database.schema import blobs, examples, history, pools
from langchain_sala.storage.metadata import PoolMetadata
from langchain_sala.storage.protocol import Change, Position, Update

BATCH_SIZE = 2_000
"""The most ids or rows in one statement."""

# These run at every poll, and building a statement costs more than executing it.
POOL = sa.bindparam("pool_name", type_=sa.Text)
_SINCE = sa.bindparam("since", type_=sa.BigInteger)
_TOKENS = sa.select(history.c.token).where(history.c.pool == POOL)
_TOKEN = _TOKENS.where(history.c.revision == _SINCE)
_POSITION = sa.select(
    pools.c.epoch,
    pools.c.revision,
    pools.c.voided_at,
    sa.select(sa.func.max(history.c.revision)).where(history.c.pool == POOL).scalar_subquery(),
    _TOKENS.where(history.c.revision == pools.c.revision).scalar_subquery(),
    _TOKEN.scalar_subquery(),
).where(pools.c.name == POOL)
_BLOBS = blobs.select().where(blobs.c.pool == POOL)
_METADATA = _BLOBS.where(blobs.c.name.in_([*map(sa.literal, records.METADATA_BLOBS)]))
_NEW_MODEL = _BLOBS.where(blobs.c.name == records.MODEL_BLOB, blobs.c.revision > _SINCE)
ROWS = sa.select(*records.ENTRY_COLUMNS).where(examples.c.pool == POOL)
_NEW_ROWS = ROWS.where(examples.c.changed_at > _SINCE)
_NEW_ROWS_OF_OWNERS = _NEW_ROWS.where(examples.c.owner.in_(sa.bindparam("owners", expanding=True)))
_LIVE_ROWS = sa.select(examples.c.pool).where(examples.c.pool == POOL, examples.c.body.is_not(None))
_TOMBSTONES = sa.select(examples.c.id).where(
    examples.c.pool == POOL, examples.c.origin == records.TOMBSTONE
)
HAS_ID = examples.c.id.in_(sa.bindparam("ids", expanding=True))


class PoolReader:
    def __init__(self, connection: sa.Connection, pool_name: str) -> None:
        self.connection, self.pool_name = connection, pool_name

    def read_position(self) -> Position | None:
        """Return None if the pool does not exist."""
        return self._read_position(None)[0]

    def has_position(self, position: Position) -> bool:
        """Return whether `position` is in the pool's retained history."""
        return self._execute(_TOKEN, since=position.revision).scalar() == position.token

    def read_update(self, owner: str | None, last_position: Position | None) -> Update | None:
        """Return None if the pool does not exist."""
        position, since = self._read_position(last_position)
        if position is None:
            return None
        if since == position.revision:
            return Update(position)
        metadata = self.read_metadata()
        query, owners = _NEW_ROWS, []
        if owner is not None:
            query = _NEW_ROWS_OF_OWNERS
            owners = [owner, records.truncate_owner_hash(owner), MULTIPLE_OWNERS]
        pages = self._execute(query, since=since, owners=owners).partitions(records.PAGE_ROW_COUNT)
        with pause_collector():
            rows = chain.from_iterable(pages)
            entries, removed_row_keys = records.decode_entries(rows, metadata.settings.keys)
        change = Change(
            metadata.settings,
            metadata.catalogue,
            position.revision,
            added=[entry for entry in entries if entry.revision > since],
            updated=[entry for entry in entries if entry.revision <= since],
            removed_row_keys=removed_row_keys,
            model=self._read_model(since) if owner is None else None,
        )
        return Update(position, change, is_full_reload=since < 0)

    def read_metadata(self) -> PoolMetadata:
        return records.decode_metadata(records.decode_blobs(self._execute(_METADATA)))

    def scan_entries(self, keys: Keys) -> Iterator[Entry]:
        """Yield every entry. Rows are read in pages, so that stopping early is cheap."""
        is_later = examples.c.id > sa.bindparam("last_id")
        query = ROWS.where(is_later).order_by(examples.c.id).limit(250)
        last_id = ""
        while page := self._execute(query, last_id=last_id).all():
            yield from records.decode_entries(page, keys)[0]
            last_id = page[-1].id

    def find_tombstones(self, ids: Collection[str] | None) -> set[str]:
        if ids is None:
            return set(self._execute(_TOMBSTONES).scalars())
        return {row.id for row in self._select_by_ids(_TOMBSTONES.where(HAS_ID), ids)}

    def count_entries(self) -> int:
        return self._count_rows(_LIVE_ROWS)

    def count_owned_entries(self, limit: int) -> int:
        """Return the number of entries that name a user, or `limit` if that is less."""
        return self._count_rows(_LIVE_ROWS.where(examples.c.owner > NO_OWNER).limit(limit))

    def _count_rows(self, query: sa.Select[Any]) -> int:
        count_query = sa.select(sa.func.count()).select_from(query.subquery())
        return int(self._execute(count_query).scalar_one())

    def _read_position(self, last_position: Position | None) -> tuple[Position | None, int]:
        """Return the current position, and the revision to read on from: -1 for the start."""
        last_revision = last_position.revision if last_position else -1
        row: Any = self._execute(_POSITION, since=last_revision).first()
        if row is None:
            return None, -1
        epoch, revision, invalidated_revision, history_revision, token, last_token = row
        if (
            token is None
            or revision != history_revision
            or not isinstance(invalidated_revision, int)
        ):
            raise ValueError(
                f"sala_pools has revision {revision}, but sala_history ends at {history_revision}"
            )
        is_in_history = last_position is not None and last_position.token == last_token
        since = last_revision if is_in_history else -1
        return Position(epoch, revision, token, invalidated_revision), since

    def _read_model(self, since: int) -> bytes | None:
        return records.decode_blobs(self._execute(_NEW_MODEL, since=since)).get(records.MODEL_BLOB)

    def _select_by_ids(self, query: sa.Select[Any], ids: Collection[str]) -> list[sa.Row[Any]]:
        batches = batched(ids, BATCH_SIZE, strict=False)
        return [row for batch in batches for row in self._execute(query, ids=batch)]

    def _execute(self, statement: sa.Executable, **parameters: object) -> sa.CursorResult[Any]:
        return self.connection.execute(statement, {"pool_name": self.pool_name, **parameters})
