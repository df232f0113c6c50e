from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core import messages
from pydantic import BaseModel, Field

from langchain_sala import InputError, SALAExampleSelector
from langchain_sala.examples import values

WORDS = st.sampled_from([values.TAG, "value", "tuple", "message"]) | st.text(max_size=5)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(WORDS | st.integers() | st.tuples(WORDS), inner, max_size=3)
    ),
    max_leaves=8,
)


class Note(messages.BaseMessage):
    type: Literal["note"] = "note"


def build_message(fields):
    return messages.messages_from_dict([{"type": fields["type"], "data": fields}])[0]


def round_trip(example):
    return values.from_json(values.to_json(example), build_message)


@given(st.dictionaries(WORDS, VALUES, max_size=4))
def test_round_trip_preserves_types_order_and_id(example):
    assert repr(round_trip(example)) == repr(example)
    assert values.compute_content_id(round_trip(example)) == values.compute_content_id(example)


@pytest.mark.parametrize(
    "message",
    [
        messages.SystemMessage("Be brief.", id="1", name="boss"),
        messages.HumanMessage([{"type": "text", "text": "Hi"}]),
        messages.AIMessage("", tool_calls=[{"name": "add", "args": {"a": 1}, "id": "1"}]),
        messages.AIMessageChunk("Hel"),
        messages.ToolMessage("no", tool_call_id="1", status="error", artifact={"rows": (1, 2)}),
        messages.ChatMessage("Hm.", role="critic"),
    ],
)
def test_round_trip_preserves_messages(message):
    assert round_trip({"turns": [message]}) == {"turns": [message]}


@pytest.mark.parametrize(
    "value",
    [b"x", {1}, date(2020, 1, 1), Note("x"), messages.BaseMessage("x", type="x"), [{"a": len}]],
)
def test_unrestorable_values_are_refused(value):
    with pytest.raises(InputError, match="cannot be stored"):
        values.to_json({"extra": value})


def test_ids_distinguish_values_and_ignore_key_order():
    assert values.compute_content_id({"a": 1, "b": 2}) == values.compute_content_id(
        {"b": 2, "a": 1}
    )
    similar_values = [
        1,
        1.0,
        True,
        "1",
        [1],
        (1,),
        {1: 1},
        {"1": 1},
        date(2020, 1, 1),
        date(2020, 1, 2),
    ]
    assert len({values.compute_content_id({"a": value}) for value in similar_values}) == len(
        similar_values
    )


def test_a_circular_example_is_refused():
    example = {}
    example["self"] = example
    with pytest.raises(InputError, match="levels of nesting"):
        values.compute_content_id(example)


class Priority(Enum):
    LOW = "low"


@dataclass
class Customer:
    name: str
    since: date


class Ticket(BaseModel):
    priority: Priority
    tags: set[str]
    customer: Customer
    due_date: date | None = Field(None, alias="dueDate")


TICKET = Ticket(priority="low", tags=set("cab"), customer=Customer("Ann", date(2020, 1, 2)))
TICKET_DATA = {
    "priority": "low",
    "tags": ["a", "b", "c"],
    "customer": {"name": "Ann", "since": "2020-01-02"},
    "dueDate": None,
}


@pytest.mark.parametrize(
    ("record", "data"),
    [
        (TICKET, TICKET_DATA),
        ([TICKET], [TICKET_DATA]),
        (TICKET.customer, TICKET_DATA["customer"]),
    ],
)
def test_a_record_is_stored_as_its_data_with_the_same_id_and_prompt(record, data, tmp_path):
    example = {"question": "Ann's lamp flickers.", "output": record}
    selector = SALAExampleSelector.from_examples([example])
    selector.save(tmp_path / "pool.sala")
    loaded = SALAExampleSelector.load(tmp_path / "pool.sala")
    [entry] = loaded.entries()
    assert entry.example == {**example, "output": data}
    assert entry.id == values.compute_content_id(entry.example) == selector.entries()[0].id
    assert loaded.as_prompt().format(question="?") == selector.as_prompt().format(question="?")


def test_released_content_ids_are_unchanged():
    example = {"q": "Hi", "a": (1, {2: None}), "trace": [messages.AIMessage("Yes", id="7")]}
    assert values.compute_content_id(example) == "d279b43fc9cff81fa3a424c1e0ddbadb"


@pytest.mark.parametrize(("output", "text"), [([], "[]"), ({}, "{}")])
def test_an_empty_extraction_is_shown(output, text):
    examples = [
        {"input": "Bill Ann", "output": [{"name": "Ann"}]},
        {"input": "Hi", "output": output},
    ]
    prompt = SALAExampleSelector.from_examples(examples).as_prompt().format(input="Hello")
    assert f"Question: Hi\nAnswer: {text}\n" in prompt
