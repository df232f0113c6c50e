"""Files and servers, below any pool."""

import logging
import os
import random
import re
import shutil
import sqlite3
import stat
import tempfile
import threading
import time
import traceback
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa

from langchain_sala import StoreError
from langchain_sala.concurrency.threads import run_in_background
from langchain_sala.storage.database import schema
from langchain_sala.storage.database.connection import Database
from tests.forking import passes_in_child, repeat_in_background
from tests.postgres import NO_OWNER, PASSWORD, find_free_port

results = schema.results
notes = sa.Table(
    "notes",
    sa.MetaData(),
    sa.Column("pool", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("body", sa.Text),
)


def open_database(location):
    database = Database(location)
    database.open(create=True)
    return database


def insert_results(database, rows=1):
    values = [{"key": uuid.uuid4().hex, "value": "1"} for _ in range(rows)]
    database.write(lambda connection: connection.execute(results.insert(), values))


def count_rows(database, table=results):
    return database.read(lambda c: c.scalar(sa.select(sa.func.count()).select_from(table)))


def run_sql(database, statement):
    database.write(lambda connection: connection.exec_driver_sql(statement))


@contextmanager
def lock_as_another_client(store):
    if "://" in store:
        connection, statement = psycopg.connect(store), "LOCK TABLE sala_results"
    else:
        connection, statement = sqlite3.connect(store), "BEGIN EXCLUSIVE"
    with closing(connection):
        connection.execute(statement)
        yield


def test_new_files_journals_and_directories_are_private(tmp_path):
    def read_modes(connection):
        connection.execute(results.insert().values(key="a", value="1"))
        return {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}

    tmp_path.chmod(0o755)
    modes = open_database(tmp_path / "a" / "b" / "pool").write(read_modes)
    assert modes == {"a": 0o700, "b": 0o700, "pool": 0o600, "pool-journal": 0o600}
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o755


@pytest.mark.parametrize(("max_repeats", "journal"), [(40, "DELETE"), (200, "WAL")])
def test_no_erased_row_stays_in_the_file(tmp_path, max_repeats, journal):
    def change(connection):
        for _ in range(rng.choice([1, 5, 40])):
            number, id_ = next(numbers), f"{rng.getrandbits(64):x}"
            live[number] = f"<{number}>" * rng.randint(5, max_repeats)
            row = {"pool": "a", "id": id_, "number": number, "body": live[number]}
            connection.execute(notes.insert(), row)
        erased_numbers = rng.sample(list(live), min(len(live), rng.choice([1, 5, 30])))
        conditions = notes.c.pool == "a", notes.c.number.in_(erased_numbers)
        assert database.erase_rows(connection, notes, *conditions) == len(erased_numbers)
        for number in erased_numbers:
            del live[number]

    database, rng = open_database(tmp_path / "pool"), random.Random(max_repeats)
    live, numbers = {}, iter(range(10**6))
    database.write(notes.create)
    with closing(sqlite3.connect(database.path)) as other_connection:
        other_connection.executescript(f"PRAGMA journal_mode = {journal}; SELECT * FROM notes")
        for _ in range(60):
            database.write(change)
            data = b"".join(path.read_bytes() for path in tmp_path.iterdir())
            assert set(map(int, re.findall(rb"<(\d+)>", data))) == live.keys()
    query = sa.select(notes.c.number, notes.c.body).where(notes.c.pool == "a")
    assert dict(database.read(lambda c: c.execute(query).all())) == live
    assert count_rows(database, notes) < 2 * len(live) + 128


def test_another_clients_lock_ends_in_a_clear_error(store, monkeypatch):
    database = open_database(store)
    monkeypatch.setattr("langchain_sala.storage.database.sqlite.BUSY_TIMEOUT_SECONDS", 0.05)
    monkeypatch.setattr("langchain_sala.storage.database.postgres.LOCK_TIMEOUT_SECONDS", 0.05)
    with lock_as_another_client(store):
        for use in (insert_results, count_rows):
            with pytest.raises(StoreError, match="another client kept it locked"):
                use(database)
    insert_results(database)
    assert count_rows(database) == 1


def test_a_fork_does_not_wait_for_another_clients_lock(store, caplog):
    database = open_database(store)
    with lock_as_another_client(store):
        waiting = run_in_background(lambda: insert_results(database))
        time.sleep(0.15)
        assert passes_in_child(lambda: None)
        assert not waiting.done()
    waiting.result(30)
    assert count_rows(database) == 1
    assert not caplog.records


def test_children_write_though_other_threads_were_writing_at_the_fork(store, caplog):
    def write():
        insert_results(database)
        written.append(1)
        time.sleep(0.01)

    database, written = open_database(store), []
    with repeat_in_background(write, write, lambda: count_rows(database)):
        assert all(passes_in_child(lambda: insert_results(database)) for _ in range(8))
    assert count_rows(open_database(store)) == len(written) + 8
    assert not caplog.records


def test_a_child_cannot_touch_its_parents_transaction(postgres):
    def check():
        with pytest.raises(sa.exc.DBAPIError):
            connection.rollback()
        insert_results(database)

    database = open_database(postgres.create_database())
    with database.connect() as connection:
        connection.execute(results.insert().values(key="a", value="1"))
        assert passes_in_child(check)
        connection.commit()
    assert count_rows(database) == 2


def test_a_failed_write_changes_nothing(store):
    def fail(connection):
        connection.execute(results.insert().values(key="a", value="1"))
        raise KeyError

    database = open_database(store)
    with pytest.raises(KeyError):
        database.write(fail)
    assert count_rows(database) == 0


def test_a_read_sees_one_state(postgres):
    def count_twice(connection):
        before = connection.execute(results.select()).all()
        insert_results(database)
        return before, connection.execute(results.select()).all()

    database = open_database(postgres.create_database())
    assert database.read(count_twice) == ([], [])


def test_clients_share_sessions_behind_pgbouncer_and_leave_nothing_in_them(pgbouncer):
    def insert_and_count():
        database = open_database(url)
        barrier.wait()
        for _ in range(12):
            insert_results(database, rows=8)
            assert count_rows(database) >= 8

    url, barrier = pgbouncer.create_database(), threading.Barrier(5, timeout=30)
    for worker in [run_in_background(insert_and_count) for _ in range(5)]:
        worker.result(60)
    assert count_rows(open_database(url)) == 5 * 12 * 8
    session_state_query = (
        "SELECT (SELECT count(*) FROM pg_prepared_statements), current_setting('lock_timeout')"
    )
    with psycopg.connect(url, autocommit=True, prepare_threshold=None) as other:
        assert {other.execute(session_state_query).fetchone() for _ in range(6)} == {(0, "0")}


def test_the_users_own_lock_timeout_stands(postgres):
    url = postgres.create_database()
    for query, expected in (("", "30s"), ("?options=-clock_timeout%3D5min", "5min")):
        actual = Database(url + query).read(lambda c: c.scalar(sa.text("SHOW lock_timeout")))
        assert actual == expected


def test_the_first_host_that_answers_is_used(postgres):
    url = postgres.create_database()
    insert_results(
        open_database(
            url.replace("@", f"@127.0.0.1:{find_free_port()},") + "?target_session_attrs=primary"
        )
    )
    assert count_rows(open_database(url)) == 1


def test_a_connection_that_died_while_idle_is_replaced(postgres, monkeypatch):
    monkeypatch.setattr("langchain_sala.storage.database.postgres.RECONNECT_TIMEOUT_SECONDS", 0)
    url = postgres.create_database()
    database = open_database(url)
    session = database.read(lambda connection: connection.scalar(sa.func.pg_backend_pid()))
    with psycopg.connect(url) as other:
        other.execute("SELECT pg_terminate_backend(%s, 5000)", [session])
    insert_results(database)
    assert count_rows(database) == 1


@pytest.mark.parametrize(
    "form",
    [
        "sala:{secret}@127.0.0.1:{port}/postgres",
        "sala@127.0.0.1:{port}/postgres?password={secret}",
        "sala:{secret}@127.0.0.1:{closed}/postgres",
        "sala:{secret}@127.0.0.1:{closed},127.0.0.1:{port}/postgres?sslpassword={secret}",
    ],
)
def test_a_failed_login_shows_no_password(form, postgres, caplog):
    for library in ("sqlalchemy", "psycopg"):
        caplog.set_level(logging.DEBUG, library)
    secret = uuid.uuid4().hex
    database = Database(
        "postgresql://" + form.format(secret=secret, port=postgres.port, closed=find_free_port())
    )
    with pytest.raises(StoreError, match="Cannot use postgresql://sala@") as raised:
        database.open(create=True)
    assert secret not in f"{traceback.format_exception(raised.value)} {caplog.text}"


@contextmanager
def create_read_only_copy(path):
    with tempfile.TemporaryDirectory() as directory:  # other users cannot enter pytest's
        os.chmod(directory, 0o755)
        copy = Path(shutil.copy(path, directory))
        copy.chmod(0o444)
        user = os.geteuid()
        os.seteuid(user or NO_OWNER)
        try:
            yield copy
        finally:
            os.seteuid(user)
        assert copy.read_bytes() == path.read_bytes()


def simulate_next_format(monkeypatch):
    """Act as a release whose format has one more table, and marks the pools that it migrates."""

    def migrate(connection):
        notes.create(connection)
        connection.execute(schema.pools.update().values(epoch="migrated"))

    metadata = sa.MetaData()
    for table in (*schema.metadata.sorted_tables, notes):
        table.to_metadata(metadata)
    monkeypatch.setattr(schema, "metadata", metadata)
    monkeypatch.setitem(schema.MIGRATIONS, schema.FORMAT, migrate)
    monkeypatch.setattr(schema, "FORMAT", schema.FORMAT + 1)


def add_pool(database):
    pool_row = {"name": uuid.uuid4().hex, "epoch": "new", "revision": 0}
    database.write(lambda connection: connection.execute(schema.pools.insert(), pool_row))


def read_epochs(database):
    return database.read(lambda c: sorted(c.scalars(sa.select(schema.pools.c.epoch))))


def test_an_older_read_only_file_is_read_as_if_migrated(tmp_path, monkeypatch):
    add_pool(open_database(tmp_path / "pool"))
    simulate_next_format(monkeypatch)
    with create_read_only_copy(tmp_path / "pool") as path:
        database = open_database(path)
        assert read_epochs(database) == ["migrated"]
        with pytest.raises(StoreError, match=r"readonly.*its owner must open it once"):
            add_pool(database)


@pytest.mark.parametrize("limit", ["role", "session"])
def test_a_reader_follows_an_older_database_and_then_its_migration(postgres, monkeypatch, limit):
    url, role = postgres.create_database(), f"Reader-{uuid.uuid4().hex}"
    owner = open_database(url)
    add_pool(owner)
    run_sql(owner, f"CREATE ROLE \"{role}\" LOGIN PASSWORD '{PASSWORD}'")
    run_sql(owner, f'GRANT SELECT ON ALL TABLES IN SCHEMA public TO "{role}"')
    run_sql(owner, f'REVOKE SELECT ON sala_results FROM "{role}"')
    limited = {
        "role": url.replace("//sala:", f"//{role}:"),
        "session": url + "?options=-cdefault_transaction_read_only%3Don",
    }
    simulate_next_format(monkeypatch)
    reader = open_database(limited[limit])
    assert read_epochs(reader) == ["migrated"]
    with pytest.raises(StoreError, match="its owner must open it once"):
        add_pool(reader)
    add_pool(Database(url))  # unopened, it writes as the older release would
    assert read_epochs(reader) == ["migrated"] * 2
    add_pool(open_database(url))
    assert read_epochs(reader) == ["migrated", "migrated", "new"]
    assert count_rows(reader, notes) == 0


@pytest.mark.parametrize(
    ("first_use", "expected"), [(add_pool, ["migrated", "new"]), (read_epochs, ["migrated"])]
)
def test_an_older_backup_that_is_restored_is_migrated(tmp_path, monkeypatch, first_use, expected):
    path = tmp_path / "pool"
    add_pool(open_database(path))
    backup = path.read_bytes()
    simulate_next_format(monkeypatch)
    database = open_database(path)
    add_pool(database)
    path.write_bytes(backup)
    first_use(database)
    assert read_epochs(database) == expected


def test_a_migration_leaves_no_trace_of_rows_deleted_before_it(tmp_path, monkeypatch):
    database = open_database(tmp_path / "pool")
    row = {c.name: c.type.python_type() for c in schema.examples.c} | {"pool": "a"}
    database.write(lambda c: c.execute(schema.examples.insert(), row | {"body": "confidential"}))
    with closing(sqlite3.connect(database.path)) as other_connection:
        other_connection.executescript(
            "PRAGMA secure_delete = OFF; DELETE FROM sala_examples WHERE id = ''"
        )
    assert b"confidential" in database.path.read_bytes()
    simulate_next_format(monkeypatch)
    assert b"confidential" not in open_database(database.path).path.read_bytes()
