"""The sparse features of a pool's questions and solutions, and their partition into blocks."""

import re
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from langchain_sala.solutions.fragments import (
    CopyCounts,
    extract_question_words,
    extract_token_fragments,
    mask_values,
    tokenize_solution,
)

type Floats = NDArray[np.float32]
type Indices = NDArray[np.intp]

_STEM_LENGTH = 4
_POWER_ITERATIONS = 8
# The parts of `hireDate`, `hire_date2` or `HIRE_DATE`. A word in another script is one part.
_WORD_PART = re.compile(r"[A-Z]+(?![^\WA-Z\d_])|[A-Z]?[^\sA-Z\d_<>=!|*+/%&^-]+|\d+|[^\w\s]+")


@dataclass(frozen=True)
class PoolFeatures:
    """Binary matrices with one row for each example.

    Attributes:
        question_stems: Has the same columns as `solution_stems`, so copied words can be found.
        is_number: Whether each stem is a number.
        question_vectors: Embeddings of unit length, if there are any.
    """

    question_ngrams: csr_array
    question_stems: csr_array
    solution_stems: csr_array
    solution_fragments: csr_array
    is_number: NDArray[np.bool_]
    question_vectors: Floats | None

    @classmethod
    def extract(cls, pairs: Sequence[tuple[str, str]], vectors: Floats | None) -> PoolFeatures:
        """Extract the features of (question, solution text) pairs."""
        question_words = [extract_question_words(question) for question, _ in pairs]
        question_tokens = [tokenize_solution(question) for question, _ in pairs]
        solution_tokens = [tokenize_solution(solution) for _, solution in pairs]
        tokenized = list(zip(question_words, solution_tokens, strict=True))
        literal_tokens = CopyCounts.count(tokenized).find_literal_tokens()
        fragments = (
            extract_token_fragments(mask_values(tokens, words, literal_tokens))
            for words, tokens in tokenized
        )
        ngrams = (
            dict.fromkeys([*words, *pairwise(words)])
            for words in ([token.casefold() for token in tokens] for tokens in question_tokens)
        )
        split_stems, stem_ids = cache(extract_stems), dict[Hashable, int]()
        stems = _encode_rows(
            (
                dict.fromkeys([stem for token in tokens for stem in split_stems(token)])
                for tokens in (*question_tokens, *solution_tokens)
            ),
            stem_ids,
        )
        return cls(
            _encode_rows(ngrams, {}),
            stems[: len(pairs)],
            stems[len(pairs) :],
            _encode_rows(fragments, {}),
            np.array([str(stem).isdigit() for stem in stem_ids], bool),
            vectors,
        )

    def select_rows(self, indices: Indices) -> PoolFeatures:
        """Return the features of the examples at `indices`, without the columns that they lack."""
        question_stems, solution_stems = self.question_stems[indices], self.solution_stems[indices]
        stem_ids = np.union1d(question_stems.indices, solution_stems.indices)
        return PoolFeatures(
            _drop_empty_columns(self.question_ngrams[indices]),
            _drop_empty_columns(question_stems, stem_ids),
            _drop_empty_columns(solution_stems, stem_ids),
            _drop_empty_columns(self.solution_fragments[indices]),
            self.is_number[stem_ids],
            None if self.question_vectors is None else self.question_vectors[indices],
        )

    def split_blocks(self, max_size: int) -> Iterator[Indices]:
        """Yield the indices of blocks of similar questions, each of at most `max_size`."""
        tfidf = apply_idf(self.question_stems, 1)
        pending = [np.arange(tfidf.shape[0])]
        while pending:
            indices = pending.pop()
            if len(indices) <= max_size:
                yield indices
                continue
            rows = _drop_empty_columns(tfidf[indices])
            order = np.argsort(_project_on_principal_component(rows), kind="stable")
            block_count = -(-len(indices) // max_size)
            pending += np.split(indices[order], [len(indices) * (block_count // 2) // block_count])


def extract_stems(token: str) -> list[str]:
    """Return the case-folded prefix of each part of `token`. Numbers are not truncated."""
    parts = _WORD_PART.findall(token)
    return [part if part.isdigit() else part.casefold()[:_STEM_LENGTH] for part in parts]


def apply_idf(matrix: csr_array, exponent: float) -> csr_array:
    """Return `matrix` weighted by `IDF ** exponent`, with rows of unit length."""
    row_count, column_count = matrix.shape
    frequencies = np.bincount(matrix.indices, minlength=column_count)
    values = (np.log((row_count + 1) / (frequencies + 0.5)) ** exponent)[matrix.indices]
    row_indices = np.repeat(np.arange(row_count), np.diff(matrix.indptr))
    norms = np.sqrt(np.bincount(row_indices, values**2, row_count))
    normalized = (values / norms[row_indices]).astype(np.float32)
    return csr_array((normalized, matrix.indices, matrix.indptr), matrix.shape)


def _encode_rows(rows: Iterator[Collection[Hashable]], ids: dict[Hashable, int]) -> csr_array:
    """Return the binary matrix of `rows` of distinct features, adding new features to `ids`."""
    columns: list[int] = []
    row_starts = [0]
    for row in rows:
        columns += [ids.setdefault(feature, len(ids)) for feature in row]
        row_starts.append(len(columns))
    values = np.ones(len(columns), np.float32)
    return csr_array((values, columns, row_starts), (len(row_starts) - 1, len(ids)))


def _drop_empty_columns(matrix: csr_array, columns: Indices | None = None) -> csr_array:
    """Return only `columns`, which are sorted and default to all that have a value."""
    columns = np.unique(matrix.indices) if columns is None else columns
    indices = np.searchsorted(columns, matrix.indices)
    return csr_array((matrix.data, indices, matrix.indptr), (matrix.shape[0], len(columns)))


def _project_on_principal_component(rows: csr_array) -> NDArray[np.float64]:
    projections: NDArray[np.float64] = np.random.default_rng(0).standard_normal(rows.shape[0])
    for _ in range(_POWER_ITERATIONS):
        projections = rows @ (rows.T @ (projections - projections.mean()))
        projections /= np.linalg.norm(projections) + 1e-12
    return projections
