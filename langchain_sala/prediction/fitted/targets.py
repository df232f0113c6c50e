"""Sum a weight for each example over the examples that contain each fragment."""

import numpy as np
from scipy import sparse

from langchain_sala.prediction.fitted.sparse import MAX_SPARSE_DENSITY
from langchain_sala.utils.arrays import FloatArray, RaggedArray


class TargetMatrix:
    """Has a row for each fragment and a column for each example.

    Equal rows are stored once, and full ones densely. A verbose notation has many of both.
    """

    def __init__(self, targets: RaggedArray, fragment_count: int) -> None:
        """`targets` has the fragment ids of each example."""
        ones, starts = np.ones(len(targets.values), np.float32), targets.starts.astype(np.int32)
        shape = fragment_count, len(targets)
        matrix = sparse.csc_array((ones, targets.values, starts), shape).tocsr()
        hashes = targets.hash_row_sets(fragment_count)
        _, first_ids, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        is_dense = np.diff(matrix.indptr)[first_ids] > MAX_SPARSE_DENSITY * len(targets)
        self._sparse = matrix[first_ids[~is_dense]].tocsc()
        self._dense = matrix[first_ids[is_dense]].toarray()
        self._row_by_fragment = is_dense.argsort(kind="stable").argsort()[inverse]

    def sum_weights(self, example_weights: FloatArray) -> FloatArray:
        # Unlike `dot`, `vecdot` starts no threads to compete with those of a local embedding model.
        dense_sums = np.vecdot(self._dense, example_weights)
        sums = np.concatenate((self._sparse @ example_weights, dense_sums))
        fragment_sums: FloatArray = sums.take(self._row_by_fragment)
        return fragment_sums
