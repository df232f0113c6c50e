import json

import pytest
from langchain_core.agents import AgentAction
from langchain_core.load import dumpd
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    ToolMessage,
    convert_to_openai_messages,
    messages_to_dict,
)
from llama_index.core.agent.workflow import ToolCallResult
from llama_index.core.base.llms.types import ChatMessage, ToolCallBlock
from llama_index.core.tools import ToolOutput, ToolSelection
from pydantic import BaseModel

from langchain_sala.solutions import (
    READERS,
    ParsedSolution,
    TextEvent,
    ToolCall,
    ToolResult,
    format_solution,
    read_solution,
    read_trace,
    solution_text,
)

MESSAGES = [
    HumanMessage("Is it warm in Oslo?"),
    AIMessage("", tool_calls=[{"name": "findCity", "args": {"name": "Oslo"}, "id": "1"}]),
    ToolMessage("7", tool_call_id="1", name="findCity"),
    AIMessage("", tool_calls=[{"name": "get-weather", "args": {"id": 7}, "id": "2"}]),
    ToolMessage("cold", tool_call_id="2"),
    AIMessage("No."),
]
FIND = {"type": "tool_use", "id": "1", "name": "findCity", "input": {"name": "Oslo"}}
WEATHER = {"type": "tool_use", "id": "2", "name": "get-weather", "input": {"id": 7}}
ANTHROPIC = [
    {"role": "user", "content": "Is it warm in Oslo?"},
    {"role": "assistant", "content": [FIND]},
    {"role": "user", "content": [{"type": "tool_result", "content": "7"}]},
    {"role": "assistant", "content": [WEATHER]},
    {"role": "user", "content": [{"type": "tool_result", "content": "cold"}]},
    {"role": "assistant", "content": [{"type": "text", "text": "No."}]},
]
TOOL_RUNS = [("findCity", {"name": "Oslo"}, "1", "7"), ("get-weather", {"id": 7}, "2", "cold")]


def create_trace(call, result, answer):
    turns = [
        (call(name, args, key), result(name, text, key)) for name, args, key, text in TOOL_RUNS
    ]
    return [*(message for turn in turns for message in turn), answer]


GEMINI = create_trace(
    lambda name, args, _: {
        "role": "model",
        "parts": [{"functionCall": {"name": name, "args": args}}],
    },
    lambda name, text, _: {
        "role": "user",
        "parts": [{"functionResponse": {"name": name, "response": text}}],
    },
    {"role": "model", "parts": [{"text": "No."}]},
)
BEDROCK = create_trace(
    lambda name, args, key: {
        "role": "assistant",
        "content": [{"toolUse": {"toolUseId": key, "name": name, "input": args}}],
    },
    lambda _, text, key: {
        "role": "user",
        "content": [{"toolResult": {"toolUseId": key, "content": [{"text": text}]}}],
    },
    {"role": "assistant", "content": [{"text": "No."}]},
)
RESPONSES = create_trace(
    lambda name, args, key: {
        "type": "function_call",
        "id": "item",
        "call_id": key,
        "name": name,
        "arguments": json.dumps(args),
    },
    lambda _, text, key: {"type": "function_call_output", "call_id": key, "output": text},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "No."}]},
)
LLAMA_INDEX = create_trace(
    lambda name, args, key: ChatMessage(
        role="assistant", blocks=[ToolCallBlock(tool_call_id=key, tool_name=name, tool_kwargs=args)]
    ),
    lambda _, text, key: ChatMessage(text, role="tool", additional_kwargs={"tool_call_id": key}),
    ChatMessage("No.", role="assistant"),
)
SHAREGPT = create_trace(
    lambda name, args, _: {
        "from": "function_call",
        "value": json.dumps({"name": name, "arguments": args}),
    },
    lambda _, text, __: {"from": "observation", "value": text},
    {"from": "gpt", "value": "No."},
)
FULL_TRACES = [
    MESSAGES,
    LLAMA_INDEX,
    [message.model_dump(mode="json") for message in LLAMA_INDEX],
    GEMINI,
    BEDROCK,
    RESPONSES,
    SHAREGPT,
    messages_to_dict(MESSAGES),
    dumpd(MESSAGES),
    [message.model_dump() for message in MESSAGES],
    convert_to_openai_messages(MESSAGES),
    {"tools": [{"name": "unused", "parameters": {}}], "messages": ANTHROPIC},
    ANTHROPIC,
]
CALLS = [{"name": "findCity", "arguments": {"name": "Oslo"}}, {"name": "get-weather"}]
OTHER_FORMS = [
    CALLS,
    str(CALLS),
    [
        ToolSelection(tool_id=key, tool_name=name, tool_kwargs=args)
        for name, args, key, _ in TOOL_RUNS
    ],
    "[findCity(name='Oslo'), get_weather(id=7)]",
    [{"type": "function_call", **call} for call in CALLS],
    [{"role": "assistant", "content": None, "function_call": call} for call in CALLS],
    [{"role": "model", "parts": [{"functionCall": call} for call in CALLS]}],
    [(AgentAction(call["name"], "Oslo", ""), "7") for call in CALLS],
    AIMessage([FIND, WEATHER], tool_calls=MESSAGES[1].tool_calls + MESSAGES[3].tool_calls),
    "".join(f"<tool_call>{json.dumps(call)}</tool_call>" for call in CALLS),
    f"I would call:\n```json\n{json.dumps(CALLS)}\n```",
    "Action: findCity\nAction Input: Oslo\nAction 2: get-weather[7]\nAction 3: Finish[No]",
]


@pytest.mark.parametrize("reader", ["tools", "mixed"])
@pytest.mark.parametrize("trace", [*FULL_TRACES, *map(json.dumps, FULL_TRACES[2:]), *OTHER_FORMS])
def test_each_call_is_one_step(reader, trace):
    assert READERS[reader](trace) == ("find_city", "get_weather")


@pytest.mark.parametrize("data", [[AIMessage("Hi", name="bot")], {"name": "Ann", "age": 3}])
def test_name_without_arguments_is_not_a_call(data):
    assert READERS["tools"](data) == ()


@pytest.mark.parametrize("trace", FULL_TRACES)
def test_every_trace_format_is_formatted_identically(trace):
    assert format_solution(trace).splitlines() == [
        'Call: findCity(name="Oslo")',
        "Result: 7",
        "Call: get-weather(id=7)",
        "Result: cold",
        "Answer: No.",
    ]


def test_long_results_are_truncated():
    text = format_solution([MESSAGES[1], ToolMessage("word " * 1000, tool_call_id="1")])
    assert len(text) < 300
    assert text.endswith("…")


@pytest.mark.parametrize(
    ("solution", "text"),
    [
        (' {"a":1} ', ' {"a":1} '),
        ({"città": [1, None]}, '{"città": [1, null]}'),
        (2.5, "2.5"),
        (None, ""),
        (AIMessage("Four."), "Four."),
    ],
)
def test_other_solutions_are_formatted_as_text_or_json(solution, text):
    assert format_solution(solution) == text


@pytest.mark.parametrize(
    "messages", [MESSAGES, convert_to_openai_messages(MESSAGES), LLAMA_INDEX, BEDROCK, RESPONSES]
)
def test_calls_and_results_keep_their_ids(messages):
    expected = create_trace(ToolCall, lambda _, text, key: ToolResult(text, key), TextEvent("No."))
    assert read_trace(messages) == expected


def test_agent_event_contains_a_call_and_its_result():
    output = ToolOutput(content="7", tool_name="find", raw_input={}, raw_output=object())
    event = ToolCallResult(
        tool_name="find", tool_kwargs={"a": 1}, tool_id="1", tool_output=output, return_direct=False
    )
    assert read_trace(event) == [ToolCall("find", {"a": 1}, "1"), ToolResult("7", "1")]


def test_tool_definitions_are_not_calls():
    definition = {"name": "dim", "description": "Dim a lamp.", "parameters": {"type": "object"}}
    called = {
        "role": "assistant",
        "tool_calls": [{"function": {"name": "lock", "arguments": "{}"}}],
    }
    for key in ("tools", "toolbox"):
        solution = {key: [{"type": "function", "function": definition}], "messages": [called]}
        assert read_solution(solution) == ParsedSolution(("lock",), ("lock",))


@pytest.mark.parametrize("arguments", ["...", "to='Oslo'", "'Oslo', 2"])
def test_tools_of_two_services_differ(arguments):
    assert read_solution(f"uber.ride({arguments})") == ParsedSolution(
        ("uber_ride",), ("uber.ride",)
    )
    assert read_solution(f"lyft.ride({arguments})") == ParsedSolution(
        ("lyft_ride",), ("lyft.ride",)
    )


@pytest.mark.parametrize(
    ("argument", "steps", "names"),
    [
        ("SELECT count(*) FROM boat", "select aggregate:count", "boat"),
        ("MATCH (b:Boat) RETURN b", "select project", "Boat"),
        ("ls -l", "ls", "ls -l"),
        ("print(df['age'].mean())", "aggregate:avg", "age"),
        *((text, "", "") for text in ("find a hotel", "Paris(France)", "3/4", "top 10", "(" * 500)),
    ],
)
def test_code_in_an_argument_is_read(argument, steps, names):
    parsed = read_solution([{"name": "run", "arguments": {"input": argument}}])
    assert parsed == ParsedSolution(("run", *steps.split()), ("run", *names.split()))


@pytest.mark.parametrize(
    "solution", [[HumanMessage("Hi")], {"type": "note", "content": "Hi", "by": "Ann"}]
)
def test_data_that_is_not_a_trace_is_formatted_completely(solution):
    assert "Hi" in json.dumps(json.loads(format_solution(solution)))


def test_solution_text_is_the_documented_name_of_format_solution():
    assert solution_text(MESSAGES) == format_solution(MESSAGES)


class Recipe(BaseModel):
    tags: set[str]
    content: str
    servings: int


def test_every_field_of_a_model_is_formatted_in_a_stable_order():
    recipe = Recipe(tags=set("cab"), content="Stir.", servings=2)
    expected = {"tags": ["a", "b", "c"], "content": "Stir.", "servings": 2}
    assert json.loads(format_solution(recipe)) == expected
