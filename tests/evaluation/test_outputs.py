"""`evaluate` with a model or an agent that returns objects."""

import datetime
import json
from enum import Enum

import pytest
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_openai import ChatOpenAI
from pydantic import BaseModel, create_model

from langchain_sala.evaluation import evaluate
from tests.evaluation.fakes import serve_chat_completions


class Label(Enum):
    REFUND = "refund"


class Ticket(BaseModel):
    label: Label
    amount: float = 5
    due: datetime.date | None = None


def measure_accuracy(solution, answer_key="output", **options):
    pool = [{"question": f"Request {index}", answer_key: solution} for index in range(3)]
    report = evaluate(pool, pool[:1], selectors="bm25", k=1, answer_key=answer_key, **options)
    return report.to_dict()["results"][0]["accuracy"]


@pytest.mark.parametrize(
    ("solution", "output", "accuracy"),
    [
        ({"label": "refund", "amount": 5}, Ticket(label="refund"), 100),
        ({"label": "refund", "amount": 5, "due": None}, Ticket(label="refund"), 100),
        ({"label": "refund", "amount": 6}, Ticket(label="refund"), 0),
        (Ticket(label="refund", due="2026-01-02"), Ticket(label="refund", due="2026-01-02"), 100),
        ({"text": "a", "type": "b"}, {"type": "b", "text": "a"}, 100),
        ("refund", create_model("Intent", intent=str)(intent="refund"), 100),
        ("refund", create_model("Intent", intent=str)(intent="no refund"), 0),
        ([], {"entities": []}, 100),
        ({"label": "refund"}, None, 0),
    ],
)
def test_an_object_is_graded_by_its_fields(solution, output, accuracy):
    assert measure_accuracy(solution, llm=RunnableLambda(lambda _: output)) == accuracy


def test_a_bare_reference_is_compared_with_the_field_of_the_same_name():
    output = {"reasoning": "Not a complaint.", "label": "refund"}
    assert measure_accuracy("refund", "label", llm=RunnableLambda(lambda _: output)) == 100


def test_an_agents_structured_response_is_its_answer():
    state = {"messages": [AIMessage("Done.")], "structured_response": Ticket(label="refund")}
    assert measure_accuracy({"label": "refund", "amount": 5}, answer=lambda *_: state) == 100


@pytest.mark.parametrize("include_raw", [False, True])
def test_with_structured_output_on_the_openai_client(include_raw):
    solution = {"label": "refund", "amount": 5}
    with serve_chat_completions(lambda messages: json.dumps(solution)) as server:
        model = ChatOpenAI(model="m", base_url=server.base_url)
        llm = model.with_structured_output(Ticket, include_raw=include_raw)
        assert measure_accuracy(solution, llm=llm) == 100
