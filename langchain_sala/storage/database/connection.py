"""Transactions on a store, which is migrated to the current format on opening."""

import os
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any

import sqlalchemy as sa

from langchain_sala.concurrency.threads import run_in_background
from langchain_sala.errors import StoreError
from langchain_sala.storage.database import schema
from langchain_sala.storage.database.backend import (
    Backend,
    ReadOnlyError,
    TransactionFunction,
    create_corruption_error,
)
from langchain_sala.storage.database.migrated_copy import MigratedCopy, read_pool_revisions
from langchain_sala.storage.locations import Location, resolve_file_path
lazy from langchain_sala.storage.database.postgres import PostgresDatabase
lazy from langchain_sala.storage.database.sqlite import SQLiteFile


class _OlderFormatError(StoreError):
    """The store must be migrated first."""


class Database:
    """A SQLite file or a PostgreSQL database. Constructing one does not access it.

    Args:
        verify: Check all of a file's pages on opening it.
        read_only: Refuse every write, as if this process lacked permission.

    Attributes:
        name: The database's location, without any password.
        path: The file, or None for a server.
    """

    def __init__(self, location: Location, *, verify: bool = True, read_only: bool = False) -> None:
        self.path = resolve_file_path(location)
        self._backend: Backend
        self._backend = (
            SQLiteFile(self.path) if self.path else PostgresDatabase(os.fspath(location))
        )
        self.name = self._backend.name
        self._should_verify, self._is_read_only = verify, read_only
        self._is_open = self._is_check_concurrent = False
        self._integrity_check: Future[None] | None = None
        self._copy: MigratedCopy | None = None

    def open(self, *, create: bool) -> None:
        """Check that this is a store of a known format, and migrate it if necessary.

        An old_format one that this process may not change is read through a migrated copy.
        """
        self._backend.ensure_exists(create=create)
        version = self._backend.transact(self._read_format, is_write=False)
        if version is None and not create:
            raise StoreError(f"{self.name} contains no SALA store.")
        if version and self._should_verify and not self._is_open:
            check = partial(self._backend.transact, self._backend.check_integrity, is_write=False)
            if self._is_check_concurrent and version == schema.FORMAT:
                self._integrity_check = run_in_background(check)
            else:
                check()
        if version is None:
            self._transact_write(self._upgrade)
        elif version < schema.FORMAT:
            self._upgrade_or_copy()
        self._is_open = True

    @contextmanager
    def check_concurrently(self) -> Iterator[None]:
        """Run the integrity check during reads. Writes and the end of the block wait for it."""
        self._is_check_concurrent = True
        try:
            yield
        finally:
            self._is_check_concurrent = False
            self._wait_for_integrity_check()

    def _wait_for_integrity_check(self) -> None:
        if self._integrity_check:
            self._integrity_check.result()

    def read[T](self, function: TransactionFunction[T]) -> T:
        """Run `function` on a consistent snapshot."""

        def run_checked(connection: sa.Connection) -> T:
            if self._is_current(connection):
                return function(connection)
            if (copy := self._copy) is None:
                raise _OlderFormatError(f"{self.name} was replaced by one of an older format.")
            if copy.revisions != read_pool_revisions(connection):
                copy = self._create_copy(connection)
            return copy.read(function)

        try:
            return self._backend.transact(run_checked, is_write=False)
        except _OlderFormatError:  # an old backup has been restored
            self._upgrade_or_copy()
        return self._backend.transact(run_checked, is_write=False)

    def write[T](self, function: TransactionFunction[T]) -> T:
        """Run `function` atomically and durably. It is repeated if the connection is lost."""
        self._wait_for_integrity_check()

        def run_checked(connection: sa.Connection) -> T:
            if not self._is_current(connection):
                self._upgrade(connection)
            return function(connection)

        try:
            return self._transact_write(run_checked)
        except ReadOnlyError as error:
            if self._copy is None:
                raise
            raise StoreError(
                f"{error}. It has an older format, so its owner must open it once to upgrade it."
            ) from None

    def connect(self) -> sa.Connection:
        return self._backend.connect()

    def insert_new(self, table: sa.Table) -> Any:
        """Return an insert statement that skips rows whose primary key exists."""
        return self._backend.create_insert(table).on_conflict_do_nothing()

    def erase_rows(
        self, connection: sa.Connection, table: sa.Table, *where: sa.ColumnElement[bool]
    ) -> int:
        """Delete rows of a pool, leaving no copy in a file, and return their number.

        This requires that the table's rows are otherwise only inserted: see `erasing`.
        """
        return self._backend.erase_rows(connection, table, sa.and_(*where))

    def create_corruption_error(self, detail: object) -> StoreError:
        return create_corruption_error(self.name, detail)

    def _transact_write[T](self, function: TransactionFunction[T]) -> T:
        if self._is_read_only:
            raise ReadOnlyError(f"{self.name} was opened with read_only=True")
        return self._backend.transact(function, is_write=True)

    def _is_current(self, connection: sa.Connection) -> bool:
        """Each transaction checks this, since another process may have migrated the store."""
        if self._is_open and self._read_version(connection) < schema.FORMAT:
            return False
        self._copy = None
        return True

    def _read_format(self, connection: sa.Connection) -> int | None:
        tables = sa.inspect(connection).get_table_names()
        if schema.version.name in tables:
            return self._read_version(connection)
        self._backend.check_can_initialize(tables)
        return None

    def _read_version(self, connection: sa.Connection) -> int:
        version = connection.exec_driver_sql(f"SELECT version FROM {schema.version.name}").scalar()
        if not isinstance(version, int) or version < 1:
            raise self.create_corruption_error(f"sala_format has the version {version!r}")
        if version > schema.FORMAT:
            raise StoreError(
                f"{self.name} has format {version}, newer than this release's {schema.FORMAT}. "
                "Upgrade langchain-sala to open it."
            )
        return version

    def _upgrade_or_copy(self) -> None:
        try:
            self._transact_write(self._upgrade)
        except ReadOnlyError:
            self._backend.transact(self._create_copy, is_write=False)

    def _create_copy(self, connection: sa.Connection) -> MigratedCopy:
        self._copy = copy = MigratedCopy(connection, self._migrate)
        return copy

    def _upgrade(self, connection: sa.Connection) -> None:
        self._backend.lock_schema(connection)  # several workers may start at once
        version = self._read_format(connection)
        if version is None:
            schema.metadata.create_all(connection)
            connection.execute(schema.version.insert().values(version=schema.FORMAT))
        elif version < schema.FORMAT:
            old_tables = sa.inspect(connection).get_table_names()
            self._migrate(connection)
            self._backend.finish_migration(connection, schema.metadata.tables.keys() - old_tables)

    def _migrate(self, connection: sa.Connection) -> None:
        for old_format in range(self._read_version(connection), schema.FORMAT):
            try:
                schema.MIGRATIONS[old_format](connection)
            except ValueError as error:  # a row fails its checksum
                raise self.create_corruption_error(error) from None
        connection.execute(schema.version.update().values(version=schema.FORMAT))
