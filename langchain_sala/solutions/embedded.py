"""Read the code in a tool's arguments or a record's fields."""

from collections.abc import Iterator
from typing import Any

from langchain_sala.errors import InputError
from langchain_sala.solutions import cypher, general, python, shell, sql
from langchain_sala.solutions.base import (
    Confidence,
    ParsedSolution,
    Solution,
    parse_with_best_reader,
)


def parse_embedded_code(data: Any) -> ParsedSolution:
    """Return the steps and names of each string in `data` that is clearly code."""
    return ParsedSolution.concatenate(map(_parse_string, _iter_strings(data)))


def _parse_string(text: str) -> ParsedSolution:
    try:
        solution = Solution(text)
        parsed = parse_with_best_reader(solution, (sql, cypher, shell, python), Confidence.HIGH)
        if not parsed and general.has_distinctive_syntax(text):
            return general.parse_solution(solution)
    except InputError:
        # The limits apply to solutions. An argument that exceeds them, such as a file, is data.
        return ParsedSolution()
    return parsed


def _iter_strings(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, list | dict):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _iter_strings(item)
