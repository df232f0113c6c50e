"""An inverted index of the words in a pool's questions."""

import hashlib
import math
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, compress, pairwise
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from langchain_sala.examples.entry import Entry
from langchain_sala.utils.arrays import FloatArray, IntArray
from langchain_sala.utils.tokens import tokenize

POSTINGS_BUDGET = 5_000
"""A query's words are read rarest first, until this many (word, question) pairs have been."""


@dataclass(frozen=True, eq=False)
class Postings:
    """A `WordIndex` as arrays, which can be stored.

    Attributes:
        fingerprint: A hash of the ids of the indexed entries, in order.
        sizes: How many of `rows` belong to each of `words`.
    """

    fingerprint: str
    words: list[str]
    sizes: IntArray
    rows: IntArray
    length_weights: FloatArray
    question_hashes: IntArray

    @classmethod
    def from_entries(cls, entries: Sequence[Entry]) -> Postings:
        index = WordIndex()
        for entry in entries:
            index.append(tokenize(entry.question))
        return index.to_postings(_compute_fingerprint(entries))

    def is_prefix_of(self, entries: Sequence[Entry]) -> bool:
        """Return whether the indexed entries are the first of `entries`."""
        return self.fingerprint == _compute_fingerprint(entries[: len(self.length_weights)])


class WordIndex:
    """Scores depend only on the questions that are indexed now, not on removed ones."""

    def __init__(self, stored: Postings | None = None) -> None:
        self._postings: dict[str, array[int]] = {}
        self._length_weights, self._question_hashes = array("d"), array("I")
        if stored:
            rows = array("i", stored.rows.astype(np.intc).tobytes())
            bounds = pairwise(accumulate(stored.sizes.tolist(), initial=0))
            self._postings = {w: rows[a:b] for w, (a, b) in zip(stored.words, bounds, strict=True)}
            self._length_weights.extend(stored.length_weights.tolist())
            self._question_hashes.extend(stored.question_hashes.tolist())
        self._question_count = self.row_count

    @property
    def row_count(self) -> int:
        """Includes removed rows."""
        return len(self._length_weights)

    def to_postings(self, fingerprint: str) -> Postings:
        lists = self._postings.values()
        sizes, rows = np.array(list(map(len, lists))), np.frombuffer(b"".join(lists), np.intc)
        length_weights, hashes = np.array(self._length_weights), np.array(self._question_hashes)
        return Postings(fingerprint, list(self._postings), sizes, rows, length_weights, hashes)

    def append(self, tokens: list[str]) -> None:
        """Index the next row."""
        row, words, postings = self.row_count, set(tokens), self._postings
        for word in words:
            try:
                postings[word].append(row)
            except KeyError:
                postings[word] = array("i", [row])
        self._length_weights.append(_compute_length_weight(len(words)))
        self._question_hashes.append(_hash_tokens(tokens))
        self._question_count += 1

    def remove(self, row: int, tokens: list[str]) -> None:
        for word in set(tokens):
            rows = self._postings[word]
            del rows[bisect_left(rows, row)]
            if not rows:
                del self._postings[word]
        self._question_count -= 1

    def find_question(self, tokens: list[str], rows: IntArray) -> list[int]:
        """Return the positions in `rows` that have `tokens` as their question, by a 32-bit hash."""
        hashes = np.frombuffer(self._question_hashes, np.uintc).take(rows)
        positions: list[int] = (hashes == _hash_tokens(tokens)).nonzero()[0].tolist()
        return positions

    def compute_similarities(self, tokens: list[str]) -> NDArray[np.float64]:
        """Return the IDF-weighted fraction of `tokens` that each row has: 1 for an equal one."""
        words = dict.fromkeys(tokens)
        postings = sorted(filter(None, map(self._postings.get, words)), key=len)
        counts = list(map(len, postings))
        if sum(counts) >= POSTINGS_BUDGET:
            del counts[bisect_left(list(accumulate(counts)), POSTINGS_BUDGET) + 1 :]
        if not counts:
            return np.zeros(self.row_count)
        idf = [math.log((self._question_count + 1) / (count - 0.5)) for count in counts]
        unseen_idf = (len(words) - len(postings)) * math.log(2 * self._question_count + 2)
        total = (sum(idf) + unseen_idf) * _compute_length_weight(len(words))
        weights = np.array([value / total for value in idf]).repeat(counts)
        rows = np.frombuffer(b"".join(postings[: len(counts)]), np.intc)
        overlaps = np.bincount(rows, weights, self.row_count)
        scores: NDArray[np.float64] = np.multiply(overlaps, self._length_weights, out=overlaps)
        return scores

    def compute_vocabulary_coverage(self, tokens: list[str], *, is_indexed: bool) -> float:
        """Return the IDF-weighted fraction of `tokens` that occur in other questions."""
        words = sorted({token for token in tokens if not token[0].isdecimal()})
        counts = [len(self._postings.get(word, ())) - is_indexed for word in words]
        idf = [math.log((self._question_count + 1) / (count + 0.5)) for count in counts]
        return sum(compress(idf, counts)) / sum(idf) if words else 1.0


def _compute_fingerprint(entries: Sequence[Entry]) -> str:
    return hashlib.sha256(" ".join([entry.id for entry in entries]).encode()).hexdigest()


def _hash_tokens(tokens: list[str]) -> int:
    return crc32(" ".join(tokens).encode())


def _compute_length_weight(word_count: int) -> float:
    return 1 / math.sqrt(word_count + 8)
