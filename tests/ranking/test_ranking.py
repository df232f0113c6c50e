import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.embeddings import DeterministicFakeEmbedding

from langchain_sala import SALAExampleSelector
from tests.fakes import ADD, DIVIDE, SUBTRACT, list_questions, with_steps
from tests.support import read_public_rows


def build_with_steps(pool, query_steps, **options):
    return SALAExampleSelector.from_examples(
        pool, steps_key="steps", parser=lambda _: query_steps.split(), **options
    )


def select_steps(selector):
    return [" ".join(e["steps"]) for e in selector.select_examples({"question": "which?"})]


def test_the_default_tells_variants_apart_and_the_paper_does_not():
    pool = with_steps(SUBTRACT, DIVIDE, ADD)
    assert select_steps(build_with_steps(pool, ADD, k=1)) == [ADD]
    paper = build_with_steps(pool, ADD, k=1, method="paper")
    assert select_steps(paper) == [SUBTRACT]
    assert paper.explain("which?").steps == ["arithmetic"]


def test_ties_go_to_the_fewest_repeats_then_to_the_closest_text():
    pool = with_steps("select filter filter filter", "select filter filter", "select select filter")
    assert select_steps(build_with_steps(pool, "select filter filter", k=1)) == [
        "select filter filter"
    ]
    assert "select filter filter filter" not in select_steps(
        build_with_steps(pool, "select filter", k=2)
    )
    selector = build_with_steps(with_steps(*["select"] * 40), "select", k=1)
    assert list_questions(selector.select_examples({"question": "like 17"})) == ["question 17"]


def test_the_paper_clips_distances_and_the_default_does_not():
    pool, far = with_steps("union", "sort", "boolean", "group"), DeterministicFakeEmbedding(size=64)
    default = build_with_steps(pool, "select", k=1, embeddings=far)
    distances = {e["steps"][0]: default.catalogue.distance("select", e["steps"][0]) for e in pool}
    assert min(distances.values()) > 1
    assert select_steps(default) == [min(distances, key=distances.get)] != ["union"]
    assert select_steps(build_with_steps(pool, "select", k=1, embeddings=far, method="paper")) == [
        "union"
    ]


def test_only_the_paper_spends_a_second_slot_on_an_identical_example():
    first, second = with_steps("select", "union")
    pool = [first, first, {**first, "source": "elsewhere"}, second]
    assert sorted(select_steps(build_with_steps(pool, "select", k=2))) == ["select", "union"]
    assert select_steps(build_with_steps(pool, "select", k=3, method="paper")) == ["select"] * 3


@pytest.mark.parametrize("method", ["default", "paper"])
def test_an_example_with_no_steps_ranks_last(method):
    pool = with_steps("", "union", "sort")
    far = DeterministicFakeEmbedding(size=64)
    assert "" not in select_steps(
        build_with_steps(pool, "select", k=2, method=method, embeddings=far)
    )
    scores = {
        " ".join(m.steps): m.score
        for m in build_with_steps(pool, "select", method=method).explain("?").matches
    }
    assert scores[""] == 0 < scores["union"]


step_lists = st.lists(st.sampled_from(["select", "filter", ADD, SUBTRACT]), min_size=1, max_size=4)


@given(st.lists(step_lists, min_size=1, max_size=12), step_lists, st.integers(1, 6), st.randoms())
def test_the_choice_is_the_true_top_k_in_any_pool_order(sequences, query, k, shuffler):
    pool = with_steps(*map(" ".join, sequences))
    selector = build_with_steps(pool, " ".join(query), k=k)
    chosen = selector.explain("which?").matches
    everything = selector.explain("which?", k=99).matches
    assert sorted(m.distance for m in chosen) == sorted(m.distance for m in everything)[:k]
    assert [m.distance for m in chosen] == sorted((m.distance for m in chosen), reverse=True)
    shuffler.shuffle(pool)
    assert build_with_steps(pool, " ".join(query), k=k).explain("which?").matches == chosen


def test_the_budget_and_the_minimum_score_drop_the_least_similar_and_keep_the_order():
    pool = with_steps("select filter union", "boolean", "select filter", "select sort")
    selector = build_with_steps(pool, "select filter", count_tokens=lambda _: 10)
    whole = selector.explain("which?").matches
    best = sorted(whole, key=lambda match: -match.score)
    for kept, narrowed in [
        (2, {"max_tokens": 29}),
        (3, {"min_score": best[2].score}),
        (0, {"max_tokens": 9}),
    ]:
        assert selector.explain("which?", **narrowed).matches == [
            m for m in whole if m in best[:kept]
        ]
    assert build_with_steps(pool, "group", min_score=0.95).select_examples("which?") == []


def test_reference_steps_on_break_reach_the_ceiling_in_any_pool_order():
    pool, queries = read_public_rows("break"), read_public_rows("break", "queries")
    steps = {row["question"]: row["logic"] for row in queries}

    def select_for_all(examples, **options):
        selector = SALAExampleSelector.from_examples(
            examples, steps_key="logic", parser=steps.get, **options
        )
        return [selector.select_examples({"question": row["question"]}) for row in queries]

    def compute_match(chosen):
        hits = (
            e["logic"] == row["logic"]
            for row, some in zip(queries, chosen, strict=True)
            for e in some
        )
        return 100 * sum(hits) / (8 * len(queries))

    forwards = select_for_all(pool)
    assert compute_match(forwards) >= 74
    assert select_for_all(pool[::-1]) == forwards
    assert compute_match(select_for_all(pool, method="paper")) == pytest.approx(37, abs=1)


def test_reranking_keeps_the_given_order_when_the_query_has_no_steps():
    found = with_steps("select", "select filter union", "select sort")
    selector = SALAExampleSelector.from_examples([], steps_key="steps")
    assert selector.rerank("which?", found) == [(0, 0), (1, 0), (2, 0)]
