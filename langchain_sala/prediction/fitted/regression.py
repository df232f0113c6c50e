"""Score every fragment by kernel regression on a pool's questions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from langchain_sala.prediction.fitted.outline import Outliner
from langchain_sala.prediction.fitted.ridge import (
    EmbeddingKernel,
    KernelRidge,
    blend_kernels,
    compute_neighbour_weights,
)
from langchain_sala.prediction.fitted.targets import TargetMatrix
from langchain_sala.prediction.fitted.tfidf import TfidfIndex, combine_features
from langchain_sala.utils.arrays import FloatArray, IntArray, RaggedArray
from langchain_sala.utils.tokens import Question

MAX_OUTLINE_WEIGHT = 4.0
"""The weight of an outline's n-gram relative to a word feature, if every solution has a value."""


@dataclass(frozen=True, eq=False)
class FragmentRegression:
    """A ridge regression on the words, and with embeddings another and a kernel-weighted mean.

    Attributes:
        targets: The fragment ids of each example.
    """

    fragment_count: int
    targets: RaggedArray
    outliner: Outliner
    tfidf: TfidfIndex
    word_ridge: KernelRidge
    embedding_kernel: EmbeddingKernel | None
    embedding_ridge: KernelRidge | None

    @classmethod
    def fit(
        cls,
        questions: Sequence[Question],
        word_features: Sequence[IntArray],
        targets: Sequence[IntArray],
        fragment_count: int,
        outliner: Outliner,
        uses_embeddings: bool,
    ) -> FragmentRegression:
        """Each of the three sequences has an item for each example."""
        features = [
            combine_features(by_words, question.tokens, outliner.extract_ngrams(question.tokens))
            for question, by_words in zip(questions, word_features, strict=True)
        ]
        tfidf = TfidfIndex.fit(features, MAX_OUTLINE_WEIGHT * outliner.value_rate)
        cosines = np.array(list(map(tfidf.compute_cosines, features)))
        kernel = embedding_ridge = None
        if uses_embeddings:
            kernel = EmbeddingKernel.fit([question.vector for question in questions])
            radial = np.array(list(map(kernel.compute_radial, kernel.vectors)))
            embedding_ridge = KernelRidge.fit(blend_kernels(radial, cosines))
        return cls(
            fragment_count,
            RaggedArray.from_rows(targets, np.int32),
            outliner,
            tfidf,
            KernelRidge.fit(cosines),
            kernel,
            embedding_ridge,
        )

    def compute_scores(
        self, question: Question, word_features: IntArray, uses_embeddings: bool
    ) -> list[FloatArray]:
        """Return each estimator's score for every fragment."""
        outline = self.outliner.extract_ngrams(question.tokens)
        cosines = self.tfidf.compute_cosines(
            combine_features(word_features, question.tokens, outline)
        )
        example_weights = [self.word_ridge.compute_weights(cosines)]
        if uses_embeddings:
            assert self.embedding_kernel and self.embedding_ridge and question.vector is not None
            radial = self.embedding_kernel.compute_radial(question.vector)
            example_weights += [
                self.embedding_ridge.compute_weights(blend_kernels(radial, cosines)),
                compute_neighbour_weights(radial),
            ]
        return list(map(self._target_matrix.sum_weights, example_weights))

    def compute_held_out_scores(self, index: int, uses_embeddings: bool) -> list[FloatArray]:
        """Return the scores that example `index` would get if it had been left out of the fit."""
        example_weights = [self.word_ridge.compute_held_out_weights(index)]
        if uses_embeddings:
            assert self.embedding_kernel and self.embedding_ridge
            radial = self.embedding_kernel.compute_radial(self.embedding_kernel.vectors[index])
            radial[index] = 0
            example_weights += [
                self.embedding_ridge.compute_held_out_weights(index),
                compute_neighbour_weights(radial),
            ]
        return list(map(self._target_matrix.sum_weights, example_weights))

    @cached_property
    def _target_matrix(self) -> TargetMatrix:
        return TargetMatrix(self.targets, self.fragment_count)
