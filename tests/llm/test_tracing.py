"""A selection's span, and what reaches the user's streams."""

import subprocess
import sys

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.runnables import RunnableLambda
from langchain_core.tracers.context import collect_runs
from langgraph.graph import START, MessagesState, StateGraph

from langchain_sala import SALAExampleSelector
from langchain_sala.llm.tracing import arun_in_span, run_in_span
from tests.fakes import ADD, SUBTRACT, with_steps


def create_fixed_model(text):
    return FakeListChatModel(responses=[text])


PARSERS = {
    "llm": lambda: {"llm": create_fixed_model("add")},
    "bound llm": lambda: {"llm": create_fixed_model("add").bind(stop=["x"]).with_retry()},
    "draft": lambda: {"llm": create_fixed_model("1 + 1 = 2"), "parser": "draft"},
    "runnable": lambda: {
        "parser": create_fixed_model("add").bind(stop=["x"]) | (lambda response: [response.text])
    },
    "function": lambda: {
        "parser": lambda question: [create_fixed_model("add").invoke(question).text]
    },
}


def create_answering_chain(parser, is_async=True):
    examples = with_steps(ADD, SUBTRACT)
    selector = SALAExampleSelector.from_examples(examples, steps_key="steps", **PARSERS[parser]())
    prompt = selector.as_chat_prompt()
    return (prompt if is_async else RunnableLambda(prompt.invoke)) | create_fixed_model("FINAL")


def list_descendant_runs(run):
    return [run, *(below for child in run.child_runs for below in list_descendant_runs(child))]


@pytest.mark.parametrize("is_async", [True, False])
@pytest.mark.parametrize("parser", PARSERS)
async def test_a_parsers_tokens_are_traced_but_not_streamed(parser, is_async):
    with collect_runs() as traces:
        events = create_answering_chain(parser, is_async).astream_events({"question": "Why?"})
        tokens = [e["data"]["chunk"].text async for e in events if "model_stream" in e["event"]]
    assert "".join(tokens) == "FINAL"
    [root] = traces.traced_runs
    [span] = [run for run in list_descendant_runs(root) if run.name == "select_examples"]
    assert span.inputs == {"question": "Why?"}
    assert sum(run.run_type == "llm" for run in list_descendant_runs(span)) == 1


@pytest.mark.parametrize("parser", PARSERS)
def test_a_parsers_tokens_stay_out_of_langgraph(parser):
    chain, graph = create_answering_chain(parser), StateGraph(MessagesState)
    graph.add_node("answer", lambda _: {"messages": [chain.invoke({"question": "Why?"})]})
    stream = graph.add_edge(START, "answer").compile().stream({}, stream_mode="messages")
    assert "".join(message.text for message, _ in stream) == "FINAL"


async def test_a_span_records_its_summary_or_its_error():
    async def fail():
        raise KeyError("gone")

    with collect_runs() as traces:
        assert run_in_span(
            "Why?", lambda: [1, 2], lambda select_by_synonyms: {"count": len(select_by_synonyms)}
        ) == [1, 2]
        with pytest.raises(KeyError):
            await arun_in_span("How?", fail, dict)
    done, failed = traces.traced_runs
    assert (done.outputs, "gone" in failed.error) == ({"count": 2}, True)


def test_with_no_listener_nothing_is_imported_or_summarized():
    program = (
        "import sys; from langchain_sala.llm.tracing import run_in_span; "
        "assert run_in_span('Why?', lambda: 1, None) == 1; "
        "assert not {'langsmith', 'langchain_core.callbacks'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    assert RunnableLambda(lambda _: run_in_span("Why?", lambda: 1, None)).invoke("") == 1


def test_langsmiths_own_switch_enables_the_span():
    program = """
import langsmith
from langchain_sala.llm.tracing import _has_handlers
assert not _has_handlers()
with langsmith.tracing_context(enabled="local"):
    assert _has_handlers()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
