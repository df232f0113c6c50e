"""Convert whatever a model, a chain or an agent returns to one gradable response."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from langchain_sala.examples.values import dump_records
from langchain_sala.solutions import format_solution


def normalize_output(output: Any) -> BaseMessage | str:
    """Return text and messages unchanged, an agent's messages as one, and other data as JSON."""
    match output:
        case str() | BaseMessage():
            return output
        case {"raw": AIMessage() as message, "parsed": parsed}:  # include_raw=True
            return AIMessage(
                _format_data(parsed),
                additional_kwargs={"refusal": message.additional_kwargs.get("refusal")},
                response_metadata=message.response_metadata,
                usage_metadata=message.usage_metadata,
            )
        case {"structured_response": parsed, "messages": list()} if parsed is not None:
            return _format_data(parsed)
        case {"messages": list(messages)} | list(messages) if any(
            isinstance(message, BaseMessage) for message in messages
        ):
            return _merge_agent_messages(messages)
        case {"messages": list(messages)}:
            return format_solution(messages)
    return _format_data(output)


def _format_data(data: Any) -> str:
    """Format `data` as references are formatted, so that equal values give equal text."""
    return format_solution(dump_records(data))


def _merge_agent_messages(messages: list[Any]) -> AIMessage:
    """Return the tool calls and the final text that follow the last user message."""
    user_indices = [i for i, message in enumerate(messages) if isinstance(message, HumanMessage)]
    turn = messages[max(user_indices, default=-1) + 1 :]
    calls = [call for one in turn if isinstance(one, AIMessage) for call in one.tool_calls]
    is_answered = turn and isinstance(turn[-1], AIMessage) and not turn[-1].tool_calls
    return AIMessage(turn[-1].text if is_answered else "", tool_calls=calls)
