"""A store in a PostgreSQL database.

Nothing outlives a transaction, neither a prepared statement nor a setting, because a pooler such
as PgBouncer may give each transaction another session.
"""

import os
from typing import Any
from weakref import WeakSet

import sqlalchemy as sa
import tenacity
from sqlalchemy.dialects import postgresql

from langchain_sala.concurrency import forks
from langchain_sala.errors import StoreError
from langchain_sala.storage.database import schema
from langchain_sala.storage.database.backend import TransactionFunction, create_access_error
from langchain_sala.storage.database.urls import format_public_name, parse_connection_url

RECONNECT_TIMEOUT_SECONDS = 15.0
LOCK_TIMEOUT_SECONDS = 30.0
"""How long a statement waits for another client's lock, unless `lock_timeout` is set already."""

_SCHEMA_LOCK = 0x5A1A
# The client applies all but the first by itself. A pooler refuses most settings for the server.
_DEFAULTS = {
    "client_encoding": "utf8",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "tcp_user_timeout": "30000",
}
_GRANTS = sa.text("""
    SELECT format(
        'GRANT %s ON %I TO %s', privilege_type, CAST(:new AS text),
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
    )
    FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
    WHERE oid = CAST(:old AS regclass)
""")

# SQLSTATE codes
_LOCK_NOT_AVAILABLE = "55P03"
_DEADLOCK = "40P01"
_WRITE_DENIED = ("25006", "42501")  # a read-only transaction, and a missing privilege


class PostgresDatabase:
    def __init__(self, url: str) -> None:
        self._parameters = _DEFAULTS | parse_connection_url(url)
        self.name = format_public_name(self._parameters)
        self._has_connected = False
        self._create_engine()
        forks.register_after_fork(self._detach_inherited_connections)

    def __del__(self) -> None:
        if hasattr(self, "_engine"):
            self._engine.dispose()

    def ensure_exists(self, *, create: bool) -> None:
        """The database is the user's to create, and connecting shows whether it exists."""

    def connect(self) -> sa.Connection:
        return self._engine.connect()

    def transact[T](self, function: TransactionFunction[T], *, is_write: bool) -> T:
        # No connection is pinged first, so one that died while idle always gets a second attempt.
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(self._is_retryable),
            stop=tenacity.stop_after_delay(RECONNECT_TIMEOUT_SECONDS)
            & tenacity.stop_after_attempt(2),
            wait=tenacity.wait_exponential(multiplier=0.01, max=0.2),
            reraise=True,
        )
        try:
            return retrying(lambda: self._transact_once(function, is_write))
        except sa.exc.DBAPIError as error:
            raise self._convert_error(error) from None
        except sa.exc.TimeoutError:
            raise create_access_error(
                self.name, "all of this process's connections are in use."
            ) from None

    def check_can_initialize(self, tables: list[str]) -> None:
        """A store may share its database with other tables."""

    def check_integrity(self, connection: sa.Connection) -> None:
        """The server checks its own pages."""

    def lock_schema(self, connection: sa.Connection) -> None:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SCHEMA_LOCK)))
        if sa.inspect(connection).has_table(schema.version.name):
            # Every transaction reads this table first, so none can overlap a migration.
            connection.exec_driver_sql(f"LOCK TABLE {schema.version.name}")

    def create_insert(self, table: sa.Table) -> Any:
        return postgresql.insert(table)

    def erase_rows(
        self, connection: sa.Connection, table: sa.Table, where: sa.ColumnElement[bool]
    ) -> int:
        return connection.execute(table.delete().where(where)).rowcount

    def finish_migration(self, connection: sa.Connection, new_tables: set[str]) -> None:
        """Grant each role the privileges on `new_tables` that it has on the examples."""
        for table in new_tables:
            for grant in connection.scalars(_GRANTS, {"new": table, "old": schema.examples.name}):
                connection.exec_driver_sql(grant, execution_options={"no_parameters": True})

    def _transact_once[T](self, function: TransactionFunction[T], is_write: bool) -> T:
        with self.connect() as connection:
            self._has_connected = True
            # Sending BEGIN ourselves lets the lock timeout share its round trip.
            connection.execution_options(isolation_level="AUTOCOMMIT")
            connection.exec_driver_sql(
                f"BEGIN ISOLATION LEVEL {'READ COMMITTED' if is_write else 'REPEATABLE READ'}; "
                f"SELECT set_config('lock_timeout', '{LOCK_TIMEOUT_SECONDS * 1000:.0f}', true) "
                "WHERE current_setting('lock_timeout') = '0'"
            )
            result = function(connection)
            connection.commit()
            return result

    def _is_retryable(self, error: BaseException) -> bool:
        if not isinstance(error, sa.exc.DBAPIError) or not self._has_connected:
            return False
        failed_to_connect = error.statement is None
        return (
            error.connection_invalidated or failed_to_connect or _get_sqlstate(error) == _DEADLOCK
        )

    def _convert_error(self, error: sa.exc.DBAPIError) -> StoreError:
        if _get_sqlstate(error) == _LOCK_NOT_AVAILABLE:
            cause = "another client kept it locked for too long. pg_stat_activity shows which."
            return create_access_error(self.name, cause)
        return create_access_error(
            self.name, error.orig, is_read_only=_get_sqlstate(error) in _WRITE_DENIED
        )

    def _create_engine(self) -> None:
        self._engine = sa.create_engine(
            "postgresql+psycopg://",
            connect_args={**self._parameters, "prepare_threshold": None},
            hide_parameters=True,
            use_native_hstore=False,  # saves each start a query
        )
        sessions: WeakSet[Any] = WeakSet()
        sa.event.listen(self._engine, "connect", lambda session, _: sessions.add(session))
        self._sessions = sessions

    def _detach_inherited_connections(self) -> None:
        """A child must not write to these sockets, or retain their locks if its parent dies."""
        with open(os.devnull, "rb") as null_device:
            for session in self._sessions:
                if (
                    not session.closed
                ):  # replace the socket, since closing sends a Terminate message
                    os.dup2(null_device.fileno(), session.fileno(), inheritable=False)
                    session.close()
        self._create_engine()  # another thread may have held the old one's locks


def _get_sqlstate(error: sa.exc.DBAPIError) -> str | None:
    return getattr(error.orig, "sqlstate", None)
