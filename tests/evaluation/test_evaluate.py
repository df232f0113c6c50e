"""`evaluate` without an answering model."""

import json
import sys

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from langchain_sala.errors import InputError
from langchain_sala.evaluation import as_markdown, evaluate, selectors
from tests.evaluation.fakes import POOL, QUERIES, ScriptedModel, SelectAll, create_arithmetic_rows


def get_results(report):
    return {entry["selector"]: entry for entry in report.to_dict()["results"]}


def test_the_defaults_cross_validate_a_small_pool_and_say_that_parsed_steps_favour_sala():
    report = evaluate(create_arithmetic_rows(range(10, 50)))
    results = get_results(report)
    assert list(results) == ["random", "bm25", "sala"]
    assert len(report.queries) == 120
    assert results["sala"]["match"] > 80 > 50 > results["random"]["match"]
    assert "ran in 5 folds" in as_markdown(report)
    assert "favours SALA" in results["sala"]["logic"]
    assert results["sala"]["versus"]["random"]["match"]["verdict"] == "better"


def test_match_and_cover_by_a_reference_field_skip_empty_logic():
    queries = [*QUERIES[:2], {**QUERIES[2], "logic": []}, {**QUERIES[3], "logic": ["new"]}]
    report = evaluate(POOL, queries, selectors=SelectAll, logic_key="logic")
    [entry] = report.to_dict()["results"]
    assert (entry["match"], entry["cover"]) == (22.22, 66.67)
    assert "skip the queries with no steps: 1" in as_markdown(report)
    assert "favours" not in as_markdown(report)


def test_a_selector_sees_no_reference_and_only_a_querys_question():
    spy = evaluate(
        [{**row, "uses": ["pens"]} for row in POOL],
        [{**row, "uses": ["pens"]} for row in QUERIES],
        selectors=SelectAll,
        logic_key="logic",
        names_key="uses",
    )["SelectAll"].instance
    assert {key for example in spy.examples for key in example} == {"question", "answer"}
    assert spy.received_queries == [{"question": row["question"]} for row in QUERIES]


def test_a_reference_that_is_the_only_answer_stays_in_the_examples():
    pool = [{"question": row["question"], "label": row["logic"][0]} for row in POOL]
    report = evaluate(pool, selectors="bm25", k=2, logic_key="label")
    assert get_results(report)["bm25"]["match"] == 100


@pytest.mark.parametrize("queries", [None, POOL[:3], POOL], ids=["held out", "a few", "all"])
def test_no_copy_of_a_query_is_in_its_pool(queries):
    pool = POOL + [{**row, "question": f" {row['question'].upper()}"} for row in POOL]
    seen = []

    def spy(examples):
        seen.append(SelectAll(examples))
        return seen[-1]

    report = evaluate(pool, queries, selectors=spy)
    assert sum(len(one.received_queries) for one in seen) == len(report.queries)
    for one in seen:
        pool_questions = {example["question"].strip().lower() for example in one.examples}
        assert len(pool_questions) >= 20
        assert not pool_questions & {
            asked["question"].strip().lower() for asked in one.received_queries
        }


def test_a_prebuilt_selector_loses_the_querys_copy_and_is_flagged():
    report = evaluate(POOL, selectors={"mine": SelectAll(POOL)})
    assert get_results(report)["mine"]["examples"] == len(POOL) - 1
    assert "mine was passed already built" in as_markdown(report)


def test_a_larger_limit_keeps_the_queries_of_a_smaller_one():
    few, more = (evaluate(POOL, QUERIES, selectors="random", limit=n).queries for n in (4, 9))
    assert (len(few), len(more)) == (4, 9)
    assert all(query in more for query in few)


def test_seeds_rerun_only_what_they_change_and_do_not_pass_for_more_queries():
    arguments = []

    def mine(examples, k, seed):
        arguments.append((k, seed))
        return SelectAll(examples)

    report = evaluate(POOL, QUERIES, selectors=["random", "bm25", mine], seeds=3, k=2)
    assert [len(result.trials) for result in report.results] == [90, 30, 90]
    assert {len(result.scores["match"]) for result in report.results} == {30}
    assert arguments == [(2, 0), (2, 1), (2, 2)]


def test_the_verdict_says_when_there_is_no_difference():
    report = evaluate(POOL, QUERIES, selectors={"a": "bm25", "b": "bm25"})
    assert "Verdict: no measurable difference between b and a" in as_markdown(report)
    versus = get_results(report)["a"]["versus"]["b"]["match"]
    assert versus["low"] < versus["difference"] == 0 < versus["high"]


def test_files_are_written_and_a_name_stays_text(tmp_path):
    name = r"$\broken{ | $"
    report = evaluate(POOL, QUERIES, selectors={name: "bm25", "none": "zero-shot"}, out=tmp_path)
    assert (tmp_path / "results.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((tmp_path / "results.json").read_text()) == report.to_dict()
    assert r"$\broken{ \| $" in (tmp_path / "results.md").read_text(encoding="utf-8")
    assert len((tmp_path / "trials.jsonl").read_text().splitlines()) == 60


def test_without_matplotlib_only_the_plot_is_missing(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    evaluate(POOL, QUERIES, selectors="bm25", out=tmp_path)
    assert "No plot was drawn" in (tmp_path / "results.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pool": []}, "no rows in the pool"),
        ({"pool": ["text"]}, "Row 1 of the pool: .*str"),
        ({"pool": POOL[:1], "queries": None}, "No example is left"),
        ({"queries": [QUERIES[0], {"answer": "1"}]}, "Row 2 of the queries"),
        ({"selectors": ["bm25", "bm52"]}, "Unknown selector 'bm52'"),
        ({"selectors": ["bm25", "bm25"]}, "must have distinct names"),
        ({"selectors": []}, "selectors must have at least one"),
        ({"selectors": lambda examples: examples}, "must return a BaseExampleSelector"),
        ({"selectors": ["skill-knn", "lms3"]}, "lms3 reads a model's weights"),
        ({"selectors": "skill-knn", "llm": None}, "skill-knn needs an LLM"),
        ({"logic_key": "logik"}, "No row of the pool has the key 'logik'"),
        ({"final_key": "gold"}, "No row of the queries has the key 'gold'"),
        ({"names_key": "uses"}, "No row of the pool has the key 'uses'"),
        ({"folds": 3}, "takes no queries"),
        ({"folds": 1, "queries": None}, "at least 2"),
        ({"graders": "tool-calls"}, "none of them calls a tool"),
        ({"graders": "execution"}, "needs a database"),
        ({"graders": "exact", "database": "shop.db"}, "no grader uses it"),
        ({"prompt": "Answer {question}"}, "no placeholder for the examples"),
        ({"prompt": "Be brief.", "instruction": ""}, "not both"),
        ({"answer": print}, "llm cannot be used"),
        ({"answer": "text", "llm": None}, "a function or a Runnable"),
        ({"queries": [{**row, "final": "-1"} for row in QUERIES]}, "does not pass 30 of the 30"),
        ({"timeout": 0}, "seconds above 0"),
        ({"k": 0}, "k must be an integer"),
        ({"k": []}, "at least one number"),
        ({"k": [2, 0]}, "k must be an integer"),
        ({"k": [2, 4], "selectors": SelectAll}, "has no attribute k"),
        ({"baseline": "missing"}, "--out directory of an earlier run"),
        ({"seeds": 0}, "seeds must be an integer"),
        ({"graders": "numerik"}, "Unknown grader"),
        ({"graders": "boolean"}, "cannot read these references"),
        ({"graders": "judge-text"}, "--judge-llm"),
        ({"graders": "numeric", "llm": None}, "needs a model to answer"),
        ({"queries": [{"question": "Why?"}]}, "No query has an answer"),
        ({"queries": [{"question": "Why?"}], "llm": None}, "nothing to measure"),
        ({"out": __file__}, "cannot be created"),
    ],
)
def test_bad_input_is_named_before_any_call(options, message):
    llm = ScriptedModel()
    with pytest.raises(InputError, match=message):
        evaluate(**{"pool": POOL, "queries": QUERIES, "llm": llm, **options})
    assert not llm.prompts


def test_a_large_pool_holds_out_its_queries_unless_folds_are_requested():
    pool = create_arithmetic_rows(range(700))
    held_out = evaluate(pool, selectors=SelectAll, k=1, limit=2)
    assert "2 of the pool's 2,100 examples were held out" in as_markdown(held_out)
    assert len(evaluate(pool, selectors="random", k=1, logic_key="logic").queries) == 500
    crossed = evaluate(pool, selectors="random", k=1, logic_key="logic", folds=2)
    assert len(crossed.queries) == 2100
    assert len(crossed["random"].instance.examples) == pytest.approx(1050, abs=100)


def create_fixed_selector(*indices):
    return lambda examples: SelectAll(examples[index] for index in indices)


SQL = [
    {"question": "How many cars?", "answer": "SELECT count(*) FROM car"},
    {"question": "List the boats.", "answer": "SELECT name FROM boat"},
]


def test_a_gain_in_match_that_hides_the_names_is_not_called_better():
    queries = [
        {"question": f"How many boats, {n}?", "answer": "SELECT count(*) FROM boat"}
        for n in range(20)
    ]
    report = evaluate(
        SQL,
        queries,
        selectors={"names": create_fixed_selector(1), "steps": create_fixed_selector(0)},
    )
    results = get_results(report)
    assert [(one["match"], one["shown"]) for one in results.values()] == [(0, 100), (100, 0)]
    assert results["steps"]["verdicts"] == {"names": "mixed"}
    assert "better" not in as_markdown(report)


@pytest.mark.parametrize("both", [["a", "b"], "a, b", '["a", "b"]', "['a', 'b']"])
def test_shown_needs_every_name_in_some_example(both):
    pool = [{**row, "uses": uses} for row, uses in zip(SQL, ("a", ["b"]), strict=True)]
    queries = [{"question": "Both?", "uses": both}, {"question": "Neither?", "uses": []}]
    report = evaluate(
        pool,
        queries,
        selectors={"1": create_fixed_selector(0), "2": create_fixed_selector(0, 1)},
        names_key="uses",
    )
    assert [one["shown"] for one in get_results(report).values()] == [0, 100]
    assert "Shown skips the queries with no names: 1" in as_markdown(report)


def test_a_conversations_reply_is_hidden_from_the_selector():
    def as_chat(row):
        turns = {"user": row["question"], "assistant": row["answer"]}
        return {"messages": [{"role": role, "content": text} for role, text in turns.items()]}

    report = evaluate(map(as_chat, POOL), map(as_chat, QUERIES), selectors=[SelectAll, "sala"])
    assert report["SelectAll"].instance.received_queries[0] == {"messages": QUERIES[0]["question"]}
    assert get_results(report)["sala"]["match"] > 80


def test_a_users_embeddings_join_the_defaults_and_embed_each_example_once():
    embedded = []

    class Counted(DeterministicFakeEmbedding):
        def embed_documents(self, texts):
            embedded.extend(texts)
            return super().embed_documents(texts)

    assert "topk" in get_results(evaluate(POOL, embeddings=Counted(size=8)))
    assert sorted(embedded) == sorted(row["question"] for row in POOL)


def test_minilm_is_a_default_once_installed_and_is_left_out_if_it_cannot_load(monkeypatch):
    def offline(name):
        raise InputError("It cannot be loaded.")

    monkeypatch.setattr(selectors, "find_spec", lambda name: True)
    monkeypatch.setattr(selectors, "import_extra", lambda module, extra: None)
    monkeypatch.setattr(
        selectors, "MeanPooledEmbeddings", lambda _: DeterministicFakeEmbedding(size=8)
    )
    assert "minilm" in get_results(evaluate(POOL, QUERIES))
    monkeypatch.setattr(selectors, "MeanPooledEmbeddings", offline)
    assert "minilm was left out. It cannot be loaded." in evaluate(POOL, QUERIES).notes
    with pytest.raises(InputError, match="cannot be loaded"):
        evaluate(POOL, QUERIES, selectors="minilm")


def test_examples_that_come_back_as_bare_questions_are_still_scored():
    def bare(examples):
        return SelectAll({"question": example["question"]} for example in examples)

    report = evaluate(POOL, QUERIES, selectors=bare, logic_key="logic")
    assert get_results(report)["bare"]["match"] == 33.33
