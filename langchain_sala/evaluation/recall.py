"""Recall: the IDF-weighted fraction of a reference's fragments that the examples contain."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from langchain_sala.evaluation.dataset import TextPair
from langchain_sala.solutions.fragments import (
    CopyCounts,
    Fragment,
    extract_question_words,
    extract_token_fragments,
    mask_values,
    tokenize_solution,
)


class RecallScorer:
    """Scores selections from one pool. Only the fragments that the pool contains count."""

    def __init__(self, pool: Sequence[TextPair]) -> None:
        tokenized = list(map(_tokenize_pair, pool))
        self._literal_tokens = CopyCounts.count(tokenized).find_literal_tokens()
        self._pool_size = len(pool)
        self._frequencies = Counter[Fragment]()
        for question_words, tokens in tokenized:
            self._frequencies.update(self._extract_fragments(question_words, tokens))

    def compute_recall(self, reference: TextPair, examples: Iterable[TextPair]) -> float:
        """Return a value from 0 to 1, which is 0 if the pool has no fragment of `reference`."""
        weights = {
            fragment: math.log((self._pool_size + 1) / (self._frequencies[fragment] + 0.5))
            for fragment in self._extract_fragments(*_tokenize_pair(reference))
            if fragment in self._frequencies
        }
        covered = {
            fragment
            for example in examples
            for fragment in self._extract_fragments(*_tokenize_pair(example))
        }
        covered_weight = sum(weight for fragment, weight in weights.items() if fragment in covered)
        return covered_weight / sum(weights.values()) if weights else 0.0

    def _extract_fragments(self, question_words: set[str], tokens: list[str]) -> list[Fragment]:
        return extract_token_fragments(mask_values(tokens, question_words, self._literal_tokens))


def _tokenize_pair(pair: TextPair) -> tuple[set[str], list[str]]:
    return extract_question_words(pair[0]), tokenize_solution(pair[1])
