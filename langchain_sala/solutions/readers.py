"""The readers by name, and the choice of a reader for a solution or a pool."""

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from langchain_sala.errors import InputError
from langchain_sala.limits import MAX_NAME_CHARS, MAX_STEPS, check_limit
from langchain_sala.solutions import (
    arithmetic,
    cypher,
    general,
    labels,
    programs,
    records,
    shell,
    sql,
    tools,
)
from langchain_sala.solutions.base import (
    Notation,
    ParsedSolution,
    Solution,
    parse_with_best_reader,
    rank_notations,
)

READER_VERSION = 7
"""Increment this when any solution's steps or names change, so that stored pools are reparsed."""

Reader = Callable[[Any], Sequence[str]]
"""A function from a solution of any type to its steps, which are empty if it is unreadable."""

MIXED = "mixed"
_SAMPLE_SIZE = 200
_MIN_AGREEMENT = 0.98

# Of two readers with equal confidence, the earlier is tried first.
_NOTATIONS: dict[str, Notation] = {
    "tools": tools,
    "record": records,
    "arithmetic": arithmetic,
    "program": programs,
    "sql": sql,
    "cypher": cypher,
    "shell": shell,
    "general": general,
    "label": labels,
}
_ALIASES = {"identifiers": "general"}


def read_solution(solution: Any, reader: str | None = None) -> ParsedSolution:
    """Return the steps and names of `solution`. The result depends only on the arguments.

    Args:
        solution: Text, data, or messages.
        reader: A name in `READERS`. By default, the most confident reader that can parse it.

    Raises:
        InputError: `reader` is unknown, or `solution` exceeds a limit.
    """
    if reader is None or reader == MIXED:
        parsed = parse_with_best_reader(Solution(solution), _NOTATIONS.values())
    elif notation := _NOTATIONS.get(_ALIASES.get(reader, reader)):
        parsed = notation.parse_solution(Solution(solution))
    else:
        raise InputError(f"reader={reader!r} is unknown; expected one of {', '.join(READERS)}.")
    check_limit(len(parsed.steps), MAX_STEPS, "steps in a solution")
    max_step_length = max(map(len, parsed.steps), default=0)
    check_limit(max_step_length, MAX_NAME_CHARS, "characters in a step's name")
    return parsed


def detect_notation(solution: Any) -> str | None:
    """Return the name of the reader that `read_solution` uses for `solution`, or None.

    Raises:
        InputError: `solution` exceeds a limit.
    """
    normalized = Solution(solution)
    names = {notation: name for name, notation in _NOTATIONS.items()}
    ranked = rank_notations(normalized, names)
    return next(
        (names[notation] for notation in ranked if notation.parse_solution(normalized)), None
    )


def _create_reader(name: str) -> Reader:
    def read_steps(solution: Any) -> Sequence[str]:
        parsed = read_solution(solution, name)
        # One solution cannot show that its short answer recurs, so labels need reader="label".
        return () if parsed.is_label and name == MIXED else parsed.steps

    return read_steps


READERS: Mapping[str, Reader] = MappingProxyType(
    {name: _create_reader(name) for name in (*_NOTATIONS, *_ALIASES, MIXED)}
)
"""Each reader by name, as a function from a solution to its steps."""


def choose_reader(solutions: Sequence[Any]) -> str:
    """Return the one reader that parses an evenly spaced sample of `solutions`, or "mixed"."""
    size = min(len(solutions), _SAMPLE_SIZE)
    sample = (solutions[index * len(solutions) // size] for index in range(size))
    results = [(solution, _try_reader(MIXED, solution)) for solution in sample]
    # A stray short answer, such as "Paris", says nothing about the pool's notation.
    expected = [
        (solution, parsed.steps)
        for solution, parsed in results
        if parsed.steps and not parsed.is_label
    ]
    if not expected:
        return MIXED
    return next(
        name
        for name in READERS
        if sum(_try_reader(name, solution).steps == steps for solution, steps in expected)
        >= _MIN_AGREEMENT * len(expected)
    )


def _try_reader(name: str, solution: Any) -> ParsedSolution:
    try:
        return read_solution(solution, name)
    except InputError:
        # Building the pool raises it again, with the example's index.
        return ParsedSolution()
