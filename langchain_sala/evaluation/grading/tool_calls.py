"""Grade tool calls by their names and arguments."""

import json
import re
from collections import Counter
from collections.abc import Hashable
from typing import Any

from langchain_sala.evaluation.dataset import Query
from langchain_sala.evaluation.grading.extraction import find_answers
from langchain_sala.solutions import ToolCall, read_trace

# How prompts render a call, and so how a model that follows them writes one.
_RENDERED_CALL = re.compile(r"^Call: ([^\s(]+)\((.*)\)\s*$", re.MULTILINE)
_KEYWORD = re.compile(r'(?:,\s*)?([^=,"]+)=\s*')
_JSON = json.JSONDecoder()


def grade_calls(response: str, query: Query) -> bool | None:
    """The response makes the reference's calls, in any order, and no others."""
    if not query.solution:
        return None
    return _count_calls(find_calls(response)) == _count_calls(find_calls(query.solution))


def find_calls(text: str) -> list[ToolCall]:
    for answer in find_answers(text):
        rendered_calls = [
            ToolCall(name, _parse_arguments(rest)) for name, rest in _RENDERED_CALL.findall(answer)
        ]
        if calls := rendered_calls or [
            event for event in read_trace(answer) if isinstance(event, ToolCall)
        ]:
            return calls
    return []


def format_calls(calls: list[dict[str, Any]]) -> str:
    """Return native tool calls as the JSON text that graders receive."""
    records = [{"name": call["name"], "arguments": call["args"]} for call in calls]
    return json.dumps(records, ensure_ascii=False, default=str)


def _parse_arguments(text: str) -> Any:
    """Return `a=1, b="x"` as a dict, and any other text unchanged."""
    arguments, end = {}, 0
    try:
        while keyword := _KEYWORD.match(text, end):
            arguments[keyword[1]], end = _JSON.raw_decode(text, keyword.end())
    except ValueError:
        return text
    return arguments if end == len(text) else text


def _count_calls(calls: list[ToolCall]) -> Counter[Hashable]:
    return Counter((call.name, _freeze_value(call.arguments or {})) for call in calls)


def _freeze_value(value: Any) -> Hashable:
    """Return a hashable form in which key order does not matter, and 1 equals 1.0 but not true."""
    if isinstance(value, dict):
        return frozenset((key, _freeze_value(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return "list", tuple(map(_freeze_value, value))
    return "boolean" if isinstance(value, bool) else "value", value
