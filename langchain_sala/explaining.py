"""Turn a selection into an `Explanation`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from langchain_sala.examples.entry import Entry
from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.operations.operation import Steps
from langchain_sala.pool.options import Options
from langchain_sala.prediction.fitted.vocabulary import get_stem
from langchain_sala.prediction.prediction import Prediction
from langchain_sala.ranking.alignment import EntryAlignments
from langchain_sala.ranking.dtw import compute_similarity
from langchain_sala.ranking.explanation import Explanation, Match
from langchain_sala.request import SelectionRequest
from langchain_sala.selection import DRAFT_CONFIDENCE, Selection
from langchain_sala.solutions.fragments import VALUE_MASK, FragmentKind
from langchain_sala.utils.arrays import IntArray

MIN_SEQUENCE_COUNT = 8
MIN_PROBABILITY = 0.1
"""An explanation omits the names and fragments that are less likely than this."""
MAX_REASON_COUNT = 4

_QUOTED_KINDS = (FragmentKind.TOKEN, FragmentKind.TOKEN_NGRAM, FragmentKind.NAME)


def explain_selection(request: SelectionRequest, selection: Selection) -> Explanation:
    parsed, steps = selection.parsed, selection.steps
    names = dict.fromkeys(parsed.draft.names if parsed.draft else (), DRAFT_CONFIDENCE)
    names.update(selection.list_names())
    likely_names = sorted(
        (pair for pair in names.items() if pair[1] >= MIN_PROBABILITY), key=lambda pair: -pair[1]
    )
    matches = describe_matches(
        request.index.catalogue,
        selection.entries,
        steps,
        [name for name, _ in likely_names],
        request.options,
    )
    for position, fragments, words in _find_reasons(selection, request.tokenized_question.tokens):
        matches[position] = replace(
            matches[position], solution_fragments=fragments, question_words=words
        )
    sequences = [] if parsed.steps and not parsed.draft else selection.list_sequences()
    sequence_count = max(request.options.k, MIN_SEQUENCE_COUNT)
    return Explanation(
        question=request.question,
        steps=list(steps),
        parser=parsed.parser,
        matches=matches,
        likely=[(list(sequence), p) for sequence, p in sequences[:sequence_count]],
        fallback=parsed.fallback,
        names=likely_names,
        catalogue=request.view.get_declared_catalogue(request.index),
        # A deep copy of the explanation would copy a bound method's object, but not a closure.
        compute_relevance=lambda: request.compute_relevance(),
    )


def describe_matches(
    catalogue: Catalogue, entries: Sequence[Entry], steps: Steps, names: list[str], options: Options
) -> list[Match]:
    """Return how each entry aligns with `steps`, and which of `names` it shows."""
    alignments = EntryAlignments(catalogue, steps, entries)
    return [
        Match(
            id=entry.id,
            example=options.copy_for_caller(entry.example),
            question=entry.question,
            steps=list(entry.steps),
            score=compute_similarity(distance),
            distance=distance,
            path=path,
            names=[name for name in names if name in entry.names],
        )
        for entry, distance, path in zip(
            entries, alignments.distances, alignments.find_paths(), strict=True
        )
    ]


def _find_reasons(
    selection: Selection, question_tokens: list[str]
) -> Iterator[tuple[int, list[str], list[str]]]:
    """Yield each entry's position, with the fragments and question words that it covered first."""
    prediction, features, choices = selection.prediction, selection.features, selection.choices
    if prediction is None or features is None:
        return
    fragment_count, vocabulary = len(prediction.fragment_ids), prediction.vocabulary
    terms = [vocabulary.get_question_term(id_) for id_ in prediction.term_ids]
    word_by_stem = {get_stem(token): token for token in question_tokens if token[0].isalpha()}
    is_likely = prediction.probabilities >= MIN_PROBABILITY
    uncovered = features.masses.copy()
    uncovered[:fragment_count] *= is_likely
    for position in reversed(range(len(choices))):  # the order of selection
        gains = uncovered * features.incidence[:, choices[position].candidate]
        uncovered -= gains
        rows = (-gains).argsort(kind="stable")[: np.count_nonzero(gains)]
        new_terms = (terms[row - fragment_count] for row in rows[rows >= fragment_count].tolist())
        words = filter(None, map(word_by_stem.get, new_terms))
        fragments = _format_fragments(prediction, rows[rows < fragment_count])
        yield (
            position,
            list(islice(fragments, MAX_REASON_COUNT)),
            list(islice(words, MAX_REASON_COUNT)),
        )


def _format_fragments(prediction: Prediction, indices: IntArray) -> Iterator[str]:
    """Yield the text of each fragment of tokens that has a token which no earlier one had."""
    seen = {VALUE_MASK}
    for id_ in prediction.fragment_ids.take(indices).tolist():
        kind, *tokens = prediction.vocabulary.fragments[id_]
        folded = {token.casefold() for token in tokens}
        if kind in _QUOTED_KINDS and not folded <= seen:
            seen |= folded
            yield " ".join(tokens) if kind == FragmentKind.TOKEN_NGRAM else tokens[0]
