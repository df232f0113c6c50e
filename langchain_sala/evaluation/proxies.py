"""The measures of a selection that need no answering model: match, cover, shown and recall."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from langchain_sala.errors import InputError
from langchain_sala.evaluation.dataset import Dataset, TextPair
from langchain_sala.evaluation.recall import RecallScorer
from langchain_sala.examples.entry import Example
from langchain_sala.examples.values import get_value, is_blank
from langchain_sala.solutions import ParsedSolution, format_solution, read_solution

PROXIES = {
    "match": "the share of the selected examples that have the same steps as the query's solution",
    "cover": "the share of queries that get at least one example with the same steps",
    "shown": "the share of queries whose names (tables, columns, tools, label) are all in examples",
    "recall": "the share of the solution's fragments (runs of tokens) that the examples contain, "
    "with rare ones weighted up",
}
"""Each measure, and the line that explains it in a report."""

_EMPTY_SEQUENCES = {"null", "NaN", "[]", "{}", '""', '"[]"'}


class _Reference(NamedTuple):
    """What a row is scored by. `sequence` is in a comparable form, or None if the row has none."""

    sequence: str | None
    names: frozenset[str]
    texts: TextPair


class ProxyScorer:
    """Scores selections by `logic_key` and `names_key`, or else by parsing the solutions."""

    def __init__(self, dataset: Dataset, logic_key: str | None, names_key: str | None) -> None:
        self._dataset = dataset
        self._sequence_key, self._names_key = logic_key or dataset.keys.steps_key, names_key
        self._query_references = [self._parse_reference(query.row) for query in dataset.queries]
        rows = (*(query.row for query in dataset.queries), *dataset.pool)
        self._rows_by_texts = {dataset.format_row(row): row for row in rows}
        # A selector may return an example without its solution, or with it reworded.
        self._rows_by_question = {texts[0]: row for texts, row in self._rows_by_texts.items()}
        self._example_references: dict[TextPair, _Reference] = {}
        self._recall_scorers: dict[int, RecallScorer] = {}
        for fold in dataset.folds:
            scorer = RecallScorer(list(map(self._format_texts, fold.pool)))
            self._recall_scorers |= dict.fromkeys(fold.query_indices, scorer)

    @property
    def steps_source(self) -> str:
        if self._sequence_key is None:
            return "steps parsed from the solutions, which favours SALA"
        if self._sequence_key == self._dataset.keys.steps_key:
            return f"the steps in {self._sequence_key!r}, which favours SALA"
        return f"the field {self._sequence_key!r}"

    @property
    def names_source(self) -> str:
        if self._names_key is None:
            return "names parsed from the solutions, which favours SALA"
        return f"the field {self._names_key!r}"

    def count_scored_queries(self, measure: str) -> int:
        """Return the number of queries that have the reference that `measure` needs."""
        query_indices = range(len(self._query_references))
        return sum(measure in self.score_selection(index, []) for index in query_indices)

    def score_selection(self, query_index: int, examples: Sequence[Example]) -> dict[str, float]:
        """Return a score from 0 to 1 for each of `PROXIES` that the query has a reference for."""
        expected = self._query_references[query_index]
        actual = list(map(self._find_reference, examples))
        scores: dict[str, float] = {}
        if expected.sequence is not None:
            match_count = sum(reference.sequence == expected.sequence for reference in actual)
            scores |= {"match": match_count / (len(actual) or 1), "cover": match_count > 0}
        if expected.names:
            scores["shown"] = not expected.names.difference(*(one.names for one in actual))
        if expected.texts[1]:
            scores["recall"] = self.compute_recall(query_index, (one.texts for one in actual))
        return scores

    def compute_recall(self, query_index: int, examples: Iterable[TextPair]) -> float:
        reference = self._query_references[query_index].texts
        return self._recall_scorers[query_index].compute_recall(reference, examples)

    def _find_reference(self, example: Example) -> _Reference:
        """Return the reference of the input row that a selector's `example` came from."""
        texts = self._dataset.format_row(example)
        if texts not in self._example_references:
            row = self._rows_by_texts.get(texts) or self._rows_by_question.get(texts[0], example)
            self._example_references[texts] = self._parse_reference(row)
        return self._example_references[texts]

    def _parse_reference(self, row: Example) -> _Reference:
        parsed = ParsedSolution()
        if not (self._sequence_key and self._names_key):
            with suppress(InputError):  # A solution past a size limit has no steps or names.
                parsed = read_solution(self._dataset.keys.get_solution(row))
        sequence = get_value(row, self._sequence_key) if self._sequence_key else parsed.steps
        names = get_value(row, self._names_key) if self._names_key else parsed.names
        return _Reference(_format_sequence(sequence), _parse_names(names), self._format_texts(row))

    def _format_texts(self, row: Example) -> TextPair:
        keys = self._dataset.keys
        return keys.get_question(row), format_solution(keys.get_solution(row))


def _convert_array(value: Any) -> Any:
    """Return a data frame's array cell as a list, and any other value unchanged."""
    return value.tolist() if hasattr(value, "tolist") else value


def _format_sequence(value: Any) -> str | None:
    normalized = value.strip() if isinstance(value, str) else _convert_array(value)
    text = json.dumps(normalized, sort_keys=True, default=str)
    return None if text in _EMPTY_SEQUENCES else text


def _parse_names(value: Any) -> frozenset[str]:
    """Parse a list, or a spreadsheet cell such as `a, b` or `['a', 'b']`."""
    if is_blank(value := _convert_array(value)):
        return frozenset()
    if not isinstance(value, list | tuple | set | frozenset):
        value = [name.strip(" \"'") for name in str(value).strip("[] ").split(",")]
    return frozenset(map(str, value)) - {""}
