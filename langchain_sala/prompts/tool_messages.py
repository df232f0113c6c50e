"""A solution as the messages that chat APIs use for tool calls and their results.

OpenAI and Anthropic both require that each call has a unique id, a name of restricted characters
and an object of arguments, and that its result follows immediately.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Self

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.utils.function_calling import convert_to_openai_tool

from langchain_sala.errors import InputError
from langchain_sala.examples.values import sanitize_text
from langchain_sala.solutions import (
    TextEvent,
    ToolCall,
    ToolResult,
    format_result,
    format_solution,
    read_trace,
)

_MISSING_RESULT = "(not recorded)"
_SCHEMA_RESULT = "Recorded."
_INVALID_NAME_CHARACTER = re.compile(r"[^a-zA-Z0-9_-]")
_MAX_NAME_CHARS = 64


@dataclass(frozen=True)
class OutputSchema:
    """The tool that `with_structured_output` makes of a schema.

    Attributes:
        parameters: The JSON Schema of its arguments.
    """

    name: str
    parameters: Mapping[str, Any]

    @classmethod
    def from_schema(cls, schema: Any) -> Self:
        """Convert a Pydantic class, a TypedDict or a JSON Schema."""
        try:
            function = convert_to_openai_tool(schema)["function"]
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                "schema must be a Pydantic class, a TypedDict or a JSON Schema with a title, "
                f"not {schema!r}."
            ) from error
        return cls(function["name"], function.get("parameters", {}))

    def create_messages(self, solution: Any, call_numbers: Iterator[int]) -> list[BaseMessage]:
        """Return `solution` as a call of this tool, or a list of records as one call each.

        The result is empty for an empty list that the schema has no field for.
        """
        calls = [ToolCall(self.name, arguments) for arguments in self._list_arguments(solution)]
        results = [ToolResult(_SCHEMA_RESULT)] * len(calls)
        return _create_step_messages([], calls, results, call_numbers) if calls else []

    def _list_arguments(self, solution: Any) -> list[dict[str, Any]]:
        text = format_solution(solution)
        try:
            value = json.loads(text)
        except ValueError:
            value = text
        fields = self.parameters.get("properties", {})
        required_fields = self.parameters.get("required") or list(fields)
        if isinstance(value, dict) and (not fields or not value or value.keys() & fields.keys()):
            return [value]
        if isinstance(value, list) and value and all(self._is_record(item) for item in value):
            return value
        if len(required_fields) == 1:  # A bare label or list is the value of the only field.
            field_type = fields.get(required_fields[0], {}).get("type")
            if value != [] or field_type in ("array", None):
                is_text = field_type == "string" and not isinstance(value, dict | list)
                return [{required_fields[0]: text if is_text else value}]
        if value == []:
            return []
        raise InputError(
            f"The solution {text[:80]!r} has none of the fields of schema={self.name}: "
            f"{', '.join(fields)}."
        )

    def _is_record(self, value: Any) -> bool:
        fields = self.parameters.get("properties", {})
        return isinstance(value, dict) and bool(value.keys() & fields.keys())


def create_tool_messages(solution: Any, call_numbers: Iterator[int]) -> list[BaseMessage]:
    """Return the calls, results and text of `solution`, or nothing if it calls no tool.

    Args:
        call_numbers: Makes call ids unique within a prompt.
    """
    events = read_trace(solution)
    if not any(isinstance(event, ToolCall) for event in events):
        return []
    messages: list[BaseMessage] = []
    texts: list[str] = []
    calls: list[ToolCall] = []
    for are_results, group in groupby(events, key=lambda event: isinstance(event, ToolResult)):
        if are_results:
            if calls:
                results = [event for event in group if isinstance(event, ToolResult)]
                messages += _create_step_messages(texts, calls, results, call_numbers)
                texts, calls = [], []
            continue
        for event in group:
            if isinstance(event, ToolCall):
                calls.append(event)
            elif isinstance(event, TextEvent) and event.text.strip():
                if calls:  # The model continued, and the results were not stored.
                    messages += _create_step_messages(texts, calls, [], call_numbers)
                    texts, calls = [], []
                texts.append(sanitize_text(event.text.strip()))
    if calls:
        return messages + _create_step_messages(texts, calls, [], call_numbers)
    return [*messages, AIMessage("\n".join(texts))] if texts else messages


def _create_step_messages(
    texts: list[str], calls: list[ToolCall], results: list[ToolResult], call_numbers: Iterator[int]
) -> list[BaseMessage]:
    """Return one response of the model, followed by a result for each of its calls."""
    ids = {call.id for call in calls if call.id}
    results_by_id = {result.id: result for result in results} if len(ids) == len(calls) else {}
    unmatched_results = (result for result in results if not (results_by_id and result.id in ids))
    tool_calls, result_messages = [], []
    for call in calls:
        # Nine letters and digits, which is the only form that Mistral's API also accepts.
        call_id = f"call{next(call_numbers):05}"
        name = _INVALID_NAME_CHARACTER.sub("_", call.name)[:_MAX_NAME_CHARS] or "tool"
        tool_calls.append({"name": name, "args": _normalize_arguments(call), "id": call_id})
        result = results_by_id.get(call.id) or next(unmatched_results, None)
        content = (format_result(result.content) if result else "") or _MISSING_RESULT
        result_messages.append(ToolMessage(content, tool_call_id=call_id, name=name))
    return [AIMessage("\n".join(texts), tool_calls=tool_calls), *result_messages]


def _normalize_arguments(call: ToolCall) -> dict[str, Any]:
    """Return the arguments of `call` as a JSON object that has no lone surrogates."""
    arguments = call.arguments
    if not isinstance(arguments, dict):
        arguments = {} if arguments in (None, "", "{}") else {"input": arguments}
    serialized = sanitize_text(json.dumps(arguments, ensure_ascii=False))
    normalized: dict[str, Any] = json.loads(serialized)
    return normalized
