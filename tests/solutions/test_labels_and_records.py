"""Labels and records."""

import json
from dataclasses import dataclass

import pytest
from langchain_core.messages import AIMessage, convert_to_openai_messages
from pydantic import BaseModel

from langchain_sala.solutions import READERS, ParsedSolution, read_solution

LABELS = ["C", "C++", "C#", "A", "A+", "A-", 1, -1, True, "退款", "退货", "lost card", "Sci/Tech"]


def test_each_label_is_its_own_step_and_name():
    results = [read_solution(label) for label in LABELS]
    assert all(parsed.is_label and len(parsed.steps) == 1 for parsed in results)
    assert [parsed.names for parsed in results] == [(str(label),) for label in LABELS]
    assert len({parsed.steps for parsed in results}) == len(LABELS)


@pytest.mark.parametrize(
    ("first", "second"),
    [("Yes.", " Yes\n"), (AIMessage("spam"), "spam"), (3.0, "3"), (["a", "b"], '["b", "a"]')],
)
def test_equivalent_labels_are_equal(first, second):
    assert read_solution(first) == read_solution(second)
    assert read_solution(first).is_label


@pytest.mark.parametrize(
    "text", ["I can't help", "That is not possible.", "抱歉，我无法帮助你。", "2.5", "?", "x" * 200]
)
def test_sentences_and_decimals_are_not_labels(text):
    assert not read_solution(text)


def test_only_the_label_reader_returns_labels_as_steps():
    assert READERS["mixed"]("Paris") == ()
    assert READERS["label"]("Paris") == ("paris",)


def test_name_field_is_not_a_tool_call():
    assert read_solution('{"name": "Bob"}') == ParsedSolution(("name",), ("name", "Bob"))


class Ticket(BaseModel):
    type: str = "refund"
    urgent: bool = True
    note: str | None = None
    order: dict = {"id": "A1234"}


@dataclass
class Person:
    name: str
    age: int


TICKET = Ticket().model_dump()


@pytest.mark.parametrize(
    "record",
    [
        TICKET,
        Ticket(),
        [TICKET],
        AIMessage(json.dumps(TICKET)),
        f"```json\n{json.dumps(TICKET)}\n```",
    ],
)
def test_non_empty_fields_are_steps_and_categories_are_names(record):
    names = ("type", "refund", "urgent", "urgent: true", "order", "id")
    assert read_solution(record) == ParsedSolution(("order", "type", "urgent"), names)


def test_a_query_in_json_has_its_operators_as_steps():
    query = {"collection": "boats", "pipeline": [{"$sort": {"age": -1}}, {"$limit": 3}]}
    assert read_solution(query).steps == ("sort", "filter:limit")


def test_a_dataclass_is_a_record():
    assert read_solution(Person("Ann", 3)).steps == ("age", "name")


def test_derivation_in_a_field_gives_the_steps():
    assert read_solution({"sql": "SELECT a FROM t"}) == ParsedSolution(
        ("select",), ("sql", "a", "t")
    )
    assert read_solution({"why": "3 + 4 = 7", "answer": 7}).steps == ("arithmetic:add",)


@pytest.mark.parametrize(
    "cell",
    ["Delay,Late fee", "Late fee, Delay", "Delay; Late fee", "Delay|Late fee", "Delay\nLate fee"],
)
def test_delimited_labels_equal_a_list_of_labels(cell):
    assert read_solution(cell) == read_solution(["Delay", "Late fee"])
    assert read_solution(cell).names == ("Delay", "Late fee")


@pytest.mark.parametrize("label", ["1,000", "fruit (red, ripe)", "Yes, please", "Sci/Tech"])
def test_punctuation_within_one_label_is_no_delimiter(label):
    assert read_solution(label).names == (label,)


def create_call_message(name, arguments):
    return AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": "1"}])


WRAPPERS = [
    lambda label: {"intent": label},
    lambda label: {"kind": label, "confidence": 0.9},
    lambda label: json.dumps({"label": label, "reason": "It says so."}),
    lambda label: {"result": {"categories": [label]}, "note": "none"},
    lambda label: f"classify(label={label!r})",
    lambda label: f"classify_ticket({label!r})",
    lambda label: create_call_message("Ticket", {"category": label, "summary": "A card"}),
    lambda label: convert_to_openai_messages([create_call_message("route", {"to": label})]),
    lambda label: [{"type": "tool_use", "id": "1", "name": "submit", "input": {"intent": label}}],
    lambda label: {"parts": [{"functionCall": {"name": "triage", "args": {"kind": label}}}]},
]


@pytest.mark.parametrize("wrap", WRAPPERS)
@pytest.mark.parametrize(
    "label", ["refund", "card_was_kept_by_the_cash_machine_after_a_withdrawal", "Tier 100", "a,b"]
)
def test_wrapped_label_has_the_names_of_the_bare_label(wrap, label):
    assert set(read_solution(label).names) <= set(read_solution(wrap(label)).names)


def test_ordinary_arguments_are_not_labels():
    assert read_solution('get_weather(city="Oslo", days=2)').names == ("get_weather",)
