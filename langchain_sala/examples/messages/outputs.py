"""Inspect a model's output, which may be messages or a record that only resembles them."""

from collections.abc import Iterator
from typing import Any

from langchain_sala.examples.messages.fields import (
    CONTENT_KEYS,
    ROLES,
    get_first,
    get_type,
    is_reasoning_block,
)

_PAYLOAD_KEYS = ("content", "text", *CONTENT_KEYS, "data", "kwargs")


def is_conversation(data: Any) -> bool:
    """Return whether JSON `data` is messages. A record may have a `type` or a `role` too."""
    if isinstance(data, dict) and "messages" in data:
        data = data["messages"]
    return all(map(_is_message, data if isinstance(data, list) else [data]))


def _is_message(data: Any) -> bool:
    if not isinstance(data, dict):
        return False
    type_name = get_type(data)
    if type_name == "constructor":  # LangChain's `dumpd` writes any object so.
        return _is_message(data.get("kwargs"))
    has_payload = bool(data.keys() & {*CONTENT_KEYS, "text", "data", "tool_calls"})
    return has_payload and (type_name in ROLES or type_name in ("message", "text"))


def iter_output_strings(data: Any) -> Iterator[str]:
    """Yield the strings in JSON `data`, except for reasoning and messages that are model input."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, list):
        for item in data:
            yield from iter_output_strings(item)
    elif isinstance(data, dict) and not is_reasoning_block(data):
        is_output = ROLES.get(get_type(data)) in (None, "assistant")
        payload = get_first(data, _PAYLOAD_KEYS)
        if is_output:
            yield from iter_output_strings(list(data.values()) if payload is None else payload)
