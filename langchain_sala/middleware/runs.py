"""Read a user's requests, and the tool calls that really ran, from an agent's messages."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, takewhile
from typing import Any, NamedTuple

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ToolCall,
    ToolMessage,
    convert_to_messages,
    get_notification_metadata,
)

from langchain_sala.errors import InputError
from langchain_sala.examples.entry import Example
from langchain_sala.examples.messages import is_user_message
from langchain_sala.prediction.follow_ups import MAX_RECENT_QUESTIONS

MAX_TEXT_CHARS = 2_000
MAX_RESULT_CHARS = 200

# In a `ToolMessage`'s `response_metadata`, the call that ran in place of the model's.
_EXECUTED_CALL_KEY = "sala_executed_call"
# `HumanInTheLoopMiddleware` keeps reviewers' edits under this state key, by call id.
_REVIEWER_EDITS_KEY = "hitl_edited_tool_calls"
# Unless its `edit_notice` is None, it also starts an edited call's result with this notice.
_EDIT_NOTICE = re.compile(
    r".{1,1000}? Executed instead: (?P<name>\S+) with arguments (?P<args>\{[^\n]*\})\."
    r"(?:\n\nTool response:|\Z)",
    re.DOTALL,
)

type Run = Mapping[str, Any] | Sequence[Any]
"""What an agent returned, or its messages."""


class FinishedTurn(NamedTuple):
    """The last turn of a run.

    Attributes:
        questions: The user's last few messages, which end with the turn's request.
        calls: The successful tool calls, each with its `name`, `arguments` and `result`.
        answer: The final response, or None if a tool's result ended the turn.
    """

    questions: list[str]
    calls: list[Example]
    answer: str | None


def find_turn_start(messages: Sequence[BaseMessage]) -> int | None:
    """Return the index of the user's last message. A notification or summary is not the user's."""
    indices = reversed(range(len(messages)))
    return next((index for index in indices if is_user_message(messages[index])), None)


def list_recent_questions(messages: Sequence[BaseMessage]) -> list[str]:
    """Return the text of the user's last few messages, or nothing if the last has no text."""
    user_messages = islice(filter(is_user_message, reversed(messages)), MAX_RECENT_QUESTIONS)
    texts = (_truncate(message.text, MAX_TEXT_CHARS) for message in user_messages)
    return list(takewhile(bool, texts))[::-1]


def read_finished_turn(run: Run) -> FinishedTurn | None:
    """Return the last turn of `run`, or None if it has no request in text.

    Raises:
        InputError: `run` has no messages, or it is waiting for a response or a tool.
    """
    state = getattr(run, "value", run)  # `invoke(..., version="v2")` wraps the state.
    messages = state.get("messages") if isinstance(state, Mapping) else state
    if not isinstance(messages, list | tuple):
        raise InputError(
            "run must be what the agent returned, or its list of messages, "
            f"not a {type(run).__name__}."
        )
    messages = convert_to_messages(messages)
    if (start := find_turn_start(messages)) is None:
        return None
    last = messages[-1]
    if last.type == "human" or (isinstance(last, AIMessage) and last.tool_calls):
        raise InputError(
            f"run has not finished: its last message (type={last.type!r}) awaits a response. "
            "Resume it before you record it."
        )
    if not (questions := list_recent_questions(messages)):
        return None
    answer = _truncate(last.text, MAX_TEXT_CHARS) if isinstance(last, AIMessage) else None
    return FinishedTurn(questions, list(_iterate_successful_calls(messages[start:])), answer)


def attach_executed_call[T](result: T, request: ToolCallRequest) -> T:
    """Return `result`, with the call that ran in its metadata if the model made another.

    A reviewer's edit, or another middleware's, leaves the model's own message unchanged.
    """
    if not isinstance(result, ToolMessage):
        return result
    edits = request.state.get(_REVIEWER_EDITS_KEY) or {}
    call = edits.get(request.tool_call["id"], request.tool_call)
    responses = (message for message in reversed(request.state["messages"]) if message.type == "ai")
    if any(call in response.tool_calls for response in islice(responses, 1)):
        return result
    executed = {_EXECUTED_CALL_KEY: {"name": call["name"], "args": call["args"]}}
    return result.model_copy(update={"response_metadata": result.response_metadata | executed})


def truncate_arguments(call: Example) -> Example:
    """Return `call` with each argument as a JSON value of at most `MAX_TEXT_CHARS`."""
    arguments = {name: _truncate_value(value) for name, value in call["arguments"].items()}
    return {**call, "arguments": arguments}


def _iterate_successful_calls(turn: Sequence[BaseMessage]) -> Iterator[Example]:
    for index, message in enumerate(turn):
        for call in message.tool_calls if isinstance(message, AIMessage) else ():
            # Some providers reuse call ids, so only the next result with this id counts.
            results = (later for later in turn[index:] if isinstance(later, ToolMessage))
            result = next((later for later in results if later.tool_call_id == call["id"]), None)
            # A result with notification metadata is from a reviewer or a middleware, not the tool.
            if result and result.status != "error" and not get_notification_metadata(result):
                yield _read_executed_call(call, result)


def _read_executed_call(call: ToolCall, result: ToolMessage) -> Example:
    """Return the call that produced `result`, which is `call` unless it was edited."""
    executed, text = result.response_metadata.get(_EXECUTED_CALL_KEY, call), str(result.text)
    if notice := _EDIT_NOTICE.match(text):
        with suppress(ValueError):
            noticed = {"name": notice["name"], "args": json.loads(notice["args"])}
            executed, text = noticed if executed is call else executed, text[notice.end() :]
    return {
        "name": executed["name"],
        "arguments": executed["args"],
        "result": _truncate(text, MAX_RESULT_CHARS),
    }


def _truncate_value(value: Any) -> Any:
    serialized = json.dumps(value, default=str, ensure_ascii=False)
    if len(serialized) <= MAX_TEXT_CHARS:
        return json.loads(serialized)
    return _truncate(value if isinstance(value, str) else serialized, MAX_TEXT_CHARS)


def _truncate(text: str, max_chars: int) -> str:
    """Remove the middle of `text`, since a request may precede or follow what it quotes."""
    text, half = str(text).strip(), (max_chars - 1) // 2
    return text if len(text) <= max_chars else f"{text[:half]}…{text[-half:]}"
