"""Inspect stores, and restore those that an earlier release wrote."""

import gzip
from pathlib import Path

import sqlalchemy as sa
lazy import psycopg

from langchain_sala.storage.database.connection import Database

FIXTURES = Path(__file__).parent / "fixtures"


def read_store_bytes(store):
    """Return every byte of a file, or every value in a server's tables, in lower case."""
    if "://" not in str(store):
        return Path(store).read_bytes().lower()

    def dump(connection):
        names = sa.inspect(connection).get_table_names()
        rows = [row for name in names for row in connection.exec_driver_sql(f"TABLE {name}")]
        return [v if isinstance(v, bytes) else str(v).encode() for row in rows for v in row]

    return b" ".join(Database(store).read(dump)).lower()


def count_rows(store, table):
    query = sa.text(f"SELECT count(*) FROM {table} WHERE pool != ''")
    return Database(store).read(lambda connection: connection.scalar(query))


def restore_format(number, store):
    """Fill an unused store with what `make_stores` wrote in this format."""
    if "://" not in str(store):
        Path(store).write_bytes(_read_fixture(f"format-{number}.sala.gz"))
        return store
    with psycopg.connect(store) as connection:
        connection.execute(_read_fixture(f"format-{number}.sql.gz"))
    return store


def _read_fixture(name):
    return gzip.decompress((FIXTURES / name).read_bytes())
