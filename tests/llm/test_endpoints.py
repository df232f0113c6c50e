"""Builds through the real OpenAI client, against the behaviour of real endpoints."""

from functools import partial

import pytest
from langchain_core.output_parsers import StrOutputParser

from langchain_sala import BuildError, Catalogue, create_parse_chain
from langchain_sala import SALAExampleSelector as Selector
from langchain_sala.chains.llm_steps import LLMSteps
from langchain_sala.llm.errors import is_retryable
from langchain_sala.settings import Settings
from tests.chains.test_builds import assert_correct_steps, build_selector
from tests.endpoint import KEY, Endpoint, Script, create_sum_examples
from tests.postgres import find_free_port


@pytest.mark.parametrize("fault", [401, 402, 403, 404])
@pytest.mark.parametrize("answered", [0, 27])
def test_a_bad_key_or_no_credit_stops_at_once(endpoint, fault, answered, caplog):
    endpoint.fault = lambda request: fault if request.number >= answered else None
    with pytest.raises(BuildError, match=rf"refuses these calls.*{fault}") as raised:
        build_selector(create_sum_examples(200), endpoint.llm(), max_concurrency=1)
    assert len(endpoint.requests) == answered + 1
    assert KEY not in f"{raised.value} {raised.value.__cause__} {caplog.text}"
    endpoint.fault = None
    assert (
        build_selector(create_sum_examples(200), endpoint.llm()).report.usage.calls
        == 24 + 10 - answered
    )


async def test_a_bad_key_stops_an_async_build(endpoint):
    endpoint.fault = lambda _: 401
    with pytest.raises(BuildError, match="401"):
        await Selector.afrom_examples(create_sum_examples(200), llm=endpoint.llm(), progress=False)
    assert len(endpoint.requests) <= 8


@pytest.mark.parametrize("fault", [408, 409, 429, 500, 503, "drop", "broken"])
def test_transient_errors_are_retried(endpoint, fault):
    endpoint.fault = lambda request: fault if request.number < 5 else None
    assert_correct_steps(build_selector(create_sum_examples(20), endpoint.llm(), induce=False))
    assert [request.kind for request in endpoint.requests] == ["group"] * 6


def test_a_client_with_no_timeout_times_out(endpoint, monkeypatch):
    monkeypatch.setattr("langchain_sala.llm.model.CALL_TIMEOUT_SECONDS", 1)
    endpoint.fault = lambda request: "hang" if request.number == 0 else None
    assert_correct_steps(build_selector(create_sum_examples(20), endpoint.llm(), induce=False))
    assert endpoint.count("group") >= 2


def test_the_clients_own_retries_are_left_to_it(endpoint):
    endpoint.fault = lambda request: 429 if request.number < 12 else None
    assert_correct_steps(
        build_selector(create_sum_examples(20), endpoint.llm(max_retries=2), induce=False)
    )
    assert endpoint.count("group") == 13


def test_an_outage_in_the_middle_stops_the_build(endpoint):
    endpoint.fault = lambda request: 503 if request.number >= 20 else None
    with pytest.raises(BuildError, match=r"3 calls in a row went unanswered.*503"):
        build_selector(create_sum_examples(1000), endpoint.llm(), induce=False, max_concurrency=1)
    assert len(endpoint.requests) == 20 + 3 * 9


def test_an_unreachable_endpoint_is_named_as_the_cause(endpoint):
    with pytest.raises(BuildError, match="Connection error"):
        build_selector(
            create_sum_examples(100),
            endpoint.llm(base_url=f"http://127.0.0.1:{find_free_port()}/v1"),
        )


def test_a_rejected_setting_is_named_as_the_cause(endpoint):
    endpoint.fault = lambda request: 400 if "temperature" in request.body else None
    with pytest.raises(BuildError, match="400"):
        build_selector(create_sum_examples(500), endpoint.llm(temperature=0.3), max_concurrency=1)
    assert len(endpoint.requests) == 10 + 3  # 3 without the system role


UNUSABLE = {
    "cut": {"content": "arithmetic:power, arithmetic", "finish_reason": "length"},
    "filtered": {"content": "arithmetic:power", "finish_reason": "content_filter"},
    "refused": {"content": None, "refusal": "I cannot sort that."},
    "empty": "",
    "still thinking": "<think>arithmetic:power",
}


@pytest.mark.parametrize("kind", UNUSABLE)
def test_an_unusable_response_is_never_cached(endpoint, kind):
    endpoint.script = lambda request: UNUSABLE[kind] if request.number < 2 else Script()(request)
    assert_correct_steps(
        build_selector(create_sum_examples(2), endpoint.llm(), induce=False, max_concurrency=1)
    )
    assert len(endpoint.requests) == 4


WRAPPED_RESPONSES = {
    "blocks": lambda text: {"content": [{"type": "text", "text": text}]},
    "thinking": lambda text: f"<think>sort, union</think>{text}",
    "closing tag alone": lambda text: f"sort, union\n</think>\n{text}",
    "another closing tag": lambda text: f"sort, union</seed:think>{text}",
}


@pytest.mark.parametrize("kind", WRAPPED_RESPONSES)
def test_blocks_and_thinking_are_unwrapped(endpoint, kind):
    endpoint.script = lambda request: WRAPPED_RESPONSES[kind](Script()(request))
    assert_correct_steps(build_selector(create_sum_examples(21), endpoint.llm()))
    assert len(endpoint.requests) == 21 + 2


def test_a_truncated_group_keeps_only_complete_lines(endpoint):
    cut = {"finish_reason": "length"}
    endpoint.script = lambda request: (
        Script()(request) if request.number else cut | {"content": Script()(request)[:-9]}
    )
    assert_correct_steps(build_selector(create_sum_examples(20), endpoint.llm(), induce=False))
    assert [request.kind for request in endpoint.requests] == ["group", "parse"]


def test_no_setting_is_sent_that_a_reasoning_model_may_reject(endpoint):
    build_selector(create_sum_examples(21), endpoint.llm())
    assert {name for r in endpoint.requests for name in r.body} <= {"model", "messages", "stream"}


def test_groups_of_long_questions_fit_a_4k_context(endpoint):
    examples = [
        {**e, "question": "很长的问题。" * 40 + e["question"]} for e in create_sum_examples(60)
    ]
    assert_correct_steps(build_selector(examples, endpoint.llm(), induce=False))
    assert max(len(request.prompt.encode()) for request in endpoint.requests) < 3 * 3600


def test_a_server_that_rejects_long_prompts_gets_individual_calls(endpoint):
    endpoint.fault = lambda request: 400 if request.kind == "group" else None
    assert_correct_steps(build_selector(create_sum_examples(60), endpoint.llm(), induce=False))
    assert endpoint.count("group") == 2 + 1  # 1 without the system role


def test_a_response_that_quotes_the_key_is_shown_without_it(endpoint):
    endpoint.script = lambda request: f"Unknown key {request.key}"
    with pytest.raises(BuildError, match=r"Unknown key \*\*\*"):
        build_selector(create_sum_examples(3), endpoint.llm(api_key="plain-secret"), induce=False)


def test_the_cache_follows_the_model_its_endpoint_and_its_settings(endpoint):
    def count_paid_calls(llm):
        return build_selector(create_sum_examples(3), llm, induce=False).report.usage.calls

    with Endpoint() as other:
        llm = endpoint.llm()
        models = [llm, other.llm(), endpoint.llm(model="b"), endpoint.llm(temperature=0.3)]
        models += [llm.bind(seed=1), llm.with_retry(), llm | StrOutputParser()]
        assert list(map(count_paid_calls, models * 2)) == [1] * 7 + [0] * 7
    assert count_paid_calls(endpoint.llm(api_key="rotated")) == 0


def test_the_report_gives_the_endpoints_own_token_counts(endpoint):
    usage = build_selector(create_sum_examples(30), endpoint.llm()).report.usage
    input_tokens = sum(len(request.prompt.encode()) // 4 + 1 for request in endpoint.requests)
    assert (usage.calls, usage.prompt_tokens, usage.estimated) == (26, input_tokens, False)


@pytest.mark.parametrize("outage_start", [0, 1])
def test_an_outage_that_outlasts_a_calls_retries_does_not_end_grouping(endpoint, outage_start):
    endpoint.fault = lambda request: (
        503 if outage_start <= request.number < outage_start + 20 else None
    )
    assert_correct_steps(
        build_selector(create_sum_examples(200), endpoint.llm(), induce=False, max_concurrency=1)
    )
    answered = [request.kind for request in endpoint.requests if not request.fault]
    assert answered.count("group") >= 10
    assert len(answered) <= 11


def test_examples_added_in_an_outage_are_left_to_be_parsed_later(endpoint):
    steps = LLMSteps(endpoint.llm(), True, None, 2, False)
    problems = [
        {"question": e["question"], "solution": e["answer"]} for e in create_sum_examples(200)
    ]
    parse = partial(steps.parse, settings=Settings(), catalogue=Catalogue(), shared_database=None)
    endpoint.fault = lambda _: 503
    assert all(map(is_retryable, parse(problems, is_initial_build=False)))
    assert len(endpoint.requests) == 3 * 6
    endpoint.fault = lambda _: 400
    assert not any(map(is_retryable, parse(problems[:2], is_initial_build=False)))


@pytest.mark.parametrize("fault", ["flagged", 500])
def test_an_example_that_the_endpoint_rejects_fails_alone(endpoint, fault):
    endpoint.fault = lambda request: fault if "Shop 7 has" in request.prompt else None
    [failure] = build_selector(create_sum_examples(60), endpoint.llm()).report.failures
    assert "Shop 7 has" in failure.question


async def test_a_model_with_no_system_role_builds(endpoint):
    def reject_system_role(request):
        return 400 if request.body["messages"][0]["role"] == "system" else None

    endpoint.fault = reject_system_role
    assert_correct_steps(build_selector(create_sum_examples(60), endpoint.llm(), induce=False))
    assert [request.fault for request in endpoint.requests] == [400, None, None, None]
    assert await create_parse_chain(endpoint.llm()).ainvoke("Why?")
