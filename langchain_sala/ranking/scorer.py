"""The default method's scorer, for prompts, token budgets, reranking and explanations."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from langchain_sala.ranking.similarity import Similarities
from langchain_sala.ranking.table import CandidateTable
from langchain_sala.ranking.weights import KIND_COUNT, QUESTION_WORD, ScoringWeights
from langchain_sala.solutions.fragments import FragmentKind
from langchain_sala.utils.arrays import FloatArray, IntArray
from langchain_sala.utils.tokens import Question

PRECISION_FRACTION = 0.75
"""The weight of precision in a fit. It exceeds a half, since a model copies stray fragments."""
FIT_SMOOTHING = 0.08

EARLY_CHOICE_COUNT = 3
"""Coverage gets its full weight only after this many choices."""

MIN_NAME_MASS = 0.6
"""The weights for a nameless solution apply as the names' mass, 1 on average, falls below this."""

EMBEDDING_SIMILARITY = 0.02
"""Just enough to order the examples that have the same solution."""
FALLBACK_SIMILARITY = 4.0
"""For a prediction that is wholly unreliable, as for prose."""
UNFITTED_SIMILARITY = 8.0
"""For an example that was added after the fit, or whose question is the query."""

EXPLICIT_STEPS_ALIGNMENT, DRAFT_STEPS_ALIGNMENT = 4.0, 0.8

_BLANK_PENALTY = 1000
_KIND_INDICATORS = np.eye(KIND_COUNT, dtype=np.float32)
_IS_NAME, _IS_SEQUENCE = _KIND_INDICATORS[[FragmentKind.NAME, FragmentKind.SEQUENCE]]


class CandidateFeatures(NamedTuple):
    """How the candidates relate to one query. The rows are predicted fragments, then query terms.

    Attributes:
        fragment_count: How many of the rows are fragments.
        incidence: 1 where a candidate (column) contains a row's fragment or term.
        kinds: Each row's `FragmentKind`, or else `QUESTION_WORD` or `QUESTION_SHAPE`.
        probabilities: That the solution has each row's fragment. A term's is 1.
        masses: Each row's weight times its probability.
        fit_masses: Each row's fit weight times its probability.
        sizes: For each kind (row), its total weight in each candidate (column).
        unfitted_columns: The candidates that the model was not fitted on.
    """

    fragment_count: int
    incidence: FloatArray
    kinds: IntArray
    probabilities: FloatArray
    masses: FloatArray
    fit_masses: FloatArray
    sizes: FloatArray
    unfitted_columns: list[int]

    @staticmethod
    def create_empty(candidate_count: int) -> CandidateFeatures:
        """Return the features of candidates for which there is no fitted model."""
        empty, sizes = np.zeros(0), np.zeros((KIND_COUNT, candidate_count))
        incidence, kinds = np.zeros((0, candidate_count)), np.zeros(0, int)
        columns = list(range(candidate_count))
        return CandidateFeatures(0, incidence, kinds, empty, empty, empty, sizes, columns)


class Choice(NamedTuple):
    """A selected candidate's index among the candidates, and its score."""

    candidate: int
    score: float


def compute_fits(features: CandidateFeatures, weights: ScoringWeights) -> FloatArray:
    """A fit is a weighted sum of expected F-measures, one for each kind of fragment or term."""
    by_kind = _KIND_INDICATORS.take(features.kinds, axis=1) * features.fit_masses
    expected_sizes = np.add.reduce(by_kind, axis=1, keepdims=True)
    mean_sizes = PRECISION_FRACTION * features.sizes
    mean_sizes += (1 - PRECISION_FRACTION) * expected_sizes + FIT_SMOOTHING
    # As one product this is large enough for BLAS to start threads, which slow an embedding model.
    split, incidence = features.fragment_count, features.incidence
    shared_fragments = by_kind[:QUESTION_WORD, :split].dot(incidence[:split])
    shared_terms = by_kind[QUESTION_WORD:, split:].dot(incidence[split:])
    shared = np.concatenate((shared_fragments, shared_terms))
    fits: FloatArray = weights.fit_by_kind.dot(shared / mean_sizes)
    return fits


def compute_base_scores(
    table: CandidateTable,
    rows: IntArray,
    question: Question,
    similarities: Similarities | None,
    features: CandidateFeatures,
    weights: ScoringWeights,
) -> FloatArray:
    """Return each row's fit plus the credit for its similarity to `question`.

    Args:
        similarities: If None, they are computed only where they earn a credit.
    """
    scores = compute_fits(features, weights)
    fragment_rows = slice(features.fragment_count)
    expected_mass = float(features.masses[fragment_rows].dot(features.probabilities[fragment_rows]))
    reliability = expected_mass / weights.reliable_mass
    query_columns = table.questions.words.find_question(question.tokens, rows)
    similarity_columns = list({*query_columns, *features.unfitted_columns})
    if reliability < 1 or similarity_columns or question.vector is not None:
        similarities = similarities or table.questions.compute_similarities(question)
        overall = similarities.overall.take(rows)
        if similarities.uses_embeddings:  # some models give even unrelated texts a high cosine
            typical = min(float(np.maximum(similarities.overall, 0).mean()), 0.99)
            overall = (overall - typical) / (1 - typical)
            scores += EMBEDDING_SIMILARITY * overall
        scores += FALLBACK_SIMILARITY * max(0, 1 - reliability) * overall
        clipped = np.maximum(overall.take(similarity_columns), 0)
        scores[similarity_columns] += UNFITTED_SIMILARITY * clipped**4
    if table.has_blank_rows:
        scores[table.is_blank.values.take(rows)] -= _BLANK_PENALTY
    return scores


def select_by_coverage(
    features: CandidateFeatures,
    base_scores: FloatArray,
    accept: Callable[[int], bool],
    weights: ScoringWeights,
) -> Iterator[Choice]:
    """Yield the best candidate, and then repeatedly the one that adds the most to those yielded.

    A model mostly follows the examples nearest to the query, which are the first yielded. So those
    agree on the likeliest solution, and coverage gets its full weight only from the fourth.

    Args:
        base_scores: The part of each candidate's score that does not depend on the others.
        accept: Called with each candidate in turn. One that it rejects covers nothing.
    """
    incidence, masses, kinds = features.incidence, features.masses, features.kinds
    gains = weights.coverage_by_kind.take(kinds) * masses
    base_scores = base_scores.copy()
    if (name_shortfall := 1 - float(masses.dot(_IS_NAME.take(kinds))) / MIN_NAME_MASS) > 0:
        sequence_masses, scale = masses * _IS_SEQUENCE.take(kinds), name_shortfall**2
        gains += scale * weights.nameless_coverage * sequence_masses
        base_scores += (scale * weights.nameless_repetition * sequence_masses).dot(incidence)
    scores, coverage, choice_count = base_scores, gains.dot(incidence), 0
    for _ in range(len(scores)):
        best = int(scores.argmax())
        score = base_scores.item(best) + coverage.item(best)
        base_scores[best] = scores[best] = -np.inf
        if accept(best):
            yield Choice(best, score)
            choice_count += 1
            gains -= gains * incidence[:, best]
            coverage = gains.dot(incidence)
            is_early = choice_count < EARLY_CHOICE_COUNT
            scores = base_scores + (weights.early_coverage * coverage if is_early else coverage)
