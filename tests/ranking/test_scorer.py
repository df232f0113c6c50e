"""The scorer, on features that are given directly."""

from itertools import islice

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from langchain_sala import SALAExampleSelector, demo_examples
from langchain_sala.ranking.scorer import CandidateFeatures, compute_fits, select_by_coverage
from langchain_sala.ranking.similarity import REMOVED
from langchain_sala.ranking.table import CandidateTable
from langchain_sala.ranking.weights import (
    KIND_COUNT,
    QUESTION_WORD,
    PoolProfile,
    ScoringWeights,
    get_weights,
)
from langchain_sala.solutions.fragments import FragmentKind

WEIGHTS = ScoringWeights()
TABLE = CandidateTable(SALAExampleSelector.from_examples(demo_examples("sql")).entries())


def create_features(probability_by_name, candidates):
    """Each candidate is a string, whose characters are its names."""
    incidence = np.array([[name in names for names in candidates] for name in probability_by_name])
    probabilities = np.array(list(probability_by_name.values()))
    sizes = np.zeros((KIND_COUNT, len(candidates)))
    sizes[FragmentKind.NAME] = list(map(len, candidates))
    kinds = np.full(len(incidence), FragmentKind.NAME)
    return CandidateFeatures(len(kinds), incidence * 1.0, kinds, *[probabilities] * 3, sizes, [])


def select_names(probability_by_name, candidates, k, accept=lambda _: True):
    features = create_features(probability_by_name, candidates)
    choices = select_by_coverage(features, compute_fits(features, WEIGHTS), accept, WEIGHTS)
    return [candidates[choice.candidate] for choice in islice(choices, k)]


def test_the_first_choices_agree_and_the_fourth_covers_an_alternative():
    assert select_names({"a": 0.85, "b": 0.15}, list("aaaab"), 4) == list("aaab")


def test_an_uncertain_prediction_is_covered_at_once():
    assert select_names({"a": 0.55, "b": 0.45}, list("aaaab"), 2) == list("ab")


def test_a_later_choice_covers_a_word_of_the_question():
    features = create_features({"a": 1.0, "w": 1.0, "x": 1.0}, ["aw", "aw", "ax"])
    features = features._replace(fragment_count=1)
    features.kinds[1:] = QUESTION_WORD
    base_scores = np.array([1.0, 0.99, 0.98])
    choices = select_by_coverage(features, base_scores, lambda _: True, WEIGHTS)
    assert [choice.candidate for choice in choices] == [0, 2, 1]


def test_a_stray_fragment_lowers_the_fit():
    assert select_names({"a": 1.0}, ["az", "a"], 1) == ["a"]


def test_a_rejected_candidate_covers_nothing():
    assert select_names({"a": 0.55, "b": 0.45}, list("aab"), 2, bool) == list("ab")


def test_sequence_fit_grows_with_the_pool_without_a_jump():
    weights = [
        get_weights(PoolProfile(count), False, False).sequence_fit for count in range(0, 20_000, 10)
    ]
    assert weights[30] == 0 < weights[-1]
    assert 0 <= min(np.diff(weights)) <= max(np.diff(weights)) < 0.02


@given(st.data(), st.integers(1, 70))
def test_the_nearest_rows_are_those_of_a_full_sort(data, count):
    row_count, values = len(TABLE), st.sampled_from([REMOVED, 0, 0.5]) | st.floats(0, 1, width=16)
    similarities = np.array(data.draw(st.lists(values, min_size=row_count, max_size=row_count)))
    order = np.argsort(-(similarities + TABLE.tie_breaks.values))[:count].tolist()
    expected = [row for row in order if similarities[row] > REMOVED]
    assert TABLE.find_nearest_rows(similarities, count).tolist() == expected
