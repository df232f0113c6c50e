"""A store in a SQLite file.

Each transaction opens the file anew. So a file that is replaced or restored is never read through
a stale cache, and a forked child inherits no connection.
"""

import os
import sqlite3
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

import sqlalchemy as sa
import tenacity
from sqlalchemy.dialects import sqlite

from langchain_sala.concurrency.forks import block_forks
from langchain_sala.concurrency.locks import Lock
from langchain_sala.errors import StoreError
from langchain_sala.storage.database import erasing, schema
from langchain_sala.storage.database.backend import (
    TransactionFunction,
    create_access_error,
    create_corruption_error,
)

BUSY_TIMEOUT_SECONDS = 60.0
"""How long a transaction waits for others to release the file."""

_ATTEMPT_TIMEOUT_SECONDS = 0.1  # the process can fork between attempts
_CHECK_CACHE_KIB = 64_000

# Closing a file drops every lock that the process holds on it, so no thread may begin to use a
# new file before its creator has closed it.
_creation_lock = Lock()


class SQLiteFile:
    def __init__(self, path: Path) -> None:
        self._path, self.name = path, str(path)
        uri = f"{create_file_uri(path)}?mode=rw"
        self._engine = sa.create_engine(
            "sqlite://",
            creator=lambda: sqlite3.connect(
                uri, timeout=_ATTEMPT_TIMEOUT_SECONDS, isolation_level=None, uri=True
            ),
            poolclass=sa.NullPool,
            hide_parameters=True,
        )

    def ensure_exists(self, *, create: bool) -> None:
        try:
            with _creation_lock:
                if create and not self._path.exists():
                    _create_private_file(self._path)
            if self._path.is_dir():
                raise StoreError(f"{self.name} is a directory. store must be a file's path.")
            if not self._path.exists():
                raise StoreError(f"There is no store at {self.name}.")
        except OSError as error:
            raise create_access_error(self.name, error) from None

    def connect(self) -> sa.Connection:
        return self._engine.connect()

    def transact[T](self, function: TransactionFunction[T], *, is_write: bool) -> T:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_busy),
            stop=tenacity.stop_after_delay(BUSY_TIMEOUT_SECONDS),
            reraise=True,
        )
        try:
            return retrying(lambda: self._transact_once(function, is_write))
        except (sa.exc.DBAPIError, sqlite3.Error) as error:
            raise self._convert_error(error) from None
        except UnicodeDecodeError:  # SQLite's error message quotes the corrupt bytes
            raise create_corruption_error(self.name, "its schema is unreadable") from None

    def check_can_initialize(self, tables: list[str]) -> None:
        # SQLite takes a one-byte file for an empty database.
        if tables or self._path.stat().st_size == 1:
            raise self._create_foreign_file_error()

    def check_integrity(self, connection: sa.Connection) -> None:
        """Checksums cannot show that a row is missing, as it is when a corrupt page hides it."""
        connection.exec_driver_sql(f"PRAGMA cache_size = -{_CHECK_CACHE_KIB}")
        result = connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar_one()
        if result != "ok":
            raise create_corruption_error(self.name, result.splitlines()[-1])

    def lock_schema(self, connection: sa.Connection) -> None:
        """A write has locked the whole file already."""

    def create_insert(self, table: sa.Table) -> Any:
        return sqlite.insert(table)

    def erase_rows(
        self, connection: sa.Connection, table: sa.Table, where: sa.ColumnElement[bool]
    ) -> int:
        return erasing.erase_rows(connection, table, where)

    def finish_migration(self, connection: sa.Connection, new_tables: set[str]) -> None:
        """Remove the stale copies of rows that the migration, or an older release, has moved."""
        for table in schema.metadata.sorted_tables:
            if "pool" in table.c:
                erasing.rewrite_table(connection, table)

    def _transact_once[T](self, function: TransactionFunction[T], is_write: bool) -> T:
        # A child would inherit SQLite's record that the file is locked, which it can never clear.
        with block_forks(), self.connect() as connection, connection.begin():
            driver = connection.connection.driver_connection
            assert isinstance(driver, sqlite3.Connection)
            # By default the driver begins late, and leaves DDL outside the transaction.
            driver.execute("BEGIN IMMEDIATE" if is_write else "BEGIN")
            driver.execute("PRAGMA schema_version")  # takes a reader's lock
            driver.execute(f"PRAGMA busy_timeout = {BUSY_TIMEOUT_SECONDS * 1000:.0f}")
            driver.execute("PRAGMA secure_delete = ON")
            result = function(connection)
            driver.commit()
            if is_write:  # if someone has switched the file to WAL mode, its log has old pages
                driver.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return result

    def _convert_error(self, error: BaseException) -> StoreError:
        cause, code = _get_driver_error(error), _get_result_code(error)
        if code == sqlite3.SQLITE_NOTADB:
            return self._create_foreign_file_error()
        if code == sqlite3.SQLITE_CORRUPT:
            return create_corruption_error(self.name, cause)
        if code == sqlite3.SQLITE_BUSY:
            return create_access_error(
                self.name, f"another client kept it locked for {BUSY_TIMEOUT_SECONDS:g} s."
            )
        # A read-only directory can also show as a journal that cannot be opened.
        is_read_only = code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)
        return create_access_error(self.name, cause, is_read_only=is_read_only)

    def _create_foreign_file_error(self) -> StoreError:
        return StoreError(f"{self.name} is not a SALA store. It was not modified.")


def create_file_uri(path: PurePath) -> str:
    """`as_uri` would make a UNC path's server the URI's host, which SQLite refuses."""
    quoted = quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file://{quoted}" if quoted.startswith("/") else f"file:///{quoted}"


def _create_private_file(path: Path) -> None:
    """SQLite gives its journals the permissions of the file."""
    for directory in reversed(path.parents):
        if not directory.exists():
            directory.mkdir(mode=0o700, exist_ok=True)
    os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))


def _get_driver_error(error: BaseException) -> BaseException | None:
    return error.orig if isinstance(error, sa.exc.DBAPIError) else error


def _get_result_code(error: BaseException) -> int:
    """Return SQLite's primary code, which is the low byte of the extended one."""
    return int(getattr(_get_driver_error(error), "sqlite_errorcode", 0)) & 0xFF


def _is_busy(error: BaseException) -> bool:
    return _get_result_code(error) == sqlite3.SQLITE_BUSY
