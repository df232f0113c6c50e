"""The similarity of each of a pool's questions to a query, by words and by embedding."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from langchain_sala.examples.entry import Entry
from langchain_sala.ranking.words import Postings, WordIndex
from langchain_sala.utils.arrays import FloatArray, GrowingArray
from langchain_sala.utils.tokens import Question, tokenize

EMBEDDING_FRACTION = 0.9
"""The weight of the embeddings' cosine in the overall similarity. Words have the rest."""
REMOVED = -2.0
"""The similarity of a removed row, which is below every cosine."""


class Similarities(NamedTuple):
    """A value for each row. Without embeddings, `overall` is `by_words`."""

    by_words: FloatArray
    overall: FloatArray

    @property
    def uses_embeddings(self) -> bool:
        return self.overall is not self.by_words


class QuestionIndex:
    """The words and embeddings of a table's rows."""

    def __init__(self, postings: Postings | None = None) -> None:
        """`postings` are those of the first entries that `extend` will be given."""
        self.words = WordIndex(postings)
        self._vectors: GrowingArray | None = None
        self._has_vector = GrowingArray(bool)
        self._removed_rows = GrowingArray(np.intp)

    @property
    def vector_dimension(self) -> int | None:
        return None if self._vectors is None else int(self._vectors.values.shape[1])

    def extend(self, entries: Sequence[Entry]) -> None:
        row_count = len(self._has_vector.values)
        for entry in entries[self.words.row_count - row_count :]:
            self.words.append(tokenize(entry.question))
        dimensions = [0 if entry.vector is None else len(entry.vector) for entry in entries]
        if self._vectors is None and any(dimensions):
            self._vectors = GrowingArray(np.float32, max(dimensions))
            self._vectors.extend(np.zeros((row_count, max(dimensions)), np.float32))
        has_vector = [dimension == self.vector_dimension for dimension in dimensions]
        self._has_vector.extend(has_vector)
        if self._vectors is not None:
            zeros = np.zeros(self._vectors.values.shape[1], np.float32)
            pairs = zip(entries, has_vector, strict=True)
            self._vectors.extend([entry.vector if has else zeros for entry, has in pairs])

    def remove(self, row: int, entry: Entry) -> None:
        self.words.remove(row, tokenize(entry.question))
        self._removed_rows.extend([row])

    def compute_similarities(self, question: Question) -> Similarities:
        vector = question.vector
        by_words = overall = self.words.compute_similarities(question.tokens)
        if (
            self._vectors is not None
            and vector is not None
            and len(vector) == self.vector_dimension
        ):
            # Unlike BLAS, einsum starts no threads to compete with a local embedding model's.
            cosines = np.einsum("ij,j->i", self._vectors.values, vector)
            blended = EMBEDDING_FRACTION * cosines + (1 - EMBEDDING_FRACTION) * by_words
            overall = np.where(self._has_vector.values, blended, by_words)
        if len(removed_rows := self._removed_rows.values):
            by_words[removed_rows] = overall[removed_rows] = REMOVED
        return Similarities(by_words, overall)
