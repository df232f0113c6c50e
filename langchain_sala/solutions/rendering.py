"""Format a solution as text for a prompt."""

import json
from itertools import groupby
from typing import Any

from langchain_sala.examples.messages import (
    Event,
    TextEvent,
    ToolCall,
    ToolResult,
    is_conversation,
    iter_events,
)
from langchain_sala.examples.values import sanitize_text
from langchain_sala.solutions.data import normalize_solution

_MAX_RESULT_CHARS = 200


def format_solution(solution: Any) -> str:
    """Return a string unchanged, a trace as one line per event, and other data as JSON."""
    text = solution if isinstance(solution, str) else _format_data(normalize_solution(solution))
    return sanitize_text(text)


def format_result(content: Any) -> str:
    """Format a tool's result as one line, truncated to 200 characters."""
    text = " ".join((content if isinstance(content, str) else _format_json(content)).split())
    ellipsis = "…" if len(text) > _MAX_RESULT_CHARS else ""
    return sanitize_text(text[:_MAX_RESULT_CHARS] + ellipsis)


def _format_data(data: Any) -> str:
    if data is None or isinstance(data, str):
        return data or ""
    events = [
        event
        for event in iter_events(data)
        if not isinstance(event, TextEvent) or event.text.strip()
    ]
    if any(isinstance(event, ToolCall) for event in events):
        *earlier, last = _sort_results(events)
        prefix = "Answer: " if isinstance(last, TextEvent) else ""
        return "\n".join([*map(_format_event, earlier), prefix + _format_event(last)])
    if events and is_conversation(data):
        return "\n".join(map(_format_event, events))
    return _format_json(data)


def _sort_results(events: list[Event]) -> list[Event]:
    """Put the results of parallel calls in the order of the calls, since lines show no ids."""
    call_indices = {
        event.id: index
        for index, event in enumerate(events)
        if isinstance(event, ToolCall) and event.id
    }

    def get_call_index(event: Event) -> int:
        return call_indices.get(event.id, 0) if isinstance(event, ToolResult) else 0

    runs = groupby(events, key=lambda event: isinstance(event, ToolResult))
    return [event for _, run in runs for event in sorted(run, key=get_call_index)]


def _format_event(event: Event) -> str:
    match event:
        case ToolCall(name, dict(arguments)):
            keywords = (f"{key}={_format_json(value)}" for key, value in arguments.items())
            return f"Call: {name}({', '.join(keywords)})"
        case ToolCall(name, arguments):
            return f"Call: {name}({'' if arguments in (None, '') else _format_json(arguments)})"
        case ToolResult(content):
            return f"Result: {format_result(content)}"
        case TextEvent(text):
            return text.strip()


def _format_json(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False, default=str)
