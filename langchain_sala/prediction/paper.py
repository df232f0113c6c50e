"""Predict a question's sequence for `method="paper"`, where no LLM or function states it."""

import numpy as np

from langchain_sala.operations.operation import Steps
from langchain_sala.prediction.fitted.features import extract_question_features
from langchain_sala.prediction.model import FittedModel
from langchain_sala.ranking.table import CandidateTable
from langchain_sala.utils.arrays import FloatArray, find_top_indices
from langchain_sala.utils.tokens import Question

NEIGHBOUR_COUNT = 8
MIN_RELATIVE_SIMILARITY = 0.7
NEIGHBOUR_WEIGHT_EXPONENT = 4
EQUAL_WEIGHT_EXAMPLE_COUNT = 6
"""The pool size at which the network and the nearest neighbours have the same weight."""


def predict_sequences(
    model: FittedModel | None, table: CandidateTable, question: Question, count: int
) -> list[tuple[Steps, float]]:
    """Return the `count` likeliest of the table's sequences, each with its probability."""
    probabilities, neighbour_weight, revision = np.zeros(len(table.tree.sequences)), 1.0, -1
    if model and (network := model.network):
        prior_weight = EQUAL_WEIGHT_EXAMPLE_COUNT / (
            model.example_count + EQUAL_WEIGHT_EXAMPLE_COUNT
        )
        neighbour_weight, revision = max(prior_weight, 1 - network.coverage), model.revision
        features = extract_question_features(question.text, question.tokens, network.frequent_words)
        ids = np.array([table.tree.ids.get(steps, -1) for steps in network.sequences])
        probabilities[ids[ids >= 0]] = network.predict_sequences(features)[ids >= 0]
        probabilities *= table.count_rows_by_sequence() > 0
        probabilities *= (1 - neighbour_weight) / (probabilities.sum() or 1)
    probabilities += _compute_votes(table, question, neighbour_weight, revision)
    probabilities /= probabilities.sum() or 1
    ids = find_top_indices(probabilities, count).tolist()
    likely = [(table.tree.sequences[id_], probabilities.item(id_)) for id_ in ids]
    return sorted((pair for pair in likely if pair[1]), key=lambda p: (-p[1], p[0]))[:count]


def _compute_votes(
    table: CandidateTable, question: Question, neighbour_weight: float, fitted_revision: int
) -> FloatArray:
    """Return, for each sequence, the vote of the most similar question that has it."""
    votes = np.zeros(len(table.tree.sequences))
    similarities = table.questions.compute_similarities(question).by_words
    best = similarities.max(initial=0)
    for row in table.find_nearest_rows(similarities, NEIGHBOUR_COUNT).tolist():
        similarity = similarities.item(row)
        if similarity > 0 and similarity >= MIN_RELATIVE_SIMILARITY * best:
            is_unseen = table[row].revision > fitted_revision or abs(similarity - 1) < 1e-9
            weight = neighbour_weight + is_unseen * min(similarity, 1.0)
            vote = weight * (similarity / best) ** NEIGHBOUR_WEIGHT_EXPONENT
            sequence_id = table.sequence_ids.values[row]
            votes[sequence_id] = max(votes[sequence_id], vote)
    return votes
