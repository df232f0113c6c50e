"""The baselines that compare embeddings."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from langchain_core.embeddings import Embeddings
from numpy.typing import ArrayLike, NDArray

from langchain_sala.evaluation.baselines.base import PoolSelector, find_top_indices

type Vectors = NDArray[np.float64]

_DPP_CANDIDATES = 100
_DPP_TRADE_OFF = 0.1


class TopKSelector(PoolSelector[Vectors]):
    """The nearest questions by cosine, the nearest last."""

    def __init__(
        self, examples: Iterable[Mapping[str, Any]], embeddings: Embeddings, **options: Any
    ) -> None:
        self.embeddings = embeddings
        super().__init__(examples, **options)

    def _build_index(self) -> Vectors:
        return _normalize_rows(self.embeddings.embed_documents(self._list_questions()))

    def _select_indices(self, index: Vectors, question: str) -> list[int]:
        return find_top_indices(self._compute_cosines(index, question), self.k)[::-1]

    def _compute_cosines(self, index: Vectors, question: str) -> Vectors:
        cosines: Vectors = index @ _normalize_rows(self.embeddings.embed_query(question))
        return cosines


class DPPSelector(TopKSelector):
    """Similar questions that differ from each other, by a determinantal point process."""

    def _select_indices(self, index: Vectors, question: str) -> list[int]:
        cosines = self._compute_cosines(index, question)
        candidates = find_top_indices(cosines, max(_DPP_CANDIDATES, self.k))
        relevance = (cosines[candidates] + 1) / 2
        weights = np.exp((relevance - relevance.max()) / (2 * _DPP_TRADE_OFF))
        kernel = np.outer(weights, weights) * (index[candidates] @ index[candidates].T + 1) / 2
        selected: list[int] = []
        for _ in range(min(self.k, len(candidates))):
            # After elimination, the diagonal has the factor by which each raises the determinant.
            gains = kernel.diagonal().copy()
            gains[selected] = -np.inf
            selected.append(best := int(gains.argmax()))
            kernel -= np.outer(kernel[best], kernel[best]) / max(gains[best], 1e-12)
        return [candidates[position] for position in sorted(selected, reverse=True)]


def _normalize_rows(vectors: ArrayLike) -> Vectors:
    array = np.asarray(vectors, np.float64)
    normalized: Vectors = array / np.maximum(np.linalg.norm(array, axis=-1, keepdims=True), 1e-12)
    return normalized
