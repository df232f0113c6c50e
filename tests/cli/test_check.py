"""`sala check` and `sala index --sync`."""

import csv
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from langchain_sala import SALAExampleSelector
from tests.evaluation.test_checking import POOL, replace_solutions

ROWS = [{"ticket": f"t{index}", **row} for index, row in enumerate(POOL)]
WRONG_ROWS = replace_solutions(ROWS, {3: POOL[7]["sql"]})
SYNC = ("index", "pool.csv", "--out", "a.sala", "--sync")


def write_csv(rows):
    with Path("pool.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["Ticket", "Question", "SQL"], *(row.values() for row in rows)])


def list_stored_examples():
    return [entry.example for entry in SALAExampleSelector.load("a.sala").entries()]


def test_a_files_findings_have_lines_and_only_the_requested_kinds_fail(run_sala):
    write_csv(WRONG_ROWS)
    status, out, _ = run_sala("check", "pool.csv")
    assert (status, out.splitlines()[0]) == (0, "mismatch  pool.csv, line 5")
    assert run_sala("check", "pool.csv", "--fail-on", "conflict,duplicate")[0] == 0
    arguments = ("--fail-on", "mismatch", "--id-key", "Ticket", "--json")
    status, out, _ = run_sala("check", "pool.csv", *arguments)
    [finding] = json.loads(out)["findings"]
    assert (status, finding["kind"], finding["index"], finding["id"]) == (1, "mismatch", 3, "t3")


def test_a_renamed_column_fails_the_check(run_sala):
    write_csv(ROWS)
    with closing(sqlite3.connect("shop.db")) as connection:
        connection.executescript("""
            CREATE TABLE boat (harbour); CREATE TABLE sailor (name, home, age);
            CREATE TABLE trip (price, goal);
        """)
    status, out, _ = run_sala("check", "pool.csv", "--database", "shop.db", "--limit", "2")
    assert (status, out.count("no such column: port")) == (1, 2)
    assert "Also broken (8): pool.csv, line 8, line 11, line 14," in out
    assert "30 examples checked: 10 broken." in out
    assert "Columns that no example shows (1): boat.harbour" in out


def test_checking_a_store_changes_nothing(run_sala):
    SALAExampleSelector.from_examples(WRONG_ROWS[:-1], id_key="ticket", store="a.sala").add_example(
        WRONG_ROWS[-1]
    )
    with closing(sqlite3.connect("a.sala")) as connection:
        before = list(connection.iterdump())
        assert run_sala("check", "a.sala")[1].startswith("mismatch  id t3")
        assert list(connection.iterdump()) == before


def test_sync_follows_the_file_and_keeps_later_examples(run_sala):
    write_csv(WRONG_ROWS[:5])
    assert "does not exist yet" in run_sala(*SYNC, "--dry-run")[1]
    assert not Path("a.sala").exists()
    assert "5 added" in run_sala(*SYNC, "--id-key", "Ticket")[1]
    SALAExampleSelector.load("a.sala").add_example(ROWS[9])

    write_csv(ROWS[1:6])
    before = list_stored_examples()
    assert run_sala(*SYNC, "--dry-run")[1].splitlines() == [
        f"add      [t5] {ROWS[5]['question']}",
        f"replace  [t3] {ROWS[3]['question']}",
        f"remove   [t0] {ROWS[0]['question']}",
        "Dry run: 1 added, 1 replaced, 1 removed, 3 unchanged.",
    ]
    assert list_stored_examples() == before
    assert run_sala(*SYNC)[:2] == (0, "1 added, 1 replaced, 1 removed, 3 unchanged.\n")
    assert sorted(list_stored_examples(), key=ROWS.index) == [*ROWS[1:6], ROWS[9]]


def test_sync_with_a_filter_leaves_other_tenants_examples(run_sala):
    run_sala("index", "pool.jsonl", "--out", "a.sala")
    examples = list_stored_examples()
    Path("pool.jsonl").write_text(json.dumps(examples[1]))
    out = run_sala("index", "pool.jsonl", "--out", "a.sala", "--sync", "--filter", "user=1")[1]
    assert out == "0 added, 0 replaced, 1 removed, 1 unchanged.\n"
    assert list_stored_examples() == [*examples[:3], examples[4]]


def test_sync_names_an_invalid_row_and_changes_nothing(run_sala):
    write_csv(ROWS[:3])
    run_sala(*SYNC)
    write_csv([ROWS[0], {**ROWS[1], "question": ""}])
    status, _, err = run_sala(*SYNC)
    assert (status, "pool.csv, line 3" in err) == (1, True)
    assert list_stored_examples() == ROWS[:3]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("check missing.csv", "missing.csv"),
        ("check pool.jsonl --fail-on typo", "not 'typo'"),
        ("check pool.jsonl --filter user=0", "applies to a store"),
        ("check pool.jsonl --database missing.db", "no SQLite database"),
        ("index pool.jsonl --sync --dry-run", "--out is required"),
        ("index pool.jsonl --out a.sala --sync --replace", "not both"),
    ],
)
def test_a_mistake_gets_one_line(run_sala, arguments, cause):
    status, out, err = run_sala(*arguments.split())
    assert (status, out, err.count("\n"), cause in err) == (1, "", 1, True)
