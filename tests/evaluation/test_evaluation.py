"""The evaluation tool on the public pools and with real models."""

import json

import pytest

from langchain_sala.chains.encoder import MeanPooledEmbeddings
from langchain_sala.chains.local_model import LocalChatModel
from langchain_sala.evaluation import Query, baselines, evaluate
from langchain_sala.evaluation.graders import choose_default_rule
from langchain_sala.evaluation.grading import RULES
from langchain_sala.evaluation.selectors import BUILT_IN_SELECTORS, MINILM
from tests.support import SMALL_MODEL, read_public_rows, require_model


def measure_match_and_cover(name, selectors, **options):
    pool, queries = read_public_rows(name), read_public_rows(name, "queries")
    report = evaluate(pool, queries, selectors=selectors, logic_key="logic", **options)
    return [(entry["match"], entry["cover"]) for entry in report.to_dict()["results"]]


@pytest.mark.parametrize(
    ("name", "random", "bm25"),
    [("svamp", (20.5, 65.7), (35.9, 81.0)), ("break", (1.5, 10.2), (17.6, 53.7))],
)
def test_random_and_bm25_agree_with_an_independent_measurement(name, random, bm25):
    assert measure_match_and_cover(name, ["random", "bm25"], seeds=3) == [
        pytest.approx(random, abs=3),
        pytest.approx(bm25, abs=1.5),
    ]


@pytest.mark.parametrize(("name", "match", "shown"), [("geography", 50, 83), ("intents", 27, 60)])
def test_shown_agrees_with_an_independent_measurement(name, match, shown):
    pool, queries = (read_public_rows(f"everyday/{name}", part) for part in ("pool", "queries"))
    report = evaluate(pool, queries, selectors="bm25", k=4, logic_key="logic", names_key="names")
    [entry] = report.to_dict()["results"]
    assert (entry["match"], entry["shown"]) == pytest.approx((match, shown), abs=2)


BIRD = ("california_schools", "card_games", "codebase_community", "financial", "superhero")
EXACT = ("atis", "bash", "cypher", "geography", "intents", *(f"bird-{name}" for name in BIRD))
# With few possible answers, another query's is often right by chance.
CHANCE = {"boolean": 0.6, "choice": 0.3}


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("gsm8k", "numeric"),
        ("svamp", "numeric"),
        ("commonsenseqa", "choice"),
        ("strategyqa", "boolean"),
        ("break", "exact"),
        ("spider", "exact"),
        ("everyday/tools", "tool-calls"),
        *((f"everyday/{name}", "exact") for name in EXACT),
    ],
)
def test_the_default_grader_passes_the_reference_and_fails_another_querys(name, rule):
    rows = read_public_rows(name, "queries")
    queries = [Query(row["question"], row["answer"], row.get("final", ""), row) for row in rows]
    assert choose_default_rule(queries) == rule
    grade = RULES[rule]
    for form in ("{}", "Here is the answer:\n```\n{}\n```", "Sure.\n\n```text\n{}\n```\nEnjoy!"):
        assert [q.solution for q in queries if not grade(form.format(q.solution), q)] == []
    others = zip(queries, queries[7:] + queries[:7], strict=True)
    passed = sum(bool(grade(other.solution, query)) for query, other in others)
    assert passed <= CHANCE.get(rule, 0.05) * len(queries)


@pytest.mark.model
def test_minilm_agrees_with_an_independent_measurement():
    require_model(MINILM)
    assert measure_match_and_cover("svamp", "minilm") == [pytest.approx((36.1, 80.0), abs=0.5)]


@pytest.mark.model
def test_every_selector_runs_with_a_real_model(tmp_path):
    report = evaluate(
        read_public_rows("svamp")[:10],
        read_public_rows("svamp")[10:13],
        selectors=list(BUILT_IN_SELECTORS),
        k=2,
        llm=LocalChatModel(model=require_model(SMALL_MODEL), max_new_tokens=20),
        embeddings=MeanPooledEmbeddings(require_model(MINILM)),
        epr_examples=2,
        out=tmp_path,
    )
    entries = {entry["selector"]: entry for entry in report.to_dict()["results"]}
    assert list(entries) == list(BUILT_IN_SELECTORS)
    assert entries.pop("zero-shot")["examples"] == 0
    assert entries.pop("lms3")["examples"] <= 1
    assert {(entry["examples"], entry["failed"]) for entry in entries.values()} == {(2, 0)}
    trials = (tmp_path / "trials.jsonl").read_text(encoding="utf-8").splitlines()
    assert all(json.loads(trial)["reply"].strip() for trial in trials)


@pytest.mark.model
def test_epr_learns_that_the_example_with_the_same_answer_helps():
    words = ["zorp", "blick", "fendle"]
    pool = [{"question": f"Name of pet {n}?", "answer": words[n % 3]} for n in range(6)]
    selector = baselines.EPRSelector(
        pool, require_model(SMALL_MODEL), encoder=require_model(MINILM), candidates=3, epochs=8, k=2
    )
    assert all(sample.positives == [(sample.row + 3) % 6] for sample in selector.samples)
    assert selector.losses[-1] < selector.losses[0]
    assert len(selector.select_examples({"question": "Name of pet 7?"})) == 2


@pytest.mark.model
def test_lms3_drops_examples_outside_its_share():
    pool, query = read_public_rows("svamp")[:6], read_public_rows("svamp")[6]
    selector = baselines.LMS3Selector(pool, require_model(SMALL_MODEL), share=1, k=6)
    ranked = selector.select_examples(query)
    selector.share = 0.5
    kept = selector.select_examples(query)
    assert (len(ranked), len(kept)) == (6, 3)
    assert kept == [example for example in ranked if example in kept]
