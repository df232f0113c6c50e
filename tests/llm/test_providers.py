"""Every provider's real client in every case of the manual's table, against a loopback mock."""

import threading

import pytest
from langchain_core.callbacks import BaseCallbackHandler

from langchain_sala import BuildError, InputError, create_parse_chain
from langchain_sala import SALAExampleSelector as Selector
from langchain_sala.cli.options import load_llm
from langchain_sala.llm.errors import is_transient
from langchain_sala.llm.identity import compute_fingerprint
from langchain_sala.llm.model import Model
from tests.fakes import ADD, POOL, SUBTRACT, with_steps
from tests.postgres import find_free_port
from tests.providers import KEY, PROVIDERS, RETRY_AFTER_SECONDS

PARTIAL_TEXT = "arithmetic:power"
"""An unfinished response that reads as a complete one."""


def build_selector(llm):
    options = {"induce": False, "parser": "local", "progress": False}
    return Selector.from_examples(POOL[:1], llm=llm, **options)


def assert_parsed(selector):
    assert [entry.steps for entry in selector.entries()] == [(ADD,)]


def check_normal_end(provider, server, llm):
    server.responses = [provider.create_response(ADD, provider.normal_reason)]
    usage = build_selector(llm).report.usage
    assert (usage.calls, usage.prompt_tokens, usage.reply_tokens) == (1, 11, 3)
    assert_parsed(build_selector(provider.create_client(server.url)))
    assert len(server.requests) == 1


def check_truncation(provider, server, llm):
    server.responses = [provider.create_response(PARTIAL_TEXT, provider.truncation_reason)]
    with pytest.raises(BuildError, match="cut off at the token limit"):
        build_selector(llm)
    server.responses = [provider.create_response(ADD, provider.normal_reason)]
    assert_parsed(build_selector(llm))
    assert len(server.requests) == 3 + 1


def check_refusal(provider, server, llm):
    server.responses = [provider.create_response(PARTIAL_TEXT, provider.refusal_reason)]
    with pytest.raises(BuildError, match=r"could not be used|content filter"):
        build_selector(llm)
    assert len(server.requests) <= 3
    server.responses = [provider.create_response(ADD, provider.normal_reason)]
    assert_parsed(build_selector(llm))


def check_rate_limit(provider, server, llm):
    server.responses = [
        provider.create_rate_limit_error(),
        provider.create_response(ADD, provider.normal_reason),
    ]
    assert_parsed(build_selector(llm))
    (first, _), (second, _) = server.requests
    if provider not in (PROVIDERS["Bedrock"], PROVIDERS["Ollama"]):  # they name no time
        assert second - first >= RETRY_AFTER_SECONDS


def check_invalid_key(provider, server, llm):
    server.responses = [provider.create_invalid_key_error()]
    with pytest.raises(BuildError, match="refuses these calls") as raised:
        build_selector(llm)
    assert len(server.requests) == 1
    assert KEY not in str(raised.value)


def check_invalid_request(provider, server, llm):
    server.responses = [provider.create_invalid_request_error()]
    with pytest.raises(BuildError, match="was rejected"):
        build_selector(llm)
    as_written, without_system_role = (body for _, body in server.requests)
    assert as_written != without_system_role


def check_stall(provider, server, llm):
    server.responses = [None]
    selector = Selector.from_examples(
        with_steps(ADD, SUBTRACT), steps_key="steps", llm=llm, timeout=0.2
    )
    first, second = (selector.explain(f"Why {n}?") for n in range(2))
    assert (first.parser, first.fallback) == (
        "local",
        "TimeoutError: no response within timeout=0.2 seconds",
    )
    assert "has stopped answering" in second.fallback


@pytest.mark.parametrize(
    "case",
    [
        check_normal_end,
        check_truncation,
        check_refusal,
        check_rate_limit,
        check_invalid_key,
        check_invalid_request,
        check_stall,
    ],
)
@pytest.mark.parametrize("name", PROVIDERS)
def test_each_provider_in_each_case(name, case, server):
    case(PROVIDERS[name], server, PROVIDERS[name].create_client(server.url))


@pytest.mark.parametrize("name", PROVIDERS)
async def test_async_calls_retry_an_error_and_reject_a_truncated_response(name, server):
    provider = PROVIDERS[name]
    server_error = (
        503,
        provider.create_rate_limit_error()[1] if name != "Gemini" else {"error": {}},
        {},
    )
    responses = [
        provider.create_response(PARTIAL_TEXT, provider.truncation_reason),
        provider.create_response(ADD, provider.normal_reason),
    ]
    server.responses = [server_error, *responses]
    assert await create_parse_chain(provider.create_client(server.url)).ainvoke("Why?") == [ADD]


@pytest.mark.parametrize("name", PROVIDERS)
def test_a_server_that_is_unreachable_is_a_transient_error(name, server):
    llm = PROVIDERS[name].create_client(f"http://127.0.0.1:{find_free_port()}")
    with pytest.raises(Exception, match=r"(?i)connect") as raised:
        llm.invoke("Why?")
    assert is_transient(raised.value)


@pytest.mark.parametrize("name", ["OpenAIChat", "OpenAIResponses", "Azure", "Anthropic", "Ollama"])
def test_a_timed_out_call_frees_its_thread(name, server):
    server.responses = [None]
    aborted = threading.Event()

    class AbortListener(BaseCallbackHandler):
        def on_llm_error(self, error, **_):
            aborted.set()

    llm = (
        PROVIDERS[name]
        .create_client(server.url)
        .bind(stop=None)
        .with_config(callbacks=[AbortListener()])
    )
    with pytest.raises(TimeoutError):
        create_parse_chain(Model(llm, 0.05), retries=0).invoke("Why?")
    assert aborted.wait(30)


@pytest.mark.parametrize("reason", ["abort", "error", "model_length", "a_reason_of_the_future"])
def test_only_a_normal_end_is_trusted(reason, server):
    provider = PROVIDERS["OpenAIChat"]
    server.responses = [
        provider.create_response(PARTIAL_TEXT, reason),
        provider.create_response(ADD, "eos_token"),
    ]
    assert_parsed(build_selector(provider.create_client(server.url)))


@pytest.mark.parametrize(
    ("name", "setting", "values"),
    [
        ("Gemini", "max_output_tokens", (16, 900)),
        ("Gemini", "thinking_budget", (0, 900)),
        ("OpenAIChat", "stop", (["a"], ["b"])),
        ("Anthropic", "stop", (["a"], ["b"])),
        ("Bedrock", "stop", (["a"], ["b"])),
        ("Bedrock", "additional_model_request_fields", ({"top_k": 1}, {"top_k": 2})),
        ("Ollama", "format", ("json", {"type": "array"})),
        ("LlamaIndexResponses", "max_output_tokens", (16, 900)),
        ("LlamaIndexResponses", "reasoning_options", ({"effort": "low"}, {"effort": "high"})),
    ],
)
def test_a_setting_that_changes_responses_changes_the_cache_key(name, setting, values, server):
    clients = (
        PROVIDERS[name].create_client(server.url, **{setting: v}) for v in (*values, values[0])
    )
    first, second, again = map(compute_fingerprint, clients)
    assert first == again != second


@pytest.mark.parametrize(
    ("spec", "name", "get_token_limit"),
    [
        ("openai:m", "OpenAIChat", lambda body: body["max_tokens"]),
        ("azure_openai:m", "Azure", lambda body: body["max_completion_tokens"]),
        ("anthropic:m", "Anthropic", lambda body: body["max_tokens"]),
        ("google_genai:m", "Gemini", lambda body: body["generationConfig"]["maxOutputTokens"]),
        ("bedrock_converse:amazon.m:0", "Bedrock", lambda b: b["inferenceConfig"]["maxTokens"]),
        ("ollama:m:7b", "Ollama", lambda body: body["options"]["num_predict"]),
    ],
)
def test_the_command_line_gives_each_provider_its_address_and_limit(
    spec, name, get_token_limit, server
):
    server.responses = [PROVIDERS[name].create_response("Hello", PROVIDERS[name].normal_reason)]
    assert load_llm(spec, server.url, 77).invoke("Hi").text == "Hello"
    assert get_token_limit(server.requests[0][1]) == 77


@pytest.mark.parametrize(("spec", "cause"), [("gpt", "PROVIDER:MODEL"), ("nobody:m", "nobody")])
def test_an_unknown_provider_is_named(spec, cause, server):
    with pytest.raises(InputError, match=cause):
        load_llm(spec, server.url)
