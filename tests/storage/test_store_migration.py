"""Stores that an earlier release wrote, in both databases."""

import json

import pytest
import sqlalchemy as sa

from langchain_sala import InputError, StoreError
from langchain_sala import SALAExampleSelector as Selector
from langchain_sala.middleware import SALAMemoryMiddleware
from langchain_sala.storage.database import schema
from langchain_sala.storage.database.connection import Database
from tests.fixtures.make_stores import (
    FORGOTTEN,
    ODD_EXAMPLE,
    PLAYBOOK,
    QUERIES,
    SUMS,
    create_run,
    list_stored,
)
from tests.stores import FIXTURES, read_store_bytes, restore_format


@pytest.fixture(params=range(1, schema.FORMAT))
def old_store(store, request):
    return restore_format(request.param, store)


def describe_tables(store):
    def describe(connection):
        inspector = sa.inspect(connection)
        return {
            table: (
                [(c["name"], str(c["type"]), c["nullable"]) for c in inspector.get_columns(table)],
                {index["name"]: index["column_names"] for index in inspector.get_indexes(table)},
                inspector.get_pk_constraint(table)["constrained_columns"],
            )
            for table in inspector.get_table_names()
        }

    return Database(store).read(describe)


@pytest.mark.parametrize("number", range(1, schema.FORMAT + 1))
def test_every_format_opens_whole_and_gets_todays_tables(number, store, request, tmp_path):
    restore_format(number, store)
    assert list_stored(store) == json.loads((FIXTURES / f"format-{number}.json").read_text())
    is_server = "://" in store
    new = request.getfixturevalue("postgres").create_database() if is_server else tmp_path / "new"
    Selector.from_examples([], store=new)
    assert describe_tables(store) == describe_tables(new)


def test_values_options_and_declared_steps_are_kept(old_store):
    sums = Selector.load(old_store)
    assert (sums.k, sums.entries()[-1].example) == (3, ODD_EXAMPLE)
    teams = Selector.load(old_store, pool="teams", filter={"team": "north"})
    assert (len(teams), teams.k) == (3, 2)
    assert all(e.keys() == {"question", "sql"} for e in teams.select_examples("Which piers?"))
    given = Selector.load(old_store, pool="given")
    given.add_example({"question": "Make a cuff.", "answer": "Purl it.", "steps": ["purl"]})
    assert [entry.steps for entry in given.entries()] == [("knit",), ("purl",)]


def test_an_old_pool_is_read_and_selects_like_a_new_one(old_store):
    loaded = Selector.load(old_store, pool="teams", filter={})
    built = Selector.from_examples(QUERIES, k=2, example_keys=["question", "sql"])
    assert [(e.steps, e.names) for e in loaded.entries()] == [
        (e.steps, e.names) for e in built.entries()
    ]
    assert "pier" in loaded.entries()[1].names
    assert loaded.select_examples("Name the piers.") == built.select_examples("Name the piers.")
    before = read_store_bytes(old_store)
    Selector.load(old_store, pool="teams", filter={})
    assert read_store_bytes(old_store) == before


def test_what_was_deleted_stays_deleted_and_its_words_go(old_store):
    assert Selector.from_examples(SUMS, store=old_store).report.deleted == 1
    assert not any(word.encode() in read_store_bytes(old_store) for word in FORGOTTEN)


def test_a_stored_filter_must_be_passed_until_it_is_cleared(old_store):
    for open_pool in (
        lambda: Selector.load(old_store, pool="teams"),
        lambda: Selector.from_examples(QUERIES, store=old_store, pool="teams"),
        lambda: Selector.from_examples(QUERIES, store=old_store, pool="teams", replace=True),
    ):
        with pytest.raises(InputError, match=r"filter={'team': \['north'\]}.*\.save\(store\)"):
            open_pool()
    Selector.load(old_store, pool="teams", filter={}).save(old_store)
    assert len(Selector.load(old_store, pool="teams")) == len(QUERIES)


def test_a_reader_sees_each_delete_from_a_migrated_pool(old_store, monkeypatch):
    monkeypatch.setattr("langchain_sala.pool.pool.POLL_INTERVAL_SECONDS", 0)
    reader, writer = Selector.load(old_store), Selector.load(old_store)
    entries = writer.entries()
    writer.delete(entry.id for entry in entries[::2])
    assert reader.entries() == entries[1::2]


def test_old_runs_keep_their_users_and_can_be_evicted(old_store):
    selector = Selector.load(old_store, pool="memory")
    memory = SALAMemoryMiddleware(selector, max_memories=2)
    (counting,) = memory.memories(5).entries()
    assert "boat" in counting.names
    assert len(memory.memories("ann")) == 13
    memory.record(create_run("Where is order 99?"), user="ann")
    assert len(memory.memories("ann")) == 2
    shared = SALAMemoryMiddleware(selector, shared=True, max_memories=1)
    shared.record(create_run("Track order 10"))
    questions = [entry.question for entry in shared.memories().entries()]
    assert questions == [PLAYBOOK["question"], "Track order 10"]


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE sala_pools SET revision = revision - 1",
        "UPDATE sala_examples SET body = replace(body, 'pier', 'quay')",
        "DELETE FROM sala_parts WHERE name = 'catalogue'",
    ],
)
def test_a_corrupt_store_is_not_migrated(store, statement):
    old_store = restore_format(1, store)
    Database(old_store).write(lambda connection: connection.exec_driver_sql(statement))
    before = read_store_bytes(old_store)
    with pytest.raises(StoreError, match="is corrupt"):
        Selector.load(old_store)
    assert read_store_bytes(old_store) == before


def test_a_read_only_load_writes_nothing(old_store):
    before = read_store_bytes(old_store)
    selector = Selector.load(old_store, read_only=True)
    assert len(selector.select_examples("What is 2 and 3?")) == 3
    with pytest.raises(StoreError, match="read_only=True"):
        selector.add_example(SUMS[0])
    assert read_store_bytes(old_store) == before
