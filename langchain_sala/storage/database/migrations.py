"""The migrations from each format to the next. Corrupt data raises `ValueError`.

Migrations write their own SQL, since the tables in `schema` are those of the newest format only.
"""

import json
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from zlib import crc32

import sqlalchemy as sa

from langchain_sala.examples import values
from langchain_sala.examples.owners import get_owner
from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.operations.operation import QDMR_OPERATIONS, Operation

_RECORDED_SHAPES = ({"name", "arguments", "result"}, {"role", "content"})


@dataclass
class _PoolSummary:
    """Facts collected from the rows of one pool."""

    steps_of_runs: set[str] = field(default_factory=set)
    steps_of_others: set[str] = field(default_factory=set)
    has_deletes: bool = False
    last_revision: int = 0


def migrate_to_format_2(connection: sa.Connection) -> None:
    """Add owners, origins, vectors and history, and remove the steps of deleted examples."""
    blob = sa.LargeBinary().compile(connection.dialect)
    for statement in (
        "DROP INDEX IF EXISTS sala_examples_in_order",
        "ALTER TABLE sala_pools ADD COLUMN voided_at BIGINT DEFAULT '0' NOT NULL",
        "ALTER TABLE sala_examples ADD COLUMN changed_at BIGINT DEFAULT '0' NOT NULL",
        "ALTER TABLE sala_examples ADD COLUMN owner TEXT DEFAULT '' NOT NULL",
        "ALTER TABLE sala_examples ADD COLUMN origin TEXT DEFAULT '' NOT NULL",
        f"ALTER TABLE sala_examples ADD COLUMN vector {blob}",
        "CREATE TABLE sala_history (pool TEXT NOT NULL, revision BIGINT NOT NULL, "
        "token TEXT NOT NULL, PRIMARY KEY (pool, revision))",
    ):
        _execute(connection, statement)
    for pool in _execute(connection, "SELECT name, revision FROM sala_pools").all():
        _migrate_pool(connection, pool.name, pool.revision)
    for statement in (
        "DELETE FROM sala_parts WHERE name = 'parser'",
        "CREATE INDEX sala_examples_by_change ON sala_examples (pool, changed_at, position)",
        "CREATE INDEX sala_examples_by_owner ON sala_examples (pool, owner, changed_at)",
    ):
        _execute(connection, statement)


def migrate_to_format_3(connection: sa.Connection) -> None:
    """Remove the ids of evicted runs, the owners of deleted examples, and the fitted models.

    Format 2 did not record whether a deleted example was a seed, so its other tombstones remain.
    """
    for statement in (
        "DELETE FROM sala_examples WHERE origin = 'evicted'",
        "UPDATE sala_examples SET owner = '' WHERE origin = 'deleted'",
        "DELETE FROM sala_parts WHERE name = 'parser'",
    ):
        _execute(connection, statement)


def _migrate_pool(connection: sa.Connection, pool: str, revision: int) -> None:
    blobs = _execute(connection, "SELECT * FROM sala_parts WHERE pool = :pool", pool=pool).all()
    data = {blob.name: blob.data for blob in blobs if crc32(blob.data) == blob.checksum}
    if not {"settings", "catalogue", "options"} <= data.keys():
        raise ValueError(f"a row of sala_parts for {pool!r} is missing or fails its checksum")
    settings = json.loads(data["settings"])
    summary = _label_rows(connection, pool, settings["keys"]["answer_key"])
    if revision != max(summary.last_revision, *(blob.revision for blob in blobs)):
        raise ValueError(f"sala_pools has revision {revision}, which is not that of the latest row")
    catalogue = _drop_copied_steps(
        Catalogue.from_bytes(data["catalogue"]), settings["source"], summary
    )
    catalogue_data = catalogue.to_bytes()
    _execute(
        connection,
        "UPDATE sala_parts SET data = :data, checksum = :checksum "
        "WHERE pool = :pool AND name = 'catalogue'",
        data=catalogue_data,
        checksum=crc32(catalogue_data),
        pool=pool,
    )
    _execute(
        connection,
        "INSERT INTO sala_history VALUES (:pool, :revision, :token)",
        pool=pool,
        revision=revision,
        token=uuid.uuid4().hex,
    )
    if summary.has_deletes and settings["source"] == "llm":
        _execute(connection, "DELETE FROM sala_results")


def _label_rows(connection: sa.Connection, pool: str, answer_key: str | None) -> _PoolSummary:
    """Give each row its owner and its origin."""
    summary = _PoolSummary()
    label = sa.text(
        "UPDATE sala_examples SET changed_at = revision, owner = :owner, origin = :origin "
        "WHERE pool = :pool AND id = :id"
    )
    for page in _read_pages(connection, pool):
        labels = []
        for id_, revision, checksum, body in page:
            if crc32(f"{id_} {revision} {body}".encode()) != checksum:
                raise ValueError(f"example {id_} fails its checksum")
            summary.last_revision = max(summary.last_revision, revision)
            if body is None:
                summary.has_deletes = True
                labels.append({"pool": pool, "id": id_, "owner": "", "origin": "deleted"})
                continue
            fields = values.from_json(body, dict)
            example = fields["example"]
            is_run = revision > 0 and _is_recorded_run(example.get(answer_key))
            (summary.steps_of_runs if is_run else summary.steps_of_others).update(fields["steps"])
            origin = "run" if is_run else "added" if revision > 0 else "seed"
            labels.append({"pool": pool, "id": id_, "owner": get_owner(example), "origin": origin})
        connection.execute(label, labels)
    return summary


def _read_pages(connection: sa.Connection, pool: str) -> Iterator[Sequence[Any]]:
    query = (
        "SELECT id, revision, checksum, body FROM sala_examples "
        "WHERE pool = :pool AND id > :last ORDER BY id LIMIT 2000"
    )
    last = ""
    while page := _execute(connection, query, pool=pool, last=last).all():
        yield page
        last = page[-1].id


def _is_recorded_run(solution: Any) -> bool:
    """Format 1 did not mark recorded runs, but agent memory always wrote them in one shape."""
    return (
        isinstance(solution, list)
        and any(isinstance(event, dict) and "result" in event for event in solution)
        and all(isinstance(event, dict) and event.keys() in _RECORDED_SHAPES for event in solution)
    )


def _drop_copied_steps(catalogue: Catalogue, source: str, summary: _PoolSummary) -> Catalogue:
    """Drop the undescribed steps that were copied from examples, which now carry their own."""
    copied = summary.steps_of_runs - summary.steps_of_others if source == "given" else set()
    if source == "solutions":
        # After a delete, an unused step is probably all that is left of an example.
        used = summary.steps_of_runs | summary.steps_of_others
        copied = set(catalogue.steps) if summary.has_deletes else used
    copied -= set(Catalogue(QDMR_OPERATIONS).steps)
    retained: list[Operation] = []
    dropped: list[str] = []
    for name, operation in catalogue.operations.items():
        variants = {
            variant: text
            for variant, text in operation.variants.items()
            if text or f"{name}:{variant}" not in copied
        }
        was_copied = name in copied or variants != operation.variants
        if was_copied and not operation.description and not variants:
            dropped.append(name)
        else:
            retained.append(replace(operation, variants=variants))
    return catalogue.without(*dropped).with_operations(retained)


def _execute(connection: sa.Connection, statement: str, **parameters: Any) -> sa.CursorResult[Any]:
    return connection.execute(sa.text(statement), parameters)
