"""Deleting rows from a SQLite file so that no copy of them stays in it.

`secure_delete` overwrites a row at its current offset. But a DELETE, or an UPDATE that lengthens a
row, makes SQLite move the neighbouring rows between pages, and it does not always overwrite the
space that they vacate. Rows never move in a table that is only appended to and whose rows only
shrink. So a row is blanked in place, and blank rows are dropped by rewriting the table.
"""

from typing import Any

import sqlalchemy as sa

NO_POOL = ""
"""The `pool` of a blank row, which no query selects."""

_COUNT_INTERVAL_ROWS = 64
_ROWID = sa.literal_column("rowid", sa.Integer)


def erase_rows(connection: sa.Connection, table: sa.Table, where: sa.ColumnElement[bool]) -> int:
    blank_values = {column.name: _get_blank_value(column) for column in table.columns}
    rowids = connection.scalars(
        table.update().where(where).values(blank_values).returning(_ROWID)
    ).all()
    is_count_due = any(rowid % _COUNT_INTERVAL_ROWS == 0 for rowid in rowids)
    if is_count_due and _is_mostly_blank(connection, table):
        rewrite_table(connection, table)
    return len(rowids)


def rewrite_table(connection: sa.Connection, table: sa.Table) -> None:
    """Overwrite all of a table's pages, and append its live rows again."""
    connection.exec_driver_sql(
        f"CREATE TEMP TABLE live AS SELECT * FROM {table.name} WHERE pool != ? ORDER BY rowid",
        (NO_POOL,),
    )
    connection.exec_driver_sql(f"DELETE FROM {table.name}")
    connection.exec_driver_sql(f"INSERT INTO {table.name} SELECT * FROM temp.live")
    connection.exec_driver_sql("DROP TABLE temp.live")


def _get_blank_value(column: sa.Column[Any]) -> object:
    if column.name == "pool":
        return NO_POOL
    if column.primary_key:
        return _ROWID  # keys must stay distinct
    return None if column.nullable else column.type.python_type()


def _is_mostly_blank(connection: sa.Connection, table: sa.Table) -> bool:
    rows = sa.select(sa.func.count()).select_from(table)
    blank_count = connection.execute(rows.where(table.c.pool == NO_POOL)).scalar_one()
    return blank_count * 2 > connection.execute(rows).scalar_one()
