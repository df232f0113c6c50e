"""The rule for keys: names first, inputs before outputs, and an error for a tie."""

import ast
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from langchain_sala import InputError
from langchain_sala.examples.keys import Keys, resolve_keys
from langchain_sala.prompts.text import format_text_pair

QUESTION, SQL = "How many boats are there?", "SELECT count(*) FROM boat"
MONGO = "db.boats.countDocuments({})"
TEXT, REASON, EDIT = "teh sail are torn now", "Two words are wrong here.", "The sail is torn now."
METADATA = {
    "id": "a1",
    "tenant": "north",
    "user_id": 7,
    "created_at": "1 May",
    "updated": "2 May",
    "erstellt": "2026-05-01T09:30:00",
    "source": "the harbour log",
    "metadata": {"team": "docks"},
}


def format_inferred_pair(example, **arguments):
    keys = resolve_keys([example], **arguments)
    keys.require_answer_key(example)
    return format_text_pair(example, keys, None)


def parse_suggested_arguments(error):
    pairs = re.findall(r"(input_keys|answer_key)=(\[.*?]|'.*?')", str(error))
    return {name: ast.literal_eval(value) for name, value in pairs}


INFERRED = {
    **{
        f"{key} after reasoning": (
            {"augmented": True, "text": TEXT, "reasoning": REASON, key: EDIT},
            (TEXT, f"{REASON}\n{EDIT}"),
        )
        for key in ("clean_text", "new_paragraph", "next_question", "verdict", "label", "response")
    },
    "an output with an input's name": ({"text": TEXT, "simple_text": EDIT}, (TEXT, EDIT)),
    "two compound names": ({"raw_text": TEXT, "simple_text": EDIT}, (TEXT, EDIT)),
    "unnamed keys around reasoning": (
        {"draft": TEXT, "rationale": REASON, "advice": EDIT},
        (TEXT, f"{REASON}\n{EDIT}"),
    ),
    "german": ({"Frage": QUESTION, "Die Antwort": "Zwei."}, (QUESTION, "Zwei.")),
    "chinese": ({"问题": "有多少条船？", "回答": "两条。"}, ("有多少条船？", "两条。")),
    "a category as the label": ({"text": TEXT, "category": "damage"}, (TEXT, "damage")),
    "a label before the text": ({"label": "damage", "sms": TEXT}, (TEXT, "damage")),
    "a question to generate": (
        {"context": TEXT, "reasoning": REASON, "question": QUESTION},
        (TEXT, f"{REASON}\n{QUESTION}"),
    ),
    "unnamed code and its result": (
        {"question": QUESTION, "dax": "COUNTROWS(Boat)", "result": 2},
        (QUESTION, "COUNTROWS(Boat)"),
    ),
    "unnamed keys that resemble sql": (
        {"question": QUESTION, "answer": SQL, "ops": ["select", "distinct", "x"], "old": f"{SQL}s"},
        (QUESTION, SQL),
    ),
    "only reasoning": ({"question": QUESTION, "rationale": REASON}, (QUESTION, REASON)),
    "code to correct": ({"statement": SQL, "correct_query": MONGO}, (SQL, MONGO)),
    "a request under intent": ({"intent": QUESTION, "snippet": "len(b)"}, (QUESTION, "len(b)")),
    "sql and its result": ({"Question": QUESTION, "SQLQuery": SQL, "Answer": "2"}, (QUESTION, SQL)),
    "a query and its result": (
        {"question": QUESTION, "query": "sum(boats)", "answer": "There are two."},
        (QUESTION, "sum(boats)"),
    ),
    "a query as the input": (
        {"instruction": "Count.", "query": QUESTION, "response": "Two."},
        (f"Count.\n{QUESTION}", "Two."),
    ),
    "lines": (
        {"question": [QUESTION], "sql": ["SELECT count(*)\n", "FROM boat"]},
        (QUESTION, "SELECT count(*)\nFROM boat"),
    ),
    "lines without line endings": (
        {"question": QUESTION, "code": ["n = len(boats)", "print(n)"]},
        (QUESTION, "n = len(boats)\nprint(n)"),
    ),
    "a list of values": ({"text": TEXT, "output": ["sail", "a b"]}, (TEXT, '["sail", "a b"]')),
    "a derivation and its result": (
        {"question": QUESTION, "ground_truth": "7", "ideal_response": "3 + 4 = 7"},
        (QUESTION, "3 + 4 = 7"),
    ),
    "facts about the answer": (
        {"question": QUESTION, "answer": "Two.", "answer_confidence": 0.9, "is_correct": True},
        (QUESTION, "Two."),
    ),
}


@pytest.mark.parametrize(("example", "expected"), INFERRED.values(), ids=INFERRED)
def test_keys_are_inferred_with_or_without_metadata(example, expected):
    assert format_inferred_pair(example) == expected
    assert format_inferred_pair(METADATA | example) == expected
    assert format_inferred_pair(example | METADATA) == expected


def test_id_key_and_filter_keys_do_not_compete():
    example = {"ref": "boat count", "frage": QUESTION, "antwort": "Zwei.", "hafen": "Kiel"}
    pair = format_inferred_pair(example, id_key="ref", metadata_keys=["hafen"])
    assert pair == (QUESTION, "Zwei.")
    assert (
        resolve_keys([{"text": TEXT, "label": "x"}], metadata_keys=["label"]).answer_key == "label"
    )


AMBIGUOUS = {
    "two questions": ({"question": QUESTION, "input": "Oslo", "answer": SQL}, SQL),
    "two answers": ({"question": QUESTION, "answer": "2", "output": SQL}, SQL),
    "two unnamed keys": ({"question": QUESTION, "way": "9 - 4 + 2", "mood": "ok"}, "9 - 4 + 2"),
    "two labels": ({"body": QUESTION, "category": "inventory", "priority": "low"}, "inventory"),
    "two outputs after reasoning": (
        {"text": QUESTION, "reasoning": REASON, "desk": "inventory", "urgency": "low"},
        "inventory",
    ),
    "two languages": ({"gold_sql": SQL, "prompt": QUESTION, "target": MONGO}, MONGO),
    "code as an input": ({"instruction": QUESTION, "code": "b = []", "output": "It is [0]."}, None),
    "an attempt": ({"user_input": QUESTION, "response": "No idea.", "reference": "Two."}, "Two."),
    "numbered keys": ({"col1": QUESTION, "col2": "Count all of them", "col3": EDIT}, EDIT),
    "three unnamed keys": (
        {"geprüft": True, "frage": QUESTION, "hinweis": "Zähle sie alle", "antwort": EDIT},
        EDIT,
    ),
}


@pytest.mark.parametrize(("example", "solution"), AMBIGUOUS.values(), ids=AMBIGUOUS)
def test_a_tie_is_an_error_with_samples_and_arguments_that_work(example, solution):
    with pytest.raises(InputError, match="Cannot tell") as caught:
        format_inferred_pair(example)
    assert all(f"{key!r} ({value!r})" in str(caught.value) for key, value in example.items())
    question, answer = format_inferred_pair(example, **parse_suggested_arguments(caught.value))
    assert QUESTION in question
    assert answer not in question
    assert answer.startswith(solution or "")


@pytest.mark.parametrize("id_name", ["id", "nr"])
def test_a_row_number_or_a_solution_is_not_a_question(id_name):
    with pytest.raises(InputError, match=r"(no|contains the) question"):
        resolve_keys([{id_name: "1", "sql": SQL}])


def test_repeated_labels_in_the_first_column_are_not_questions():
    examples = [{"art": "spam", "inhalt": f"Win boat number {index}"} for index in range(4)]
    with pytest.raises(InputError, match=r"input_keys=\['inhalt'], answer_key='art'"):
        resolve_keys(examples)


@pytest.mark.parametrize("key", ["language", "dialect"])
def test_an_omitted_key_that_may_determine_the_answer_is_logged(key, caplog):
    rows = [("Danish", "Boat", "Båd"), ("German", "Boat", "Boot")]
    resolve_keys([{key: a, "body": b, "expected": c, "tenant": a} for a, b, c in rows])
    [warning] = caplog.messages
    assert f"input_keys=[{key!r}, 'body'], answer_key='expected'" in warning


def test_keys_survive_storage():
    keys = resolve_keys([INFERRED["new_paragraph after reasoning"][0] | {"id": 1}], id_key="id")
    assert Keys.from_stored(json.loads(json.dumps(keys.to_stored()))) == keys


@pytest.mark.parametrize(
    "variables",
    [
        {"question": [("user", "Boats?"), ("ai", "Two."), ("user", "And masts?")]},
        {"question": "And masts?", "history": [("user", "Boats?"), ("ai", "Two.")]},
        {
            "question": "And masts?",
            "log": [("user", "Boats?"), ("ai", "2"), ("user", "And masts?")],
        },
    ],
)
def test_earlier_questions_are_separate_from_the_query(variables):
    keys = resolve_keys([{"question": QUESTION, "sql": SQL}])
    assert keys.get_query_text(variables) == "And masts?"
    assert keys.get_earlier_questions(variables) == ["Boats?"]


KEY_NAMES = (
    "question input prompt query text new_text context title sql code solution reasoning answer "
    "target label category language note source id foo bar"
)


@settings(derandomize=True, max_examples=300)
@given(
    st.dictionaries(
        st.sampled_from(KEY_NAMES.split()),
        st.sampled_from(["word{}", "some prose about item {}", "SELECT {} FROM t"]),
        min_size=2,
        max_size=5,
    )
)
def test_suggested_arguments_are_always_accepted(templates):
    example = {key: text.format(index) for index, (key, text) in enumerate(templates.items())}
    try:
        question, answer = format_inferred_pair(example)
    except InputError as error:
        arguments = parse_suggested_arguments(error)
        if "answer_key" not in arguments:
            assert "no solution" in str(error) or "id" in example
            return
        question, answer = format_inferred_pair(example, **arguments)
    assert answer
    assert answer not in question
