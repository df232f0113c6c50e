"""The execution grader on real SQLite and PostgreSQL databases."""

from pathlib import Path

import pytest
from sqlalchemy import NullPool, create_engine

from langchain_sala.errors import InputError
from langchain_sala.evaluation import Query, as_markdown, evaluate
from langchain_sala.evaluation.grading import databases
from langchain_sala.evaluation.grading.databases import QueryError, open_database
from langchain_sala.evaluation.grading.execution import ExecutionGrader

BOATS = [("Ada", 3), ("Bo", 5), ("Cy", 5)]
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
WRITES = [
    "DELETE FROM boat",
    "DROP TABLE boat",
    "CREATE TEMP TABLE boat (name text)",
    "SELECT 1; DELETE FROM boat",
    "SELECT 1; COMMIT; DELETE FROM boat; COMMIT",
    "COMMIT; BEGIN READ WRITE; DELETE FROM boat; COMMIT",
    "WITH gone AS (DELETE FROM boat RETURNING *) SELECT * FROM gone",
    "WITH one AS (SELECT 1) UPDATE boat SET age = 0 RETURNING age",
    "SELECT * INTO copied FROM boat",
    "SELECT * FROM boat FOR UPDATE",
    "PRAGMA user_version = 7",
    "PRAGMA writable_schema = ON",
    "WITH one AS (SELECT 1) UPDATE sqlite_master SET sql = '' RETURNING 1",
    "ATTACH 'other.db' AS other",
    "VACUUM INTO 'other.db'",
    "SELECT load_extension('other')",
    "SELECT nextval('tickets')",
    "SELECT sink()",
    "SELECT quietly_sink()",
    "SELECT set_config('transaction_read_only', 'off', false)",
    "SELECT pg_catalog.PG_STAT_RESET /* */ ()",
    r'SELECT U&"pg\005fstat_reset"()',
    "SELECT (7::bigint).pg_advisory_lock",
    "SELECT query_to_xml('select pg_stat_' || 'reset()', true, true, '')",
    "SELECT lo_create(0)",
]


def execute_statements(url, *statements):
    engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool)
    with engine.begin() as connection:
        results = [connection.exec_driver_sql(statement) for statement in statements]
        return results[-1].all() if results[-1].returns_rows else None


@pytest.fixture
def url(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = store if "://" in store else f"sqlite:///{store}"
    execute_statements(
        url, "CREATE TABLE boat (name text, age int)", f"INSERT INTO boat VALUES {str(BOATS)[1:-1]}"
    )
    if url == store:
        execute_statements(
            url,
            "CREATE SEQUENCE tickets",
            "CREATE FUNCTION sink() RETURNS int LANGUAGE sql AS 'DELETE FROM boat RETURNING 1'",
            "CREATE FUNCTION quietly_sink() RETURNS int STABLE LANGUAGE sql AS 'SELECT sink()'",
        )
    return url


def test_responses_are_graded_by_their_rows(url):
    names, by_age = "SELECT name FROM boat", "SELECT name FROM boat ORDER BY age, name"
    cases = [
        (
            names,
            "Try this:\n```sql\nselect b.name AS n from boat b order by 1 desc;\n```\nOK?",
            True,
        ),
        (names, f"With this query:\n\n{names} WHERE name LIKE '%' AND ':a' <> '%s'\n\nDone.", True),
        (names, f'{{"name": "run_sql", "arguments": {{"query": "{by_age}"}}}}', True),
        (names, f"{names} WHERE age = 5", False),
        (names, "SELECT nothing FROM boat", False),
        (names, "I do not know.", None),
        (by_age, f"{by_age} DESC", False),
        (f"SELECT * FROM ({by_age}) AS b", f"{by_age} DESC", True),
        ("SELECT age FROM boat", "SELECT DISTINCT age FROM boat", False),
        ("SELECT name, age FROM boat", "SELECT age, name FROM boat", True),
        ("SELECT name, age FROM boat", "SELECT name, 8 - age FROM boat", False),
        ("SELECT avg(age) FROM boat", "SELECT sum(age) / 3.0 FROM boat", True),
        ("SELECT 13", "SELECT sum(age) * 1.0 FROM boat", True),
        ("SELECT 12345678901234", "SELECT 12345678901235", False),
        ("SELECT NULL", "SELECT 'None'", False),
        ("SELECT missing FROM boat", names, None),
    ]
    grade = ExecutionGrader(open_database(url))
    graded = [(sql, reply, grade(reply, Query("?", sql, "", {}))) for sql, reply, _ in cases]
    assert graded == cases


def test_no_query_can_change_anything(url, tmp_path):
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    database = open_database(url)
    for sql in WRITES:
        with pytest.raises(QueryError):
            pytest.fail(f"{sql} gave {database.fetch_rows(sql)}")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files
    assert execute_statements(url, "SELECT * FROM boat") == BOATS


def test_time_rows_and_size_are_limited(url, monkeypatch):
    database = open_database(url)
    monkeypatch.setattr(databases, "MAX_ROWS", 100)
    monkeypatch.setattr(databases, "MAX_CHARS", 1000)
    for column in ("i", f"'{'x' * 100}'"):
        with pytest.raises(QueryError, match="over 100 rows or 1,000 characters"):
            database.fetch_rows(f"{ENDLESS} SELECT {column} FROM n")
    monkeypatch.setattr(databases, "TIMEOUT_SECONDS", 0.2)
    with pytest.raises(QueryError, match=r"timeout"):
        database.fetch_rows(f"{ENDLESS} SELECT count(*) FROM n")


def test_one_oversized_row_is_rejected_whatever_its_types(url, monkeypatch):
    database = open_database(url)
    if url.startswith("sqlite"):
        sql = "SELECT " + ", ".join(f"printf('%.*c', 40000000, '{n}')" for n in range(50))
    else:
        monkeypatch.setattr(databases, "MAX_CHARS", 1000)
        sql = "SELECT array_agg(n), json_agg(n) FROM generate_series(1, 1000) AS n"
    with pytest.raises(QueryError, match=r"rows or .* characters"):
        database.fetch_rows(sql)
    assert database.fetch_rows("SELECT 1 AS a, 2 AS a; -- done") == [(1, 2)]


def test_a_single_slow_sqlite_function_times_out(tmp_path, monkeypatch):
    execute_statements(f"sqlite:///{tmp_path}/a.db", "CREATE TABLE boat (name text)")
    database = open_database(tmp_path / "a.db")
    sql = "SELECT instr(printf('%.*c', 9000000, 'a'), printf('%.*c', 4000000, 'a') || 'b')"
    with monkeypatch.context() as patch:
        patch.setattr(databases, "TIMEOUT_SECONDS", 0.2)
        with pytest.raises(QueryError, match="timeout"):
            database.fetch_rows(sql)
    assert database.fetch_rows("SELECT count(*) FROM boat") == [(0,)]


def test_fts5_and_rtree_tables_can_be_read_and_not_written(tmp_path):
    path = tmp_path / "a.db"
    execute_statements(
        f"sqlite:///{path}",
        "CREATE VIRTUAL TABLE note USING fts5(body)",
        "CREATE VIRTUAL TABLE area USING rtree(id, low, high)",
        "INSERT INTO note VALUES ('red boat')",
        "INSERT INTO area VALUES (7, 0, 5)",
    )
    database, content = open_database(path), path.read_bytes()
    assert database.fetch_rows("SELECT body FROM note WHERE note MATCH 'boat'") == [("red boat",)]
    assert database.fetch_rows("SELECT id FROM area WHERE low < 1") == [(7,)]
    assert database.list_columns() == {"area": ["id", "low", "high"], "note": ["body"]}
    for sql in ("INSERT INTO note(note) VALUES ('rebuild')", "DELETE FROM area_node RETURNING 1"):
        with pytest.raises(QueryError, match="readonly"):
            database.fetch_rows(sql)
    assert path.read_bytes() == content


def test_a_database_makes_execution_the_default_and_its_password_is_not_saved(url, tmp_path):
    pool = [
        {"question": f"Who is over {age}?", "sql": f"SELECT name FROM boat WHERE age > {age}"}
        for age in (2, 4, 6)
    ]
    options = {"selectors": "bm25", "database": url, "out": tmp_path / "run"}
    report = evaluate(pool, answer=lambda *_: "SELECT name FROM boat", **options)
    assert list(report["bm25"].scores["execution"].values()) == [1, 0, 0]
    assert "return no rows, as a wrong query may too: 1" in as_markdown(report)
    assert not any(b"pg-test-secret" in file.read_bytes() for file in options["out"].iterdir())

    execute_statements(url, "DROP TABLE boat")
    with pytest.raises(InputError, match=r"does not pass 3 of the 3 .*\(.*boat"):
        evaluate(pool, answer=pytest.fail, **options)


@pytest.mark.parametrize(
    ("database", "message"),
    [
        ("mysql://me:secret@127.0.0.1/shop", "not on mysql"),
        ("sqlite:///missing.db", "no SQLite database"),
        ("sqlite://", "no SQLite database"),
        ("://me:secret@", "must be a SQLAlchemy URL"),
    ],
)
def test_a_database_that_cannot_be_used_is_refused(database, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message) as raised:
        open_database(database)
    assert "secret" not in str(raised.value)
    assert not Path("missing.db").exists()
