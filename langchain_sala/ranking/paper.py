"""The paper's ranking: by DTW similarity to one sequence, with ties in pool order."""

from collections.abc import Callable, Iterator

import numpy as np

from langchain_sala.ranking.dtw import Alignments, compute_similarity
from langchain_sala.ranking.scorer import Choice
from langchain_sala.ranking.table import CandidateTable


def select_by_alignment(
    table: CandidateTable, alignments: Alignments | None, accept: Callable[[int], bool]
) -> Iterator[Choice]:
    """Yield each accepted row, best first. With no `alignments`, all rows tie."""
    sequence_count = len(table.tree.sequences)
    distances = np.full(sequence_count, np.inf) if alignments is None else alignments.distance
    clipped = np.where(distances == np.inf, np.inf, distances.clip(max=1))
    for distance in np.unique(clipped).tolist():
        sequence_ids = (clipped == distance).nonzero()[0].tolist()
        rows = np.sort(np.concatenate(list(map(table.get_rows_with_sequence, sequence_ids))))
        score = compute_similarity(distance)
        for row in map(int, rows[table.is_live.values[rows]]):
            if accept(row):
                yield Choice(row, score)
