"""Rank examples that may be outside the pool, such as another retriever's results."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from langchain_sala.examples.entry import Entry
from langchain_sala.prediction.predictor import Predictor
from langchain_sala.ranking.paper import select_by_alignment
from langchain_sala.ranking.scorer import (
    CandidateFeatures,
    Choice,
    compute_fits,
    select_by_coverage,
)
from langchain_sala.ranking.table import CandidateTable
from langchain_sala.ranking.weights import DEFAULT_WEIGHTS, get_weights
from langchain_sala.request import SelectionRequest
from langchain_sala.selection import Selection, score_explicit_steps


def rerank_examples(
    request: SelectionRequest, selection: Selection, examples: Sequence[Mapping[str, Any]]
) -> list[tuple[int, float]]:
    """Return each example's position and its score from 0 to 1, the best first.

    The given order breaks ties. Repeats, and examples with no steps, come last with a score of 0.
    """
    entries = request.view.parse_examples(request.index, examples)
    position_by_id: dict[str, int] = {}
    for position, entry in enumerate(entries):
        if _has_steps(entry, request):
            position_by_id.setdefault(entry.id, position)
    positions = list(position_by_id.values())
    table = CandidateTable([entries[position] for position in positions])
    choices = list(_rank_rows(table, request, selection)) if positions else []
    # An early choice favours fit over coverage, so a later one could score more.
    descending = list(accumulate((max(choice.score, 0) for choice in choices), min))
    best_score = max([1.0, *descending[:1]])
    scores = {
        positions[choice.candidate]: round(score / best_score, 4)
        for choice, score in zip(choices, descending, strict=True)
    }
    return [*scores.items(), *((p, 0.0) for p in range(len(entries)) if p not in scores)]


def _has_steps(entry: Entry, request: SelectionRequest) -> bool:
    if request.settings.source == "solutions" and len(entry.steps) == 1:
        solution = request.settings.keys.get_solution(entry.example)
        return not request.is_unknown_label(request.read_solution(solution))
    return bool(entry.steps)


def _rank_rows(
    table: CandidateTable, request: SelectionRequest, selection: Selection
) -> Iterable[Choice]:
    """Rank all of `table` by the prediction that `selection` was made with."""
    index, steps, rows = request.index, selection.steps, np.arange(len(table))
    if index.settings.preset.ranks_by_alignment:
        alignments = table.aligner.align(steps, index.catalogue) if steps else None
        return select_by_alignment(table, alignments, lambda _: True)
    features, weights = CandidateFeatures.create_empty(len(rows)), DEFAULT_WEIGHTS
    if prediction := selection.prediction:
        assert selection.model
        predictor = Predictor(selection.model, table, index.settings)
        features = predictor.describe_candidates(prediction, rows)
        is_follow_up = request.tokenized_question.is_follow_up
        weights = get_weights(
            selection.model.pool_profile, has_draft=False, is_follow_up=is_follow_up
        )
    base_scores = compute_fits(features, weights)
    if selection.parsed.steps:
        base_scores += score_explicit_steps(index, table, rows, selection.parsed)
    return select_by_coverage(features, base_scores, lambda _: True, weights)
