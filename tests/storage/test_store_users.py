"""Agent memory in a store: users on demand, eviction and forgetting."""

import pytest

from langchain_sala import SALAExampleSelector as Selector
from langchain_sala import StoreError
from langchain_sala.middleware import SALAMemoryMiddleware
from langchain_sala.pool import opening, pool
from langchain_sala.storage import records, sql_writer
from tests.fixtures.make_stores import PLAYBOOK, create_run
from tests.stores import count_rows, read_store_bytes

USERS = ("ann", "bob", 5)


@pytest.fixture
def large_memory_store(store, monkeypatch):
    """A memory that counts as large, with four runs for each user."""
    monkeypatch.setattr(opening, "MIN_OWNED_COUNT_FOR_PARTIAL_LOAD", 5)
    monkeypatch.setattr(pool, "POLL_INTERVAL_SECONDS", 0)
    memory = SALAMemoryMiddleware(Selector.from_examples([PLAYBOOK], store=store))
    for number in range(4):
        for user in USERS:
            memory.record(
                create_run(f"Where is order {number} of {user}?", number=number), user=user
            )
    return store


@pytest.fixture
def rows_read(monkeypatch):
    """The questions of the entries that have been read from any store."""
    questions, decode_entries = [], records.decode_entries

    def record_questions(rows, keys):
        entries, deleted = decode_entries(rows, keys)
        questions.extend(entry.question for entry in entries)
        return entries, deleted

    monkeypatch.setattr(records, "decode_entries", record_questions)
    return questions


def test_a_worker_reads_only_the_users_that_it_serves(large_memory_store, rows_read):
    selector = Selector.from_examples([PLAYBOOK], store=large_memory_store)
    memory = SALAMemoryMiddleware(selector, max_memories=4)
    assert len(memory.memories("ann").select_examples("Where is order 9?")) == 4
    memory.record(create_run("Where is order 9 of ann?"), user="ann")
    assert (len(selector), repr(selector).count("examples")) == (13, 0)
    assert memory.forget("ann") == 4
    assert {question for question in rows_read if "ann" not in question} == {PLAYBOOK["question"]}
    assert len(selector.entries()) == selector.report.examples == len(selector) == 9


def test_workers_see_each_others_runs_and_deletes(large_memory_store, monkeypatch):
    monkeypatch.setattr(pool, "MAX_CACHED_VIEWS", 2)
    selectors = [Selector.load(large_memory_store), Selector.load(large_memory_store)]
    first, second = (SALAMemoryMiddleware(one, max_memories=4) for one in selectors)
    for number, user in enumerate(2 * USERS):
        assert len(second.memories(user)) == 4
        id_ = first.record(create_run(f"Cancel {number} for {user}", "cancel"), user=user)
        assert second.memories(user).entries() == first.memories(user).entries()
        assert selectors[0].delete([id_, id_, "unknown"]) == 1
        assert len(second.memories(user)) == 3
        second.record(create_run(f"Refund {id_}", "refund"), user=user)
        first.memories(user).delete(first.memories(user).entries()[-1].id)
        second.record(create_run(f"Refund {id_}", "refund"), user=user)
        assert len(first.memories(user)) == 4
    assert len(selectors[1].view.pool._user_replicas) == 2


def test_examples_of_several_users_can_be_added_without_loading_the_rest(
    large_memory_store, rows_read
):
    selector = Selector.load(large_memory_store)
    examples = [{**PLAYBOOK, "user_id": user} for user in (5, "cy", ["cy", "di"])]
    assert selector.add_examples(examples) == selector.add_examples(examples)
    memory = SALAMemoryMiddleware(selector)
    assert [len(memory.memories(user)) for user in ("5", "cy", "di")] == [5, 2, 1]
    assert not any("ann" in question for question in rows_read)


@pytest.mark.parametrize("steps_key", [None, "steps"])
def test_forgetting_leaves_no_word_or_tool_of_the_user(store, steps_key, tmp_path):
    selector = Selector.from_examples([], store=store, steps_key=steps_key)
    memory, private = SALAMemoryMiddleware(selector), (b"zebulon", b"warfarin", b"prescription")
    for number in range(12):
        memory.record(create_run(f"Where is order {number}?"), user="ann")
    for dose in (1, 2):
        memory.record(
            create_run(f"Warfarin for Zebulon {dose}", "renew_prescription"), user="zebulon"
        )
    selector.select_examples("Warfarin?")  # fits a model on every user's runs
    assert all(word in read_store_bytes(store) for word in private)
    assert memory.forget("zebulon") == 2
    assert not any(word in read_store_bytes(store) for word in private)
    selector.save(tmp_path / "export")
    assert not any(
        word in read_store_bytes(tmp_path / "export") + read_store_bytes(store) for word in private
    )
    assert "renew_prescription" not in selector.catalogue


def test_a_capped_memory_does_not_grow(store, monkeypatch):
    monkeypatch.setattr(sql_writer, "RETAINED_REVISIONS", 5)
    monkeypatch.setattr(sql_writer, "_PRUNE_INTERVAL_REVISIONS", 5)
    monkeypatch.setattr(pool, "POLL_INTERVAL_SECONDS", 0)
    memory = SALAMemoryMiddleware(Selector.from_examples([], store=store), max_memories=2)
    memory.record(create_run("The first order"), user="ann")
    idle = SALAMemoryMiddleware(Selector.load(store)).memories("ann")
    assert len(idle) == 1
    for number in range(30):
        memory.record(create_run(f"Where is order {number}?"), user="ann")
    assert count_rows(store, "sala_examples") <= 12
    assert count_rows(store, "sala_history") <= 11
    assert [e.question for e in idle.entries()] == ["Where is order 28?", "Where is order 29?"]


def test_a_user_whose_examples_cannot_be_loaded_gets_an_error(tmp_path):
    selector = Selector.from_examples([], store=tmp_path / "memory.sala")
    (tmp_path / "memory.sala").unlink()
    with pytest.raises(StoreError, match=r"memory\.sala"):
        selector.for_user("ann").select_examples("Refund order 7")
