"""A query's nearest rows, for a large pool's prediction and its shortlist."""

from typing import NamedTuple

from langchain_sala.ranking.similarity import Similarities
from langchain_sala.ranking.table import CandidateTable
from langchain_sala.utils.arrays import FloatArray, IntArray

NEIGHBOUR_COUNT = 16


class Neighbours(NamedTuple):
    """Live rows and their similarities, from the most similar to the least."""

    rows: IntArray
    similarities: FloatArray


def find_neighbours(table: CandidateTable, similarities: Similarities) -> list[Neighbours]:
    """Return the neighbours by words, and then by embedding if the query has one."""
    neighbours = []
    for values in similarities[: 1 + similarities.uses_embeddings]:
        rows = table.find_nearest_rows(values, NEIGHBOUR_COUNT)
        neighbours.append(Neighbours(rows, values.take(rows)))
    return neighbours
