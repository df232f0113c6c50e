"""Grade SQL by the rows that it returns on the user's database."""

import hashlib
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from langchain_sala.evaluation.dataset import Query
from langchain_sala.evaluation.grading.databases import QueryError, ReadOnlyDatabase, Rows
from langchain_sala.evaluation.grading.extraction import find_answers
from langchain_sala.evaluation.grading.tool_calls import find_calls

_QUERY_START = re.compile(r"(?:[\s(]|--[^\n]*\n|/\*.*?\*/)*+(?:select|with|values)\b", re.I | re.S)
_TOKEN = re.compile(r"'[^']*'|\"[^\"]*\"|--[^\n]*|[()]|\border\s+by\b", re.IGNORECASE)


class _Digest(NamedTuple):
    """Hashes of a query's rows, which take less memory than the rows would."""

    in_order: bytes
    in_any_order: bytes
    is_empty: bool


class ExecutionGrader:
    """The response's query returns the rows that the reference's returns.

    Row order counts only if the reference has an outer ORDER BY. Column names and order do not.
    """

    def __init__(self, database: ReadOnlyDatabase) -> None:
        self._database = database
        self._digests: dict[str, _Digest | str] = {}

    def __call__(self, response: str, query: Query) -> bool | None:
        references, candidates = find_queries(query.solution), find_queries(response)
        if not (references and candidates):
            return None
        if candidates[0] == references[0]:
            return True
        expected, actual = self._run_first_valid(references), self._run_first_valid(candidates)
        if isinstance(expected, str):
            return None
        if isinstance(actual, str):
            return False
        if _is_ordered(references[0]):
            return actual.in_order == expected.in_order
        return actual.in_any_order == expected.in_any_order

    def find_error(self, solution: str) -> str | None:
        """Return why the SQL in `solution` fails, or None if it runs."""
        result = self._run_first_valid(find_queries(solution))
        return result if isinstance(result, str) else None

    def returns_no_rows(self, query: Query) -> bool:
        result = self._run_first_valid(find_queries(query.solution))
        return not isinstance(result, str) and result.is_empty

    def _run_first_valid(self, candidates: list[str]) -> _Digest | str:
        """Return the digest of the first candidate that runs, or else the first one's error."""
        for sql in candidates:
            if sql not in self._digests:
                try:
                    self._digests[sql] = _compute_digest(self._database.fetch_rows(sql))
                except QueryError as error:
                    self._digests[sql] = str(error)
            if not isinstance(self._digests[sql], str):
                return self._digests[sql]
        return self._digests[candidates[0]] if candidates else "it contains no SELECT statement"


def find_queries(text: str) -> list[str]:
    """Return the candidate queries in `text`. An agent's is in its last tool call with one."""
    arguments = [
        value
        for call in reversed(find_calls(text))
        for value in (call.arguments.values() if isinstance(call.arguments, dict) else ())
        if isinstance(value, str) and _QUERY_START.match(value)
    ]
    return arguments[:1] or list(filter(_QUERY_START.match, find_answers(text)))


def _is_ordered(sql: str) -> bool:
    """Return whether ORDER BY is outside all brackets, so not a subquery's or a window's."""
    depth = 0
    for token in _TOKEN.findall(sql):
        depth += (token == "(") - (token == ")")
        if depth == 0 and token.lower().startswith("order"):
            return True
    return False


def _compute_digest(rows: Rows) -> _Digest:
    columns = [list(map(_format_value, column)) for column in zip(*rows, strict=True)]
    # Columns that contain the same values, as in pairs of neighbours, keep the order that they had.
    any_order = sorted(zip(*sorted(columns, key=sorted), strict=True))
    return _Digest(_hash_values(sorted(columns)), _hash_values(any_order), not rows)


def _format_value(value: Any) -> str:
    """Return the same text for 2 and 2.0, and for sums that differ only by rounding."""
    if isinstance(value, float | Decimal):
        with suppress(OverflowError, ValueError):  # infinity and NaN
            rounded = value if value == int(value) else float(f"{value:.10g}")
            return repr(int(rounded) if rounded == int(rounded) else rounded)
    return repr(value)


def _hash_values(values: object) -> bytes:
    return hashlib.sha256(repr(values).encode()).digest()
