"""Exhausted credit, and errors inside an HTTP 200, through real clients and a loopback mock."""

import json

import pytest

from langchain_sala import BuildError, SALAExampleSelector, create_parse_chain
from tests.endpoint import create_sum_examples
from tests.fakes import ADD
from tests.providers import PROVIDERS

PARTIAL_TEXT = "arithmetic:power"
"""An incomplete response that would parse as a complete one."""
SERVER_ERROR = {"message": "Try again.", "type": "server_error", "code": None}


def encode_events(events):
    names = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
    lines = (
        f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, events, strict=True)
    )
    return "".join(lines).encode()


def create_openai_events(text):
    def create_chunk(**choice):
        return {"id": "1", "object": "chat.completion.chunk", "choices": [{"index": 0, **choice}]}

    start = create_chunk(delta={"role": "assistant", "content": text})
    return [start], [create_chunk(delta={}, finish_reason="stop")], [{"error": SERVER_ERROR}]


def create_responses_events(text):
    response = PROVIDERS["OpenAIResponses"].create_response(text, None)
    location = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    start = [
        {
            "type": "response.created",
            "response": response | {"status": "in_progress", "output": []},
        },
        {"type": "response.output_text.delta", "delta": text, **location},
    ]
    failed = response | {"status": "failed", "error": {"code": "server_error", "message": "No."}}
    end = [{"type": "response.completed", "response": response}]
    return start, end, [{"type": "response.failed", "response": failed}]


def create_anthropic_events(text):
    message = PROVIDERS["Anthropic"].create_response("", None) | {"content": []}
    start = [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
    ]
    delta = {"delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 3}}
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    return start, [{"type": "message_delta", **delta}, {"type": "message_stop"}], [error]


def create_gemini_events(text):
    start = {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}}]}
    error = {"error": {"code": 503, "message": "Overloaded", "status": "UNAVAILABLE"}}
    return [start], [PROVIDERS["Gemini"].create_response("", "STOP")], [error]


def create_ollama_events(text):
    start = {"model": "m", "message": {"role": "assistant", "content": text}, "done": False}
    return (
        [start],
        [PROVIDERS["Ollama"].create_response("", "stop")],
        [{"error": "the runner stopped"}],
    )


# Each function returns a stream's first events, its normal end, and a server error.
STREAM_FACTORIES = {
    "OpenAIChat": create_openai_events,
    "Azure": create_openai_events,
    "OpenAIResponses": create_responses_events,
    "Anthropic": create_anthropic_events,
    "Gemini": create_gemini_events,
    "Ollama": create_ollama_events,
}


@pytest.mark.parametrize("failure", ["server error", "no finish reason", "empty"])
@pytest.mark.parametrize("name", STREAM_FACTORIES)
async def test_a_failed_stream_is_retried(name, failure, server):
    def encode(events):
        if name == "Ollama":
            return "".join(f"{json.dumps(event)}\n" for event in events).encode()
        return encode_events(events)

    partial_start, _, error = STREAM_FACTORIES[name](PARTIAL_TEXT)
    start, end, _ = STREAM_FACTORIES[name](ADD)
    failed_streams = {"server error": partial_start + error, "no finish reason": partial_start}
    server.responses = [encode(failed_streams.get(failure, [])), encode(start + end)] * 2
    settings = {} if name == "Ollama" else {"streaming": True}
    chain = create_parse_chain(PROVIDERS[name].create_client(server.url, **settings), attempts=1)
    assert chain.invoke("Why?") == await chain.ainvoke("Why?") == [ADD]
    assert len(server.requests) == 4


def test_a_user_can_accept_streams_with_no_finish_reason(server):
    server.responses = [encode_events(create_openai_events(ADD)[0])]
    llm = PROVIDERS["OpenAIChat"].create_client(
        server.url, streaming=True, require_finish_signal=False
    )
    assert create_parse_chain(llm).invoke("Why?") == [ADD]


@pytest.mark.parametrize("name", ["OpenAIChat", "OpenAIResponses", "LlamaIndexResponses"])
def test_a_server_error_in_a_200_body_is_retried(name, server):
    provider = PROVIDERS[name]
    failed_response = create_responses_events(PARTIAL_TEXT)[2][0]["response"]
    failure = {"error": SERVER_ERROR} if name == "OpenAIChat" else failed_response
    server.responses = [failure, provider.create_response(ADD, provider.normal_reason)]
    assert create_parse_chain(provider.create_client(server.url), attempts=1).invoke("Why?") == [
        ADD
    ]


OPENAI_BILLING_CODES = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "billing_not_active",
    "organization_usage_limit_exceeded",
    *(f"{scope}_spend_limit_exceeded" for scope in ("organization", "project", "api_key")),
]


@pytest.mark.parametrize(
    ("name", "error"),
    [
        *(("OpenAIChat", {"type": "error", "code": code}) for code in OPENAI_BILLING_CODES),
        ("OpenAIResponses", {"type": "insufficient_quota", "code": None}),
        ("LlamaIndexChat", {"type": "error", "code": "credit_balance_exhausted"}),
        (
            "Anthropic",
            {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}},
        ),
    ],
)
def test_exhausted_credit_stops_a_build_after_one_call(name, error, server):
    server.responses = [(429, {"type": "error", "error": {"message": "No credit", **error}}, {})]
    llm = PROVIDERS[name].create_client(server.url)
    with pytest.raises(BuildError, match=r"refuses these calls.*No credit"):
        SALAExampleSelector.from_examples(
            create_sum_examples(50), llm=llm, max_concurrency=1, progress=False
        )
    assert len(server.requests) == 1
