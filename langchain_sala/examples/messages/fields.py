"""The field names, roles and block types that each provider's messages use."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, Literal

type Role = Literal["system", "user", "assistant", "tool", "notification"]
type Fields = Mapping[str, Any]

ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "AIMessageChunk": "assistant",
    "model": "assistant",
    "gpt": "assistant",
    "chatbot": "assistant",
    "function_call": "assistant",
    "tool": "tool",
    "function": "tool",
    "tool_result": "tool",
    "function_call_output": "tool",
    "observation": "tool",
}
"""The role for each provider's `role`, `type` or `from` value."""

CONTENT_KEYS = ("content", "blocks", "parts", "value")
# Gemini and Bedrock blocks have no `type`. The key that wraps the payload identifies them.
RESULT_BLOCK_KEYS = ("function_response", "functionResponse", "toolResult")

_TYPE_KEYS = ("role", "type", "block_type", "from")
_TEXT_TYPES = {"text", "input_text", "output_text"}
_REASONING_TYPES = {"thinking", "redacted_thinking", "reasoning"}
# The attributes to read from an object that declares no fields.
_MESSAGE_ATTRIBUTES = (
    *("type", "role", "content", "text", "name", "tool_calls", "additional_kwargs", "parts"),
    *("function", "function_call", "arguments", "args", "input", "output", "tool", "tool_input"),
)
# These fields contain objects of any size, which are never sent to a model.
_ARTIFACT_FIELDS = {"artifact", "raw", "raw_output"}


def get_object_fields(value: Any) -> dict[str, Any]:
    """Return the fields of a Pydantic model, dataclass or message-like object that are not None."""
    if dataclasses.is_dataclass(value):
        names: Iterable[str] = [field.name for field in dataclasses.fields(value)]
    else:
        names = getattr(type(value), "model_fields", _MESSAGE_ATTRIBUTES)
    fields = {name: getattr(value, name, None) for name in names if name not in _ARTIFACT_FIELDS}
    return {name: item for name, item in fields.items() if item is not None and not callable(item)}


def get_fields(value: Any) -> Fields:
    """Return the fields of a mapping or an object. A scalar or a sequence has none."""
    if isinstance(value, Mapping):
        return value
    if value is None or isinstance(value, str | int | float | list | tuple):
        return {}
    return get_object_fields(value)


def get_first(fields: Fields, keys: Iterable[str]) -> Any:
    """Return the value of the first of `keys` that is not None."""
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def get_type(fields: Fields) -> str:
    """Return a message's role or a block's type, as the provider spells it."""
    name = get_first(fields, _TYPE_KEYS)
    return name if isinstance(name, str) else ""


def unwrap_serialized(fields: Fields) -> Fields | None:
    """Return the message in the output of LangChain's `dumpd` or `message_to_dict`, or None."""
    inner = fields.get("data", fields.get("kwargs"))
    if isinstance(inner, Mapping) and "content" in inner and get_type(fields):
        return {"type": get_type(fields), **inner}
    return None


def is_text_block(block: Fields) -> bool:
    has_text = isinstance(block.get("text"), str) and not block.get("thought")
    return has_text and (get_type(block) or "text") in _TEXT_TYPES


def is_result_block(block: Fields) -> bool:
    return get_type(block) == "tool_result" or any(map(block.get, RESULT_BLOCK_KEYS))


def is_reasoning_block(block: Fields) -> bool:
    """Return whether `block` is a model's hidden reasoning, which is no part of its response."""
    is_marked = block.get("thought") is True or "reasoningContent" in block  # Gemini, Bedrock
    return is_marked or get_type(block) in _REASONING_TYPES
