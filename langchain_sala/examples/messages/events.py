"""Find the tool calls, tool results and assistant text in a trace of any provider."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from langchain_sala.examples.messages.fields import (
    CONTENT_KEYS,
    RESULT_BLOCK_KEYS,
    ROLES,
    Fields,
    get_fields,
    get_first,
    get_type,
    is_reasoning_block,
    is_text_block,
    unwrap_serialized,
)
from langchain_sala.examples.values import parse_structured


class ToolCall(NamedTuple):
    """A call to a tool.

    Attributes:
        name: The tool's name, as written.
        arguments: A dict if they are named. Otherwise a string, a list or None.
        id: The id that pairs it with its result, or "".
    """

    name: str
    arguments: Any
    id: str = ""


class ToolResult(NamedTuple):
    """What a tool returned. `id` is the id of its call, or ""."""

    content: Any
    id: str = ""


class TextEvent(NamedTuple):
    """Text that the assistant wrote."""

    text: str


Event = ToolCall | ToolResult | TextEvent

_NAME_KEYS = ("name", "tool", "tool_name", "toolName", "function", "function_name", "action")
_ARGUMENT_KEYS = (
    *("arguments", "args", "input", "inputs", "parameters", "params"),
    *("tool_input", "action_input", "tool_kwargs", "tool_args", "kwargs"),
)
_ID_KEYS = ("tool_call_id", "call_id", "tool_use_id", "toolUseId", "tool_id", "id")
_OUTPUT_KEYS = ("result", "output", "observation", "tool_output")
_CALL_TYPES = {"tool_call", "tool_use", "server_tool_use", "function_call", "function"}
# Under these keys, a name without arguments is a call.
_CALL_KEYS = {"tool_calls", "tool_call", "function_call", "functionCall", "toolUse"}
# Tool definitions resemble calls, and metadata can repeat the calls.
_IGNORED_KEYS = {
    *("tools", "functions", "available_tools", "toolConfig", "tool_config", "tool_choice"),
    *("function_declarations", "functionDeclarations", "response_metadata", "invalid_tool_calls"),
}


def iter_events(value: Any, expects_call: bool = False) -> Iterator[Event]:
    """Yield the events at any depth of `value`, in order. User and system text yields none.

    Args:
        value: Messages, content blocks or calls, or any data that contains them.
        expects_call: `value` is where calls belong, so a name without arguments is a call.
    """
    if isinstance(value, list | tuple):
        expects_call |= any(_parse_call(get_fields(item), False) for item in value)
        for item in value:
            yield from iter_events(item, expects_call)
    elif (fields := get_fields(value)) and not is_reasoning_block(fields):
        yield from _iter_field_events(fields, expects_call)


def _iter_field_events(fields: Fields, expects_call: bool) -> Iterator[Event]:
    type_name = get_type(fields)
    if message := unwrap_serialized(fields):
        yield from iter_events(message)
    elif result := get_fields(get_first(fields, RESULT_BLOCK_KEYS)):
        yield ToolResult(
            _unwrap_output(get_first(result, ("response", "content"))), _get_id(result)
        )
    elif _is_model_input(fields):
        yield from _iter_input_results(fields)
    elif isinstance(function := fields.get("function"), Mapping):
        # OpenAI puts a call's id beside its function.
        yield from iter_events({"id": _get_id(fields), **function}, expects_call=True)
    elif call := _parse_call(fields, expects_call or type_name in _CALL_TYPES):
        yield call
        outputs = (fields[key] for key in _OUTPUT_KEYS if key in fields)
        yield from (ToolResult(_unwrap_output(output), call.id) for output in outputs)
    elif _is_only_text(fields):
        yield TextEvent(fields["text"])
    elif type_name == "function_call" and "value" in fields:  # ShareGPT
        yield from iter_events(_decode(fields["value"]), expects_call=True)
    elif (
        "tool_calls" in fields
        or "content" in fields
        or (type_name and fields.keys() & CONTENT_KEYS)
    ):
        yield from _iter_assistant_events(fields)
    else:
        # Gemini's response lists the calls that it made after its final answer.
        for key in sorted(fields, key=lambda key: key != "automatic_function_calling_history"):
            if key not in _IGNORED_KEYS:
                yield from iter_events(fields[key], key in _CALL_KEYS)


def _is_only_text(block: Fields) -> bool:
    """Distinguish an untyped text block, as Gemini's, from a record with a `text` field."""
    keys = {key for key, value in block.items() if value and not str(key).startswith("thought")}
    return is_text_block(block) and (bool(get_type(block)) or keys <= {"text"})


def _is_model_input(message: Fields) -> bool:
    role = ROLES.get(get_type(message))
    if role != "tool":
        return role in ("system", "user")
    # A call may have the type `function` or `tool` too.
    return bool(message.keys() & {*CONTENT_KEYS, "output"}) and not _parse_call(message, False)


def _iter_input_results(message: Fields) -> Iterator[ToolResult]:
    """Yield the results in a tool message, or in the blocks of a user message."""
    content = get_first(message, (*CONTENT_KEYS, *_OUTPUT_KEYS))
    results = [event for event in iter_events(content) if isinstance(event, ToolResult)]
    if results or ROLES[get_type(message)] != "tool":
        yield from results
    else:
        call_id = _get_id(get_fields(message.get("additional_kwargs"))) or _get_id(message)
        yield ToolResult(_unwrap_output(content), call_id)


def _iter_assistant_events(message: Fields) -> Iterator[Event]:
    content = get_first(message, CONTENT_KEYS)
    events = [TextEvent(content)] if isinstance(content, str) else list(iter_events(content))
    # Frameworks repeat a provider's calls under up to three keys. The first with any calls counts.
    for key in ("tool_calls", "function_call", "additional_kwargs"):
        key_events = iter_events(_decode(message.get(key)), key in _CALL_KEYS)
        if calls := [event for event in key_events if isinstance(event, ToolCall)]:
            events = [*(event for event in events if not isinstance(event, ToolCall)), *calls]
            break
    yield from events


def _parse_call(fields: Fields, expects_call: bool) -> ToolCall | None:
    name_key = next((key for key in _NAME_KEYS if isinstance(fields.get(key), str)), None)
    if name_key is None or "content" in fields or _is_tool_definition(fields):
        return None
    has_only_name = fields.keys() <= {name_key, *_ID_KEYS, "type"}
    # `{"name": "Bob"}` is a record, unless it is where calls belong.
    is_bare_call = has_only_name and (expects_call or name_key.startswith("tool"))
    if not is_bare_call and not fields.keys() & _ARGUMENT_KEYS:
        return None
    return ToolCall(fields[name_key], _decode(get_first(fields, _ARGUMENT_KEYS)), _get_id(fields))


def _is_tool_definition(fields: Fields) -> bool:
    schema = fields.get("parameters")
    return isinstance(schema, Mapping) and (
        "description" in fields or {"type", "properties"} <= schema.keys()
    )


def _unwrap_output(output: Any) -> Any:
    """Return the text or JSON of a result that consists of content blocks."""
    blocks = output.get("blocks") if isinstance(output, Mapping) else output
    match blocks:
        case [{"json": data, **others}] if not others:  # Bedrock
            return data
        case [_, *_] if all(_is_only_text(get_fields(block)) for block in blocks):
            return "\n".join(get_fields(block)["text"] for block in blocks)
    return output


def _get_id(fields: Fields) -> str:
    call_id = get_first(fields, _ID_KEYS)
    return call_id if isinstance(call_id, str) else ""


def _decode(value: Any) -> Any:
    """Decode a list or dict that is written as text. Return any other value unchanged."""
    decoded = parse_structured(value.strip()) if isinstance(value, str) else value
    return value if isinstance(decoded, str) else decoded
