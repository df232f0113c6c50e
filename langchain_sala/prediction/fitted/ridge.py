"""Kernel ridge regression, expressed as a weight for each training example.

The prediction for any target is the sum of the examples' targets under those weights, so one
regression serves every fragment. Its leave-one-out weights have a closed form.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from langchain_sala.utils.arrays import FloatArray
from langchain_sala.utils.vectors import Vector

L2_PENALTY = 0.25
INTERCEPT = 0.1
"""Added to every kernel value, which lets the regression fit a target's mean."""

EMBEDDING_KERNEL_FRACTION = 0.65
EMBEDDING_KERNEL_SHARPNESS = 1.3
NEIGHBOUR_WEIGHT_EXPONENT = 6


@dataclass(frozen=True, eq=False)
class KernelRidge:
    inverse: FloatArray

    @classmethod
    def fit(cls, kernel: FloatArray) -> KernelRidge:
        identity = np.eye(len(kernel), dtype=np.float32)
        return cls(np.linalg.inv(kernel + INTERCEPT + L2_PENALTY * identity))

    def compute_weights(self, kernel_row: FloatArray) -> FloatArray:
        """Return the examples' weights for a query that has these kernel values with them."""
        weights: FloatArray = (kernel_row + INTERCEPT).dot(self.inverse)
        return weights

    def compute_held_out_weights(self, example_index: int) -> FloatArray:
        """Return the weights that a regression fitted without this example would give it."""
        weights: FloatArray = (
            self.inverse[example_index] / -self.inverse[example_index, example_index]
        )
        weights[example_index] = 0
        return weights


@dataclass(frozen=True, eq=False)
class EmbeddingKernel:
    """A radial kernel on the questions' embeddings.

    Attributes:
        decay_rate: Relative to the pool's mean distance, since each model has its own scale.
    """

    vectors: FloatArray
    decay_rate: float

    @classmethod
    def fit(cls, vectors: Sequence[Vector | None]) -> EmbeddingKernel:
        """A missing vector counts as the others' mean."""
        present = [vector for vector in vectors if vector is not None]
        centroid = np.mean(present, axis=0)
        mean_distance = max(1 - float(centroid @ centroid), 1e-3)
        matrix = np.array([centroid if vector is None else vector for vector in vectors])
        return cls(matrix, EMBEDDING_KERNEL_SHARPNESS / mean_distance)

    def compute_radial(self, vector: FloatArray) -> FloatArray:
        # Unlike `dot`, `vecdot` starts no threads to compete with those of a local embedding model.
        distances = 1 - np.vecdot(self.vectors, vector)
        radial: FloatArray = np.exp(-self.decay_rate * distances)
        return radial


def blend_kernels(radial: FloatArray, word_cosines: FloatArray) -> FloatArray:
    return word_cosines + EMBEDDING_KERNEL_FRACTION * (radial - word_cosines)


def compute_neighbour_weights(radial: FloatArray) -> FloatArray:
    """Return `radial ** NEIGHBOUR_WEIGHT_EXPONENT`, normalized to sum to 1."""
    weights: FloatArray = (radial / (radial.max() + 1e-30)) ** NEIGHBOUR_WEIGHT_EXPONENT
    return weights / max(float(weights.sum()), 1)
