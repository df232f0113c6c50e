"""Native tool messages, as OpenAI's and Anthropic's own clients send them to a loopback server.

The server only records. The rules that the tests apply are those that the two APIs publish.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import TypedDict

import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

from langchain_sala import InputError, SALAExampleSelector
from tests.middleware.prefix_servers import OpenAIServer

IDENTIFIER = re.compile(r"[a-zA-Z0-9_-]{1,64}")
TOOL = {"name": "lock", "description": "Lock a door.", "parameters": {"type": "object"}}
RESPONSE = {
    "id": "1",
    "model": "m",
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "ok"}}],
    "type": "message",
    "role": "assistant",
    "content": [{"type": "text", "text": "ok"}],
    "usage": {"input_tokens": 1, "output_tokens": 1},
}


def create_call(name, id_, **arguments):
    return {"name": name, "args": arguments, "id": id_}


TRACES = {
    "Lock both doors.": [
        AIMessage(
            "On it.",
            tool_calls=[create_call("lock", "a", door=1), create_call("lock", "b", door=2)],
        ),
        ToolMessage("second", tool_call_id="b"),
        ToolMessage("first", tool_call_id="a"),
        AIMessage("", tool_calls=[create_call("dim", "a")]),
        ToolMessage("", tool_call_id="a"),
        AIMessage("Done."),
    ],
    "Call a ride.": [{"name": "uber.ride", "arguments": {"to": "Oslo \ud83d"}}],
    "Look it up.": [{"tool": "search", "tool_input": "boats", "observation": {"hits": 2}}],
    "Say hello.": "Hello.",
}


@pytest.fixture(scope="module")
def selector():
    return SALAExampleSelector.from_examples({"question": q, "trace": t} for q, t in TRACES.items())


@pytest.fixture
def send_prompt(selector):
    """Run the prompt through a client, and return the messages that it sent."""
    bodies = []

    class Recorder(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(RESPONSE).encode())

    def send_prompt(client):
        with HTTPServer(("127.0.0.1", 0), Recorder) as server:
            threading.Thread(target=server.handle_request, daemon=True).start()
            url = f"http://127.0.0.1:{server.server_port}"
            model = client(model="m", base_url=url, api_key="none", max_retries=0, max_tokens=9)
            chain = selector.as_chat_prompt(tool_messages=True) | model.bind_tools([TOOL])
            assert chain.invoke({"question": "Lock up."}).text == "ok"
        return bodies[0]["messages"]

    return send_prompt


def test_openai_gets_a_result_directly_after_each_call(send_prompt):
    pending_ids, calls, results = [], {}, {}
    for message in send_prompt(ChatOpenAI):
        if message["role"] == "tool":
            pending_ids.remove(message["tool_call_id"])
            results[message["tool_call_id"]] = message["content"]
            continue
        assert not pending_ids
        assert message["content"] or message["tool_calls"]
        for call in message.get("tool_calls", []):
            assert call["id"] not in calls
            assert IDENTIFIER.fullmatch(call["function"]["name"])
            calls[call["id"]] = call["function"]["name"], json.loads(call["function"]["arguments"])
            pending_ids.append(call["id"])
    assert sorted(((*calls[id_], results[id_]) for id_ in calls), key=repr) == [
        ("dim", {}, "(not recorded)"),
        ("lock", {"door": 1}, "first"),
        ("lock", {"door": 2}, "second"),
        ("search", {"input": "boats"}, '{"hits": 2}'),
        ("uber_ride", {"to": "Oslo \ufffd"}, "(not recorded)"),
    ]


def test_anthropic_gets_the_results_first_in_the_next_message(send_prompt):
    pending_ids, ids = [], []
    for index, message in enumerate(send_prompt(ChatAnthropic)):
        assert message["role"] == ("user", "assistant")[index % 2]
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        assert [block.get("tool_use_id") for block in blocks[: len(pending_ids)]] == pending_ids
        assert all(block["type"] != "tool_result" for block in blocks[len(pending_ids) :])
        assert all(block["text"].strip() for block in blocks if block["type"] == "text")
        calls = [block for block in blocks if block["type"] == "tool_use"]
        assert all(IDENTIFIER.fullmatch(c["id"]) and IDENTIFIER.fullmatch(c["name"]) for c in calls)
        assert all(isinstance(c["input"], dict) for c in calls)
        pending_ids = [c["id"] for c in calls]
        ids += pending_ids
    assert (len(ids), len(set(ids)), pending_ids) == (5, 5, [])


def test_the_models_words_keep_their_order(selector):
    messages = selector.as_chat_prompt(tool_messages=True).format_messages(question="Lock up.")
    texts = [message.text for message in messages]
    start = texts.index("Lock both doors.")
    assert texts[start + 1 :][:6] == ["On it.", "first", "second", "", "(not recorded)", "Done."]
    assert texts[texts.index("Say hello.") + 1] == "Hello."


def test_it_cannot_be_combined_with_a_template(selector):
    with pytest.raises(InputError, match="drop example_prompt"):
        selector.as_chat_prompt(tool_messages=True, example_prompt=ChatPromptTemplate(["{trace}"]))


class Invoice(BaseModel):
    customer: str
    amount: int


class Invoices(BaseModel):
    invoices: list[Invoice]


class Category(TypedDict):
    label: str


ACME = {"customer": "Acme", "amount": 5}


@pytest.mark.parametrize(
    ("schema", "solution", "expected_arguments"),
    [
        (Invoice, Invoice(**ACME), [ACME]),
        (Invoice, json.dumps(ACME), [ACME]),
        (Invoice.model_json_schema(), ACME, [ACME]),
        (Invoice, [Invoice(**ACME)] * 2, [ACME] * 2),
        (Invoice, [], []),
        (Invoices, Invoices(invoices=[ACME]), [{"invoices": [ACME]}]),
        (Invoices, [ACME], [{"invoices": [ACME]}]),
        (Invoices, [], [{"invoices": []}]),
        (Category, "billing", [{"label": "billing"}]),
        (Category, "404", [{"label": "404"}]),
    ],
)
def test_a_saved_solution_is_shown_as_calls_of_the_schema(
    schema, solution, expected_arguments, tmp_path
):
    SALAExampleSelector.from_examples([{"input": "Text", "output": solution}]).save(tmp_path / "p")
    prompt = SALAExampleSelector.load(tmp_path / "p").as_chat_prompt(schema=schema)
    _, response, *results, _ = prompt.format_messages(input="Query")
    assert [call["args"] for call in response.tool_calls] == expected_arguments
    assert [result.tool_call_id for result in results] == [c["id"] for c in response.tool_calls]
    assert response.text == ("" if expected_arguments else "[]")


def test_the_examples_call_the_tool_that_with_structured_output_binds():
    class find_order(BaseModel):  # The tool that the mock model calls
        number: int

    selector = SALAExampleSelector.from_examples([{"input": "One", "output": find_order(number=1)}])
    with OpenAIServer() as server:
        model = server.create_client().with_structured_output(find_order, method="function_calling")
        output = (selector.as_chat_prompt(schema=find_order) | model).invoke({"input": "Seven"})
    assert output == find_order(number=7)
    (request,) = server.requests
    name = request["tools"][0]["function"]["name"]
    function = request["messages"][1]["tool_calls"][0]["function"]
    assert function == {"name": name, "arguments": '{"number": 1}'}


def test_a_schema_must_be_valid_and_fit_the_solutions(selector):
    with pytest.raises(InputError, match="schema must be"):
        selector.as_chat_prompt(schema="Invoice")
    with pytest.raises(InputError, match="none of the fields of schema=Invoice: customer, amount"):
        selector.as_chat_prompt(schema=Invoice).format_messages(question="Lock up.")
