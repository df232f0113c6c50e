"""A prompt shows the complete question and the right answer. The examples are model-written."""

import json

import pytest

from langchain_sala import InputError, SALAExampleSelector, read_examples
from langchain_sala.solutions import format_solution, read_solution

QUESTION, SQL = "How many boats?", "SELECT count(*) FROM boat"
CHAT = [{"role": "user", "content": QUESTION}, {"role": "assistant", "content": SQL}]
TIDE = {"name": "tide", "args": {"port": "Oslo"}}


def create_gemini_example(*parts):
    return {
        "contents": [{"role": "user", "parts": [{"text": QUESTION}]}, create_model_message(*parts)]
    }


def create_model_message(*parts):
    return {"role": "model", "parts": list(parts)}


PAIRS = {
    "context beside a chat": (
        {"context": "A port.", "messages": CHAT},
        f"A port.\n{QUESTION}",
        SQL,
    ),
    "customer and agent": (
        {"dialog": [{"role": "customer", "text": QUESTION}, {"role": "agent", "text": SQL}]},
        *(QUESTION, SQL),
    ),
    "thought": (
        create_gemini_example({"text": "Hm, 2 + 2.", "thought": True}, {"text": SQL}),
        QUESTION,
        SQL,
    ),
    "signed or dumped text": (
        create_gemini_example(
            {"functionCall": TIDE}, {"text": "Two.", "thoughtSignature": "x", "data": None}
        ),
        *(QUESTION, 'Call: tide(port="Oslo")\nAnswer: Two.'),
    ),
    "every input": (
        {"inputs": {"id": 1, "question": QUESTION, "language": "Thai"}, "outputs": {"sql": SQL}},
        *(f"{QUESTION}\nlanguage: Thai", SQL),
    ),
    "a code that is a fact": (
        {"inputs": {"text": QUESTION}, "outputs": {"zip_code": "0150", "city": "Oslo"}},
        *(QUESTION, '{"zip_code": "0150", "city": "Oslo"}'),
    ),
    "corrected code": ({"task": "Fix it", "code": "f(", "fixed_code": "f()"}, "Fix it\nf(", "f()"),
    "text beside a question": (
        {"question": "Mood?", "text": "Fine", "a": "ok"},
        "Mood?\nFine",
        "ok",
    ),
    "text that repeats it": (
        {"prompt": QUESTION, "text": f"{QUESTION} {SQL}", "output": SQL},
        QUESTION,
        SQL,
    ),
    "described chat": ({"task": "sql", "description": "On boats", "messages": CHAT}, QUESTION, SQL),
    "chat that ends with its question": (
        {"input": [*CHAT, {"role": "user", "content": "And masts?"}], "ideal": "Two."},
        *(f"{QUESTION}\nAnswer: {SQL}\nQuestion: And masts?", "Two."),
    ),
    "records as turns": (
        {"messages": [{"role": "user", "content": {"n": 1}}, {"role": "ai", "content": {"m": 2}}]},
        *('{"n": 1}', '{"m": 2}'),
    ),
    "silent turn": (
        {"messages": [{"role": "user", "content": "Hi"}, {"role": "ai", "content": ""}, *CHAT]},
        *(f"Hi\n{QUESTION}", SQL),
    ),
    "no role": (
        {"contents": [{"parts": [{"text": QUESTION}]}, create_model_message({"text": SQL})]},
        QUESTION,
        SQL,
    ),
    "speakers": (
        {"chat": [{"speaker": "user", "message": QUESTION}, {"speaker": "bot", "message": SQL}]},
        *(QUESTION, SQL),
    ),
    "wrapper": ({"id": 1, "qa": {"question": QUESTION, "sql": SQL}}, QUESTION, SQL),
    "a call in two columns": (
        {"query": QUESTION, "tool": "tide", "args": '{"port": "Oslo"}'},
        *(QUESTION, 'Call: tide(port="Oslo")'),
    ),
    "choices counted from 0": (
        {"goal": "Stop it", "sol1": "moor", "sol2": "row", "label": 0},
        *("Stop it\n0. moor\n1. row", "0"),
    ),
    "answers that are choices": (
        {"question": QUESTION, "answerA": "two", "answerB": "ten", "label": "B"},
        *(f"{QUESTION}\nA. two\nB. ten", "B"),
    ),
    "another label beside choices": (
        {"ctx": "He then", "topic_label": "Sea", "endings": ["rows", "flies"], "label": "0"},
        *("He then\n0. rows\n1. flies", "0"),
    ),
}


@pytest.mark.parametrize(("example", "question", "answer"), PAIRS.values(), ids=PAIRS)
def test_the_complete_question_and_the_right_answer_are_shown(example, question, answer):
    prompt = SALAExampleSelector.from_examples([example]).as_prompt()
    text = prompt.format(**dict.fromkeys(prompt.input_variables, "Why?"))
    assert text == f"Question: {question}\nAnswer: {answer}\n\nQuestion: Why?\nAnswer:"


@pytest.mark.parametrize(
    "create_system_field",
    [
        lambda text: {"system": text},
        lambda text: {"system": [{"text": text}]},
        lambda text: {"systemInstruction": {"parts": [{"text": text}]}},
    ],
)
def test_a_system_prompt_beside_the_messages_is_shown_unless_shared(create_system_field, tmp_path):
    examples = [
        create_system_field(f"You serve {port}.") | {"messages": CHAT}
        for port in ("Oslo", "Bergen")
    ]
    SALAExampleSelector.from_examples(examples, store=tmp_path / "pool.db")
    prompt = SALAExampleSelector.load(tmp_path / "pool.db").as_prompt()
    assert f"You serve Oslo.\n{QUESTION}\nAnswer: {SQL}" in prompt.format(question="Why?")
    assert SALAExampleSelector.from_examples(examples[:1]).format_text_pair(examples[0]) == (
        QUESTION,
        SQL,
    )


def test_words_that_come_with_a_result_are_a_question():
    call = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", **TIDE}]}
    blocks = [{"type": "tool_result", "content": "low"}, {"type": "text", "text": "And masts?"}]
    example = {"messages": [CHAT[0], call, {"role": "user", "content": blocks}, CHAT[1]]}
    question, answer = SALAExampleSelector.from_examples([example]).format_text_pair(example)
    assert (question.splitlines()[-2:], answer) == (["Result: low", "Question: And masts?"], SQL)


def test_results_follow_the_order_of_their_calls():
    calls = [{"id": name, "name": name, "args": {}} for name in "ab"]
    results = [{"role": "tool", "tool_call_id": name, "content": name} for name in "ba"]
    assert format_solution([*calls, *results]).endswith("Result: a\nResult: b")


def test_an_answer_beside_the_calls_ends_the_tool_messages():
    selector = SALAExampleSelector.from_examples(
        [{"q": QUESTION, "tool_calls": [TIDE], "output": "2"}]
    )
    messages = selector.as_chat_prompt(tool_messages=True).format_messages(q="Why?")
    assert [message.type for message in messages] == ["human", "ai", "tool", "ai", "human"]
    assert messages[3].text == "2"


def test_gemini_objects_are_read():
    types = pytest.importorskip("google.genai.types")
    history = [
        create_model_message({"function_call": TIDE}),
        {"role": "user", "parts": [{"text": "Go on."}]},
    ]
    response = types.GenerateContentResponse(
        candidates=[{"content": create_model_message({"text": "Low."})}],
        automatic_function_calling_history=history,
    )
    for solution in (response, response.model_dump(mode="json")):
        assert format_solution(solution) == 'Call: tide(port="Oslo")\nAnswer: Low.'


def test_a_nested_pair_is_a_question_and_a_solution():
    examples = [{"translation": {"en": "Two boats", "nb": "To båter"}}]
    selector = SALAExampleSelector.from_examples(examples)
    assert selector.format_text_pair(examples[0]) == ("Two boats", "To båter")


FILES = {
    "split.json": json.dumps({"columns": ["q", "sql"], "index": [0], "data": [[QUESTION, SQL]]}),
    "answers.json": json.dumps({QUESTION: SQL, "Name the masts": "SELECT name FROM mast"}),
    "chats.csv": ',messages\n0,"' + str(CHAT) + '"\n',
}


@pytest.mark.parametrize("name", FILES)
def test_files_as_programs_save_them(name, tmp_path):
    (tmp_path / name).write_text(FILES[name])
    examples = read_examples(tmp_path / name)
    assert SALAExampleSelector.from_examples(examples).format_text_pair(examples[0]) == (
        QUESTION,
        SQL,
    )


def test_a_sentence_in_the_first_row_is_not_a_header(tmp_path):
    (tmp_path / "a.csv").write_text("Question about billing,billing\nWhere is it,track\n")
    with pytest.raises(InputError, match="looks like data"):
        read_examples(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("solution", "steps"),
    [
        ("cd player", "cd_player"),
        ("ssh access", "ssh_access"),
        ("cd ../src", "cd"),
        ("ssh ann@harbour", "ssh"),
        ("sudo apt update", "sudo apt"),
        ('{"size": "3 x 4", "score": "10-5"}', "score size"),
        ('{"working": "3 x 4"}', "arithmetic:multiply"),
        ("PROFILE MATCH (b:Boat) RETURN b", "select project"),
        ("WITH 3 AS n MATCH (b:Boat) RETURN b", "project select project"),
        (
            "LOAD CSV WITH HEADERS FROM 'f' AS r MERGE (b:Boat) ON CREATE SET b.n = 1",
            "merge update",
        ),
        ("boats.merge(ports, on='id').query('size > 5')", "project:join filter"),
        ("SELECT * RENAME (a AS b) FROM t SAMPLE (10)", "select"),
        ("WITH a(x, y) AS (SELECT 1, 2), b(z) AS (SELECT 3) SELECT x FROM a", "select " * 3),
    ],
)
def test_steps(solution, steps):
    assert read_solution(solution).steps == tuple(steps.split())
