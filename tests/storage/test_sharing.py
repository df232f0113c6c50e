"""Threads and processes on one pool."""

import json
import multiprocessing
import sqlite3
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
import sqlalchemy as sa

from langchain_sala import InputError, StoreError
from langchain_sala import SALAExampleSelector as Selector
from langchain_sala.pool.pool import POLL_INTERVAL_SECONDS
from langchain_sala.prediction.model import dump_model
from langchain_sala.storage.protocol import Edit
from langchain_sala.storage.sql_store import SQLStore
from tests.endpoint import Endpoint, create_sum_examples
from tests.postgres import PASSWORD
from tests.stores import read_store_bytes

QUERIES = [example["question"] for example in create_sum_examples(12, start=9000)]


def select_ids(selector):
    return [[match.id for match in selector.explain(query).matches] for query in QUERIES]


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def assert_succeed(*processes):
    for process in processes:
        process.join(90)
    assert [process.exitcode for process in processes] == [0] * len(processes)


def test_threads_select_while_others_add_and_delete(store):
    selector = Selector.from_examples(create_sum_examples(40), store=store)

    def write(start):
        for example in create_sum_examples(12, start):
            id_ = selector.add_example(example)
            assert id_ in {entry.id for entry in selector.entries()}
        assert selector.delete(id_) == 1

    def read():
        while not all(writer.done() for writer in writers):
            assert all(len(set(ids)) == 8 for ids in select_ids(selector))
            time.sleep(0.005)

    with ThreadPoolExecutor(6) as threads:
        writers = [threads.submit(write, start) for start in (100, 200, 300, 400)]
        for task in [threads.submit(read), threads.submit(read), *writers]:
            task.result()
    assert len(selector) == 40 + 4 * 11
    assert select_ids(selector) == select_ids(Selector.load(store))


def test_changes_are_seen_within_the_stated_time(store):
    writer = Selector.from_examples(create_sum_examples(40), store=store)
    reader = Selector.load(store)
    Selector.from_examples(create_sum_examples(9), store=store, pool="other")
    reader_of_replaced = Selector.load(store, pool="other")
    writer.add_examples(create_sum_examples(30, start=9000))
    writer.delete(writer.entries()[0].id)
    writer.save(store, pool="other")
    time.sleep(POLL_INTERVAL_SECONDS)
    assert select_ids(reader) == select_ids(writer) == select_ids(reader_of_replaced)


def test_an_add_to_a_pool_that_is_replaced_meanwhile_is_refused(store):
    def read(solution):
        if solution == "slow":
            Selector.from_examples(create_sum_examples(9), method="paper").save(store)
            selector.delete([])  # polls, as another thread's selection would
        return ["arithmetic:add"]

    selector = Selector.from_examples(create_sum_examples(5), reader=read, store=store)
    with pytest.raises(StoreError, match="replaced meanwhile"):
        selector.add_example({"question": "Why?", "answer": "slow"})
    assert len(Selector.load(store)) == 9


@pytest.mark.parametrize("key", ["question", "input"])
def test_racing_first_adds_keep_both_catalogues_or_refuse_other_keys(store, key):
    def read(solution):
        if solution == "knit":
            Selector.load(store, reader=read).add_example({key: "How?", "answer": "purl"})
        return [solution]

    selector = Selector.from_examples([], reader=read, store=store)
    if key == "question":
        selector.add_example({"question": "Why?", "answer": "knit"})
        assert {"knit", "purl"} <= set(Selector.load(store).catalogue.steps)
    else:
        with pytest.raises(InputError, match="other keys"):
            selector.add_example({"question": "Why?", "answer": "knit"})
    assert len(Selector.load(store).select_examples("What?")) == (2 if key == "question" else 1)


def test_saving_under_an_equivalent_url_loses_no_add(postgres, monkeypatch):
    url = postgres.create_database()
    selector, other = Selector.from_examples(create_sum_examples(9), store=url), Selector.load(url)
    write = SQLStore.write

    def add_first(*arguments, **options):  # between the copying of the pool and its replacement
        other.add_examples(create_sum_examples(1, start=60))
        return write(*arguments, **options)

    monkeypatch.setattr(SQLStore, "write", add_first)
    other.add_examples(create_sum_examples(1, start=50))
    selector.k = 3
    selector.save(url.replace("127.0.0.1", "localhost") + "?application_name=other")
    loaded = Selector.load(url)
    assert (loaded.entries(), loaded.k) == (other.entries(), 3)


def test_a_reader_warns_when_a_lock_keeps_it_stale(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("langchain_sala.pool.pool.POLL_INTERVAL_SECONDS", 0)
    monkeypatch.setattr("langchain_sala.pool.pool.POLL_TIMEOUT_SECONDS", 0.05)
    selector = Selector.from_examples(create_sum_examples(9), store=tmp_path / "pool.sala")
    selector.delete(selector.entries()[0].id)
    with closing(sqlite3.connect(tmp_path / "pool.sala")) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert all(select_ids(selector))
    assert caplog.text.count("slow or locked") == 1


def test_a_model_fitted_before_a_delete_is_not_stored(store):
    private = [{"question": f"Zebulon has {n}?", "answer": "1 ** 2 = 1"} for n in range(4)]
    selector = Selector.from_examples([*create_sum_examples(4), *private], store=store)
    pool = selector.view.pool
    model = dump_model(selector.view.read_index().model) + b"zebulon", pool.global_replica.position
    selector.delete([entry.id for entry in selector.entries()[4:]])
    pool.store.commit(pool.epoch, Edit(model=model))
    assert b"zebulon" not in read_store_bytes(store)


def test_an_update_reaches_readers_and_revives_nothing(store, monkeypatch):
    monkeypatch.setattr("langchain_sala.pool.pool.POLL_INTERVAL_SECONDS", 0)
    selector, reader = (
        Selector.from_examples(create_sum_examples(4), store=store),
        Selector.load(store),
    )
    entries = [replace(entry, steps=("select",)) for entry in selector.entries()]
    selector.delete(entries[0].id)
    pool = selector.view.pool
    pool.store.commit(pool.epoch, Edit(updated=entries[:3]))
    assert reader.entries()[:2] == entries[1:3]
    assert reader.entries() == Selector.load(store).entries()
    assert len(reader) == 3


def test_repeating_a_first_write_keeps_the_adds_made_since(store):
    selector = Selector.from_examples(create_sum_examples(9))
    stored = SQLStore(store, "default")
    stored.database.open(create=True)
    write = stored.database.write

    def write_twice(function):  # as when a commit's acknowledgement is lost
        write(function)
        Selector.load(store).add_examples(create_sum_examples(1, start=50))
        return write(function)

    stored.database.write = write_twice
    assert stored.write(
        selector.view.pool.global_replica.entries.create_snapshot(), {}, replace=False
    )
    assert len(Selector.load(store)) == 10


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_children_share_the_pool(store):
    selector = Selector.from_examples(create_sum_examples(40), store=store)
    fork = multiprocessing.get_context("fork")
    children = [
        fork.Process(
            target=selector.add_examples, args=(create_sum_examples(3, start),), daemon=True
        )
        for start in (100, 200)
    ]
    with selector.view.pool.global_replica.poll_lock:  # as during a slow poll
        for child in children:
            child.start()
    selector.add_examples(create_sum_examples(3, 300))
    assert_succeed(*children)
    selector.add_examples(create_sum_examples(1, 400))
    assert len(selector) == 50


def add_and_select(url, directory, number):
    selector = Selector.from_examples(create_sum_examples(40), store=url)
    with (directory / f"{number}.added").open("w", buffering=1) as acknowledged:
        for example in create_sum_examples(5000, start=10_000 * (number + 1)):
            print(selector.add_example(example), file=acknowledged)
            assert len(selector.select_examples(example)) == 8
            if (directory / "stop").exists():
                break
    (directory / f"{number}.done").touch()
    wait_until(lambda: len(list(directory.glob("*.done"))) == 4)
    time.sleep(POLL_INTERVAL_SECONDS)
    (directory / f"{number}.json").write_text(json.dumps(select_ids(selector)))


@pytest.mark.slow
def test_four_processes_lose_nothing_when_the_server_crashes(postgres, spawn, tmp_path):
    def read_added_ids():
        return [path.read_text().split() for path in tmp_path.glob("*.added")]

    url = postgres.create_database()
    workers = [spawn(add_and_select, url, tmp_path, number) for number in range(4)]
    wait_until(lambda: len(read_added_ids()) == 4 and min(map(len, read_added_ids())) >= 15)
    postgres.crash()
    max_count = max(map(len, read_added_ids()))
    postgres.start()
    wait_until(lambda: min(map(len, read_added_ids())) >= max_count + 15)
    (tmp_path / "stop").touch()
    assert_succeed(*workers)
    loaded = Selector.load(url)
    assert {entry.id for entry in loaded.entries()[40:]} == {
        i for ids in read_added_ids() for i in ids
    }
    answers = [json.loads(path.read_text()) for path in tmp_path.glob("*.json")]
    assert answers == [select_ids(loaded)] * 4


def test_selection_outlives_the_server_and_an_add_does_not(postgres, monkeypatch, caplog):
    monkeypatch.setattr("langchain_sala.storage.database.postgres.RECONNECT_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr("langchain_sala.pool.pool.POLL_INTERVAL_SECONDS", 0)
    selector = Selector.from_examples(create_sum_examples(40), store=postgres.create_database())
    before = select_ids(selector)
    postgres.crash()
    try:
        assert select_ids(selector) == before
        with pytest.raises(StoreError, match="Cannot use postgresql://") as raised:
            selector.add_examples(create_sum_examples(1, 100))
    finally:
        postgres.start()
    assert caplog.text.count("Selecting from the last state seen") == 1
    assert PASSWORD not in f"{caplog.text} {raised.value}"
    selector.add_examples(create_sum_examples(1, 200))
    assert len(selector) == 41


def build(url, endpoint_url, key):
    endpoint = Endpoint()
    endpoint.url = endpoint_url
    options = {"store": url, "max_concurrency": 2, "progress": False}
    assert (
        len(
            Selector.from_examples(
                create_sum_examples(600), llm=endpoint.llm(api_key=key), **options
            )
        )
        == 600
    )


def count_requests_by_question(requests):
    """Return the number of requests for each question, at each stage."""
    return Counter((r.kind == "induce", p) for r in requests for p in r.problems.values())


@pytest.mark.slow
def test_workers_split_one_build(postgres, spawn, endpoint):
    url, keys, all_started = postgres.create_database(), {"a", "b", "c"}, threading.Event()
    script, endpoint.delay = endpoint.script, 0.1

    def wait_for_all(request):
        if {r.key for r in endpoint.requests} == keys:
            all_started.set()
        all_started.wait(60)
        return script(request)

    endpoint.script = wait_for_all
    assert_succeed(*[spawn(build, url, endpoint.url, key) for key in keys])
    assert list(count_requests_by_question(endpoint.requests).values()) == [1] * (600 + 24)
    assert {request.key for request in endpoint.requests if request.kind == "group"} == keys
    assert not Selector.load(url, parser="local").report.failures


@pytest.mark.slow
def test_a_dead_workers_examples_are_taken_over(postgres, spawn, endpoint):
    url = postgres.create_database()
    endpoint.fault = lambda request: "hang" if request.key == "killed_worker" else None
    killed_worker = spawn(build, url, endpoint.url, "killed_worker")
    wait_until(lambda: len(endpoint.requests) == 2)
    survivor = spawn(build, url, endpoint.url, "survivor")
    wait_until(lambda: len(endpoint.requests) == 8)
    killed_worker.kill()
    assert_succeed(survivor)
    assert Counter(count_requests_by_question(endpoint.requests).values()) == {1: 622, 2: 2}


def test_a_build_on_a_server_leaves_no_claim_and_can_keep_no_result(postgres, endpoint):
    def count_rows(table):
        query = sa.text(f"SELECT count(*) FROM {table}")
        return SQLStore(url, "any").database.read(lambda connection: connection.scalar(query))

    url = postgres.create_database()
    Selector.from_examples(create_sum_examples(30), llm=endpoint.llm(), store=url, cache=False)
    assert count_rows("sala_results") == 0
    Selector.from_examples(
        create_sum_examples(30), llm=endpoint.llm(), store=url, pool="kept", induce=False
    )
    assert count_rows("sala_results") == 30
    assert count_rows("pg_locks WHERE locktype = 'advisory'") == 0
