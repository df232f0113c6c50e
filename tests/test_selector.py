import copy
import dataclasses
import pickle
import subprocess
import sys

import pytest
from langchain_core.example_selectors import BaseExampleSelector
from langchain_core.messages import AIMessage, HumanMessage

import langchain_sala
import llama_index_sala
from langchain_sala import InputError, MissingExtraError, SALAExampleSelector
from langchain_sala.limits import MAX_QUESTION_CHARS
from tests.fakes import ADD, POOL, create_scripted_model, list_questions

QUESTION = POOL[1]["question"]


@pytest.fixture
def selector():
    return SALAExampleSelector.from_examples(POOL, k=1)


async def test_it_behaves_like_the_built_in_selector():
    selector = await SALAExampleSelector.afrom_examples(iter(POOL), k=99)
    assert isinstance(selector, BaseExampleSelector)
    everything = selector.select_examples({"question": QUESTION})
    assert sorted(list_questions(everything)) == list_questions(POOL)
    assert await selector.aselect_examples({"question": QUESTION}) == everything
    empty = SALAExampleSelector.from_examples([])
    assert empty.select_examples({"question": QUESTION}) == []
    assert await empty.aadd_example(POOL[0]) == selector.add_example(POOL[0])
    assert (len(empty), len(selector)) == (1, 5)


def test_examples_go_in_and_come_out_as_copies():
    example = {**POOL[0], "tags": ["a"]}
    selector = SALAExampleSelector.from_examples([example])
    example["tags"].append("changed by the caller")
    selector.select_examples(QUESTION)[0]["tags"].append("changed by a user")
    selector.explain(QUESTION).matches[0].example["tags"].clear()
    assert selector.select_examples(QUESTION) == [{**POOL[0], "tags": ["a"]}]


@pytest.mark.parametrize(
    "variables",
    [
        {"question": QUESTION, "input": "other", "history": [HumanMessage("apples")], "n": 3},
        {"input": QUESTION, "style": "apples in all", "history": []},
        {"riddle": QUESTION, "n": 3},
        {"question": HumanMessage([{"type": "text", "text": QUESTION}])},
        {"messages": [HumanMessage("apples"), AIMessage("7"), HumanMessage(QUESTION)]},
        {"messages": [("human", "apples"), ("ai", "7"), {"role": "user", "content": QUESTION}]},
    ],
)
def test_the_question_is_found_among_a_prompts_variables(selector, variables):
    assert selector.explain(variables).question == QUESTION


@pytest.mark.parametrize(
    ("keys", "question", "solution"),
    [
        (["Question", "Answer"], "Question", "Answer"),
        (["input", "query"], "input", "query"),
        (["query", "sql", "db"], "query", "sql"),
        (["problem", "solution", "answer"], "problem", "solution"),
        (["task", "how"], "task", "how"),
    ],
)
def test_obvious_keys_are_found(keys, question, solution):
    inferred = SALAExampleSelector.from_examples([dict.fromkeys(keys, "1 + 2 = 3")]).keys
    assert (inferred.input_keys, inferred.answer_key) == ((question,), solution)


def test_several_input_keys_and_example_keys():
    pool = [{"story": "Ann has 3 and 4.", "ask": "Sum?", "answer": "3 + 4 = 7", "private": 1}]
    selector = SALAExampleSelector.from_examples(
        pool, input_keys=["story", "ask"], example_keys=["ask", "answer"]
    )
    assert selector.select_examples({"story": "Bo.", "ask": "Sum?"}) == [
        {"ask": "Sum?", "answer": "3 + 4 = 7"}
    ]


@pytest.mark.parametrize(
    ("examples", "options", "cause"),
    [
        (POOL, {"k": 0}, "k must be"),
        (POOL, {"k": 2.5}, "k must be"),
        (POOL, {"method": "fast"}, "'fast'"),
        (POOL, {"parser": "regex"}, "'regex'"),
        (POOL, {"input_keys": ["text"]}, "'text'.*'question', 'answer'"),
        (POOL, {"example_keys": ["source"]}, "'source'"),
        (POOL, {"min_score": 7}, "min_score"),
        (POOL, {"filter": "user"}, "filter"),
        (POOL, {"reader": "sql"}, "one source"),
        (POOL, {"embeddings": "bert"}, "Embeddings"),
        (POOL, {"prompts": {"answer": "{question}"}}, "unknown key 'answer'"),
        (POOL, {"store": "mysql://127.0.0.1/x"}, "postgresql"),
        (POOL[0], {}, "iterable of dicts"),
        ([*POOL, "text"], {}, "Example 5.*dict"),
        ([*POOL, {"question": " ", "answer": ""}], {}, "Example 5.*empty"),
        ([*POOL, {"question": float("nan"), "answer": ""}], {}, "Example 5.*empty"),
        ([*POOL, {"answer": "1"}], {}, "Example 5.*'question' is missing"),
        ([*POOL, {"question": "?"}], {}, "Example 5.*'answer' is missing"),
        ([{"question": "a" * (MAX_QUESTION_CHARS + 1), "answer": ""}], {}, "limit"),
        ([{"foo": "a", "bar": "b", "baz": "c"}], {}, "'foo' .*'bar' .*input_keys"),
        ([{"question": "a", "input": "b", "answer": "c"}], {}, "input_keys"),
        ([{"question": "a", "answer": "b", "output": "c"}], {}, "answer_key"),
        ([{**POOL[0], "s": ["slect"]}], {"steps_key": "s"}, "'slect'. Did you mean 'select'"),
        ([{**POOL[0], "s": [1]}], {"steps_key": "s"}, "list of names"),
        ([{**POOL[0], "s": ["select"] * 501}], {"steps_key": "s"}, "limit is 500"),
    ],
)
def test_bad_input_is_named_before_any_paid_call(examples, options, cause):
    model = create_scripted_model("select")
    with pytest.raises(InputError, match=cause):
        SALAExampleSelector.from_examples(examples, llm=model, **options)
    assert not model.prompts


def test_other_invalid_arguments_are_named(selector):
    with pytest.raises(InputError, match="pass llm="):
        SALAExampleSelector.from_examples(POOL, parser="llm")
    with pytest.raises(TypeError, match="'top_k'"):
        SALAExampleSelector.from_examples(POOL, top_k=3)
    with pytest.raises(InputError, match="empty"):
        selector.select_examples({"question": "\n"})
    with pytest.raises(InputError, match="'a', 'b'"):
        selector.select_examples({"a": "x", "b": "y"})
    with pytest.raises(InputError, match="'style', 'messages'"):
        selector.select_examples({"style": "brief", "messages": [HumanMessage(QUESTION)]})


def test_a_missing_extra_is_named_before_any_paid_call(monkeypatch):
    from langchain_sala.pool.building import encoding

    encoding.load_bert.cache_clear()
    monkeypatch.setitem(sys.modules, "torch", None)
    model = create_scripted_model("select")
    with pytest.raises(MissingExtraError, match="huggingface"):
        SALAExampleSelector.from_examples(POOL, llm=model, method="paper")
    assert not model.prompts


def test_an_invalid_example_fails_the_whole_add(selector):
    with pytest.raises(InputError, match="Example 1"):
        selector.add_examples([{"question": "New?", "answer": "1 + 1 = 2"}, {"question": ""}])
    assert len(selector) == len(POOL)


def test_equal_messages_make_one_example_whatever_their_ids(selector):
    ids = [
        selector.add_example({"question": HumanMessage(text, id=id_), "answer": "1 + 1 = 2"})
        for text, id_ in [("Sum?", "a"), ("Sum?", "b"), ("Total?", "a")]
    ]
    assert ids[0] == ids[1] != ids[2]


def test_delete_and_add_again(selector):
    ids = [entry.id for entry in selector.entries()]
    assert selector.delete([*ids, "unknown"]) == len(POOL)
    assert selector.select_examples(QUESTION) == []
    assert selector.add_examples(POOL) == ids
    assert selector.select_examples(QUESTION) == [POOL[1]]


def test_examples_with_no_steps_are_kept_and_reported(caplog):
    odd = {"question": "Who?", "answer": "Ann, of course."}
    selector = SALAExampleSelector.from_examples([*POOL, odd, POOL[0]], k=5)
    report = selector.report
    assert (report.examples, report.duplicates, [e.example for e in report.failures]) == (
        6,
        1,
        [odd],
    )
    assert "no readable steps" in str(report)
    assert "1 of 6 examples have no steps" in caplog.text
    assert selector.select_examples("Who?", k=1) == [odd]


def test_the_reader_can_be_named_or_replaced():
    assert SALAExampleSelector.from_examples(POOL).settings.reader is None
    assert len(SALAExampleSelector.from_examples(POOL, reader="sql").report.failures) == len(POOL)
    selector = SALAExampleSelector.from_examples(POOL, reader=lambda _: ["Look Up", "add"])
    assert selector.steps_of(QUESTION) == ("look_up", ADD)


def test_filters():
    pool = [{**e, "user": n % 2, "metadata": {"tags": ["all", n]}} for n, e in enumerate(POOL)]
    selector = SALAExampleSelector.from_examples(pool)

    def select_indexes(source=selector, **overrides):
        return sorted(pool.index(e) for e in source.select_examples(QUESTION, **overrides))

    assert select_indexes(filter={"user": 0}) == [0, 2, 4]
    assert select_indexes(filter={"tags": [1, 2], "user": 1}) == [1]
    assert select_indexes(filter=lambda example: "/" in example["answer"]) == [3]
    assert select_indexes(filter={"user": None}) == select_indexes(filter={"nobody": 1}) == []
    odd = selector.with_options(filter={"user": 1})
    assert select_indexes(odd, filter={"user": [0, 1]}) == [1, 3]
    assert [ADD] not in [steps for steps, _ in odd.explain(POOL[0]["question"]).likely]
    pool.append({**POOL[0], "user": 1})
    selector.add_example(pool[-1])
    selector.delete(odd.entries()[0].id)
    assert select_indexes(odd) == [3, 5]


def test_it_shows_tracers_nothing_private_and_survives_deepcopy():
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="any", base_url="http://127.0.0.1:9/v1", api_key="sk-private")
    pool = [{**POOL[0], "steps": [ADD]}]
    selector = SALAExampleSelector.from_examples(pool, steps_key="steps", llm=model, parser="local")
    assert repr(selector) == "SALAExampleSelector(examples=1, k=8, method='default')"
    assert copy.deepcopy(selector.as_prompt()).format(question="?") == selector.as_prompt().format(
        question="?"
    )
    with pytest.raises(TypeError, match=r"save\(\)"):
        pickle.dumps(selector)


@pytest.mark.parametrize("package", [langchain_sala, llama_index_sala])
def test_every_public_name_exists(package):
    assert [getattr(package, name).__name__ for name in package.__all__] == package.__all__


def test_building_and_selecting_load_no_model_or_database():
    program = (
        "import sys; from langchain_sala import SALAExampleSelector, demo_examples;"
        "SALAExampleSelector.from_examples(demo_examples()).select_examples('2 and 3?');"
        "print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert not {"torch", "openai", "sqlalchemy", "llama_index"} & set(loaded.stdout.split())


def test_an_explanation_can_be_copied_and_made_a_dict():
    explanation = SALAExampleSelector.from_examples(POOL).explain("What is 2 more than 3?")
    assert copy.deepcopy(explanation).relevance == explanation.relevance
    assert dataclasses.asdict(explanation)["steps"] == explanation.steps


@pytest.mark.parametrize(
    "response", [{"tool_calls": []}, {"tool_calls": None, "answer": "I cannot."}]
)
def test_a_refusal_among_tool_calls_is_selected_for_its_question(response):
    calls = [
        {"question": f"Where is order {n}?", "tool_calls": [{"name": "find", "args": {"n": n}}]}
        for n in range(8)
    ]
    refusal = {"question": "Tell me a joke.", **response}
    selector = SALAExampleSelector.from_examples([*calls, refusal], k=1)
    assert selector.select_examples("Please tell a joke.") == [refusal]
    assert selector.select_examples("Where is order 20?") != [refusal]
