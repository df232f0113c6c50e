"""Rows of hashable items, encoded as rows of integer ids."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from langchain_sala.utils.arrays import FloatArray, IntArray, RaggedArray


@dataclass(frozen=True, eq=False)
class ItemIndex[T]:
    """An item's id is its index in `items`. No row contains an item twice."""

    items: list[T]
    rows: RaggedArray

    @staticmethod
    def from_rows[U](rows: Iterable[list[U]]) -> ItemIndex[U]:
        ids = defaultdict[U, int](count().__next__)
        encoded = [np.frombuffer(array("i", map(ids.__getitem__, row)), np.intc) for row in rows]
        return ItemIndex(list(ids), RaggedArray.from_rows(encoded, np.intp))

    @cached_property
    def counts(self) -> IntArray:
        """How many rows contain each item."""
        return np.bincount(self.rows.values, minlength=len(self.items))

    @cached_property
    def idf(self) -> FloatArray:
        return np.log((len(self.rows) + 1) / (self.counts + 0.5))

    def retain_top(self, priorities: IntArray, max_count: int) -> ItemIndex[T]:
        """Return an index of the `max_count` items that have the highest priority."""
        return self.retain(np.sort(np.argsort(-priorities, kind="stable")[:max_count]))

    def retain(self, ids: IntArray) -> ItemIndex[T]:
        """Return an index of just the items with these `ids`, renumbered in that order."""
        new_ids = np.full(len(self.items), -1)
        new_ids[ids] = np.arange(len(ids))
        values = new_ids[self.rows.values]
        starts = np.concatenate(([0], (values >= 0).cumsum()))[self.rows.starts]
        items = [self.items[id_] for id_ in ids.tolist()]
        return ItemIndex(items, RaggedArray(values[values >= 0], starts))
