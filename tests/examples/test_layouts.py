"""Each layout is read with no options, from dicts and files. The examples are model-written."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage

from langchain_sala import InputError, SALAExampleSelector, read_examples
from langchain_sala.examples.keys import Keys, resolve_keys
from langchain_sala.examples.values import compute_content_id
from langchain_sala.prompts.text import format_text_pair

QUESTION, SQL = "How many boats?", "SELECT count(*) FROM boat"
VAN, STAY = "A van holds 9 crates and 4 are unloaded.", "How many stay?"
LOCK = {"id": "1", "type": "function", "function": {"name": "lock", "arguments": '{"door": 1}'}}
TOOLS = [{"type": "function", "function": {"name": n, "parameters": {}}} for n in ("dim", "lock")]


def create_chat(*texts, system=None):
    turns = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]
    return [{"role": "system", "content": system}, *turns] if system else turns


def create_sharegpt_example(*turns):
    return {"conversations": [{"from": role, "value": text} for role, text in turns]}


BOATS = {
    "openai": {"messages": create_chat(QUESTION, SQL)},
    "openai with a system turn": {
        "id": 1,
        "messages": create_chat(QUESTION, SQL, system="Write SQL."),
    },
    "unanswered last turn": {"messages": create_chat(QUESTION, SQL, "And masts?")},
    "sharegpt": create_sharegpt_example(
        ("system", "Write SQL."), ("human", QUESTION), ("gpt", SQL)
    ),
    "content blocks": {
        "messages": create_chat(*([{"type": "text", "text": t}] for t in (QUESTION, SQL)))
    },
    "gemini": {
        "contents": [
            {"role": "user", "parts": [{"text": QUESTION}]},
            {"role": "model", "parts": [{"text": SQL}]},
        ]
    },
    "conversation in a cell": {"messages": json.dumps(create_chat(QUESTION, SQL))},
    "conversation and answer": {"input": create_chat(QUESTION, system="Write SQL."), "ideal": SQL},
    "prompt and completion": {
        "prompt": create_chat(QUESTION),
        "completion": create_chat(QUESTION, SQL)[1:],
    },
    "alpaca with no input": {"instruction": QUESTION, "input": "", "output": SQL},
    "spreadsheet": {"ID": "1", "Question": QUESTION, "SQL Query": SQL},
    "mbpp": {"task_id": 1, "text": QUESTION, "code": SQL, "test_list": ["assert True"]},
    "id, text and code": {"id": 1, "text": QUESTION, "code": SQL},
    "prefixes": {
        "question_id": 1,
        "user_question": QUESTION,
        "gold_sql": SQL,
        "sql_complexity": "low",
    },
    "suffixes": {"question_text": QUESTION, "answer_text": SQL, "answer_type": "sql"},
    "camel case": {"naturalLanguageQuery": QUESTION, "sqlQuery": SQL},
    "the last word tells": {"sql_prompt": QUESTION, "sql": SQL, "sql_explanation": "It counts."},
    "input and output prefixes": {"input_question": QUESTION, "output_query": SQL},
    "a description of a query": {"description": QUESTION, "query": SQL},
    "sql under a vague name": {"text": QUESTION, "content": SQL},
    "a wrong answer too": {"question": QUESTION, "answer_good": SQL, "answer_not_good": "No."},
    "turns in rounds": {"question": [create_chat(QUESTION)], "answer": SQL},
    "source and target": {"source": QUESTION, "target": SQL},
    "an author's name": {"user": "ann", "message": QUESTION, "reply": SQL},
    "squad's spans": {"question": QUESTION, "answers": {"text": [SQL], "answer_start": [0]}},
    "a conversation as metadata": {
        "question": QUESTION,
        "answer": SQL,
        "extra": create_chat("Hi", "Yes?"),
    },
    "conversation as pandas writes it": {"messages": str(create_chat(QUESTION, SQL))},
    "parsed sql": {
        "question": QUESTION,
        "question_toks": ["How"],
        "query": SQL,
        "sql": {"from": 1},
    },
    "a table's name": {"question": QUESTION, "table": "boat", "sql": SQL},
    "a task's name": {"task": "sql", "input": QUESTION, "target": SQL},
    "an id beside an unknown key": {"id": 7, "question": QUESTION, "how": SQL},
    "langsmith": {
        "inputs": {"question": QUESTION},
        "outputs": {"answer": SQL},
        "metadata": {"a": 1},
    },
    "langsmith's own names": {"inputs": {"x": QUESTION}, "outputs": {"y": SQL}},
    "langsmith in cells": {
        "inputs": json.dumps({"q": QUESTION}),
        "outputs": json.dumps({"sql": SQL}),
    },
    "langsmith's chat": {"inputs": {"messages": create_chat(QUESTION)}, "outputs": {"output": SQL}},
}
CHOSEN = f"{STAY}\nA. five\nB. six"
LAYOUTS = {
    **{name: (example, QUESTION, SQL) for name, example in BOATS.items()},
    **{
        key: ({key: VAN, "Question": STAY, "Equation": "9 - 4"}, f"{VAN}\n{STAY}", "9 - 4")
        for key in ("Body", "context", "passage", "sql_context")
    },
    **{
        f"choices {number}": ({"question": STAY, **choices, "answer": "A"}, CHOSEN, "A")
        for number, choices in enumerate(
            [
                {"choices": ["five", "six"]},
                {"choices": {"text": ["five", "six"], "label": ["A", "B"]}},
                {"choices": [{"label": "A", "text": "five"}, {"label": "B", "text": "six"}]},
                {"options": {"A": "five", "B": "six"}},
                {"options": ["A. five", "B. six"]},
                {"A": "five", "B": "six"},
                {"option_a": "five", "option_b": "six"},
            ]
        )
    },
    "alpaca": (
        {"input": "4, 9", "instruction": "Add these.", "output": "4 + 9 = 13"},
        "Add these.\n4, 9",
        "4 + 9 = 13",
    ),
    "a record": (
        {"input": {"type": "sum", "a": 11, "b": 2}, "output": "11 + 2 = 13"},
        "type: sum\na: 11\nb: 2",
        "11 + 2 = 13",
    ),
    "a record with content": (
        {"input": {"content": VAN, "floor": 2}, "output": "9 - 4"},
        f"{VAN}\nfloor: 2",
        "9 - 4",
    ),
    "langsmith in parts": (
        {"inputs": {"story": VAN, "question": STAY}, "outputs": {"formula": "9 - 4", "answer": 5}},
        f"{VAN}\n{STAY}",
        "9 - 4\n5",
    ),
    "langsmith's record": (
        {"inputs": {"text": VAN}, "outputs": {"held": 9, "gone": 4}},
        VAN,
        '{"held": 9, "gone": 4}',
    ),
    "a pair of sentences": (
        {"premise": VAN, "hypothesis": "Five stay.", "label": "entailed"},
        f"{VAN}\nFive stay.",
        "entailed",
    ),
    "a query to explain": ({"query": SQL, "answer": "It counts."}, SQL, "It counts."),
    **{
        f"choices from {n}": (
            {"question": STAY, "choices": ["five", "six"], "answer": 2 * n},
            f"{STAY}\n{n}. five\n{n + 1}. six",
            str(2 * n),
        )
        for n in (0, 1)
    },
    "numbered choices": (
        {"sentence": STAY, "option1": "five", "option2": "six", "answer": "1"},
        f"{STAY}\n1. five\n2. six",
        "1",
    ),
    "a label and its name": ({"text": VAN, "label": 3, "label_name": "cargo"}, VAN, "cargo"),
    "code to start from": (
        {"question": QUESTION, "starter_code": "def count():", "solution": "return 1"},
        f"{QUESTION}\ndef count():",
        "return 1",
    ),
    "a ticket": (
        {"id": 1, "title": "Van", "body": VAN, "category": "cargo"},
        f"Van\n{VAN}",
        "cargo",
    ),
}


def format_message_texts(selector, **variables):
    messages = selector.as_chat_prompt().format_messages(**variables)
    return [message.text for message in messages]


@pytest.mark.parametrize(("example", "question", "answer"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_layout_needs_no_options(tmp_path, example, question, answer):
    (tmp_path / "pool.jsonl").write_text(json.dumps(example))
    assert read_examples(tmp_path / "pool.jsonl") == [example]
    selector = SALAExampleSelector.from_examples([])
    selector.add_example(example)
    assert selector.keys == resolve_keys([example])
    assert selector.entries()[0].question == question
    assert selector.select_examples({"question": "Any?"}) == [example]
    assert format_message_texts(selector, question="Any?") == [question, answer, "Any?"]
    query = selector.keys.get_query_variables(example)
    assert selector.explain(query).question == question
    assert selector.as_prompt().invoke(query).text.endswith(f"Question: {question}\nAnswer:")


def test_a_csv_with_a_custom_header(tmp_path):
    (tmp_path / "pool.csv").write_text(f"ID,Question,SQL Query\n1,{QUESTION},{SQL}\n")
    selector = SALAExampleSelector.from_examples(read_examples(tmp_path / "pool.csv"))
    assert format_message_texts(selector, question="Any?") == [QUESTION, SQL, "Any?"]


def test_langchains_messages_and_pairs_are_conversations():
    objects = [SystemMessage("Write SQL."), HumanMessage(QUESTION), AIMessage(SQL)]
    for turns in (objects, [("human", QUESTION), ("ai", SQL)]):
        selector = SALAExampleSelector.from_examples([{"messages": turns}])
        assert format_message_texts(selector, question="Any?") == [QUESTION, SQL, "Any?"]


@pytest.mark.parametrize(
    "options",
    [
        {"input_keys": ["messages"]},
        {"answer_key": "messages"},
        {"input_keys": ["messages"], "answer_key": "messages"},
    ],
)
def test_a_conversations_key_may_be_named(options):
    selector = SALAExampleSelector.from_examples([BOATS["openai"]], **options)
    assert format_message_texts(selector, messages=create_chat("Any?")) == [QUESTION, SQL, "Any?"]


CALLS = {
    "openai": {
        "messages": [
            *create_chat("Lock up."),
            {"role": "assistant", "content": None, "tool_calls": [LOCK]},
            {"role": "tool", "tool_call_id": "1", "content": "ok"},
            *create_chat("Lock up.", "Locked.", "Thanks!", "Any time.")[1:],
        ],
        "tools": TOOLS,
    },
    "sharegpt": {
        **create_sharegpt_example(
            ("human", "Lock up."),
            ("function_call", '{"name": "lock", "arguments": {"door": 1}}'),
            ("observation", "ok"),
            ("gpt", "Locked."),
        ),
        "tools": json.dumps(TOOLS),
    },
    "anthropic": {
        "messages": create_chat(
            "Lock up.",
            [{"type": "tool_use", "id": "1", "name": "lock", "input": {"door": 1}}],
            [{"type": "tool_result", "tool_use_id": "1", "content": "ok"}],
            "Locked.",
        ),
        "tools": [{"name": "dim", "input_schema": {}}],
    },
}


@pytest.mark.parametrize("example", CALLS.values(), ids=CALLS)
def test_available_tools_are_not_calls(example):
    selector = SALAExampleSelector.from_examples([example])
    assert selector.entries()[0].steps == ("lock",)
    answer = "Call: lock(door=1)\nResult: ok\nAnswer: Locked."
    assert format_message_texts(selector, question="Any?") == ["Lock up.", answer, "Any?"]


def test_available_tools_are_no_solution():
    example = {"id": 1, "question": QUESTION, "functions": [{"name": "dim", "description": "Dim."}]}
    with pytest.raises(InputError, match="no solution"):
        resolve_keys([example]).require_answer_key(example)


def test_earlier_turns_are_context_for_the_last():
    turns = [QUESTION, SQL, "Only red ones.", f"{SQL} WHERE red"]
    selector = SALAExampleSelector.from_examples([{"messages": create_chat(*turns)}])
    [entry] = selector.entries()
    assert entry.question == f"{QUESTION}\nOnly red ones."
    assert selector.keys.get_solution(entry.example) == turns[-1]
    prompt_value = selector.as_chat_prompt().invoke(
        {"messages": create_chat("Who?", "Ann.", "Why?")}
    )
    assert [message.text for message in prompt_value.messages] == [*turns, "Who?", "Ann.", "Why?"]
    text = "Question: {}\nAnswer: {}\nQuestion: {}\nAnswer: {}\n\nQuestion: Any?\nAnswer:"
    assert selector.as_prompt().format(question="Any?") == text.format(*turns)


def test_a_system_turn_is_a_part_of_the_question_unless_all_share_it():
    boats, vans = (
        {"messages": create_chat(QUESTION, SQL, system=s)} for s in ("boat(id)", "van(id)")
    )
    keys = resolve_keys([boats, vans])
    assert (
        keys.get_question(vans) == format_text_pair(vans, keys, None)[0] == f"van(id)\n{QUESTION}"
    )
    keys = resolve_keys([boats, boats])
    assert (keys.get_question(boats), keys.get_question(vans)) == (QUESTION, f"van(id)\n{QUESTION}")


@pytest.mark.parametrize(
    "turns", [create_chat(QUESTION), create_chat(QUESTION, ""), create_chat(QUESTION, SQL)[1:]]
)
def test_a_conversation_with_no_reply_is_refused(turns):
    with pytest.raises(InputError, match=r"Example 1.*no reply"):
        SALAExampleSelector.from_examples([BOATS["openai"], {"messages": turns}])


def test_a_part_may_be_missing_or_arrive_later():
    single_part = {"instruction": "Add 1 and 2.", "output": "1 + 2 = 3"}
    in_parts = LAYOUTS["alpaca"][0]
    for keys in (resolve_keys([single_part]), resolve_keys([single_part, in_parts])):
        assert [keys.get_question(e) for e in (single_part, in_parts)] == [
            "Add 1 and 2.",
            "Add these.\n4, 9",
        ]
    assert resolve_keys([in_parts], ["instruction"]).get_question(in_parts) == "Add these."


@pytest.mark.parametrize(
    "variables",
    [
        {"Body": VAN, "Question": STAY, "style": "brief"},
        {"body": VAN, "question": STAY},
        {"Body": VAN, "input": STAY},
        {"Body": VAN, "riddle": STAY},
        {"question": f"{VAN}\n{STAY}"},
    ],
)
def test_a_query_in_parts(variables):
    assert resolve_keys([LAYOUTS["Body"][0]]).get_query_text(variables) == f"{VAN}\n{STAY}"


def test_omitted_prose_is_logged(caplog):
    resolve_keys([{"setup": VAN, "question": STAY, "answer": "9 - 4", "owner": "Ann Lee"}])
    [warning] = caplog.messages
    assert "input_keys=['setup', 'question'], answer_key='answer'" in warning


def test_keys_from_format_1_preserve_their_questions():
    keys = Keys(("question", "choices"), "answer", is_resolved=True)
    assert keys.get_question({"question": {"a": 1}, "choices": ["x", "y"]}) == "{'a': 1}\nx\ny"
    keys, example = (
        Keys(("messages",), "messages"),
        {"messages": create_chat("Hi", "Yes?", QUESTION, SQL)},
    )
    assert (keys.get_question(example), keys.get_solution(example)) == (QUESTION, SQL)


def test_lone_surrogates_are_stored_but_not_shown(tmp_path):
    example = {"question": "Sum \ud83d?", "answer": "1 + 2 = 3 \udc00"}
    SALAExampleSelector.from_examples([example], store=tmp_path / "a.db")
    selector = SALAExampleSelector.load(tmp_path / "a.db")
    [entry] = selector.entries()
    assert (entry.id, entry.example, entry.question) == (
        compute_content_id(example),
        example,
        "Sum \ufffd?",
    )
    assert format_message_texts(selector, question="\ud800") == [
        "Sum \ufffd?",
        "1 + 2 = 3 \ufffd",
        "\ufffd",
    ]


NAMES = st.sampled_from(
    [*"ABq._", "question", "input", "inputs", "outputs", "messages", "choices", "role", "content"]
) | st.sampled_from(["answer", "sql", "type", "text", "label", "from", "value", 3])
VALUES = st.recursive(
    st.sampled_from([None, 1, "", "user", "ai", "text", "Any boats?", "[1]", '{"q": 2}']),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=300)
@given(st.dictionaries(NAMES, VALUES, max_size=4))
def test_any_example_is_read_or_refused_with_an_input_error(example):
    try:
        keys = resolve_keys([example])
        question = keys.get_question(example)
        keys.validate_example(example)
    except InputError:
        return
    assert format_text_pair(example, keys, None)[0].strip()
    assert keys.get_query_text(keys.get_query_variables(example)).strip()
    assert question.strip()
