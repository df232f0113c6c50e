"""Set-BSR (Gupta et al. 2023): the set of questions that best covers the query's token vectors."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from langchain_sala.chains.encoder import MeanPooledEmbeddings
from langchain_sala.evaluation.baselines.base import PoolSelector

_MIN_COSINE = -1.0
_MIN_GAIN = 1e-6


class _TokenIndex(NamedTuple):
    """All questions' token vectors in one matrix, and the first row of each question."""

    vectors: NDArray[np.float32]
    start_rows: NDArray[np.intp]


class SetBSRSelector(PoolSelector[_TokenIndex]):
    """Greedily maximizes the BERTScore recall of the query by the whole set, the best last."""

    def __init__(
        self, examples: Iterable[Mapping[str, Any]], encoder: MeanPooledEmbeddings, **options: Any
    ) -> None:
        self.encoder = encoder
        super().__init__(examples, **options)

    def _build_index(self) -> _TokenIndex:
        # A question whose characters the tokenizer drops still needs a row of its own.
        matrices = [
            matrix if len(matrix) else np.zeros((1, matrix.shape[1]), np.float32)
            for matrix in self.encoder.embed_tokens(self._list_questions())
        ]
        return _TokenIndex(np.concatenate(matrices), np.cumsum([0, *map(len, matrices[:-1])]))

    def _select_indices(self, index: _TokenIndex, question: str) -> list[int]:
        [query_vectors] = self.encoder.embed_tokens([question])
        # recall[e, t] is the cosine between query token t and its nearest token in example e.
        recall = np.maximum.reduceat(index.vectors @ query_vectors.T, index.start_rows)
        coverage = np.full(len(query_vectors), _MIN_COSINE)
        selected: list[int] = []
        for _ in range(min(self.k, len(recall))):
            gains = np.maximum(recall - coverage, 0).sum(axis=1)
            gains[selected] = -np.inf
            if gains.max() < _MIN_GAIN:  # The query is fully covered, so a second cover starts.
                coverage[:] = _MIN_COSINE
                gains = recall.sum(axis=1)
                gains[selected] = -np.inf
            selected.append(int(gains.argmax()))
            coverage = np.maximum(coverage, recall[selected[-1]])
        return sorted(selected, key=lambda example_index: recall[example_index].sum())
