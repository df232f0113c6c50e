"""Files that are bad or cannot be written."""

import os
import resource
import shutil
import signal
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from langchain_sala import SALAExampleSelector as Selector
from langchain_sala import StoreError
from langchain_sala.middleware import SALAMemoryMiddleware
from langchain_sala.storage import sql_writer
from tests.endpoint import create_sum_examples
from tests.fixtures.make_stores import ODD_EXAMPLE, SUMS
from tests.postgres import NO_OWNER
from tests.stores import restore_format

SIZE = len(SUMS)


@pytest.fixture(scope="module")
def small_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("small") / "small.sala"
    selector = Selector.from_examples(SUMS, DeterministicFakeEmbedding(size=8), k=3, store=path)
    selector.add_example(ODD_EXAMPLE)
    selector.delete(selector.entries()[0].id)
    Selector.load(path)  # refits and stores the model
    run_sql(path, "PRAGMA page_size = 1024; VACUUM")
    return path


@pytest.fixture
def path(small_file, tmp_path):
    return Path(shutil.copy(small_file, tmp_path))


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def read_contents(location):
    loaded = Selector.load(location)
    return loaded.entries(), loaded.settings, loaded.explain("What is 2 more than 3?")


def create_large_pool():
    """More than SQLite's page cache holds, so that a save writes to the file before it commits."""
    return Selector.from_examples(
        [{**example, "note": "x" * 2000} for example in create_sum_examples(2500)]
    )


CORRUPTIONS = {
    "newer": (lambda p: run_sql(p, "UPDATE sala_format SET version = 99"), "has format 99, newer"),
    "text": (lambda p: p.write_text('{"question": "1"}\n' * 40), "is not a SALA store"),
    "one byte": (lambda p: p.write_text("\n"), "is not a SALA store"),
    "another program's": (
        lambda p: (p.unlink(), run_sql(p, "CREATE TABLE mine (a)")),
        "is not a SALA store",
    ),
    "truncated to half": (lambda p: os.truncate(p, p.stat().st_size // 2), "is corrupt"),
    "truncated after its header": (lambda p: os.truncate(p, 100), "is corrupt"),
}


@pytest.mark.parametrize("kind", CORRUPTIONS)
def test_a_bad_file_is_refused_by_name_and_not_modified(path, kind):
    corrupt_file, message = CORRUPTIONS[kind]
    corrupt_file(path)
    before = path.read_bytes()
    for use in (
        lambda: Selector.load(path),
        lambda: Selector.from_examples(create_sum_examples(5), store=path),
        lambda: Selector.from_examples(create_sum_examples(5)).save(path),
    ):
        with pytest.raises(StoreError, match=f"{path.name} {message}"):
            use()
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.slow
def test_a_flipped_bit_or_a_truncation_is_refused_or_changes_nothing(path):
    original, expected = path.read_bytes(), read_contents(path)
    epoch_offset = original.index(Selector.load(path).view.pool.epoch.encode())
    stride = len(original) // 500 | 1
    offsets = [
        *range(0, 100, 3),
        *range(epoch_offset - 12, epoch_offset + 34),
        *range(100, len(original), stride),
    ]
    corrupt_copies = [
        original[:n] + bytes([original[n] ^ 1 << n % 8]) + original[n + 1 :] for n in offsets
    ]
    corrupt_copies += [original[:n] for n in range(0, len(original), 25 * stride)] + [original[:-1]]
    refused_count = 0
    for data in corrupt_copies:
        path.write_bytes(data)
        try:
            assert read_contents(path) == expected
        except StoreError as error:
            assert path.name in str(error)
            refused_count += 1
        assert path.read_bytes() == data
    assert refused_count > len(corrupt_copies) / 2


@pytest.mark.parametrize(
    "script",
    [
        "UPDATE sala_pools SET revision = revision - 1",
        "UPDATE sala_pools SET revision = 'x'",
        "UPDATE sala_examples SET body = replace(body, 'add', 'sum')",
        "DELETE FROM sala_parts WHERE name = 'catalogue'",
    ],
)
def test_inconsistent_rows_are_reported_as_corruption(path, script):
    run_sql(path, script)
    with pytest.raises(StoreError, match=f"{path.name} is corrupt"):
        Selector.load(path)


@contextmanager
def drop_root_privileges():
    user = os.geteuid()
    os.seteuid(user or NO_OWNER)
    try:
        yield
    finally:
        os.seteuid(user)


def test_a_read_only_file_selects_and_refuses_changes(path):
    expected, other = read_contents(path), Selector.from_examples(create_sum_examples(5))
    with tempfile.TemporaryDirectory() as directory:  # other users cannot enter pytest's
        os.chmod(directory, 0o755)
        copy = Path(shutil.copy(path, directory))
        copy.chmod(0o444)
        with drop_root_privileges():
            assert read_contents(copy) == expected
            loaded = Selector.load(copy)
            for change in (
                lambda: loaded.add_examples(create_sum_examples(1)),
                lambda: other.save(copy),
            ):
                with pytest.raises(StoreError, match=f"{copy.name}: .*readonly"):
                    change()
            assert len(loaded) == SIZE
        assert copy.read_bytes() == path.read_bytes()


def test_a_read_only_file_of_format_1_selects_as_it_would_once_upgraded(tmp_path):
    expected = read_contents(restore_format(1, tmp_path / "writable"))
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        path = restore_format(1, Path(directory, "old.sala"))
        path.chmod(0o444)
        before = path.read_bytes()
        with drop_root_privileges():
            assert read_contents(path) == expected
            memory = SALAMemoryMiddleware(Selector.load(path, pool="memory"))
            assert "boat" in memory.memories(5).entries()[0].names
        assert path.read_bytes() == before


def test_a_deleted_example_leaves_no_text_in_the_file(path):
    selector = Selector.load(path)
    id_ = selector.add_example({**create_sum_examples(1)[0], "note": "confidential"})
    assert b"confidential" in path.read_bytes()
    selector.delete(id_)
    assert b"confidential" not in path.read_bytes()


def test_a_deleted_file_can_be_saved_again(path):
    selector, expected = Selector.load(path), read_contents(path)
    path.unlink()
    selector.save(path)
    assert read_contents(path) == expected
    selector.add_examples(create_sum_examples(1))
    assert len(Selector.load(path)) == SIZE + 1


def test_a_restored_backup_is_noticed_even_when_it_has_grown_past_its_reader(path):
    reader, backup = Selector.load(path), path.read_bytes()
    (lost,) = reader.add_examples(create_sum_examples(1))
    path.write_bytes(backup)
    writer = Selector.load(path)
    writer.delete(writer.entries()[0].id)
    writer.add_examples(create_sum_examples(1, start=9))
    assert reader.add_examples(create_sum_examples(1)) == [lost]
    assert reader.entries() == Selector.load(path).entries()
    assert len(reader) == SIZE + 1


def test_saving_replaces_a_copy_but_not_the_file_itself_under_another_name(path):
    copy, link = Path(shutil.copy(path, path.with_name("copy"))), path.with_name("link")
    os.link(path, link)
    selector, epoch = Selector.load(path), Selector.load(path).view.pool.epoch
    Selector.load(copy).add_examples(create_sum_examples(3))
    selector.save(copy)
    selector.save(link)
    assert len(Selector.load(copy)) == SIZE
    assert Selector.load(link).view.pool.epoch == epoch


def save_and_kill(location):
    sql_writer.PoolWriter._log_revision = lambda _: os.kill(os.getpid(), signal.SIGKILL)
    create_large_pool().save(location)


def test_a_killed_save_leaves_the_old_pool_intact(store, spawn):
    Selector.from_examples(create_sum_examples(30, start=5000), store=store)
    before = read_contents(store)
    saver = spawn(save_and_kill, store)
    saver.join(60)
    assert saver.exitcode == -signal.SIGKILL
    assert "://" in store or os.path.getsize(store) > 1_000_000
    assert read_contents(store) == before


def save_to_a_full_disk(path):
    selector, large = Selector.load(path), create_large_pool()
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))
    with pytest.raises(StoreError, match=path.name):
        large.save(path)
    with pytest.raises(StoreError, match=path.name):
        selector.add_examples(entry.example for entry in large.entries())
    assert len(selector) == SIZE


def test_a_full_disk_leaves_the_old_pool_intact(path, spawn):
    before = read_contents(path)
    saver = spawn(save_to_a_full_disk, path)
    saver.join(60)
    assert saver.exitcode == 0
    assert read_contents(path) == before
