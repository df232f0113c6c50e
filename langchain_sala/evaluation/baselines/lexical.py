"""The baselines that need no model."""

import logging
import random
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import bm25s

from langchain_sala.evaluation.baselines.base import PoolSelector, find_top_indices
from langchain_sala.utils.tokens import tokenize


class ZeroShotSelector(PoolSelector[None]):
    """Selects nothing."""

    def _build_index(self) -> None:
        return None

    def _select_indices(self, index: None, question: str) -> list[int]:
        return []


class RandomSelector(PoolSelector[range]):
    """Samples for each question. The same seed and question always give the same sample."""

    def __init__(
        self, examples: Iterable[Mapping[str, Any]], *, seed: int = 0, **options: Any
    ) -> None:
        self.seed = seed
        super().__init__(examples, **options)

    def _build_index(self) -> range:
        return range(len(self.examples))

    def _select_indices(self, index: range, question: str) -> list[int]:
        seed = f"{self.seed}:{question}".encode()
        return random.Random(seed).sample(index, min(self.k, len(index)))


class BM25:
    """`bm25s` with its default settings, and stop words included."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._model = bm25s.BM25()
        logging.getLogger("bm25s").setLevel(logging.NOTSET)  # Its import turns on debug messages.
        # bm25s needs a term in at least one text, and no query has the empty one.
        self._model.index([_extract_terms(text) or [""] for text in texts], show_progress=False)

    def compute_scores(self, text: str) -> NDArray[np.float32]:
        term_ids = self._model.get_tokens_ids(_extract_terms(text))
        return np.asarray(self._model.get_scores_from_ids(term_ids))


def _extract_terms(text: str) -> list[str]:
    # Lone characters are dropped as in bm25s, except in scripts where one is a word.
    return [t for t in tokenize(text) if len(t) > 1 or (t.isalpha() and not t.isascii())]


class BM25Selector(PoolSelector[BM25]):
    """The questions that score highest by BM25, the best last."""

    def _build_index(self) -> BM25:
        return BM25(self._list_questions())

    def _select_indices(self, index: BM25, question: str) -> list[int]:
        return find_top_indices(index.compute_scores(question), self.k)[::-1]
