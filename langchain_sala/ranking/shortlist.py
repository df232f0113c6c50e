"""The few rows of a large pool that the scorer could select."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from langchain_sala.operations.operation import Steps
from langchain_sala.ranking.dtw import Alignments
from langchain_sala.ranking.neighbours import NEIGHBOUR_COUNT, Neighbours
from langchain_sala.ranking.similarity import REMOVED
from langchain_sala.ranking.table import CandidateTable
from langchain_sala.utils.arrays import FloatArray, IntArray, find_distinct, find_top_indices

MAX_EXHAUSTIVE_ROWS = 1024
"""Every row of a table up to this size is scored."""
MAX_NAME_COUNT = 6
MAX_RARE_NAME_ROWS = 300
"""A more frequent name is on the shortlist without being looked for."""

type RowGroup = tuple[IntArray, int]
"""Some rows, and how many of the most similar among them go on the shortlist."""


def find_shortlist(
    table: CandidateTable,
    similarities: FloatArray,
    neighbours: list[Neighbours],
    sequences: Sequence[tuple[Steps, float]],
    names: Sequence[str],
    alignments: Alignments | None,
    k: int,
) -> IntArray:
    """Return the most similar rows: overall, for each likely sequence and for each likely name.

    Args:
        sequences: With their probabilities, the likeliest first.
        names: The likeliest first.
        alignments: Those of the explicit steps with the table's sequences, if there are any.
    """
    parts = [nearest.rows for nearest in neighbours]
    if 2 * k > NEIGHBOUR_COUNT:
        parts.append(table.find_nearest_rows(similarities, 2 * k))
    rare_names = (
        rows for rows in map(table.get_rows_with_name, names) if len(rows) < MAX_RARE_NAME_ROWS
    )
    groups = [
        *_group_by_likely_sequence(table, sequences, k),
        *((rows, 2) for rows in islice(rare_names, MAX_NAME_COUNT)),
        *(_group_by_closest_sequence(table, alignments, k) if alignments else ()),
    ]
    grouped_rows = np.concatenate([parts[0][:0], *(rows for rows, _ in groups)])
    scores = similarities.take(grouped_rows) + table.tie_breaks.values.take(grouped_rows)
    end = 0
    for rows, count in groups:
        start, end = end, end + len(rows)
        if len(rows) > count:
            rows = rows.take(scores[start:end].argpartition(-count)[-count:])
        parts.append(rows)
    rows = find_distinct(np.concatenate(parts))
    return table.sort_by_id(rows.compress(similarities.take(rows) > REMOVED))


def _group_by_likely_sequence(
    table: CandidateTable, sequences: Sequence[tuple[Steps, float]], k: int
) -> Iterator[RowGroup]:
    for steps, probability in sequences:
        if probability and steps in table.tree.ids:
            count = max(2, round(k * probability / sequences[0][1]))
            yield table.get_rows_with_sequence(table.tree.ids[steps]), count


def _group_by_closest_sequence(
    table: CandidateTable, alignments: Alignments, k: int
) -> Iterator[RowGroup]:
    distances = np.where(table.count_rows_by_sequence() > 0, alignments.sort_key, np.inf)
    sequence_ids = find_top_indices(-distances, k)
    if len(sequence_ids) > 4 * k:  # they tie, as labels do, so none is a near miss
        sequence_ids = (distances == 0).nonzero()[0]
    for sequence_id in sequence_ids.tolist():
        yield table.get_rows_with_sequence(sequence_id), k
