"""What `Database` needs from each kind of database."""

from collections.abc import Callable
from typing import Any, Protocol

import sqlalchemy as sa

from langchain_sala.errors import StoreError

type TransactionFunction[T] = Callable[[sa.Connection], T]


class ReadOnlyError(StoreError):
    """This process lacks permission to write to the store."""


def create_corruption_error(name: str, detail: object) -> StoreError:
    return StoreError(f"{name} is corrupt ({detail}). It was not modified.")


def create_access_error(name: str, cause: object, *, is_read_only: bool = False) -> StoreError:
    error_type = ReadOnlyError if is_read_only else StoreError
    return error_type(f"Cannot use {name}: {' '.join(str(cause).split())}")


class Backend(Protocol):
    name: str
    """The database's location, without any password."""

    def ensure_exists(self, *, create: bool) -> None:
        """Raise `StoreError` if the database is missing, unless `create` allows creating it."""

    def connect(self) -> sa.Connection: ...

    def transact[T](self, function: TransactionFunction[T], *, is_write: bool) -> T:
        """Run `function` in one transaction. Database errors become `StoreError`."""

    def check_can_initialize(self, tables: list[str]) -> None:
        """Raise `StoreError` if a database with these foreign `tables` cannot become a store."""

    def check_integrity(self, connection: sa.Connection) -> None: ...

    def lock_schema(self, connection: sa.Connection) -> None:
        """Block other processes until this transaction has created or migrated the tables."""

    def create_insert(self, table: sa.Table) -> Any:
        """Return an insert statement that supports `on_conflict_do_nothing`."""

    def erase_rows(
        self, connection: sa.Connection, table: sa.Table, where: sa.ColumnElement[bool]
    ) -> int:
        """Delete rows, overwriting them if the database can, and return their number."""

    def finish_migration(self, connection: sa.Connection, new_tables: set[str]) -> None: ...
