"""Leases on cache keys, by which the workers of one PostgreSQL database split a build.

They are rows, not advisory locks, because a pooler such as PgBouncer does not preserve sessions.
"""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import sqlalchemy as sa
lazy from sqlalchemy.dialects import postgresql

from langchain_sala.concurrency.threads import run_in_background
from langchain_sala.errors import StoreError
from langchain_sala.llm.defaults import LEASE_SECONDS
from langchain_sala.storage.database.connection import Database

logger = logging.getLogger(__name__)

_ADVISORY_LOCK_ID = 0x5A1B
# Its rows are temporary, so it is not part of a store's format.
_claims = sa.Table(
    "sala_claims",
    sa.MetaData(),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("expires", sa.DateTime(timezone=True), nullable=False),
)


class Claims:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._has_table = False

    @contextmanager
    def hold(self, keys: Sequence[str]) -> Iterator[list[str]]:
        """Claim the `keys` that no other worker has, and renew the lease until the block ends."""
        claimed_keys = self._write(lambda connection: self._insert_claims(connection, keys))
        if not claimed_keys:
            # If claiming fails, the worst outcome is that two workers make the same call.
            yield list(keys) if claimed_keys is None else []
            return
        self._has_table = True
        is_claimed, released = _claims.c.key.in_(claimed_keys), threading.Event()

        def renew_lease() -> None:
            renewal = _claims.update().where(is_claimed).values(expires=_compute_expiry())
            while not released.wait(LEASE_SECONDS / 3):
                self._write(lambda connection: connection.execute(renewal))

        run_in_background(renew_lease)
        try:
            yield [key for key in keys if key in claimed_keys]
        finally:
            released.set()
            self._write(lambda connection: connection.execute(_claims.delete().where(is_claimed)))

    def _insert_claims(self, connection: sa.Connection, keys: Sequence[str]) -> set[str]:
        if not self._has_table:
            _claims.create(connection, checkfirst=True)
        connection.execute(_claims.delete().where(_claims.c.expires < sa.func.clock_timestamp()))
        rows = [{"key": key, "expires": _compute_expiry()} for key in keys]
        insert = postgresql.insert(_claims).values(rows).on_conflict_do_nothing()
        return set(connection.scalars(insert.returning(_claims.c.key)))

    def _write[T](self, function: Callable[[sa.Connection], T]) -> T | None:
        """Run `function` in a transaction, or return None if the store fails."""

        def run_exclusively(connection: sa.Connection) -> T:  # so that workers cannot deadlock
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_ADVISORY_LOCK_ID)))
            return function(connection)

        try:
            return self._database.write(run_exclusively)
        except StoreError as error:
            logger.debug("Cannot write to %s: %s", _claims.name, error)
            return None


def _compute_expiry() -> sa.ColumnElement[object]:
    """Use the server's clock, which all workers share."""
    return sa.func.clock_timestamp() + timedelta(seconds=LEASE_SECONDS)
