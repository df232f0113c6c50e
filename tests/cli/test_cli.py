import io
import json
import re
import shlex
import sys

import pytest

from langchain_sala import SALAExampleSelector, read_examples
from tests.endpoint import ANSWER, KEY, Endpoint
from tests.fakes import POOL, SUBTRACT

QUESTION = POOL[1]["question"]


def test_demo(run_sala):
    status, out, _ = run_sala("demo", "Share [bold]12[/bold] {sweets} equally among 4 children.")
    assert status == 0
    assert "Word similarity would select" in out
    assert out.endswith(
        "Question: Share [bold]12[/bold] {sweets} equally among 4 children.\nAnswer:\n"
    )


def test_index_select_and_info(run_sala):
    assert run_sala("index", "pool.jsonl", "--out", "a.db")[:2] == (
        0,
        "5 examples in 5 step sequences\n",
    )
    selected = json.loads(run_sala("select", "a.db", QUESTION, "--json", "-k", "1")[1])
    assert (selected["steps"], selected["parser"]) == ([SUBTRACT], "local")
    assert [match["example"] for match in selected["matches"]] == [{**POOL[1], "user": 1}]
    filtered = json.loads(run_sala("select", "a.db", QUESTION, "--json", "--filter", "user=0")[1])
    assert [match["example"]["user"] for match in filtered["matches"]] == [0, 0, 0]
    assert POOL[3]["question"] in run_sala("select", "a.db", QUESTION)[1]
    assert json.loads(run_sala("info", "a.db", "--json")[1])["examples"] == 5
    assert "arithmetic" in run_sala("info", "a.db")[1]


def test_indexing_again_drops_nothing_unless_told_to(run_sala):
    run_sala("index", "pool.jsonl", "--out", "a.db")
    SALAExampleSelector.load("a.db").add_example({"question": "New?", "answer": "1 + 1 = 2"})
    assert (
        "1 of the pool's examples are not in pool.jsonl"
        in run_sala("index", "pool.jsonl", "--out", "a.db")[1]
    )
    assert len(SALAExampleSelector.load("a.db")) == 6
    run_sala("index", "pool.jsonl", "--out", "a.db", "--replace")
    assert len(SALAExampleSelector.load("a.db")) == 5


def test_indexing_again_changes_only_what_is_named(run_sala):
    rows = read_examples("pool.jsonl")
    options = {"k": 2, "example_keys": ["question", "answer"]}
    SALAExampleSelector.from_examples(rows, method="paper", store="a.db", **options)
    before = SALAExampleSelector.load("a.db").select_examples(QUESTION)
    assert run_sala("index", "pool.jsonl", "--out", "a.db")[0] == 0
    assert SALAExampleSelector.load("a.db").select_examples(QUESTION) == before
    run_sala("index", "pool.jsonl", "--out", "a.db", "-k", "9")
    selected = SALAExampleSelector.load("a.db").select_examples(QUESTION)
    assert sorted(selected, key=POOL.index) == POOL


def test_only_replace_brings_a_deleted_example_back(run_sala):
    run_sala("index", "pool.jsonl", "--out", "a.db")
    selector = SALAExampleSelector.load("a.db")
    selector.delete(selector.entries()[0].id)
    out = run_sala("index", "pool.jsonl", "--out", "a.db")[1]
    assert (len(SALAExampleSelector.load("a.db")), "deleted" in out) == (4, True)
    run_sala("index", "pool.jsonl", "--out", "a.db", "--replace")
    assert len(SALAExampleSelector.load("a.db")) == 5


@pytest.mark.parametrize("header", ["Frage,Die Antwort,Thema", "Question,Der Weg,Thema"])
def test_the_options_that_an_error_gives_work(run_sala, tmp_path, header):
    (tmp_path / "own.csv").write_text(f"{header}\n{QUESTION},9 - 2 = 7,mit Stiften\n")
    error = run_sala("index", "own.csv", "--out", "a.db")[2]
    advice = shlex.split(re.search(r"command line: (.*)\)", error)[1])
    status, _, err = run_sala("index", "own.csv", "--out", "a.db", *advice)
    assert (status, f"Solution: {advice[-1]}." in err) == (0, True)
    assert SALAExampleSelector.load("a.db").entries()[0].steps == (SUBTRACT,)


def test_a_console_that_lacks_a_character_still_gets_output(run_sala, monkeypatch):
    example = {"question": "\u6c42 \u221a9", "answer": "\u221a9 = 3"}
    SALAExampleSelector.from_examples([example], store="a.db")
    console = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    assert run_sala("select", "a.db", example["question"])[0] == 0
    assert rb"\u6c42 \u221a9" in console.buffer.getvalue()


def test_a_spreadsheets_csv_selects_like_a_clean_file(run_sala, tmp_path):
    lines = [
        "\ufeff My Question ;Answer",
        "",
        *(";".join(example.values()) for example in POOL),
        ";",
    ]
    (tmp_path / "pool.csv").write_bytes("\r\n".join(lines).encode())
    assert run_sala("index", "pool.csv", "--out", "a.db", "--input-key", "My Question")[0] == 0
    [match] = json.loads(run_sala("select", "a.db", QUESTION, "--json", "-k", "1")[1])["matches"]
    assert match["example"] == {"my_question": QUESTION, "answer": "9 - 2 = 7"}


def test_with_an_llm(run_sala, tmp_path):
    with Endpoint() as endpoint:
        model = ["--llm", "openai:scripted", "--base-url", endpoint.url]
        assert "LLM calls" in run_sala("index", "pool.jsonl", "--dry-run", *model)[1]
        assert not endpoint.requests
        status, out, err = run_sala("index", "pool.jsonl", "--out", "a.db", *model)
        assert (status, "Parsing" in err, "Parsing" in out) == (0, True, False)
        assert f"{len(endpoint.requests)} LLM calls" in out
        assert (
            json.loads(run_sala("select", "a.db", "Why?", "--json", *model)[1])["parser"] == "llm"
        )
        assert run_sala("ask", "a.db", "Why {x}?", *model)[:2] == (0, f"{ANSWER}\n")
        assert len(endpoint.requests[-1].texts) == 2 * len(POOL) + 1
        endpoint.fault = lambda _: 401
        status, _, err = run_sala("ask", "a.db", "Why?", "--parser", "local", *model)
    assert (status, "401" in err, KEY in err) == (1, True, False)
    assert KEY.encode() not in (tmp_path / "a.db").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("index missing.jsonl --out a.db", "missing.jsonl"),
        ("index pool.jsonl", "--out"),
        ("index pool.jsonl --out pool.jsonl", "not a SALA store"),
        ("index pool.jsonl --out pool.jsonl --replace", "not a SALA store"),
        ("index pool.jsonl --out a.db --llm gpt", "openai:MODEL"),
        ("index pool.jsonl --out a.db --answer-key sql", "'sql'"),
        ("index pool.jsonl --out a.db -k 0", "at least 1"),
        ("index blank.jsonl --out a.db", "blank.jsonl, line 3: The question is empty"),
        ("select a.db Why?", "no store at"),
        ("select a.db", "question"),
        ("select a.db Why? --top 3", "--top"),
        ("ask a.db Why?", "--llm"),
        ("frobnicate", "frobnicate"),
    ],
)
def test_a_mistake_gets_one_line(run_sala, tmp_path, arguments, cause):
    before = (tmp_path / "pool.jsonl").read_bytes()
    (tmp_path / "blank.jsonl").write_text(
        json.dumps(POOL[0]) + '\n\n{"question": "", "answer": "1"}'
    )
    status, out, err = run_sala(*arguments.split())
    assert (status != 0, out, err.count("\n")) == (True, "", 1)
    assert cause.lower() in err.lower()
    assert (tmp_path / "pool.jsonl").read_bytes() == before
