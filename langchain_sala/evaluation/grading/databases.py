"""Run untrusted SQL so that it can only read the user's database, within time and size limits."""

import re
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

lazy import sqlalchemy
lazy from sqlalchemy.exc import ArgumentError, DBAPIError

from langchain_sala.errors import InputError, import_extra
from langchain_sala.evaluation.grading.subprocesses import WorkerProcess

TIMEOUT_SECONDS = 10
MAX_ROWS = 100_000
MAX_CHARS = 50_000_000

type Rows = Sequence[Sequence[Any]]
type DatabaseLocation = str | Path | sqlalchemy.URL | sqlalchemy.Engine

_SQLITE_PROCESS = WorkerProcess(Path(__file__).with_name("sqlite_process.py"))
_SQLITE_TABLES = """
    SELECT name FROM pragma_table_list
    WHERE schema = 'main' AND type != 'shadow' AND name NOT GLOB 'sqlite_*' ORDER BY name
"""
_POSTGRES_COLUMNS = """
    SELECT table_name::text, column_name::text FROM information_schema.columns
    WHERE table_schema::name = ANY (current_schemas(false)) ORDER BY table_name, ordinal_position
"""
# PostgreSQL marks a function that may have side effects as volatile. An extension's stable
# function, such as `crosstab`, may run text as SQL, and so call a volatile one indirectly.
_POSTGRES_UNSAFE_FUNCTIONS = """
    SELECT DISTINCT proname FROM pg_catalog.pg_proc
    JOIN pg_catalog.pg_language language ON language.oid = prolang
    WHERE (provolatile = 'v' OR provolatile = 's' AND lanname = 'c')
    AND prorettype::regtype::text NOT IN ('trigger', 'event_trigger', 'tsm_handler')
    AND NOT (lanname = 'internal' AND proname IN ('random', 'clock_timestamp'))
"""
# The server counts each row's text, so arrays and JSON count and no oversized row is sent.
# Casting the marker to an integer is how a plain SELECT raises an error.
_SIZE_MARKER = "sala_result_too_large"
_POSTGRES_LIMITED_QUERY = """SELECT * FROM (
    SELECT sala_row.*,
        sum(length(sala_row::text)) OVER (ROWS UNBOUNDED PRECEDING) AS sala_char_count
    FROM ({sql}
    ) AS sala_row
) AS sala_rows
WHERE (CASE WHEN sala_char_count > {max_chars} THEN '{marker}' ELSE '1' END)::int = 1
LIMIT {row_limit}"""
_STATEMENT_END = re.compile(r";(?:[\s;]|--[^\n']*+|/\*[^*]*+\*/)*+\Z")


class QueryError(Exception):
    """A query is invalid, is not allowed, or exceeded a limit."""


class ReadOnlyDatabase(ABC):
    """Each query gets a new connection, so that none can leave state for the next."""

    @abstractmethod
    def fetch_rows(self, sql: str) -> Rows:
        """Return the rows of `sql`, or raise `QueryError`."""

    @abstractmethod
    def list_columns(self) -> dict[str, list[str]]:
        """Return the column names of each table and view."""


class _SQLite(ReadOnlyDatabase):
    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"There is no SQLite database at {path}.")
        self._uri = path.resolve().as_uri()
        try:
            self.fetch_rows("SELECT count(*) FROM sqlite_master")
        except QueryError as error:
            raise InputError(f"The database {path} cannot be opened: {error}") from None

    def fetch_rows(self, sql: str) -> Rows:
        request = {"uri": self._uri, "sql": sql, "max_rows": MAX_ROWS, "max_chars": MAX_CHARS}
        try:
            result = _SQLITE_PROCESS.call({**request, "timeout": TIMEOUT_SECONDS}, TIMEOUT_SECONDS)
        except TimeoutError:
            raise QueryError(f"it exceeds the timeout of {TIMEOUT_SECONDS} seconds") from None
        except ChildProcessError as error:
            raise QueryError(str(error)) from None
        if "rows" not in result:
            raise QueryError(result["error"]) if "error" in result else _create_size_error()
        return list(map(tuple, result["rows"]))

    def list_columns(self) -> dict[str, list[str]]:
        columns = {}
        with closing(sqlite3.connect(f"{self._uri}?mode=ro", uri=True)) as connection:
            for (table,) in connection.execute(_SQLITE_TABLES).fetchall():
                with suppress(sqlite3.OperationalError):  # A view may refer to a dropped table.
                    rows = connection.execute("SELECT name FROM pragma_table_info(?)", [table])
                    columns[table] = [name for (name,) in rows]
        return columns


class _PostgreSQL(ReadOnlyDatabase):
    """A query runs as a cursor, which must be one SELECT, in a read-only transaction."""

    def __init__(self, url: sqlalchemy.URL) -> None:
        self._driver_error = import_extra("psycopg", "postgres").Error
        # psycopg2 would send `SELECT 1; COMMIT; DROP ...` unchanged, so it is never used.
        self._engine = sqlalchemy.create_engine(
            url.set(drivername="postgresql+psycopg"),
            poolclass=sqlalchemy.NullPool,
            connect_args={"connect_timeout": url.query.get("connect_timeout", 10)},
        )
        with self._connect() as connection:
            names = connection.exec_driver_sql(_POSTGRES_UNSAFE_FUNCTIONS).scalars().all()
        # Any mention counts, since `(7).f` also calls f, and `U&"..."` can encode any name.
        alternatives = "|".join(map(re.escape, names))
        self._unsafe_pattern = re.compile(
            rf'(?<![a-z_])(?:{alternatives})(?!\w)|u&"', re.IGNORECASE | re.ASCII
        )

    def fetch_rows(self, sql: str) -> Rows:
        if match := self._unsafe_pattern.search(sql):
            raise QueryError(f"{match[0]} is not allowed, because it may have side effects")
        sql = _STATEMENT_END.sub("", sql)
        limited_sql = _POSTGRES_LIMITED_QUERY.format(
            sql=sql, max_chars=MAX_CHARS, marker=_SIZE_MARKER, row_limit=MAX_ROWS + 1
        )
        with self._connect() as connection:
            driver: Any = connection.connection.driver_connection
            try:
                driver.execute("SET TRANSACTION READ ONLY")
                driver.execute(f"SET LOCAL statement_timeout = {int(1000 * TIMEOUT_SECONDS)}")
                with driver.cursor("sala") as cursor:
                    # Declaring the bare query runs nothing, and rejects unbalanced brackets.
                    cursor.execute(sql)
                    # The timeout applies to each FETCH, so one fetches all rows.
                    rows = cursor.execute(limited_sql).fetchall()
            except self._driver_error as error:
                message = str(error).partition("\n")[0]
                is_too_large = _SIZE_MARKER in message
                raise (_create_size_error() if is_too_large else QueryError(message)) from None
        if len(rows) > MAX_ROWS:
            raise _create_size_error()
        return [row[:-1] for row in rows]

    def list_columns(self) -> dict[str, list[str]]:
        columns: dict[str, list[str]] = {}
        with self._connect() as connection:
            for table, column in connection.exec_driver_sql(_POSTGRES_COLUMNS):
                columns.setdefault(table, []).append(column)
        return columns

    def _connect(self) -> sqlalchemy.Connection:
        try:
            return self._engine.connect()
        except DBAPIError as error:
            raise InputError(f"--database (database) cannot be opened: {error.orig}") from None


def open_database(database: DatabaseLocation) -> ReadOnlyDatabase:
    """Open a SQLAlchemy URL, an engine's URL or a SQLite file's path."""
    if isinstance(database, Path) or (isinstance(database, str) and "://" not in database):
        return _SQLite(Path(database).expanduser())
    try:
        url = sqlalchemy.make_url(
            database.url if isinstance(database, sqlalchemy.Engine) else database
        )
    except ArgumentError, ValueError:
        # The value is not quoted, because it may contain a password.
        raise InputError(
            "--database (database) must be a SQLAlchemy URL or a SQLite file's path."
        ) from None
    dialect = url.get_backend_name()
    if dialect == "sqlite":
        return _SQLite(Path((url.database or ":memory:").removeprefix("file:")))
    if dialect in ("postgresql", "postgres"):
        return _PostgreSQL(url)
    raise InputError(
        f"--database (database) can be made read-only on SQLite and PostgreSQL, not on {dialect}. "
        "Use a copy in one of those, or write a custom grader."
    )


def _create_size_error() -> QueryError:
    return QueryError(f"it returns over {MAX_ROWS:,} rows or {MAX_CHARS:,} characters")
