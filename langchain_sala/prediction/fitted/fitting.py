"""Choose a fragment model's estimators by the pool's size, and fit them."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

import numpy as np

from langchain_sala.examples.entry import Entry
from langchain_sala.prediction.fitted.features import extract_question_features
from langchain_sala.prediction.fitted.fragment_model import (
    FragmentModel,
    HeldOutExample,
    compute_neighbour_scores,
)
from langchain_sala.prediction.fitted.outline import Outliner
from langchain_sala.prediction.fitted.regression import FragmentRegression
from langchain_sala.prediction.fitted.vocabulary import SolvedQuestion, Vocabulary
from langchain_sala.ranking.neighbours import find_neighbours
from langchain_sala.ranking.similarity import REMOVED
from langchain_sala.ranking.table import CandidateTable
from langchain_sala.utils.arrays import FloatArray, RaggedArray
from langchain_sala.utils.tokens import Question

MAX_SAMPLE_SIZE = 1024
MAX_REGRESSION_POOL_SIZE = 4096
"""In a larger pool, a regression on a sample adds little to the nearest neighbours."""
MAX_HELD_OUT_QUESTIONS = 160


def get_sample_size(example_count: int) -> int:
    """Return how many examples the regression may be fitted on.

    Its cost grows with their cube. As a pool grows, neighbours take over and the sample shrinks.
    """
    pool_size = min(example_count, MAX_REGRESSION_POOL_SIZE)
    return min(2 * MAX_SAMPLE_SIZE**2 // pool_size, MAX_SAMPLE_SIZE)


def fit_fragment_model(
    entries: Sequence[Entry],
    solved: Sequence[SolvedQuestion],
    encoded: RaggedArray,
    sample: Sequence[Question],
    vocabulary: Vocabulary,
    frequent_words: dict[str, int],
) -> FragmentModel:
    """`entries`, `solved` and `encoded` are the same examples, and `sample` the first of them."""
    fragment_count = len(vocabulary.fragments)
    vectors = [question.vector for question in sample if question.vector is not None]
    embedding_dimension = len(vectors[0]) if 2 * len(vectors) > len(sample) else 0
    regression = None
    if len(entries) <= MAX_REGRESSION_POOL_SIZE:
        solution_texts = [example.solution_text for example in solved[: len(sample)]]
        regression = FragmentRegression.fit(
            sample,
            [extract_question_features(q.text, q.tokens, frequent_words) for q in sample],
            [ids[ids < fragment_count] for ids in map(encoded.__getitem__, range(len(sample)))],
            fragment_count,
            Outliner.fit(sample, solution_texts, set(vocabulary.literal_tokens)),
            uses_embeddings=bool(embedding_dimension),
        )
    table = CandidateTable(entries if len(entries) > len(sample) else ())

    def hold_out(index: int) -> HeldOutExample:
        question, scores = sample[index], []
        if len(table):
            similarities = table.questions.compute_similarities(question)
            similarities.by_words[index] = similarities.overall[index] = REMOVED
            scores = [
                compute_neighbour_scores(neighbours, encoded.take_rows, fragment_count)
                for neighbours in find_neighbours(table, similarities)
            ]
        mentions = vocabulary.compute_mentions(vocabulary.encode_question(question))
        return HeldOutExample(index, encoded[index], mentions, scores)

    # A question that occurs twice would predict itself when held out.
    text_counts = Counter(question.text for question in sample)
    unique = (index for index, question in enumerate(sample) if text_counts[question.text] == 1)
    held_out = list(map(hold_out, islice(unique, MAX_HELD_OUT_QUESTIONS)))
    mention_totals = _sum_mentions(entries, encoded, vocabulary)
    return FragmentModel.fit(
        vocabulary, encoded, mention_totals, regression, embedding_dimension, held_out
    )


def _sum_mentions(
    entries: Sequence[Entry], encoded: RaggedArray, vocabulary: Vocabulary
) -> FloatArray:
    """Sum each fragment's mentions over the entries whose solution contains it."""
    totals = np.zeros(len(vocabulary.fragments), np.float32)
    for index, entry in enumerate(entries):
        term_ids = vocabulary.encode_question(Question.from_text(entry.question))
        mentions = vocabulary.compute_mentions(term_ids)
        ids = encoded[index][encoded[index] < len(totals)]
        totals[ids] += mentions[ids]
    return totals
