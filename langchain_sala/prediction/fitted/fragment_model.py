"""Predict each fragment's probability from a question.

Each estimator scores every fragment: regressions on the words and the embeddings, and in a large
pool the nearest neighbours. A logistic regression turns those scores into probabilities. It is
fitted on leave-one-out scores, so each pool decides how far to trust each.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from langchain_sala.prediction.fitted.calibration import compute_probabilities, fit_coefficients
from langchain_sala.prediction.fitted.fragment_weights import WHOLE_KINDS
from langchain_sala.prediction.fitted.regression import FragmentRegression
from langchain_sala.prediction.fitted.vocabulary import NGRAM_KINDS, Vocabulary
from langchain_sala.ranking.neighbours import Neighbours
from langchain_sala.solutions.fragments import FragmentKind
from langchain_sala.utils.arrays import FloatArray, IntArray, RaggedArray
from langchain_sala.utils.tokens import Question

MIN_SCORE = 0.04
MENTION_SCORE = 0.1
MAX_PREDICTED_FRAGMENTS = 160
"""A fragment is predicted if its mean score, plus `MENTION_SCORE` for a mention, is high enough."""

# The priors of the coefficients, in the order of `_compute_features`: typical values from the
# public pools. The estimators divide theirs equally.
STATIC_PRIOR = (-7.0, -0.7, -0.1, -0.6, 0.0, -1.0)
MENTION_PRIOR = (1.0, -0.8, -0.8, -0.8, 1.5, 1.0, 0.4)
ESTIMATOR_PRIOR = (4.0, 7.5)

_KIND_INDICATORS = np.array(
    [
        [kind in group for kind in FragmentKind]
        for group in (NGRAM_KINDS, WHOLE_KINDS, [FragmentKind.NAME])
    ]
)


class HeldOutExample(NamedTuple):
    """A training example, with the scores that it gets from the other examples.

    Attributes:
        ids: The vocabulary ids that it contains.
        neighbour_scores: From `compute_neighbour_scores`, for each list of its neighbours.
    """

    example_index: int
    ids: IntArray
    mentions: FloatArray
    neighbour_scores: list[FloatArray]


def compute_neighbour_scores(
    neighbours: Neighbours, encode_rows: Callable[[IntArray], RaggedArray], fragment_count: int
) -> FloatArray:
    """Return, for each fragment, the weighted fraction of the nearest rows that contain it."""
    rows, similarities = neighbours
    # Margins over the last neighbour do not depend on an embedding model's range of cosines.
    weights = (similarities - similarities.item(-1)) ** 2 + 1e-12
    ids = encode_rows(rows)
    id_weights = (weights / sum(weights.tolist())).repeat(ids.sizes)
    return np.bincount(ids.values, id_weights, fragment_count)[:fragment_count]


@dataclass(frozen=True, eq=False)
class FragmentModel:
    """It needs `regression`, or `uses_neighbours`, or both.

    Attributes:
        fragment_counts: How many of the `example_count` examples contain each fragment.
        mention_totals: The sum of each fragment's mentions in the questions of those examples.
        embedding_dimension: That of the examples' embeddings, or 0 if most have none.
        coefficients: The logistic regression's, without and then with embeddings.
    """

    example_count: int
    fragment_counts: IntArray
    mention_totals: FloatArray
    kinds: IntArray
    weights: FloatArray
    regression: FragmentRegression | None
    embedding_dimension: int
    coefficients: list[FloatArray]

    @classmethod
    def fit(
        cls,
        vocabulary: Vocabulary,
        encoded_examples: RaggedArray,
        mention_totals: FloatArray,
        regression: FragmentRegression | None,
        embedding_dimension: int,
        held_out: Sequence[HeldOutExample],
    ) -> FragmentModel:
        """The examples of `regression` are the first of `encoded_examples`."""
        fragment_count = len(vocabulary.fragments)
        model = cls(
            len(encoded_examples),
            np.bincount(encoded_examples.values, minlength=fragment_count)[:fragment_count],
            mention_totals,
            vocabulary.kinds,
            vocabulary.weights[:fragment_count],
            regression,
            embedding_dimension,
            coefficients=[],
        )
        modes = [False, True] if embedding_dimension else [False]
        return replace(model, coefficients=[model._calibrate(held_out, mode) for mode in modes])

    @cached_property
    def uses_neighbours(self) -> bool:
        return not self.regression or self.example_count > len(self.regression.targets)

    def predict_fragments(
        self,
        question: Question,
        word_features: IntArray,
        mentions: FloatArray,
        neighbour_scores: list[FloatArray],
    ) -> tuple[IntArray, FloatArray]:
        """Return the ids of the fragments that are not negligible, and their probabilities."""
        vector = question.vector
        uses_embeddings = vector is not None and len(vector) == self.embedding_dimension
        scores = []
        if self.regression:
            scores = self.regression.compute_scores(question, word_features, uses_embeddings)
        scores += _select_neighbour_scores(neighbour_scores, uses_embeddings)
        ids = self._find_likely_ids(scores, mentions)
        static = self._static_features.take(ids, axis=0).T
        features = self._compute_features(ids, static, mentions, scores)
        probabilities = compute_probabilities(self.coefficients[uses_embeddings].dot(features))
        probabilities[self.fragment_counts.take(ids) == self.example_count] = 1
        return ids, probabilities

    def _find_likely_ids(self, scores: list[FloatArray], mentions: FloatArray) -> IntArray:
        totals = mentions * (MENTION_SCORE * len(scores))
        for score in scores:
            totals += score
        ids: IntArray = (totals > MIN_SCORE * len(scores)).nonzero()[0]
        if len(ids) <= MAX_PREDICTED_FRAGMENTS:
            return ids
        masses = totals.take(ids) * self.weights.take(ids)
        return ids.take(masses.argpartition(-MAX_PREDICTED_FRAGMENTS)[-MAX_PREDICTED_FRAGMENTS:])

    def _compute_features(
        self, ids: IntArray, static: FloatArray, mentions: FloatArray, scores: list[FloatArray]
    ) -> FloatArray:
        inputs = np.array([values.take(ids) for values in (mentions, *scores)])
        mention, roots = inputs[0], np.sqrt(np.maximum(inputs[1:], 0))
        return np.concatenate((static, static * (mention * mention), inputs, roots))

    def _compute_static_features(
        self, counts: IntArray, mention_totals: FloatArray, kinds: IntArray
    ) -> FloatArray:
        """Return the intercept, the counts' log-odds, indicators of kind, and the mention rates.

        A fragment that its questions usually mention is unlikely where a query does not.
        """
        log_odds = np.log((counts + 0.5) / (self.example_count - counts + 0.5)) / 4
        indicators, mention_rates = _KIND_INDICATORS.take(kinds, 1), mention_totals / (counts + 0.3)
        return np.vstack((np.ones(len(kinds)), log_odds, indicators, mention_rates))

    def _calibrate(self, held_out: Sequence[HeldOutExample], uses_embeddings: bool) -> FloatArray:
        estimator_count = bool(self.regression) * (1 + 2 * uses_embeddings)
        estimator_count += self.uses_neighbours * (1 + uses_embeddings)
        estimator_prior = np.repeat(ESTIMATOR_PRIOR, estimator_count) / estimator_count
        prior = np.concatenate((STATIC_PRIOR, MENTION_PRIOR, estimator_prior))
        features: list[FloatArray] = [np.zeros((len(prior), 0))]
        labels = [np.zeros(0)]
        for example_index, target_ids, mentions, neighbour_scores in held_out:
            scores = []
            if self.regression:
                scores = self.regression.compute_held_out_scores(example_index, uses_embeddings)
            scores += _select_neighbour_scores(neighbour_scores, uses_embeddings)
            is_target = np.zeros(len(self.kinds), int)
            is_target[target_ids[target_ids < len(self.kinds)]] = 1
            ids = self._find_likely_ids(scores, mentions)
            # A fragment that no other example has, or that all have, says nothing about the rest.
            counts = self.fragment_counts[ids] - is_target[ids]
            is_informative = (counts > 0) & (self.fragment_counts[ids] < self.example_count)
            ids, counts = ids[is_informative], counts[is_informative]
            totals = self.mention_totals[ids] - is_target[ids] * mentions[ids]
            static = self._compute_static_features(counts, totals, self.kinds[ids])
            features.append(self._compute_features(ids, static, mentions, scores))
            labels.append(is_target[ids])
        return fit_coefficients(np.hstack(features), np.concatenate(labels), prior)

    @cached_property
    def _static_features(self) -> FloatArray:
        """Has a row for each fragment, so that its features are adjacent in memory."""
        static = self._compute_static_features(
            self.fragment_counts, self.mention_totals, self.kinds
        )
        return np.ascontiguousarray(static.T)


def _select_neighbour_scores(scores: list[FloatArray], uses_embeddings: bool) -> list[FloatArray]:
    """Where only the scores by words exist, they also stand in for those by embedding."""
    return scores[:1] + scores[-1:] if uses_embeddings else scores[:1]
