"""One named pool in a database. Each method is one transaction."""

import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from langchain_sala.errors import InputError, SALAError, StoreError
from langchain_sala.storage.database.connection import Database
from langchain_sala.storage.database.schema import pools
from langchain_sala.storage.locations import Location
from langchain_sala.storage.metadata import PoolMetadata
from langchain_sala.storage.protocol import Change, Edit, Position, Update
from langchain_sala.storage.sql_reader import PoolReader
from langchain_sala.storage.sql_writer import PoolWriter

_INCREMENT_REVISION = (
    pools.update()
    .where(pools.c.name == sa.bindparam("pool_name"), pools.c.epoch == sa.bindparam("last_epoch"))
    .values(revision=pools.c.revision + 1)
    .returning(pools.c.revision, pools.c.voided_at)
)


class SQLStore:
    """A `Store` in SQLite or PostgreSQL. Constructing one does not access the database."""

    is_shared = True

    def __init__(self, location: Location, name: str, *, read_only: bool = False) -> None:
        if not isinstance(name, str) or not name.isprintable() or not 0 < len(name) <= 200:
            raise InputError(f"pool must be a name of 1 to 200 printable characters, not {name!r}.")
        self.database, self.name = Database(location, read_only=read_only), name

    def __str__(self) -> str:
        return f"pool {self.name!r} in {self.database.name}"

    def open(self) -> PoolMetadata:
        """Open a pool that must exist, and return its metadata."""
        self.database.open(create=False)
        return self.read_metadata()

    def open_if_present(self) -> PoolMetadata | None:
        """As `open`, but return None if the pool does not exist. No file is created."""
        if self.database.path and not self.database.path.exists():
            return None
        self.database.open(create=True)
        return self._find_metadata()

    def read_metadata(self) -> PoolMetadata:
        if (metadata := self._find_metadata()) is None:
            query = sa.select(pools.c.name)
            names = self.database.read(lambda connection: sorted(connection.scalars(query)))
            raise StoreError(
                f"There is no {self}. Its pools: {', '.join(map(repr, names)) or 'none'}."
            )
        return metadata

    def write(
        self,
        snapshot: Change,
        options: Mapping[str, Any],
        *,
        replace: bool,
        tombstones: Collection[str] = (),
    ) -> Position | None:
        position = Position(uuid.uuid4().hex, snapshot.revision, uuid.uuid4().hex)
        pool_row = {"epoch": position.epoch, "revision": position.revision, "voided_at": 0}
        has_name = pools.c.name == self.name

        def write_pool(connection: sa.Connection) -> Position | None:
            writer = PoolWriter(self.database, connection, self.name, position)
            insert = self.database.insert_new(pools).values(name=self.name, **pool_row)
            if connection.scalar(insert.returning(pools.c.name)) is None:
                if connection.scalar(sa.select(pools.c.epoch).where(has_name)) == position.epoch:
                    return position  # a retry of a commit whose acknowledgement was lost
                if not replace:
                    return None
                connection.execute(pools.update().where(has_name).values(pool_row))
                writer.clear_pool()
            writer.write_snapshot(snapshot, options, tombstones)
            return position

        return self.database.write(write_pool)

    def commit(self, epoch: str, edit: Edit) -> int:
        return self._commit(epoch, edit)[1]

    def read(self, owner: str | None, last_position: Position | None) -> Update:
        if (update := self._read(lambda reader: reader.read_update(owner, last_position))) is None:
            raise StoreError(f"The {self} no longer exists.")
        return update

    def count_entries(self) -> int:
        return self._read(PoolReader.count_entries)

    def count_owned_entries(self, limit: int) -> int:
        return self._read(lambda reader: reader.count_owned_entries(limit))

    def find_tombstones(self, ids: Collection[str] | None = None) -> set[str]:
        return self._read(lambda reader: reader.find_tombstones(ids))

    def is_same_as(self, other: SQLStore, other_epoch: str) -> bool:
        """Return whether both locations name one pool. This store must be open and writable.

        Different locations may name one database, and a copy has the same content as its
        original. So this store commits an empty revision, and `other` is searched for its token.
        """
        query = sa.select(pools.c.epoch).where(pools.c.name == self.name)
        epoch = self.database.read(lambda connection: connection.scalar(query))
        if epoch is None or self.name != other.name:
            return False
        try:
            other_position = other._read(PoolReader.read_position)
        except StoreError:
            if epoch == other_epoch:  # it may be the same pool, which must not be replaced
                raise
            return False
        if other_position is None or other_position.epoch != epoch:
            return False
        position, _ = self._commit(epoch, Edit())
        return other._read(lambda reader: reader.has_position(position))

    def _commit(self, epoch: str, edit: Edit) -> tuple[Position, int]:
        def write_edit(connection: sa.Connection) -> tuple[Position, int]:
            parameters = {"pool_name": self.name, "last_epoch": epoch}
            if (row := connection.execute(_INCREMENT_REVISION, parameters).first()) is None:
                raise StoreError(f"The {self} was replaced meanwhile, so nothing was changed.")
            position = Position(epoch, row.revision, uuid.uuid4().hex, row.voided_at)
            writer = PoolWriter(self.database, connection, self.name, position)
            return position, writer.write_edit(edit)

        with self._report_corruption():
            return self.database.write(write_edit)

    def _find_metadata(self) -> PoolMetadata | None:
        return self._read(lambda reader: reader.read_metadata() if reader.read_position() else None)

    def _read[T](self, function: Callable[[PoolReader], T]) -> T:
        with self._report_corruption():
            return self.database.read(
                lambda connection: function(PoolReader(connection, self.name))
            )

    @contextmanager
    def _report_corruption(self) -> Iterator[None]:
        try:
            yield
        except SALAError:
            raise
        except (ValueError, TypeError, KeyError) as error:
            raise self.database.create_corruption_error(error) from None
