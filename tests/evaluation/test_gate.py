"""`evaluate(baseline=...)`, and comparisons between reports."""

import json
import random

import pytest

from langchain_sala.errors import InputError
from langchain_sala.evaluation import as_markdown, evaluate
from tests.evaluation.fakes import POOL, QUERIES, ScriptedModel

WITHOUT_PRODUCTS = [row for row in POOL if row["logic"] != ["*"]]
SHUFFLED_QUERIES = random.Random(0).sample(QUERIES, len(QUERIES))


def run_evaluation(pool=POOL, queries=QUERIES, selectors="bm25", k=2, **options):
    return evaluate(pool, queries, selectors=selectors, k=k, **options)


@pytest.fixture(autouse=True)
def without_plots(monkeypatch):
    monkeypatch.setattr("langchain_sala.evaluation.saving.plot_report", lambda report, path: None)


@pytest.fixture
def baseline(tmp_path):
    run_evaluation(out=tmp_path / "baseline")
    return tmp_path / "baseline"


def test_versus_pairs_by_query_whatever_their_order():
    before = run_evaluation()["bm25"]
    in_order, shuffled = (
        run_evaluation(WITHOUT_PRODUCTS, queries)["bm25"].versus(before, "match")
        for queries in (QUERIES, SHUFFLED_QUERIES)
    )
    assert shuffled.verdict == "worse"
    assert (shuffled.value, shuffled.margin) == pytest.approx((in_order.value, in_order.margin))
    with pytest.raises(InputError, match="no query in common"):
        run_evaluation(queries=POOL[:2])["bm25"].versus(before, "match")


def test_an_unchanged_pool_passes_with_reordered_new_and_missing_queries(baseline):
    new_query = {"question": "What is 2 and 2?", "answer": "2 + 2 = 4"}
    report = run_evaluation(queries=[new_query, *SHUFFLED_QUERIES[2:]], baseline=baseline)
    [comparison] = report.to_dict()["baseline"]
    counts = [comparison[f"{kind}_queries"] for kind in ("paired", "new", "missing")]
    assert (counts, comparison["changed"]) == ([28, 1, 2], [])
    assert not report.is_worse_than_baseline
    assert "Gate passed" in as_markdown(report)


def test_a_worse_pool_fails_and_the_changed_queries_are_listed(baseline):
    report = run_evaluation(WITHOUT_PRODUCTS, SHUFFLED_QUERIES, baseline=baseline)
    [comparison] = report.baseline
    assert report.is_worse_than_baseline
    assert {one.question for one in comparison.changed_queries if "match" in one.scores} == {
        row["question"] for row in QUERIES if row["logic"] == ["*"]
    }
    assert "Gate failed: worse than the baseline in match@2 (-33.3" in as_markdown(report)


def test_a_failed_run_does_not_overwrite_its_baseline(baseline):
    for _ in range(2):
        report = run_evaluation(WITHOUT_PRODUCTS, baseline=baseline, out=baseline)
        assert report.is_worse_than_baseline


def test_unchanged_prompts_reuse_the_baselines_responses(tmp_path):
    run_evaluation(llm=ScriptedModel(), out=tmp_path / "first")
    llm = ScriptedModel(script=lambda messages: "0")
    run_evaluation(llm=llm, baseline=tmp_path / "first", out=tmp_path / "second")
    assert not run_evaluation(llm=llm, baseline=tmp_path / "second").is_worse_than_baseline
    assert not llm.prompts
    report = run_evaluation(WITHOUT_PRODUCTS, llm=llm, baseline=tmp_path / "second")
    assert report.baseline[0].worse_measures == ["numeric"]
    with pytest.raises(InputError, match="Use the same graders"):
        run_evaluation(llm=llm, graders="equation", baseline=tmp_path / "second")


def test_a_change_of_selector_or_size_is_compared_with_the_baselines(baseline):
    [comparison] = run_evaluation(selectors="random", k=4, baseline=baseline).baseline
    assert (comparison.baseline_selector, comparison.baseline_k) == ("bm25", 2)
    assert comparison.verdict == "worse"
    assert [one.k for one in run_evaluation(k=[2, 4], baseline=baseline).baseline] == [2]
    with pytest.raises(InputError, match=r"ran with k=\[2\]"):
        run_evaluation(k=[4, 8], baseline=baseline)


def test_trials_saved_without_k_cover_or_recall_are_a_baseline(baseline):
    path = baseline / "trials.jsonl"
    records = [
        {key: value for key, value in record.items() if key not in ("k", "cover", "recall")}
        for record in map(json.loads, path.read_text().splitlines())
    ]
    path.write_text("\n".join(map(json.dumps, records)))
    [comparison] = run_evaluation(baseline=baseline).baseline
    assert list(comparison.measures) == ["match", "cover", "recall"]
    assert comparison.changed_queries == []


def test_an_unusable_baseline_is_rejected_before_any_call(baseline):
    llm = ScriptedModel()
    with pytest.raises(InputError, match="has none of this run's 2 queries"):
        run_evaluation(queries=POOL[:2], llm=llm, baseline=baseline)
    (baseline / "trials.jsonl").write_text('{"selector": "bm')
    with pytest.raises(InputError, match=r"trials\.jsonl cannot be read"):
        run_evaluation(llm=llm, baseline=baseline)
    assert not llm.prompts


def test_adding_an_example_moves_no_other_query_to_another_fold():
    def list_pool_questions(pool):
        report = run_evaluation(pool, None, k=len(pool))
        return {
            report.queries[trial.position].question: {question for question, _ in trial.examples}
            for trial in report["bm25"].trials
        }

    before, after = list_pool_questions(POOL), list_pool_questions([*POOL, QUERIES[0]])
    assert all(after[query] - {QUERIES[0]["question"]} == before[query] for query in before)
