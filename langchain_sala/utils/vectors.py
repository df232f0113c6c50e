"""Embeddings as unit vectors."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from langchain_sala.errors import InputError

type Vector = NDArray[np.float32]


def normalize_vectors(
    embeddings: Sequence[Sequence[float]], expected_count: int
) -> NDArray[np.float32]:
    """Return `embeddings` as the rows of a matrix, each scaled to length 1."""
    vectors = np.asarray(embeddings, dtype=np.float64)
    if vectors.ndim != 2 or len(vectors) != expected_count:
        raise InputError(
            f"embeddings returned an array of shape {vectors.shape}; "
            f"expected one vector for each of {expected_count} texts."
        )
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    if not all(0 < norm < np.inf for norm in norms.tolist()):
        raise InputError("embeddings returned a vector that is zero or not finite.")
    unit_vectors: NDArray[np.float32] = (vectors / norms[:, None]).astype(np.float32)
    return unit_vectors
