"""Reading a store of an older format that this process may not migrate."""

import sqlite3
from collections.abc import Sequence

import sqlalchemy as sa

from langchain_sala.concurrency.locks import Lock
from langchain_sala.storage.database import schema
from langchain_sala.storage.database.backend import TransactionFunction

_BATCH_ROWS = 2000


def read_pool_revisions(connection: sa.Connection) -> Sequence[object]:
    """Return a value that differs after any change to a pool, in every format."""
    return connection.exec_driver_sql(f"SELECT * FROM {schema.pools.name} ORDER BY name").all()


class MigratedCopy:
    """The store's tables as `source` sees them, in memory, after `migrate` has run on them."""

    def __init__(self, source: sa.Connection, migrate: TransactionFunction[None]) -> None:
        self.revisions = read_pool_revisions(source)
        self._lock = Lock()
        self._memory = memory = sqlite3.connect(":memory:", check_same_thread=False)
        self._engine = sa.create_engine(
            "sqlite://", creator=lambda: memory, poolclass=sa.StaticPool, hide_parameters=True
        )
        tables = sa.MetaData()
        sa.event.listen(tables, "column_reflect", _convert_column_to_generic)
        tables.reflect(source, only=lambda name, _: name in schema.metadata.tables)
        with self._engine.begin() as copy:
            tables.create_all(copy)
            for table in tables.sorted_tables:
                if table.name != schema.results.name:  # only a writer needs those
                    for rows in source.execute(table.select()).partitions(_BATCH_ROWS):
                        copy.execute(table.insert(), [row._asdict() for row in rows])
            migrate(copy)

    def __del__(self) -> None:
        if hasattr(self, "_memory"):
            self._memory.close()

    def read[T](self, function: TransactionFunction[T]) -> T:
        with self._lock, self._engine.connect() as connection:
            return function(connection)


def _convert_column_to_generic(
    _: object, __: object, column: sa.engine.interfaces.ReflectedColumn
) -> None:
    column["type"] = column["type"].as_generic()
    column["default"] = None  # it is written in the source's dialect
