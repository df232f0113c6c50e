"""Array helpers that the fitted model, the candidate table and the scorer share."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

type FloatArray = NDArray[np.floating[Any]]
type IntArray = NDArray[np.integer[Any]]
type BoolArray = NDArray[np.bool_]


def find_top_indices(values: FloatArray, count: int) -> IntArray:
    """Return the indices of the `count` highest values and of any ties, in ascending order."""
    if len(values) <= count:
        return np.arange(len(values))
    is_top: BoolArray = values >= np.partition(values, -count)[-count]
    return is_top.nonzero()[0]


def find_distinct(values: NDArray[Any]) -> NDArray[Any]:
    """Return `np.unique(values)`, which on a short array spends most of its time on its options."""
    ordered = np.sort(values)
    return np.concatenate((ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]))


def concatenate_ranges(starts: IntArray, sizes: IntArray) -> IntArray:
    """Return `arange(start, start + size)` for each pair, concatenated."""
    offsets = (starts - sizes.cumsum() + sizes).repeat(sizes)
    indices: IntArray = offsets + np.arange(len(offsets))
    return indices


@dataclass(frozen=True, eq=False)
class RaggedArray:
    """Rows of different lengths. Row `i` is `values[starts[i] : starts[i + 1]]`."""

    values: NDArray[Any]
    starts: IntArray

    @classmethod
    def from_rows(cls, rows: Sequence[Any], dtype: DTypeLike) -> RaggedArray:
        """Each of `rows` is an array or another sized iterable."""
        starts = np.cumsum([0, *map(len, rows)])
        if rows and isinstance(rows[0], np.ndarray):
            return cls(np.concatenate(rows, dtype=dtype, casting="unsafe"), starts)
        return cls(np.fromiter(chain.from_iterable(rows), dtype, starts[-1]), starts)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, row: int) -> NDArray[Any]:
        return self.values[self.starts.item(row) : self.starts.item(row + 1)]

    @property
    def sizes(self) -> IntArray:
        return self.starts[1:] - self.starts[:-1]

    def hash_row_sets(self, id_count: int) -> FloatArray:
        """Return a number for each id, which is equal for ids that are values of the same rows."""
        row_hashes = np.random.default_rng(0).random(len(self))
        return np.bincount(self.values, row_hashes.repeat(self.sizes), id_count)

    def take_rows(self, rows: IntArray) -> RaggedArray:
        """The result's `values` are read-only."""
        # For a few rows, joining memory views is several times quicker than indexing arrays.
        values, starts = self.values.data, self.starts.data
        parts = [values[starts[row] : starts[row + 1]] for row in rows.tolist()]
        new_starts = np.array([0, *accumulate(map(len, parts))])
        return RaggedArray(np.frombuffer(b"".join(parts), self.values.dtype), new_starts)


class GrowingArray:
    """An array that takes new rows in amortised constant time. `values` contains those so far."""

    def __init__(self, dtype: type, *row_shape: int) -> None:
        self._buffer: NDArray[Any] = np.zeros((0, *row_shape), dtype)
        self.values = self._buffer

    def extend(self, rows: Sequence[Any] | NDArray[Any]) -> None:
        start, end = len(self.values), len(self.values) + len(rows)
        if end > len(self._buffer):
            self._buffer = np.zeros((end + end // 4, *self._buffer.shape[1:]), self._buffer.dtype)
            self._buffer[:start] = self.values
        if end > start:
            self._buffer[start:end] = rows
        self.values = self._buffer[:end]
