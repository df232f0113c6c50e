"""One chat message in any format, as a role and content blocks."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_sala.examples.messages.events import ToolCall, iter_events
from langchain_sala.examples.messages.fields import (
    CONTENT_KEYS,
    RESULT_BLOCK_KEYS,
    ROLES,
    Fields,
    Role,
    get_fields,
    get_first,
    get_type,
    is_reasoning_block,
    is_result_block,
    is_text_block,
    unwrap_serialized,
)
from langchain_sala.examples.values import parse_structured, sanitize_text

# Chat logs use these too. They are not in `ROLES`, since `{"type": "agent"}` may be a record.
_CHAT_ROLES: dict[str, Role] = {
    **{name.lower(): role for name, role in ROLES.items()},
    "customer": "user",
    "agent": "assistant",
    "bot": "assistant",
    "chatgpt": "assistant",
    "tool_call": "assistant",
    "ipython": "tool",
    "tool_response": "tool",
    "function_response": "tool",
}
_ROLE_KEYS = ("role", "from", "speaker", "type")
_CONTENT_KEYS = (*CONTENT_KEYS, "text", "message")


@dataclass(frozen=True)
class Message:
    """A chat message.

    Attributes:
        role: Its author. A "notification" has the user's role, but a framework wrote it.
        blocks: Its content, as strings and as the provider's own blocks.
        source: The message as it was passed, or an equivalent `{"role", "content"}` dict for a
            pair, a ShareGPT message or a serialized message.
    """

    role: Role
    blocks: Sequence[Any]
    source: Any

    @property
    def text(self) -> str:
        """The text blocks, one per line."""
        return "\n".join(text for text in map(_get_text, self.blocks) if text is not None)

    @property
    def attachments(self) -> list[Any]:
        """The blocks, such as images, that are not text, reasoning or tool results."""
        return list(filter(_is_attachment, self.blocks))

    @property
    def result_blocks(self) -> list[Any]:
        """The tool results that Anthropic, Bedrock and Gemini send as blocks of a user message."""
        return [block for block in self.blocks if is_result_block(get_fields(block))]

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [event for event in iter_events(self.source) if isinstance(event, ToolCall)]

    @property
    def is_text_response(self) -> bool:
        """Whether it is the assistant's, and contains only text."""
        has_only_text = all(_get_text(block) is not None for block in self.blocks)
        return self.role == "assistant" and has_only_text and not self.tool_calls

    def format_content(self) -> str:
        """Return `text`, or if it is blank, a placeholder such as "[image]" for each attachment."""
        if (text := self.text).strip():
            return text
        types = (get_type(get_fields(block)) or "attachment" for block in self.attachments)
        return "\n".join(f"[{type_name}]" for type_name in types) or text


def parse_message(value: Any) -> Message | None:
    """Return `value` as a `Message`, or None if it has no known role."""
    source = _standardize(value)
    fields = get_fields(source)
    role = _CHAT_ROLES.get(_get_role_name(fields))
    if role == "user" and _is_notification(fields.get("additional_kwargs")):
        role = "notification"
    return Message(role, _list_blocks(get_first(fields, _CONTENT_KEYS)), source) if role else None


def is_user_message(value: Any) -> bool:
    """Return whether the user wrote `value`, which excludes notifications and summaries."""
    if (type_name := getattr(value, "type", None)) in ("human", "ai", "tool", "system"):
        # LangChain's messages need no parsing. Agents check a whole history at every step.
        return type_name == "human" and not _is_notification(
            getattr(value, "additional_kwargs", {})
        )
    message = parse_message(value)
    return message is not None and message.role == "user"


def extract_message_text(value: Any) -> str | None:
    """Return the text of one message or of a list of content blocks, or None for other values."""
    message = _parse_content(value)
    return message.format_content() if message else None


def list_attachments(value: Any) -> list[Any]:
    """Return the attachments of one message or of a list of content blocks, or else `[]`."""
    message = _parse_content(value)
    return message.attachments if message else []


def extract_text(value: Any) -> str:
    """Return the text of any value. For a conversation, that is its last user message."""
    if isinstance(value, str):
        return sanitize_text(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):  # An empty pandas cell.
        return ""
    if isinstance(value, Mapping):
        if "content" in value or "type" in value:
            return extract_text(value.get("content", value.get("text")))
    elif isinstance(value, list | tuple):
        if message := parse_message(next(filter(is_user_message, reversed(value)), None)):
            return sanitize_text(message.text)
        return "\n".join(filter(None, map(extract_text, value)))
    return extract_text(value.content) if hasattr(value, "content") else str(value)


def _standardize(value: Any) -> Any:
    """Convert the formats that have no `role` and `content` of their own."""
    if isinstance(value, tuple | list) and len(value) == 2 and isinstance(value[0], str):
        value = {"from": value[0], "value": value[1]}
    if not isinstance(value, Mapping):
        return value
    if message := unwrap_serialized(value):
        return message
    if value.keys() == {"parts"}:  # Gemini needs no role for the user.
        return {"role": "user", **value}
    role_name, content = _get_role_name(value), get_first(value, _CONTENT_KEYS)
    if role_name in ("function_call", "tool_call") and content is not None:
        calls = parse_structured(content)
        return {"role": "assistant", "tool_calls": calls if isinstance(calls, list) else [calls]}
    if role_name in _CHAT_ROLES and "from" in value:
        others = {key: item for key, item in value.items() if key not in ("from", "value")}
        return {**others, "role": _CHAT_ROLES[role_name], "content": content}
    return value


def _parse_content(value: Any) -> Message | None:
    """Parse one message that has content, or wrap a list of content blocks in one."""
    if isinstance(value, dict) and value.keys() == {"parts"}:
        value = value["parts"]
    if isinstance(value, list | tuple):
        return Message("user", value, value) if any(map(_is_content_block, value)) else None
    has_content = get_first(get_fields(value), _CONTENT_KEYS) is not None
    return parse_message(value) if has_content else None


def _is_content_block(value: Any) -> bool:
    """Distinguish a content block from a record that has a `text` or a `type` field."""
    block = get_fields(value)
    if is_text_block(block):
        return bool(get_type(block)) or len(block) == 1
    type_name = get_type(block)
    has_payload = bool(block.keys() & {"image_url", "url", "base64", "source", "input_audio"})
    return has_payload and type_name.removeprefix("input_").startswith(("image", "audio", "video"))


def _get_role_name(fields: Fields) -> str:
    name = next(filter(None, map(fields.get, _ROLE_KEYS)), None)
    return name.lower().replace("-", "_") if isinstance(name, str) else ""


def _is_notification(additional_kwargs: Any) -> bool:
    return isinstance(get_fields(additional_kwargs).get("lc_source"), str)


def _list_blocks(content: Any) -> Sequence[Any]:
    if isinstance(content, list | tuple):
        return content
    if isinstance(content, Mapping):
        is_block = not content.keys().isdisjoint({"type", "text", *RESULT_BLOCK_KEYS})
        return [content if is_block else json.dumps(content, ensure_ascii=False, default=str)]
    return [] if content is None else [str(content)]


def _get_text(block: Any) -> str | None:
    if isinstance(block, str):
        return block
    fields = get_fields(block)
    return str(fields["text"]) if is_text_block(fields) else None


def _is_attachment(block: Any) -> bool:
    fields = get_fields(block)
    return (
        _get_text(block) is None and not is_result_block(fields) and not is_reasoning_block(fields)
    )
