import asyncio
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableLambda

from langchain_sala import InputError, SALAExampleSelector
from langchain_sala.prediction import model_calls
from tests.fakes import ADD, SUBTRACT, FakeChat, create_scripted_model, with_steps


def create_selector(**options):
    return SALAExampleSelector.from_examples(
        with_steps(ADD, SUBTRACT), steps_key="steps", k=1, **options
    )


async def test_a_query_makes_one_call_and_a_repeat_none():
    model = create_scripted_model("subtract")
    selector = create_selector(llm=model)
    explanation = selector.explain("Why?")
    assert (explanation.parser, explanation.steps) == ("llm", [SUBTRACT])
    assert await selector.aselect_examples({"question": "Why?"}) == [explanation.matches[0].example]
    assert len(model.prompts) == 1


async def test_concurrent_identical_queries_share_one_call():
    model = create_scripted_model("subtract", delay=0.2)
    selector = create_selector(llm=model)
    with ThreadPoolExecutor(4) as threads:
        threaded = [threads.submit(selector.steps_of, "Why?") for _ in range(4)]
        awaited = await asyncio.gather(*(selector.aexplain("Why?") for _ in range(20)))
    assert (
        {future.result() for future in threaded}
        == {tuple(e.steps) for e in awaited}
        == {(SUBTRACT,)}
    )
    assert len(model.prompts) == 1


async def test_different_async_queries_all_overlap():
    arrived, all_arrived = [], asyncio.Event()

    async def respond(prompt):
        arrived.append(prompt)
        if len(arrived) == 100:
            all_arrived.set()
        await all_arrived.wait()
        return "add"

    selector = create_selector(llm=RunnableLambda(respond))
    explained = await asyncio.gather(*(selector.aexplain(f"Why {n}?") for n in range(100)))
    assert {explanation.parser for explanation in explained} == {"llm"}


async def test_cancelling_one_caller_does_not_affect_the_others():
    selector = create_selector(llm=create_scripted_model("subtract", delay=0.1))
    first, second = (asyncio.create_task(selector.aexplain("Why?")) for _ in range(2))
    await asyncio.sleep(0.02)
    first.cancel()
    assert (await second).parser == "llm"


async def test_a_sync_call_on_the_loop_does_not_wait_for_that_loop():
    selector = create_selector(llm=create_scripted_model("subtract", delay=0.05))
    pending = asyncio.create_task(selector.aexplain("Why?"))
    await asyncio.sleep(0)
    assert selector.explain("Why?") == await pending


def test_cached_parses_are_bounded(monkeypatch):
    monkeypatch.setattr(model_calls, "MAX_CACHED_QUERIES", 2)
    model = create_scripted_model("add")
    selector = create_selector(llm=model)
    for question in "abacab":
        selector.steps_of(question)
    assert [prompt[-1].text[-1] for prompt in model.prompts] == list("abcb")


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("responses", "reason"),
    [([ConnectionError("down, key sk-abcdef123")], "down, key ***"), (["What?"] * 2, "no list")],
)
async def test_the_local_parser_is_used_after_a_failed_call(responses, reason, is_async, caplog):
    selector = create_selector(llm=create_scripted_model(*responses, "add"))
    with caplog.at_level(logging.WARNING):
        explanation = (
            await selector.aexplain("question 1") if is_async else selector.explain("question 1")
        )
    assert (explanation.parser, explanation.steps) == ("local", [SUBTRACT])
    assert reason in explanation.fallback
    assert reason in caplog.text
    assert selector.explain("question 1").parser == "llm"


async def test_the_local_parser_is_used_after_a_call_that_hangs():
    release = threading.Event()
    hung = create_selector(llm=FakeChat(reply=lambda _: release.wait() and "add"), timeout=0.05)
    slow = create_selector(llm=create_scripted_model("add", delay=60), timeout=0.05)
    for explanation in (hung.explain("Why?"), await slow.aexplain("Why?")):
        assert "Timeout" in explanation.fallback
        assert len(explanation.matches) == 1
    release.set()


@pytest.mark.parametrize(
    "options",
    [
        {"llm": create_scripted_model("add")},
        {"parser": create_scripted_model("add") | (lambda response: [response.text])},
    ],
)
def test_the_parsers_tokens_are_tagged_out_of_streams(options):
    class Tags(BaseCallbackHandler):
        def on_chat_model_start(self, serialized, messages, *, tags, **kwargs):
            seen.extend(tags)

    seen = []
    RunnableLambda(create_selector(**options).steps_of).invoke("Why?", {"callbacks": [Tags()]})
    assert "nostream" in seen


def test_the_local_parser_can_be_requested():
    model = create_scripted_model("add")
    assert create_selector(llm=model, parser="local").explain("Why?").parser == "local"
    assert not model.prompts


async def return_subtract(question):
    return ["subtract"]


@pytest.mark.parametrize(
    "parser", [lambda _: ["subtract"], return_subtract, RunnableLambda(lambda _: [SUBTRACT])]
)
async def test_a_function_or_runnable_can_parse(parser):
    selector = create_selector(parser=parser)
    for explanation in (selector.explain("Why?"), await selector.aexplain("Why?")):
        assert (explanation.parser, explanation.steps) == ("custom", [SUBTRACT])


def test_a_functions_unknown_step_is_named():
    with pytest.raises(InputError, match="Unknown step 'teleport'"):
        create_selector(parser=lambda _: ["teleport"]).select_examples({"question": "Why?"})
