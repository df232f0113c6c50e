"""Read tool calls. Each tool is a step and a name, and code in its arguments is read too."""

from collections.abc import Sequence
from typing import Any

from langchain_sala.examples.messages import Event, TextEvent, ToolCall, iter_events
from langchain_sala.limits import MAX_STEPS
from langchain_sala.solutions.base import Confidence, ParsedSolution, Solution, convert_to_step
from langchain_sala.solutions.data import normalize_solution
from langchain_sala.solutions.embedded import parse_embedded_code
from langchain_sala.solutions.labels import extract_argument_labels
from langchain_sala.solutions.text_calls import extract_text_calls, may_contain_calls


def read_trace(solution: Any) -> list[Event]:
    """Return the tool calls, tool results and assistant text of `solution`, in order.

    It accepts the messages, blocks and calls of OpenAI, Anthropic, Gemini, Bedrock, LangChain,
    LlamaIndex and ShareGPT, as objects, dicts or JSON, and calls that are written as text.
    User messages, system messages and tool definitions yield no events. The final answer, if there
    is one, is the last event, a `TextEvent`. Plain text is one `TextEvent`.

    Raises:
        InputError: `solution` exceeds a limit.
    """
    return _list_events(normalize_solution(solution))


def estimate_confidence(solution: Solution) -> Confidence:
    data = solution.data
    is_candidate = not isinstance(data, str) or may_contain_calls(data)
    return Confidence.CERTAIN if is_candidate else Confidence.NONE


def parse_solution(solution: Solution) -> ParsedSolution:
    calls = [event for event in _list_events(solution.data) if isinstance(event, ToolCall)]
    parsed_calls = list(map(_parse_call, calls))
    with_arguments = ParsedSolution.concatenate(
        part
        for parsed_call, call in zip(parsed_calls, calls, strict=True)
        for part in (parsed_call, parse_embedded_code(call.arguments))
    )
    if len(with_arguments.steps) <= MAX_STEPS:
        return with_arguments
    # An agent that wrote a long program is still distinguished by its tools.
    return ParsedSolution.concatenate(parsed_calls)


def _parse_call(call: ToolCall) -> ParsedSolution:
    names = [call.name, *extract_argument_labels(call.name, call.arguments)]
    return ParsedSolution.create(filter(None, [convert_to_step(call.name)]), names)


def _list_events(data: Any) -> list[Event]:
    lines = data if isinstance(data, list) else [data]
    is_text = all(isinstance(line, str) for line in lines)
    events = [
        event
        for event in ([TextEvent("\n".join(lines))] if is_text else iter_events(data))
        if not isinstance(event, TextEvent) or event.text.strip()
    ]
    if any(isinstance(event, ToolCall) for event in events):
        return events
    return [expanded for event in events for expanded in _expand_text_calls(event)]


def _expand_text_calls(event: Event) -> Sequence[Event]:
    if not isinstance(event, TextEvent) or not may_contain_calls(event.text):
        return [event]
    calls: Sequence[Event] = extract_text_calls(event.text)
    return calls or [event]
