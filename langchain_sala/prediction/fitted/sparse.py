"""Sum some rows of a binary matrix. SciPy's row indexing alone takes longer than a selection."""

from dataclasses import dataclass

import numpy as np

from langchain_sala.utils.arrays import FloatArray, IntArray, concatenate_ranges

MAX_SPARSE_DENSITY = 0.1
"""A denser row is quicker to add as a dense one."""


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Each row is stored either in `dense`, or as the `columns` in which it has a 1.

    Attributes:
        starts: Each row's first index in `columns`, or its index in `dense`.
        sizes: Each row's number of `columns`, which is 0 if it is dense.
    """

    dense: FloatArray
    starts: IntArray
    sizes: IntArray
    columns: IntArray

    @classmethod
    def from_cells(cls, rows: IntArray, columns: IntArray, shape: tuple[int, int]) -> SparseRows:
        """Every row needs at least one cell."""
        sizes = np.bincount(rows, minlength=shape[0])
        is_dense = sizes > max(MAX_SPARSE_DENSITY * shape[1], 8)
        sizes[is_dense] = 0
        starts = np.where(is_dense, is_dense.cumsum() - 1, sizes.cumsum() - sizes)
        dense = np.zeros((np.count_nonzero(is_dense), shape[1]), np.float32)
        in_dense = is_dense[rows]
        dense[starts[rows[in_dense]], columns[in_dense]] = 1
        return cls(dense, starts, sizes, columns[~in_dense][rows[~in_dense].argsort(kind="stable")])

    def sum_rows(self, rows: IntArray, weights: FloatArray) -> FloatArray:
        """Return the sum of `rows`, each multiplied by its value in `weights`."""
        starts, sizes = self.starts.take(rows), self.sizes.take(rows)
        dense_positions = (sizes == 0).nonzero()[0]
        dense_rows = self.dense.take(starts.take(dense_positions), axis=0)
        total: FloatArray = weights.take(dense_positions).dot(dense_rows)
        columns = self.columns.take(concatenate_ranges(starts, sizes))
        total += np.bincount(columns, weights.repeat(sizes), len(total))
        return total
