"""The TF-IDF cosine of a query with each of a fixed list of questions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from zlib import crc32

import numpy as np

from langchain_sala.prediction.fitted.features import HASH_BITS, truncate_tokens
from langchain_sala.prediction.fitted.sparse import SparseRows
from langchain_sala.utils.arrays import FloatArray, IntArray, find_distinct
from langchain_sala.utils.memoization import memoize

TRIGRAM_WEIGHT_SIZES, TRIGRAM_WEIGHTS = (60, 200), (5.0, 1.5)
"""The weight of a character trigram relative to a word feature, by the number of questions.

A small pool has too few questions for patterns of words to recur.
"""

# Each kind of feature has a range of its own.
_FIRST_TRIGRAM_HASH, _FIRST_OUTLINE_NGRAM = 2**HASH_BITS, 2**33


@dataclass(frozen=True, eq=False)
class TfidfIndex:
    """Term frequencies are binary, and a feature's squared weight is its smoothed IDF.

    Attributes:
        features: The hashed features of the indexed questions, in ascending order.
        squared_weights: One for each of `features`.
        norms: One for each question.
        matrix: A row for each feature and a column for each question.
    """

    features: IntArray
    squared_weights: FloatArray
    norms: FloatArray
    matrix: SparseRows

    @classmethod
    def fit(cls, questions: Sequence[IntArray], outline_weight: float) -> TfidfIndex:
        """Index questions that are given as `combine_features` returns them."""
        size = len(questions)
        columns = np.arange(size).repeat([len(question) for question in questions])
        features, rows, counts = np.unique(
            np.concatenate(questions), return_inverse=True, return_counts=True
        )
        trigram_weight = np.interp(size, TRIGRAM_WEIGHT_SIZES, TRIGRAM_WEIGHTS)
        squared_weights = np.log((size + 1) / (counts + 1)) + 1
        kinds = np.digitize(features, (_FIRST_TRIGRAM_HASH, _FIRST_OUTLINE_NGRAM))
        squared_weights *= np.array([1, trigram_weight, outline_weight])[kinds]
        norms = np.sqrt(np.bincount(columns, squared_weights[rows], size))
        matrix = SparseRows.from_cells(rows, columns, (len(features), size))
        return cls(features, squared_weights.astype(np.float32), norms.astype(np.float32), matrix)

    def compute_cosines(self, features: IntArray) -> FloatArray:
        """Return the cosine with each question. An unseen feature counts as the rarest."""
        indices = self.features.searchsorted(features)
        rows = indices[self.features.take(indices, mode="clip") == features]
        weights = self.squared_weights.take(rows)
        unseen_weight = (len(features) - len(rows)) * (math.log((len(self.norms) + 1) / 2) + 1)
        query_norm = math.sqrt(float(np.add.reduce(weights)) + unseen_weight)
        return self.matrix.sum_rows(rows, weights) / (self.norms * query_norm)


def combine_features(word_features: IntArray, tokens: list[str], outline: list[int]) -> IntArray:
    """Return the distinct `word_features`, `outline` n-grams and character trigrams of `tokens`."""
    trigrams = np.frombuffer(b"".join(map(_hash_trigrams, truncate_tokens(tokens))), np.int64)
    return find_distinct(
        np.concatenate(
            (word_features, trigrams, np.array(outline, np.int64) + _FIRST_OUTLINE_NGRAM)
        )
    )


@memoize
def _hash_trigrams(word: str) -> bytes:
    padded = f" {word[:40]} "
    # Numbers that share digits have nothing in common, so each stays whole.
    trigrams = (
        [word] if word[0].isdecimal() else [padded[n : n + 3] for n in range(len(padded) - 2)]
    )
    hashes = (crc32(trigram.encode()) for trigram in trigrams)
    return np.array([_FIRST_TRIGRAM_HASH + value for value in hashes], np.int64).tobytes()
