"""Identity, `sync`, and what a store retains of a deleted example."""

import os
import signal

import pytest

from langchain_sala import InputError
from langchain_sala import SALAExampleSelector as Selector
from langchain_sala.examples.values import compute_content_id
from langchain_sala.storage.sql_writer import PoolWriter
from tests.stores import read_store_bytes


def create_example(id_, table="boat", **fields):
    question = f"List item {id_}."
    return {"id": id_, "question": question, "sql": f"SELECT c{id_} FROM {table}", **fields}


SOURCE = [create_example(id_) for id_ in range(5)]


@pytest.fixture(params=["memory", "sqlite", "postgresql"])
def any_store(request, tmp_path):
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").create_database()
    return tmp_path / "pool.sala" if request.param == "sqlite" else None


def list_selectable(selector):
    return sorted(selector.select_examples("List it.", k=99), key=lambda example: example["id"])


def get_counts(result):
    return result.added, result.replaced, result.removed


def test_a_correction_supersedes_by_question_whatever_its_other_keys():
    selector = Selector.from_examples([create_example(1, reviewer="ann")])
    correction = create_example(1, "pier", reviewer="bob")
    correction_id = selector.add_example(correction)
    assert (list_selectable(selector), len(selector)) == ([correction], 2)
    selector.delete(correction_id)
    assert list_selectable(selector) == [create_example(1, reviewer="ann")]


def test_with_an_id_key_the_id_alone_is_the_identity():
    selector = Selector.from_examples(SOURCE[:2], id_key="id")
    reworded = {**create_example(0), "id": "0", "question": "Show the first item."}
    same_question = {**create_example(1, "pier"), "id": "7"}
    selector.add_examples([reworded, same_question])
    selected = selector.select_examples("List it.", k=99)
    assert sorted(map(str, selected)) == sorted(map(str, [reworded, same_question, SOURCE[1]]))


def test_one_tenants_example_does_not_supersede_anothers():
    selector = Selector.from_examples([create_example(1, team="north")])
    selector.add_example(create_example(1, "pier", team="south"))
    north = selector.with_options(filter={"team": "north"})
    assert list_selectable(north) == [create_example(1, team="north")]


@pytest.mark.parametrize("id_key", [None, "id"])
def test_sync_follows_the_source_and_retains_what_was_added(any_store, id_key):
    selector = Selector.from_examples(SOURCE, id_key=id_key, store=any_store)
    selector.add_example(create_example(9))
    source = [*SOURCE[:2], create_example(2, "pier"), create_example(5), create_example(6)]
    state = selector.state
    preview = selector.sync(source, dry_run=True)
    assert selector.state == state
    assert [entry.example for entry in preview.replaced_entries] == [source[2]]
    assert [entry.example for entry in preview.removed_entries] == SOURCE[3:]
    assert get_counts(selector.sync(source)) == get_counts(preview) == (2, 1, 2)
    assert list_selectable(selector) == [*source, create_example(9)]
    assert len(selector) == 6
    assert get_counts(selector.sync(source)) == (0, 0, 0)
    assert get_counts(selector.sync(SOURCE)) == (2, 1, 2)


def test_sync_does_not_supersede_a_correction_or_restore_a_deleted_example(any_store):
    selector = Selector.from_examples(SOURCE, id_key="id", store=any_store)
    selector.add_example(create_example(0, "pier"))
    assert selector.delete(1) == 1
    assert selector.sync(SOURCE).deleted == 1
    assert list_selectable(selector) == [create_example(0, "pier"), *SOURCE[2:]]


def test_sync_parses_only_the_examples_that_changed():
    solutions = []
    selector = Selector.from_examples(SOURCE, reader=lambda sql: solutions.append(sql) or ["sort"])
    solutions.clear()
    selector.sync([*SOURCE[1:], create_example(0, "pier")])
    assert solutions == ["SELECT c0 FROM pier"]


def test_sync_through_a_view_changes_only_that_view():
    south_example = create_example(0, team="south")
    selector = Selector.from_examples([create_example(1, team="north"), south_example])
    north = selector.with_options(filter={"team": "north"})
    assert get_counts(north.sync(SOURCE[2:3])) == (1, 0, 1)
    assert list_selectable(selector) == [south_example, create_example(2, team="north")]
    with pytest.raises(InputError, match=r"Example 0 .*'south'.*'north'"):
        north.sync([south_example])


@pytest.mark.parametrize(
    ("source", "message"),
    [([], "examples is empty"), ([SOURCE[0], {**SOURCE[1], "id": None}], "Example 1.*id_key='id'")],
)
def test_an_invalid_source_changes_nothing(source, message):
    selector = Selector.from_examples(SOURCE, id_key="id")
    with pytest.raises(InputError, match=message):
        selector.sync(source)
    assert list_selectable(selector) == SOURCE


async def test_sync_has_an_async_form():
    assert get_counts(await Selector.from_examples(SOURCE).async_(SOURCE[1:])) == (0, 0, 1)


def test_a_stored_pool_can_gain_an_id_key_but_not_change_it(store):
    Selector.from_examples(SOURCE, store=store)
    Selector.from_examples(SOURCE, id_key="id", store=store)
    assert Selector.load(store).delete(["3", 4.0, 99]) == 2
    with pytest.raises(InputError, match="as its id_key"):
        Selector.from_examples(SOURCE, id_key="sql", store=store)


def test_a_custom_id_deletes_every_visible_version():
    selector = Selector.from_examples([create_example(1, team=t) for t in "ab"], id_key="id")
    view = selector.with_options(filter={"team": "a"})
    view.add_example(create_example(1, "pier"))
    assert view.delete(1) == 2
    assert list_selectable(selector) == [create_example(1, team="b")]


def test_only_a_deleted_seed_that_the_source_still_has_leaves_its_id(store):
    selector = Selector.from_examples(SOURCE, store=store)
    added_ids = selector.add_examples(create_example(id_) for id_ in range(10, 600))
    seed_id = compute_content_id(SOURCE[0])
    selector.delete([seed_id, *added_ids[::2]])
    data = read_store_bytes(store)
    assert [id_ for id_ in [seed_id, *added_ids[::2]] if id_.encode() in data] == [seed_id]
    selector.sync(SOURCE[2:])
    assert not any(compute_content_id(e).encode() in read_store_bytes(store) for e in SOURCE[:2])


def test_an_example_that_is_both_added_and_a_seed_stays_deleted(store):
    selector = Selector.from_examples(SOURCE[:2], store=store)
    selector.delete(compute_content_id(SOURCE[0]))
    ids = selector.add_examples([SOURCE[0], SOURCE[2]])
    Selector.from_examples(SOURCE[:3], store=store).delete(ids)
    assert list_selectable(Selector.from_examples(SOURCE[:3], store=store)) == [SOURCE[1]]


def sync_and_kill(store, method_name):
    method = getattr(PoolWriter, method_name)

    def call_and_kill(*arguments):
        method(*arguments)
        os.kill(os.getpid(), signal.SIGKILL)

    selector = Selector.load(store)
    setattr(PoolWriter, method_name, call_and_kill)
    # This exceeds SQLite's page cache, so the file is written to before the commit.
    selector.sync(create_example(id_, note="x" * 30_000) for id_ in range(3, 150))


@pytest.mark.parametrize("method_name", ["_erase_rows", "write_edit"])
def test_a_kill_during_sync_leaves_the_old_pool(store, spawn, method_name):
    Selector.from_examples(SOURCE, store=store)
    process = spawn(sync_and_kill, store, method_name)
    process.join(60)
    assert process.exitcode == -signal.SIGKILL
    assert list_selectable(Selector.load(store)) == SOURCE
