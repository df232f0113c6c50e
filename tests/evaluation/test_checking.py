"""`check_pool`."""

import io
import json
import math
import random
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.embeddings import Embeddings
from rich.console import Console

from langchain_sala import InputError, SALAExampleSelector
from langchain_sala.evaluation import check_pool
from langchain_sala.evaluation.checking.features import extract_stems
from tests.support import read_public_rows

CITIES = ["Oslo", "Lima", "Rome", "Kyiv", "Doha", "Bern", "Riga", "Suva", "Apia", "Baku"]
TEMPLATES = {
    "How many boats are in {}?": "SELECT count(*) FROM boat WHERE port = '{}'",
    "Who is the oldest sailor from {}?": "SELECT name FROM sailor WHERE home = '{}' ORDER BY age",
    "What does a trip to {} cost on average?": "SELECT avg(price) FROM trip WHERE goal = '{}'",
}
POOL = [
    {"question": question.format(city), "sql": sql.format(city)}
    for city in CITIES
    for question, sql in TEMPLATES.items()
]


def replace_solutions(pool, solutions, key="sql"):
    return [{**row, key: solutions.get(index, row[key])} for index, row in enumerate(pool)]


def list_findings(report, kind):
    return [finding.index for finding in report.findings if finding.kind == kind]


@pytest.fixture
def database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "harbour.db")) as connection:
        connection.executescript("""
            CREATE TABLE boat (port, length); CREATE TABLE sailor (name, home, age);
            CREATE TABLE trip (price, goal); CREATE TABLE dock (name);
        """)
    return tmp_path / "harbour.db"


def test_a_correct_pool_has_no_findings():
    report = check_pool(POOL)
    assert (report.findings, len(report.scores)) == ([], len(POOL))
    assert str(report).endswith("30 examples checked: no findings.")


def test_swapped_solutions_are_reported_with_each_other_as_evidence():
    report = check_pool(replace_solutions(POOL, {3: POOL[7]["sql"], 7: POOL[3]["sql"]}))
    assert sorted(list_findings(report, "mismatch")) == sorted(np.argsort(report.scores)[-2:])
    assert {one.index: one.evidence[-1].index for one in report.findings} == {3: 7, 7: 3}
    assert report.scores[report.findings[0].index] == max(report.scores)


@pytest.mark.parametrize("source_index", [1, 4, 6], ids=["both", "form", "value"])
def test_one_solution_with_the_wrong_form_or_value_is_reported(source_index):
    report = check_pool(replace_solutions(POOL, {3: POOL[source_index]["sql"]}))
    assert list_findings(report, "mismatch") == [3]


def test_a_pool_in_which_a_third_of_the_solutions_are_wrong():
    solutions = {index: POOL[index - 4]["sql"] for index in range(0, 20, 2)}
    report = check_pool(replace_solutions(POOL, solutions))
    assert sorted(list_findings(report, "mismatch")) == list(solutions)


def test_a_pool_larger_than_a_block_keeps_its_scores_in_order(monkeypatch):
    monkeypatch.setattr("langchain_sala.evaluation.checking.check.MAX_BLOCK_SIZE", 40)
    pool = [
        {"question": question.format(number), "sql": sql.format(number)}
        for number in range(100, 150)
        for question, sql in TEMPLATES.items()
    ]
    report = check_pool(replace_solutions(pool, {5: pool[90]["sql"], 120: pool[31]["sql"]}))
    assert set(np.argsort(report.scores)[-2:]) == {5, 120}


def test_embeddings_find_a_wrong_label_that_the_wording_cannot():
    class ParityEmbeddings(Embeddings):
        def embed_documents(self, texts):
            return [self.embed_query(text) for text in texts]

        def embed_query(self, text):
            return [1.0, 0.0] if int(text) % 2 else [0.0, 1.0]

    pool = [{"question": str(n), "label": "odd" if n % 2 else "even"} for n in range(10, 50)]
    pool[8]["label"] = "odd"
    assert list_findings(check_pool(pool), "mismatch") == []
    selector = SALAExampleSelector.from_examples(pool, ParityEmbeddings())
    for report in (check_pool(pool, ParityEmbeddings()), check_pool(selector)):
        assert np.argmax(report.scores) == 8


@pytest.mark.parametrize(
    ("question", "sql", "expected"),
    [
        ("how many boats are in oslo", POOL[0]["sql"].replace("SELECT ", "select\n"), "duplicate"),
        ("Please tell me: how many baots are in Oslo?", POOL[0]["sql"] + ";", "duplicate"),
        ("How many boats are in Oslo, please?", POOL[0]["sql"].replace("*", "port"), "conflict"),
        ("How many boats are not in Oslo?", POOL[0]["sql"].replace("=", "<>"), None),
        ("How many boats are in Oslob?", POOL[0]["sql"].replace("Oslo", "Oslob"), None),
    ],
)
def test_nearly_equal_questions_are_duplicates_or_conflicts(question, sql, expected):
    report = check_pool([*POOL, {"question": question, "sql": sql}])
    assert list_findings(report, "duplicate") == ([30] if expected == "duplicate" else [])
    assert set(list_findings(report, "conflict")) == ({0, 30} if expected == "conflict" else set())


def test_broken_sql_comes_first_and_unused_schema_is_listed(database):
    solutions = {
        1: POOL[1]["sql"].replace("age", "years"),
        3: "DELETE FROM boat",
        6: "SELEC count(*) FROM boat",
        9: "I cannot tell that from this database.",
    }
    content = database.read_bytes()
    report = check_pool(replace_solutions(POOL, solutions), database=database)
    assert (
        list_findings(report, "broken") == [one.index for one in report.findings[:3]] == [1, 3, 6]
    )
    assert "no such column: years" in report.findings[0].message
    assert (report.unused_tables, report.unused_columns) == (["dock"], ["boat.length"])
    assert report.single_use_names["years"] == 1
    assert database.read_bytes() == content


def test_a_selectors_findings_have_the_ids_that_delete_takes():
    rows = replace_solutions(POOL, {3: POOL[7]["sql"]})
    selector = SALAExampleSelector.from_examples(rows)
    assert selector.delete(check_pool(selector).findings[0].id) == 1
    assert check_pool(selector).findings == []
    numbered = [{"id": f"q{index}", **row} for index, row in enumerate(rows)]
    assert check_pool(numbered, id_key="id").findings[0].id == "q3"


def test_a_corrected_example_is_not_reported():
    selector = SALAExampleSelector.from_examples(replace_solutions(POOL, {3: POOL[7]["sql"]}))
    selector.add_example(POOL[3])
    report = check_pool(selector)
    assert (report.findings, len(report.scores)) == ([], len(selector.entries()))


def test_users_text_stays_text_in_every_form():
    row = {"question": "<b>[red]Which\x1b[2J?", "sql": "SELECT 1"}
    report = check_pool([*POOL, row, row])
    assert "&lt;b&gt;[red]Which" in report._repr_html_()
    console = Console(file=io.StringIO(), width=100)
    console.print(report)
    assert all("<b>[red]Which\\x1b" in text for text in (str(report), console.file.getvalue()))
    assert json.loads(json.dumps(report.to_dict()))["findings"][-1]["question"] == row["question"]


@pytest.mark.parametrize(
    ("examples", "options", "message"),
    [
        ([*POOL, {"question": " ", "sql": "SELECT 1"}], {}, "Example 30"),
        (POOL, {"locations": ["line 1"]}, "1 items for 30 examples"),
        (POOL, {"database": "missing.db"}, "no SQLite database"),
        (POOL, {"database": __file__}, "cannot be opened"),
        ("pool.jsonl", {}, "iterable of dicts"),
    ],
)
def test_bad_input_is_named(examples, options, message):
    with pytest.raises(InputError, match=message):
        check_pool(examples, **options)


def test_a_database_needs_a_pool_of_sql(database):
    with pytest.raises(InputError, match="none of the 1 solutions contains SQL"):
        check_pool([{"question": "Lost card", "answer": "card"}], database=database)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=30)
@given(st.lists(st.tuples(st.text("ab ?1猫", min_size=1).filter(str.strip), st.text("ab (1猫"))))
def test_any_pool_gets_one_finite_score_for_each_example(pairs):
    report = check_pool([{"question": question, "answer": answer} for question, answer in pairs])
    assert len(report.scores) == len(pairs)
    assert all(map(math.isfinite, report.scores))


@pytest.mark.parametrize(
    ("token", "stems"),
    [
        ("hireDate2", ["hire", "date", "2"]),
        ("RIVER_NAME", ["rive", "name"]),
        ("Größe", ["grös"]),
        ("किताब", ["किता"]),
        ("123456", ["123456"]),
    ],
)
def test_stems(token, stems):
    assert extract_stems(token) == stems


@pytest.mark.parametrize("name", ["everyday/geography", "everyday/tools", "notations/top"])
def test_most_swapped_solutions_of_a_public_pool_score_highest(name):
    pool = [
        {"question": row["question"], "answer": row["answer"]} for row in read_public_rows(name)
    ]
    indices = random.Random(0).sample(range(len(pool)), 30)
    solutions = {index: pool[indices[n - 1]]["answer"] for n, index in enumerate(indices)}
    scores = check_pool(replace_solutions(pool, solutions, "answer")).scores
    assert len(set(np.argsort(scores)[-30:]) & set(indices)) >= 26
    assert len(list_findings(check_pool(pool), "mismatch")) <= 9
