"""A small neural network that classifies a question by the step sequence that solves it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from langchain_sala.operations.operation import Steps
from langchain_sala.prediction.fitted.features import HASH_BITS
from langchain_sala.utils.arrays import IntArray

type Float32Array = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Network:
    """The weights that `train_network` returns.

    Attributes:
        sequences: The classes, from the most frequent to the least.
        frequent_words: The argument to `extract_question_features` that it was trained with.
        features: The hashed feature of each row of `question_weights` but the first, which has
            zeros for any unknown feature.
        coverage: The fraction of the pool's examples that have one of `sequences`.
    """

    sequences: list[Steps]
    frequent_words: dict[str, int]
    features: NDArray[np.int64]
    question_weights: NDArray[np.int8]
    sequence_weights: Float32Array
    prior: Float32Array
    coverage: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "sequences", list(map(tuple, self.sequences)))  # JSON gives lists

    def predict_sequences(self, features: IntArray, limit: int | None = None) -> Float32Array:
        """Return the probability of each of `sequences[:limit]`, given a question's features."""
        weights = self.question_weights.take(self._row_by_feature.take(features), axis=0)
        # A product sums these small integers exactly, and several times quicker than `sum` does.
        hidden = np.maximum(np.ones(len(weights), np.float32).dot(weights.astype(np.float32)), 0)
        scores = self.sequence_weights[:limit].dot(hidden / math.sqrt(len(features)))
        scores += self.prior[:limit]
        odds = np.exp(np.maximum(scores - scores.max(), -40))
        probabilities: Float32Array = odds / odds.sum()
        return probabilities

    @cached_property
    def _row_by_feature(self) -> NDArray[np.uint16]:
        rows = np.zeros(2**HASH_BITS, np.uint16)
        rows[self.features] = np.arange(1, len(self.features) + 1)
        return rows
