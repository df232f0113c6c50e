"""The parsers that ask a model: drafts, large catalogues, outages and forks."""

import asyncio
import threading
from dataclasses import dataclass, field

import pytest
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda

from langchain_sala import Catalogue
from langchain_sala.llm import circuit_breaker, defaults
from langchain_sala.prediction.protocol import ParserResult
from langchain_sala.prediction.registry import make_parser
from langchain_sala.settings import Settings
from tests.fakes import FakeChat, create_scripted_model
from tests.forking import passes_in_child


@dataclass
class Request:
    question: str = "Why?"
    text_pairs: list = field(default_factory=lambda: [("How?", "SELECT a FROM t")])
    catalogue: Catalogue = field(default_factory=Catalogue)
    settings: Settings = field(default_factory=Settings)
    sequences: list = field(default_factory=list)
    drafts: list = field(default_factory=list)

    def predict_sequences(self):
        return self.sequences

    def select_text_pairs(self):
        return self.text_pairs

    def read_draft(self, draft):
        self.drafts.append(draft)
        return ParserResult("draft")


async def test_a_draft_is_written_once_from_the_initial_selection():
    model, request = create_scripted_model("<think>Hm.</think>SELECT b FROM t"), Request()
    parser = make_parser("draft", model, 5)
    assert (await parser.aparse(request)).parser == parser.parse(request).parser == "draft"
    assert request.drafts == ["SELECT b FROM t"] * 2
    assert [[(message.type, message.text) for message in prompt] for prompt in model.prompts] == [
        [("human", "How?"), ("ai", "SELECT a FROM t"), ("human", "Why?")]
    ]


def test_a_draft_may_be_tool_calls():
    call = {"name": "run_sql", "args": {"query": "SELECT 1"}, "id": "1", "type": "tool_call"}
    model, request = create_scripted_model(AIMessage("Let me look.", tool_calls=[call])), Request()
    make_parser("draft", model, 5).parse(request)
    assert request.drafts == [[call]]


def test_a_draft_never_reaches_a_view_with_other_examples():
    parser = make_parser("draft", FakeChat(reply=lambda messages: messages[1].text), 5)
    for secret in ("Ann's", "Bo's"):
        parser.parse(request := Request(text_pairs=[("How?", secret)]))
        assert request.drafts == [secret]


def test_with_no_examples_no_draft_is_paid_for():
    model = create_scripted_model("SELECT 1")
    assert make_parser("draft", model, 5).parse(Request(text_pairs=[])).parser == "local"
    assert not model.prompts


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        (ConnectionError("down"), "down"),
        (" ", "empty"),
        (AIMessage("SELECT a FR", response_metadata={"finish_reason": "length"}), "cut off"),
        (AIMessage("No.", response_metadata={"stop_reason": "refusal"}), "refusal"),
    ],
)
def test_a_failed_draft_leaves_the_local_prediction_and_is_not_cached(response, reason):
    parser = make_parser("draft", create_scripted_model(response, "SELECT 1"), 5)
    assert reason in parser.parse(Request()).fallback
    assert parser.parse(Request()).parser == "draft"


def test_a_large_catalogue_is_limited_to_what_the_question_may_need():
    names = [*(f"tool_{n}" for n in range(1_500)), "book_flight", "obscure"]
    sequences = [(("obscure",), 0.5)]
    model = create_scripted_model("book_flight, obscure")
    request = Request(
        "Book me a flight.", catalogue=Catalogue().with_steps(names), sequences=sequences
    )
    result = make_parser("llm", model, 5).parse(request)
    assert result.steps == ("book_flight", "obscure")
    assert model.prompts[0][0].text.count("tool_") < defaults.MAX_PROMPT_OPERATIONS


def test_each_views_catalogue_has_its_own_cached_parses():
    model = FakeChat(
        reply=lambda messages: "pay_ann" if "pay_ann" in messages[0].text else "pay_bo"
    )
    parser = make_parser("llm", model, 5)
    for name in ["pay_ann", "pay_bo"] * 2:
        result = parser.parse(Request(catalogue=Catalogue().with_steps([name])))
        assert result.steps == (name,)
    assert len(model.prompts) == 2


@pytest.mark.parametrize("is_async", [False, True])
async def test_queries_do_not_wait_for_a_model_that_is_down(is_async, monkeypatch):
    monkeypatch.setattr(circuit_breaker, "FIRST_COOLDOWN_SECONDS", 0)
    calls, recovered = [], threading.Event()

    def respond(prompt):
        calls.append(prompt)
        if len(calls) <= defaults.CIRCUIT_FAILURE_THRESHOLD:
            raise ConnectionError
        return recovered.wait(30) and "add"

    async def parse_question(index):
        request = Request(f"Why {index}?")
        return await parser.aparse(request) if is_async else parser.parse(request)

    parser = make_parser("llm", RunnableLambda(respond), 30)
    results = [await parse_question(index) for index in range(50)]
    assert all(
        "stopped answering" in result.fallback
        for result in results[defaults.CIRCUIT_FAILURE_THRESHOLD :]
    )
    recovered.set()
    async with asyncio.timeout(30):
        while (await parse_question(50)).fallback:
            await asyncio.sleep(0.01)
    assert (
        len(calls) == defaults.CIRCUIT_FAILURE_THRESHOLD + 2
    )  # one background probe, and the last query


def test_with_no_timeout_every_query_asks_the_model():
    parser = make_parser("llm", create_scripted_model(*[ConnectionError()] * 9, "add"), None)
    assert [parser.parse(Request()).parser for _ in range(10)] == ["local"] * 9 + ["llm"]


def test_a_forked_child_does_not_wait_for_its_parents_call():
    started, release = threading.Event(), threading.Event()

    def respond(_):
        if not started.is_set():
            started.set()
            release.wait(30)
        return "add"

    def check_parser():
        assert parser.parse(Request()).parser == "llm"

    parser = make_parser("llm", FakeChat(reply=respond), None)
    (parent := threading.Thread(target=check_parser)).start()
    started.wait(30)
    assert passes_in_child(check_parser, 10)
    release.set()
    parent.join()
