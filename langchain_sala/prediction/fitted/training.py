"""Train the network on a pool's (question, steps) pairs.

A question's features sum into one hidden layer, a sequence's features sum into a vector, and their
product is the sequence's score. Softmax loss, dropout and row-wise Adagrad train both. The sizes
are capped and the seed is fixed, so the cost is bounded and the result repeats.
"""

import heapq
import math
from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from threadpoolctl import threadpool_limits

from langchain_sala.examples.entry import Entry
from langchain_sala.operations.operation import Steps
from langchain_sala.prediction.fitted.features import (
    HASH_BITS,
    extract_question_features,
    extract_sequence_features,
    find_frequent_words,
)
from langchain_sala.prediction.fitted.network import Float32Array, Network
from langchain_sala.utils.tokens import tokenize

MAX_TRAINING_EXAMPLES = 30_000
MAX_SEQUENCES = 2_000
MAX_FEATURES = 30_000
HIDDEN_SIZE = 96
MAX_EPOCHS = 16
EPOCH_BUDGET = 50
"""The epochs, times the cube root of a question's features: long ones are memorised sooner."""
SMALL_POOL = 2_000
"""Up to this size, training runs longer and keeps the features that only one question has."""
SMALL_POOL_NETWORKS = 3
SMALL_POOL_CONFIDENCE = 0.7
"""Scales a small pool's scores, which held-out questions show to be overconfident."""
BATCH_COUNT = 24
QUESTION_RATE, SEQUENCE_RATE = 0.2, 0.02
FEATURE_DROPOUT, HIDDEN_DROPOUT = 0.3, 0.2


def train_network(entries: Sequence[Entry]) -> Network | None:
    """Train on the entries that have steps, whatever their order. Return None if none has."""
    # Ids are content hashes, so the lowest are a uniform sample.
    sample = heapq.nsmallest(
        MAX_TRAINING_EXAMPLES, (e for e in entries if e.steps), key=attrgetter("id")
    )
    if not sample:
        return None
    counts = dict(Counter(entry.steps for entry in sample).most_common(MAX_SEQUENCES))
    label_by_sequence = {steps: label for label, steps in enumerate(counts)}
    coverage = sum(counts.values()) / len(sample)
    sample = [entry for entry in sample if entry.steps in counts]
    tokens = [tokenize(entry.question) for entry in sample]
    frequent_words = find_frequent_words(tokens)
    features, questions = _build_question_matrix(
        [
            extract_question_features(e.question, t, frequent_words)
            for e, t in zip(sample, tokens, strict=True)
        ]
    )
    prior = np.log(list(counts.values()), dtype=np.float32)
    labels = np.array([label_by_sequence[entry.steps] for entry in sample])
    is_small, sequences = len(sample) <= SMALL_POOL, _build_sequence_matrix(counts)
    seeds = range(SMALL_POOL_NETWORKS if is_small else 1)
    # On a busy machine, BLAS threads make these small products many times slower.
    with threadpool_limits(1, "blas"):
        networks = [_fit_weights(questions, labels, sequences, prior, seed) for seed in seeds]
    # Side by side, they form one wider network whose scores are their mean.
    question_weights, sequence_weights = map(np.hstack, zip(*networks, strict=True))
    confidence = np.float32(SMALL_POOL_CONFIDENCE if is_small else 1)
    # One byte a weight keeps the file small and the weights in the processor's cache.
    scale = np.abs(question_weights).max(axis=0, initial=1e-6) / 127
    return Network(
        sequences=list(counts),
        frequent_words=frequent_words,
        features=features,
        question_weights=np.insert(np.rint(question_weights / scale).astype(np.int8), 0, 0, axis=0),
        sequence_weights=sequence_weights * scale * (confidence / len(seeds)),
        prior=prior * confidence,
        coverage=coverage,
    )


def _build_question_matrix(
    hashed: list[NDArray[np.int64]],
) -> tuple[NDArray[np.int64], sparse.csr_array]:
    """Return the most frequent features, and a matrix with each question's row of them."""
    sizes = np.array([len(row) for row in hashed])
    values = (sizes**-0.5).astype(np.float32).repeat(sizes)
    starts = np.concatenate(([0], sizes.cumsum()))
    matrix = sparse.csr_array((values, np.concatenate(hashed), starts), (len(hashed), 2**HASH_BITS))
    matrix.sum_duplicates()
    features, questions = np.unique(matrix.indices, return_counts=True)
    most_frequent = np.argsort(-questions, kind="stable")[:MAX_FEATURES]
    retained = features[
        most_frequent[questions[most_frequent] > (len(hashed) > SMALL_POOL)]
    ].astype(np.int64)
    return retained, matrix[:, retained]


def _build_sequence_matrix(counts: dict[Steps, int]) -> sparse.csr_array:
    """Return each sequence's row of the features that at least three examples have."""
    described = [extract_sequence_features(steps) for steps in counts]
    support: Counter[object] = Counter()
    for features, count in zip(described, counts.values(), strict=True):
        support.update(dict.fromkeys(features, count))
    min_support = 3 if len(counts) > 50 else 1
    column = {
        feature: n for n, feature in enumerate(f for f in support if support[f] >= min_support)
    }
    cells = [
        (row, column[f])
        for row, row_features in enumerate(described)
        for f in row_features
        if f in column
    ]
    values = np.full(len(cells), 0.3, np.float32)
    return sparse.csr_array((values, tuple(np.array(cells).T)), (len(counts), len(column)))


class _AdagradWeights:
    """A table of weights whose rows each have their own Adagrad step size."""

    def __init__(self, rows: int, rate: float, floor: float, random: np.random.Generator) -> None:
        self.values: Float32Array = random.standard_normal(
            (rows, HIDDEN_SIZE), np.float32
        ) * np.float32(0.1)
        self._squares = np.full(rows, floor, np.float32)
        self._rate = rate

    def apply_gradient(
        self, rows: NDArray[np.intp] | slice, gradient: Float32Array, decay: float
    ) -> None:
        squares = self._squares[rows] + np.einsum("ij,ij->i", gradient, gradient) / HIDDEN_SIZE
        self._squares[rows] = squares
        gradient *= (self._rate * decay / np.sqrt(squares))[:, None]
        self.values[rows] -= gradient


def _fit_weights(
    questions: sparse.csr_array,
    labels: NDArray[np.int64],
    sequences: sparse.csr_array,
    prior: Float32Array,
    seed: int,
) -> tuple[Float32Array, Float32Array]:
    random = np.random.default_rng(seed)
    size, features = questions.shape
    by_question = _AdagradWeights(features, QUESTION_RATE, 1e-2, random)
    by_sequence = _AdagradWeights(sequences.shape[1], SEQUENCE_RATE, 1e-4, random)
    sequences_by_feature = sequences.T.tocsr()
    batch_size = min(max(size // BATCH_COUNT, 16), 256)
    compact = np.zeros(features, np.int32)
    epochs = min(round(EPOCH_BUDGET / math.cbrt(questions.nnz / size + 1)), MAX_EPOCHS)
    epochs = epochs if size > SMALL_POOL else MAX_EPOCHS
    for epoch in range(epochs):
        decay = 1 - 0.7 * epoch / epochs
        order = random.permutation(size)
        shuffled = questions[order]
        shuffled.data *= _sample_dropout_mask(random, shuffled.data.shape, FEATURE_DROPOUT)
        shuffled.eliminate_zeros()
        for start in range(0, size, batch_size):
            batch, batch_labels = (
                shuffled[start : start + batch_size],
                labels[order[start:][:batch_size]],
            )
            summed = batch @ by_question.values
            gate = (summed > 0) * _sample_dropout_mask(random, summed.shape, HIDDEN_DROPOUT)
            hidden, targets = summed * gate, sequences @ by_sequence.values
            error = _apply_softmax(hidden @ targets.T + prior)
            error[np.arange(len(batch_labels)), batch_labels] -= 1
            by_sequence.apply_gradient(
                slice(None), sequences_by_feature @ (error.T @ hidden), decay
            )
            # Only the rows of the batch's own features are touched.
            rows = np.flatnonzero(np.bincount(batch.indices, minlength=features) > 0)
            compact[rows] = np.arange(len(rows))
            transposed = sparse.csc_array(
                (batch.data, compact[batch.indices], batch.indptr), (len(rows), len(batch_labels))
            )
            by_question.apply_gradient(rows, transposed @ (error @ targets * gate), decay)
    return by_question.values, sequences @ by_sequence.values


def _sample_dropout_mask(
    random: np.random.Generator, shape: tuple[int, ...], rate: float
) -> Float32Array:
    retained = (random.random(shape, np.float32) >= rate).astype(np.float32)
    retained /= 1 - rate
    return retained


def _apply_softmax(scores: Float32Array) -> Float32Array:
    scores -= scores.max(axis=1, keepdims=True)
    np.exp(np.maximum(scores, -40, out=scores), out=scores)  # denormal numbers are very slow
    scores /= scores.sum(axis=1, keepdims=True)
    return scores
