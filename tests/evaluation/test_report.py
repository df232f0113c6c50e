"""Recall, several sizes in one run, and the explanations of measures."""

import math

import pytest

from langchain_sala.evaluation import as_markdown, baselines, evaluate
from langchain_sala.evaluation.recall import RecallScorer
from tests.evaluation.fakes import ANSWERS, POOL, QUERIES, SelectAll


def test_recall_weights_fragments_by_idf_and_ignores_those_that_the_pool_lacks():
    pool = [("One?", "a"), ("Two?", "a"), ("Three?", "b")]
    common_weight, rare_weight = math.log(4 / 2.5), math.log(4 / 1.5)
    recall = RecallScorer(pool).compute_recall(("Four?", "a b new"), pool[2:])
    assert recall == pytest.approx(rare_weight / (common_weight + rare_weight))


def test_recall_ignores_values_that_are_copied_from_the_question():
    pool = [("Who is in Oslo?", "city = 'Oslo'"), ("How old?", "age")]
    assert RecallScorer(pool).compute_recall(("Who is in Lima?", "city = 'Lima'"), pool[:1]) == 1


def test_several_sizes_equal_separate_runs_and_a_function_gets_each_k():
    def build_custom(examples, k):
        return baselines.BM25Selector(examples, k=k)

    report = evaluate(POOL, QUERIES, selectors=["sala", build_custom], k=[4, 1])
    separate = evaluate(POOL, QUERIES, selectors="sala", k=4)
    assert report["sala"] is report["sala", 4]
    assert report["sala", 4].scores == separate["sala"].scores
    results = report.to_dict()["results"]
    assert [(one["k"], one["examples"]) for one in results] == [(1, 1), (4, 4)] * 2
    assert results[0]["input_tokens"] < results[1]["input_tokens"]


def test_the_cheapest_size_is_the_smallest_that_is_not_measurably_worse(tmp_path):
    def answer(question, examples):
        return ANSWERS[question] if len(examples) >= 4 else "0"

    report = evaluate(POOL, QUERIES, selectors="bm25", k=[2, 4, 8], answer=answer, out=tmp_path)
    assert report.to_dict()["cheapest"]["k"] == 4
    assert "Cheapest size for bm25: k=4" in as_markdown(report)
    assert (tmp_path / "results.png").read_bytes().startswith(b"\x89PNG")


def test_each_measure_is_explained_and_one_that_ties_every_selector_is_flagged():
    text = as_markdown(evaluate(POOL, QUERIES, selectors=[SelectAll, "bm25"], k=10))
    assert all(f"- {measure}@10: the share" in text for measure in ("match", "cover", "recall"))
    assert "cover@10 cannot tell the selectors apart here: every one scores 100.0" in text
    assert "match@10 cannot tell" not in text
