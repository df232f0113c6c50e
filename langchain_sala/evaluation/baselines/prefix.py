"""Prefix matching over steps: PSL (Ma et al. 2025), and SALA without DTW."""

import heapq
from collections.abc import Mapping
from itertools import takewhile
from typing import Any

from langchain_core.example_selectors import BaseExampleSelector

from langchain_sala.examples.entry import Example
from langchain_sala.examples.values import copy_example
from langchain_sala.operations.operation import Steps, get_operation_name
from langchain_sala.selector import SALAExampleSelector


class PrefixSelector(BaseExampleSelector):
    """Examples whose operations are a prefix of the query's: the longest, ordered shortest first.

    A short list is filled with the examples that share the longest prefix with the query.

    Args:
        source: Provides the pool's steps, and parses queries. With `induce=False` this is PSL.
    """

    def __init__(self, source: SALAExampleSelector, *, k: int = 8) -> None:
        self.source = source
        self.k = k

    def add_example(self, example: Example) -> str:
        return self.source.add_example(example)

    def select_examples(self, input_variables: Mapping[str, Any]) -> list[Example]:
        return self.select_by_steps(self.source.steps_of(input_variables))

    def select_by_steps(self, query_steps: Steps) -> list[Example]:
        entries = [entry for entry in self.source.entries() if entry.steps]
        query = _get_operation_names(query_steps)
        scores = {
            steps: _score_prefix(_get_operation_names(steps), query)
            for steps in {e.steps for e in entries}
        }
        selected = heapq.nlargest(self.k, entries, key=lambda entry: scores[entry.steps])
        return [
            copy_example(entry.example) for entry in sorted(selected, key=lambda e: len(e.steps))
        ]


def _get_operation_names(steps: Steps) -> Steps:
    return tuple(map(get_operation_name, steps))


def _score_prefix(steps: Steps, query: Steps) -> tuple[bool, int]:
    """Return whether `steps` is a prefix of `query`, and the length of their common prefix."""
    pairs = zip(steps, query, strict=False)
    common_length = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    return common_length == len(steps), common_length
