"""The selectable entries of a pool as numbered rows, indexed by sequence, name and question."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from langchain_sala.examples.entry import Entry
from langchain_sala.operations.operation import Steps
from langchain_sala.ranking.alignment import TreeAligner
from langchain_sala.ranking.dtw import SequenceTree
from langchain_sala.ranking.similarity import REMOVED, QuestionIndex
from langchain_sala.ranking.words import Postings
from langchain_sala.utils.arrays import FloatArray, GrowingArray, IntArray, find_top_indices

_ID_KEY_DIGITS = 15
_MAX_TIE_BREAK = 1e-9
"""Less than any real difference in similarity."""
_TIE_BREAK_SCALE = -_MAX_TIE_BREAK / 16**_ID_KEY_DIGITS


def compute_id_keys(entries: Iterable[Entry]) -> list[int]:
    """Return the start of each entry's id as an integer. Ids are hashes, so these are uniform."""
    return [int(entry.id[:_ID_KEY_DIGITS], 16) for entry in entries]


class CandidateTable:
    """Not thread-safe. A removed row keeps its number, and its entry becomes None.

    Attributes:
        sequence_ids: The id of each row's sequence in `tree`.
        tie_breaks: A tiny number from each row's id, so that the pool's order never matters.
        is_blank: Whether each row has no answer to show.
        sequence_counts: How many live rows have each sequence.
        name_counts: Likewise, each name.
    """

    def __init__(
        self,
        entries: Sequence[Entry],
        postings: Postings | None = None,
        has_blank_answer: Callable[[Entry], bool] = lambda _: False,
    ) -> None:
        self.entries: list[Entry | None] = []
        self.tree = SequenceTree()
        is_reusable = postings and postings.is_prefix_of(entries)
        self.questions = QuestionIndex(postings if is_reusable else None)
        self.sequence_ids, self.id_keys = GrowingArray(np.int64), GrowingArray(np.int64)
        self.is_live, self.tie_breaks = GrowingArray(bool), GrowingArray(np.float64)
        self.is_blank, self._has_blank_answer = GrowingArray(bool), has_blank_answer
        self.has_blank_rows = False
        self.aligner = TreeAligner(self.tree)
        self._cache: dict[str, tuple[object, Any]] = {}
        self.sequence_counts, self.name_counts = Counter[Steps](), Counter[str]()
        self._row_by_id: dict[str, int] = {}
        self._rows_by_sequence = defaultdict[int, array[int]](partial(array, "q"))
        self._rows_by_name = defaultdict[str, array[int]](partial(array, "q"))
        self.add(entries)

    def __len__(self) -> int:
        return len(self._row_by_id)

    def __getitem__(self, row: int) -> Entry:
        entry = self.entries[row]
        assert entry is not None
        return entry

    def add(self, entries: Sequence[Entry]) -> None:
        """Append `entries`, whose ids must be new."""
        sequence_ids = [self.tree.add(entry.steps) for entry in entries]
        for row, entry in enumerate(entries, len(self.entries)):
            self._row_by_id[entry.id] = row
            self._rows_by_sequence[sequence_ids[row - len(self.entries)]].append(row)
            for name in entry.names:
                self._rows_by_name[name].append(row)
        self.sequence_counts.update(entry.steps for entry in entries)
        self.name_counts.update(name for entry in entries for name in entry.names)
        id_keys = np.array(compute_id_keys(entries), np.int64)
        self.entries += entries
        self.sequence_ids.extend(sequence_ids)
        self.id_keys.extend(id_keys)
        self.tie_breaks.extend(id_keys * _TIE_BREAK_SCALE)
        self.is_live.extend([True] * len(entries))
        is_blank = list(map(self._has_blank_answer, entries))
        self.is_blank.extend(is_blank)
        self.has_blank_rows |= any(is_blank)
        self.questions.extend(entries)
        self._cache.clear()

    def remove(self, ids: Iterable[str]) -> None:
        """Remove those of `ids` that the table contains."""
        for row in [self._row_by_id.pop(id_) for id_ in ids if id_ in self._row_by_id]:
            self.questions.remove(row, self[row])
            self.sequence_counts[self[row].steps] -= 1
            self.name_counts.subtract(self[row].names)
            self.entries[row] = None
            self.is_live.values[row] = False
        self._cache.clear()

    def get_cached[T](self, name: str, compute: Callable[[], T], dependency: object = None) -> T:
        """Return `compute()`, which is cached until the table or `dependency` changes."""
        if name not in self._cache or self._cache[name][0] is not dependency:
            self._cache[name] = dependency, compute()
        value: T = self._cache[name][1]
        return value

    def get_live_rows(self) -> IntArray:
        """Return the rows that are not removed, in the order of their ids."""
        return self.get_cached(
            "live rows", lambda: self.sort_by_id(self.is_live.values.nonzero()[0])
        )

    def sort_by_id(self, rows: IntArray) -> IntArray:
        """Return `rows` in an order that does not depend on the pool's, so ties never do either."""
        order: IntArray = self.id_keys.values.take(rows).argsort()
        return rows[order]

    def count_rows_by_sequence(self) -> IntArray:
        """Return the number of live rows for each sequence id."""
        ids, is_live, size = self.sequence_ids.values, self.is_live.values, len(self.tree.sequences)
        return self.get_cached("sequence counts", lambda: np.bincount(ids[is_live], minlength=size))

    def get_rows_with_sequence(self, sequence_id: int) -> IntArray:
        """Includes removed rows."""
        return np.frombuffer(bytes(self._rows_by_sequence.get(sequence_id, b"")), np.int64)

    def get_rows_with_name(self, name: str) -> IntArray:
        """Includes removed rows."""
        return np.frombuffer(bytes(self._rows_by_name.get(name, b"")), np.int64)

    def find_nearest_rows(self, similarities: FloatArray, count: int) -> IntArray:
        """Return up to `count` live rows, from the most similar to the least."""
        # A sample's top values bound the whole's from below, which saves partitioning every row.
        sample = similarities[:: math.isqrt(len(similarities) // count) or 1]
        lower_bound = np.partition(sample, rank := -min(count, len(sample))).item(rank)
        rows = (similarities > max(lower_bound - _MAX_TIE_BREAK, REMOVED)).nonzero()[0]
        scores = similarities.take(rows) + self.tie_breaks.values.take(rows)
        top = find_top_indices(scores, count)
        nearest_rows: IntArray = rows.take(top.take((-scores.take(top)).argsort()[:count]))
        return nearest_rows
