"""`evaluate` with an answering model."""

import json
import threading
from types import SimpleNamespace

import pytest
from langchain_core.messages import AIMessage
from pydantic import SecretStr

from langchain_sala.errors import BuildError
from langchain_sala.evaluation import as_markdown, evaluate
from tests.evaluation.fakes import (
    ANSWERS,
    POOL,
    QUERIES,
    HTTPError,
    ScriptedModel,
    copy_the_last_example,
)


def run_evaluation(llm, queries=QUERIES, selectors="bm25", **options):
    return evaluate(POOL, queries, llm=llm, selectors=selectors, **options)


def get_last_result(report):
    return report.to_dict()["results"][-1]


def test_accuracy_tokens_and_a_paired_verdict():
    report = run_evaluation(ScriptedModel(), selectors=["random", "bm25"])
    result = get_last_result(report)
    assert (result["accuracy"], result["input_tokens"], result["output_tokens"]) == (100, 100, 7)
    assert result["versus"]["random"]["accuracy"]["verdict"] == "better"
    assert "bm25 is better than random in accuracy (numeric)" in as_markdown(report)


def test_latency_is_the_median_and_cached_tokens_are_counted_separately(monkeypatch):
    clock = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr("time.perf_counter", lambda: clock.seconds)
    latencies = iter([1, 2, 30])

    def respond(messages):
        clock.seconds += next(latencies)
        usage = {"input_tokens": 100, "output_tokens": 7, "total_tokens": 107}
        return AIMessage("1", usage_metadata={**usage, "input_token_details": {"cache_read": 60}})

    report = run_evaluation(ScriptedModel(script=respond), QUERIES[:3], concurrency=1)
    result = get_last_result(report)
    assert result["latency_seconds"] == 2
    assert (result["input_tokens"], result["cached_input_tokens"]) == (100, 60)
    assert "of which cached" in as_markdown(report)


def test_the_prompt_contains_the_examples_as_messages_with_braces_untouched():
    llm = ScriptedModel(script=lambda messages: "1")
    pool = [{"question": "What is {question}?", "answer": r"\frac{1}{2}"}]
    evaluate(
        pool, [{"question": "{x}?", "answer": "1"}], llm=llm, selectors="bm25", instruction="{}"
    )
    assert [(turn.type, turn.text) for turn in llm.prompts[0]] == [
        ("system", "{}"),
        ("human", "What is {question}?"),
        ("ai", r"\frac{1}{2}"),
        ("human", "{x}?"),
    ]


def test_unusable_responses_are_counted_apart_and_requested_once():
    truncated = AIMessage(QUERIES[1]["answer"], response_metadata={"finish_reason": "length"})
    responses = [
        " ",
        truncated,
        "No idea.",
        HTTPError(400),
        "0",
        f"<think>9</think>{QUERIES[5]['final']}",
    ]
    by_question = {
        row["question"]: response for row, response in zip(QUERIES, responses, strict=False)
    }

    def script(messages):
        if isinstance(reply := by_question[messages[-1].text], Exception):
            raise reply
        return reply

    llm = ScriptedModel(script=script)
    report = run_evaluation(llm, QUERIES[:6], instruction="")
    outcomes = [trial.outcomes["numeric"] for trial in report["bm25"].trials]
    assert outcomes == ["empty", "cut_off", "ungradable", "failed", "wrong", "correct"]
    assert [get_last_result(report)[outcome] for outcome in outcomes] == [1] * 6
    assert get_last_result(report)["accuracy"] == 16.67
    assert "67% of bm25's responses could not be graded" in as_markdown(report)
    assert len(llm.prompts) == 6
    run_evaluation(llm, QUERIES[:6], instruction="")
    assert [prompt[-1].text for prompt in llm.prompts[6:]] == [QUERIES[3]["question"]]


def test_several_gradings_of_the_same_responses():
    llm = ScriptedModel(
        script=lambda messages: ANSWERS[messages[-1].text].partition("=")[0] + "= 0"
    )

    def adds(reply, query):
        return query.row["logic"] == ["+"]

    result = get_last_result(run_evaluation(llm, graders=["equation", "numeric", adds]))
    assert (result["accuracy"], result["accuracy_numeric"], result["accuracy_adds"]) == (
        100,
        0,
        33.33,
    )
    assert len(llm.prompts) == len(QUERIES)


def test_a_judges_verdicts_are_cached_and_a_missing_one_is_ungradable():
    verdicts = {"Ann": "<1>", "Ben": "<0>", "Cy": "Hard to say."}
    judge = ScriptedModel(
        script=lambda messages: verdicts[messages[1].text.split()[1]], model="judge"
    )
    for _ in range(2):
        result = get_last_result(
            run_evaluation(ScriptedModel(), QUERIES[:3], graders="judge-numeric", judge_llm=judge)
        )
        assert (result["correct"], result["wrong"], result["ungradable"]) == (1, 1, 1)
        assert len(judge.prompts) == 1 + 1 + 3


def test_a_stopped_run_resumes_and_shows_no_key(tmp_path):
    def exhaust_credit(messages):
        if len(first.prompts) > 10:
            raise HTTPError(402, "no credit on sk-test-secret")
        return copy_the_last_example(messages)

    first, second = ScriptedModel(script=exhaust_credit), ScriptedModel()
    with pytest.raises(BuildError, match=r"no credit on \*\*\*"):
        run_evaluation(first, out=tmp_path, concurrency=1)
    with (tmp_path / "replies.jsonl").open("a") as file:
        file.write('{"model": "half a li')

    for _ in range(2):
        report = run_evaluation(second, out=tmp_path, selectors={"a": "bm25", "b": "bm25"})
        assert (get_last_result(report)["accuracy"], len(second.prompts)) == (100, 20)
    record = json.loads((tmp_path / "replies.jsonl").read_text().splitlines()[0])
    assert record["reply"]["raw"] == ANSWERS[record["prompt"][-1][1]]


def test_another_model_is_not_served_the_responses(tmp_path):
    run_evaluation(ScriptedModel(), out=tmp_path)
    other = ScriptedModel(model="other", script=lambda messages: "0")
    assert get_last_result(run_evaluation(other, out=tmp_path))["accuracy"] == 0


def test_a_plain_function_answers_but_is_never_replayed(tmp_path):
    right = run_evaluation(lambda prompt: ANSWERS[prompt.to_messages()[-1].text], out=tmp_path)
    wrong = run_evaluation(lambda prompt: "0", out=tmp_path)
    assert (get_last_result(right)["accuracy"], get_last_result(wrong)["accuracy"]) == (100, 0)
    assert "cannot be resumed" in as_markdown(wrong)
    assert "tokens are estimated" in as_markdown(wrong)


@pytest.mark.parametrize("queries", [QUERIES[:2], QUERIES], ids=["few", "many"])
def test_a_model_that_always_fails_stops_the_run(queries):
    def refuse(messages):
        raise HTTPError(400, "context too long")

    with pytest.raises(BuildError, match="context too long"):
        run_evaluation(ScriptedModel(script=refuse), queries)


def test_a_stalled_response_fails_and_the_run_goes_on(monkeypatch):
    monkeypatch.setattr("langchain_sala.evaluation.recording.BUILD_RETRIES", 0)
    released = threading.Event()

    def stall_on_the_first(messages):
        if messages[-1].text == QUERIES[0]["question"]:
            released.wait()
        return ANSWERS[messages[-1].text]

    result = get_last_result(
        run_evaluation(ScriptedModel(script=stall_on_the_first), QUERIES[:3], timeout=1)
    )
    released.set()
    assert (result["correct"], result["failed"]) == (2, 1)


def test_a_parsers_failures_are_shown_without_its_key_and_its_responses_are_cached(caplog):
    class Keyed(ScriptedModel):
        api_key: SecretStr = SecretStr("plain-looking-key")

    def parse(messages):
        if QUERIES[0]["question"] in messages[-1].text:
            raise HTTPError(400, "plain-looking-key may not ask that")
        return "NONE" if "NONE" in messages[0].text else "Name list: ['select']"

    first, second = Keyed(script=parse), Keyed(script=parse)
    for parser in (first, second):
        report = evaluate(POOL[:3], QUERIES[:3], selectors="psl", parser_llm=parser)
        assert "0 of the examples and 1 of the queries" in as_markdown(report)
    assert all(QUERIES[0]["question"] in prompt[-1].text for prompt in second.prompts)
    assert "*** may not ask that" in caplog.text
    assert "plain-looking-key" not in caplog.text
