"""The input and output types of a reader, and the choice among readers."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from textwrap import dedent
from typing import Any, Protocol

from langchain_sala.operations.operation import Steps, normalize_name
from langchain_sala.solutions.data import (
    extract_code_blocks,
    extract_solution_text,
    normalize_solution,
)

_SYMBOL_NAMES = {
    "+": "plus",
    "-": "minus",
    "#": "sharp",
    ".": "dot",
    "*": "star",
    "&": "and",
    "<": "under",
    ">": "over",
    "%": "percent",
    "$": "dollar",
    "@": "at",
}
# A hyphen or a dot between words is a separator. In `A-`, `-1` or `.NET` it is significant.
_SIGNIFICANT_SYMBOL = re.compile(r"[+#*&<>%$@]|(?<!\w)[-.](?=\w)|(?<=\w)-$")


@dataclass(frozen=True)
class ParsedSolution:
    """The steps and names of a solution. It is falsy if it has neither.

    Attributes:
        steps: Its steps in order, each `operation` or `operation:variant`.
        names: The distinct tables, columns, tools, flags or labels that it uses.
        is_label: It is a short answer, such as `refund`, which is its own step and name.
            That is informative only if other examples have the same answer.
    """

    steps: Steps = ()
    names: tuple[str, ...] = ()
    is_label: bool = False

    @classmethod
    def create(cls, steps: Iterable[str] = (), names: Iterable[str] = ()) -> ParsedSolution:
        """Return a `ParsedSolution` without empty or repeated `names`."""
        return cls(tuple(steps), tuple(filter(None, dict.fromkeys(names))))

    @classmethod
    def concatenate(cls, parsed_parts: Iterable[ParsedSolution]) -> ParsedSolution:
        """Combine the results for the parts of one solution, in order."""
        parts = list(parsed_parts)
        if len(parts) == 1:
            return parts[0]
        return cls.create(
            (step for part in parts for step in part.steps),
            (name for part in parts for name in part.names),
        )

    def __bool__(self) -> bool:
        return bool(self.steps or self.names)


class Confidence(IntEnum):
    """A reader's estimate, before parsing, that a solution is in its notation."""

    NONE = 0
    FALLBACK = 1
    """Any short text could be a label."""
    LOW = 2
    """Other notations have the same syntax, so the general reader is tried first."""
    MEDIUM = 3
    """The notation is present, but perhaps within prose or other code."""
    HIGH = 4
    CERTAIN = 5
    """Any other notation in the solution is only quoted, like the SQL in a tool call."""


class Solution:
    """A solution of any type, in the forms that readers need.

    Attributes:
        data: The solution as lists, dicts and scalars. JSON in a string is decoded.
    """

    def __init__(self, solution: Any) -> None:
        self.data = normalize_solution(solution)

    @cached_property
    def text(self) -> str:
        """Its strings, one per line. For a conversation, only the assistant's messages."""
        return extract_solution_text(self.data)

    @cached_property
    def blocks(self) -> list[str]:
        """The code in its fences, or else all its text, without indentation."""
        blocks = extract_code_blocks(self.text) or [self.text]
        return [(dedent(block) if "\n" in block else block).strip() for block in blocks]


class Notation(Protocol):
    """A module that reads solutions in one notation."""

    def estimate_confidence(self, solution: Solution) -> Confidence:
        """Estimate whether `solution` is in this notation. It runs on most solutions."""

    def parse_solution(self, solution: Solution) -> ParsedSolution:
        """Return the steps and names of `solution`, or an empty result if it does not parse."""


def rank_notations(
    solution: Solution,
    notations: Iterable[Notation],
    min_confidence: Confidence = Confidence.FALLBACK,
) -> Iterator[Notation]:
    """Yield `notations` by descending confidence, and in their given order where it is equal."""
    candidates = []
    for notation in notations:
        confidence = notation.estimate_confidence(solution)
        if confidence is Confidence.CERTAIN:
            yield notation  # The remaining estimates are usually not needed.
        elif confidence >= min_confidence:
            candidates.append((confidence, notation))
    candidates.sort(key=lambda candidate: candidate[0], reverse=True)
    yield from (notation for _, notation in candidates)


def parse_with_best_reader(
    solution: Solution,
    notations: Iterable[Notation],
    min_confidence: Confidence = Confidence.FALLBACK,
) -> ParsedSolution:
    """Return the first non-empty result of `notations`, in the order of `rank_notations`."""
    for notation in rank_notations(solution, notations, min_confidence):
        if parsed := notation.parse_solution(solution):
            return parsed
    return ParsedSolution()


def convert_to_step(name: str) -> str:
    """Convert `name` to a step. Names that differ by a symbol (C, C++, C#) stay distinct."""
    spelled = _SIGNIFICANT_SYMBOL.sub(lambda symbol: f" {_SYMBOL_NAMES[symbol[0]]} ", name)
    return normalize_name(spelled)
