"""The tables, their format version, and the migrations between versions."""

from collections.abc import Callable

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

from langchain_sala.storage.database.migrations import migrate_to_format_2, migrate_to_format_3

FORMAT = 3

MIGRATIONS: dict[int, Callable[[Connection], None]] = {
    1: migrate_to_format_2,
    2: migrate_to_format_3,
}
"""The function that converts each older format to the next. All of them run in one transaction."""

metadata = MetaData()

version = Table("sala_format", metadata, Column("version", Integer, nullable=False))

# Each write takes the next revision under this row's lock, so readers catch up by revision.
# Replacing a pool starts a new epoch. A model fitted before `voided_at` may not be stored.
pools = Table(
    "sala_pools",
    metadata,
    Column("name", Text, primary_key=True),
    Column("epoch", Text, nullable=False),
    Column("revision", BigInteger, nullable=False),
    Column("voided_at", BigInteger, nullable=False, server_default="0"),
)

# A random token for each recent revision. A restored backup uses its revisions' numbers again,
# with other tokens, so a reader that does not find its own token reloads the pool.
history = Table(
    "sala_history",
    metadata,
    Column("pool", Text, primary_key=True),
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    Column("token", Text, nullable=False),
)

# A pool's settings, options, catalogue and fitted model.
blobs = Table(
    "sala_parts",
    metadata,
    Column("pool", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("checksum", BigInteger, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

# `revision` is when an example was added, and `changed_at` is when its row was last written.
# Two kinds of row have no body. A tombstone is the id of a deleted seed, and keeps it deleted.
# A removal marker has a removed entry's row key as its id, and tells readers to drop that entry.
examples = Table(
    "sala_examples",
    metadata,
    Column("pool", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("position", BigInteger, nullable=False),
    Column("checksum", BigInteger, nullable=False),
    Column("body", Text),
    Column("changed_at", BigInteger, nullable=False, server_default="0"),
    Column("owner", Text, nullable=False, server_default=""),
    Column("origin", Text, nullable=False, server_default=""),
    Column("vector", LargeBinary),
    Index("sala_examples_by_change", "pool", "changed_at", "position"),
    Index("sala_examples_by_owner", "pool", "owner", "changed_at"),
)

# Validated LLM results, by a hash of the model and the prompt.
results = Table(
    "sala_results",
    metadata,
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),
)
