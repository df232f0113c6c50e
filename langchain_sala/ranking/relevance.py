"""How close a query is to a pool, relative to how close its questions are to each other."""

import numpy as np

from langchain_sala.ranking.table import CandidateTable
from langchain_sala.utils.arrays import FloatArray
from langchain_sala.utils.tokens import Question

SAMPLE_SIZE = 256


def compute_relevance(table: CandidateTable, question: Question) -> float:
    """Return the fraction of questions that are further from their nearest than `question` is."""
    if not len(table):
        return 0.0
    vector = question.vector
    uses_embeddings = vector is not None and len(vector) == table.questions.vector_dimension
    sample = table.get_cached(
        f"nearest similarities, {uses_embeddings=}",
        lambda: _sample_nearest_similarities(table, uses_embeddings),
    )
    return float(np.mean(sample < _compute_nearest_similarity(table, question, own_row=None)))


def _sample_nearest_similarities(table: CandidateTable, uses_embeddings: bool) -> FloatArray:
    """Return the similarity of some of the table's questions, each to its nearest other one."""
    similarities = []
    for row in table.get_live_rows()[:SAMPLE_SIZE].tolist():
        question = Question.from_text(
            table[row].question, table[row].vector if uses_embeddings else None
        )
        similarities.append(_compute_nearest_similarity(table, question, own_row=row))
    return np.array(similarities)


def _compute_nearest_similarity(
    table: CandidateTable, question: Question, own_row: int | None
) -> float:
    """Skip `own_row` and its duplicates. Without embeddings, discount for unseen words."""
    by_words, overall = similarities = table.questions.compute_similarities(question)
    is_other = True if own_row is None else by_words < by_words[own_row] - 1e-9
    nearest = float(overall.max(initial=0, where=is_other))
    if similarities.uses_embeddings:
        return nearest
    words, is_indexed = table.questions.words, own_row is not None
    return nearest * words.compute_vocabulary_coverage(question.tokens, is_indexed=is_indexed)
