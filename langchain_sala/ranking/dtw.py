"""Dynamic time warping of one query against many sequences at once.

The sequences share a prefix tree, and the recurrence sweeps it one anti-diagonal at a time, so
each wave is a few flat array operations. A cell packs its cost and its path length in one
integer. Minimising that integer finds the shortest of the cheapest paths, with exact ties.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from langchain_sala.limits import MAX_STEPS
from langchain_sala.operations.catalogue import UNIT
from langchain_sala.operations.operation import Steps
from langchain_sala.ranking.explanation import WarpingPath

_LENGTH_BITS = (2 * MAX_STEPS).bit_length()
_WARP_COST = 1e-12
_UNREACHED = 2**62

type Int64Array = NDArray[np.int64]


@dataclass(frozen=True)
class Alignments:
    """How a query aligns with each sequence of a tree.

    Attributes:
        distance: Mean distance along the path. Infinite for an empty sequence.
        warps: Moves that advance one side only. Unlike the distance, this counts repeats.
    """

    distance: NDArray[np.float64]
    warps: Int64Array

    @cached_property
    def sort_key(self) -> NDArray[np.float64]:
        """Orders the sequences by distance, and then by warps. It is 0 only for the query's own."""
        return self.distance + self.warps * _WARP_COST


def compute_similarity(distance: float) -> float:
    """Return the paper's equation 8, from 0.5 to 1. An example with no steps scores 0."""
    return 0.0 if distance == np.inf else 1 / (1 + min(distance, 1.0))


@dataclass(frozen=True)
class _Layout:
    """The tree's nodes sorted by depth, so that every wave covers one slice of them."""

    position: Int64Array
    parent: Int64Array
    cost_index: Int64Array
    level_start: list[int]
    ends: Int64Array
    lengths: Int64Array


class SequenceTree:
    """Distinct step sequences, with ids in the order of insertion.

    Attributes:
        sequences: Each sequence, by its id.
        numbers: Each sequence's id.
        alphabet: The column that each step has in the `costs` arguments.
    """

    def __init__(self, sequences: Iterable[Steps] = ()) -> None:
        self.sequences: list[Steps] = []
        self.ids: dict[Steps, int] = {}
        self.alphabet: dict[str, int] = {}
        self._children: dict[tuple[int, str], int] = {}
        self._parent, self._columns, self._depth = [0], [0], [0]  # node 0 is the root
        self._ends: list[int] = []
        self._layout: _Layout | None = None
        for steps in sequences:
            self.add(steps)

    def add(self, steps: Steps) -> int:
        """Insert `steps` if they are new, and return their id."""
        if steps not in self.ids:
            self.ids[steps] = len(self.sequences)
            self.sequences.append(steps)
            self._ends.append(self._insert_nodes(steps)[-1])
            self._layout = None
        return self.ids[steps]

    def align(self, costs: Int64Array) -> Alignments:
        """Align a query with every sequence.

        Args:
            costs: Distances in `UNIT`s, with a row for each query step. `alphabet` has the columns.
        """
        layout = self._get_layout()
        *_, cells = self._iter_waves(costs)
        packed = cells.take(layout.ends)
        length = np.maximum(packed & (2**_LENGTH_BITS - 1), 1)
        distance = (packed >> _LENGTH_BITS) / (length * UNIT)
        if () in self.ids:
            distance[self.ids[()]] = np.inf
        return Alignments(distance, 2 * length - layout.lengths - len(costs))

    def find_paths(self, costs: Int64Array) -> list[WarpingPath]:
        """Return each sequence's warping path. This stores every wave, so it suits a small tree."""
        position = self._get_layout().position
        waves = np.array([cells.copy() for cells in self._iter_waves(costs)])
        rows = np.arange(len(costs))[:, None]
        return [
            _trace_back(
                waves[rows + np.arange(1, len(steps) + 1), position[self._insert_nodes(steps)[1:]]]
            )
            if steps
            else []
            for steps in self.sequences
        ]

    def _insert_nodes(self, steps: Steps) -> list[int]:
        """Return the nodes from the root to the end of `steps`, creating the missing ones."""
        nodes = [0]
        for step in steps:
            child = self._children.setdefault((nodes[-1], step), len(self._parent))
            if child == len(self._parent):
                self._parent.append(nodes[-1])
                self._columns.append(self.alphabet.setdefault(step, len(self.alphabet)))
                self._depth.append(len(nodes))
            nodes.append(child)
        return nodes

    def _get_layout(self) -> _Layout:
        if self._layout is None:
            depth = np.array(self._depth)
            order = np.argsort(depth, kind="stable")
            position = np.argsort(order)
            height = int(depth.max())
            self._layout = _Layout(
                position=position,
                parent=position[self._parent][order],
                cost_index=((height - depth) * len(self.alphabet) + self._columns)[order],
                level_start=np.searchsorted(depth[order], np.arange(1, height + 2)).tolist(),
                ends=position[self._ends],
                lengths=depth[self._ends],
            )
        return self._layout

    def _iter_waves(self, costs: Int64Array) -> Iterator[Int64Array]:
        """Yield one array, before the first wave and after each.

        After wave w, a node at level j (from 0) holds the cell for query position w - j.
        """
        layout = self._get_layout()
        starts, (query_length, column_count) = layout.level_start, costs.shape
        height = len(starts) - 1
        cells = np.full(len(layout.parent), _UNREACHED)
        yield cells
        if not height:
            return
        # The padding lets one fixed index per node find its cost, by sliding a row each wave.
        padded = np.empty((height - 1 + query_length) * column_count, dtype=np.int64)
        padded[(height - 1) * column_count :] = (costs.ravel() << _LENGTH_BITS) + 1
        above_or_diagonal = cells.copy()
        above_or_diagonal[starts[0] : starts[1]] = 0
        bounds = [starts[0]] * (query_length - 1) + starts + [starts[-1]] * (query_length - 1)
        for wave in range(height + query_length - 1):
            active = slice(bounds[wave], bounds[wave + query_length])
            left = cells.take(layout.parent[active])
            carried, best = above_or_diagonal[active], cells[active]
            np.minimum(left, carried, out=best)
            best += padded[wave * column_count :].take(layout.cost_index[active])
            np.minimum(best, left, out=carried)
            yield cells


def _trace_back(cumulative: Int64Array) -> WarpingPath:
    i, j = cumulative.shape[0] - 1, cumulative.shape[1] - 1
    path = [(i, j)]
    while i or j:
        moves = [cell for cell in ((i - 1, j - 1), (i - 1, j), (i, j - 1)) if min(cell) >= 0]
        i, j = min(moves, key=cumulative.item)
        path.append((i, j))
    return path[::-1]
