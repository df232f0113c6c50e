"""Align one sequence with a few examples, or with all of a table's sequences."""

from collections.abc import Sequence

import numpy as np

from langchain_sala.examples.entry import Entry
from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.operations.operation import Steps
from langchain_sala.ranking.dtw import Alignments, SequenceTree
from langchain_sala.ranking.explanation import WarpingPath
from langchain_sala.utils.arrays import FloatArray, IntArray, find_distinct

MAX_CACHED_PAIRS = 1_000_000
NEAR_MISS_CREDIT = 0.5
"""The credit of the closest other sequence, where the target itself has 1."""
NEAR_MISS_DECAY = 0.8
"""Each next closest sequence has this fraction of the credit of the one before."""


class EntryAlignments:
    """The alignments of `steps` with a few entries. Paths are found on demand."""

    def __init__(self, catalogue: Catalogue, steps: Steps, entries: Sequence[Entry]) -> None:
        self._tree = SequenceTree()
        self._sequence_ids = [self._tree.add(entry.steps if steps else ()) for entry in entries]
        self._costs = catalogue.compute_costs(steps, self._tree.alphabet)
        alignments = self._tree.align(self._costs)
        self.distances: list[float] = alignments.distance[self._sequence_ids].tolist()

    def find_paths(self) -> list[WarpingPath]:
        paths = self._tree.find_paths(self._costs)
        return [list(paths[sequence_id]) for sequence_id in self._sequence_ids]


class TreeAligner:
    """Aligns steps with every sequence of `tree`, and caches the results until the tree grows."""

    def __init__(self, tree: SequenceTree) -> None:
        self._tree = tree
        self._cache_key: object = None
        self._cache: dict[Steps, Alignments] = {}

    def align(self, steps: Steps, catalogue: Catalogue) -> Alignments:
        sequence_count = len(self._tree.sequences)
        if self._cache_key != (sequence_count, catalogue):
            self._cache_key, self._cache = (sequence_count, catalogue), {}
        if steps not in self._cache:
            if len(self._cache) * sequence_count > MAX_CACHED_PAIRS:
                del self._cache[next(iter(self._cache))]
            self._cache[steps] = self._tree.align(
                catalogue.compute_costs(steps, self._tree.alphabet)
            )
        return self._cache[steps]


def compute_alignment_credits(alignments: Alignments, sequence_ids: IntArray) -> FloatArray:
    """Return 1 for the target sequence, less for near misses, and 0 for a sequence with no steps.

    Credit follows the rank of a distance, since each encoder has its own scale.
    """
    sort_keys = alignments.sort_key.take(sequence_ids)
    levels = find_distinct(np.append(sort_keys, (0, np.inf)))
    credits = NEAR_MISS_CREDIT * NEAR_MISS_DECAY ** np.arange(-1, len(levels) - 1)
    credits[[0, -1]] = 1, 0
    return credits.take(levels.searchsorted(sort_keys))
