"""`evaluate` with the user's own prompt, chain, tools or grader."""

import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder, PromptTemplate
from langchain_core.runnables import RunnablePassthrough

from langchain_sala import SALAExampleSelector
from langchain_sala.errors import InputError
from langchain_sala.evaluation import as_markdown, evaluate
from tests.evaluation.fakes import ANSWERS, POOL, QUERIES, HTTPError, ScriptedModel

ONE_EXAMPLE = [{"question": "What is {question}?", "answer": "1"}]
ONE_QUERY = [{"question": "And {examples}?", "answer": "1"}]
RENDERED_EXAMPLE = "Question: What is {question}?\nAnswer: 1"
MESSAGES = [("human", "What is {question}?"), ("ai", "1"), ("human", "And {examples}?")]
TEMPLATE = PromptTemplate.from_template("{examples}|{question}")
CALLS = [
    {"question": f"Dim to {n}.", "answer": [{"name": "dim", "arguments": {"level": n}}]}
    for n in range(6)
]


def run_evaluation(pool=POOL, queries=QUERIES, **options):
    return evaluate(pool, queries, selectors="bm25", **options)


def get_accuracy(report):
    return report.to_dict()["results"][0]["accuracy"]


def create_dim_call(question):
    return {"name": "dim", "args": {"level": int(question[-2])}, "id": "1"}


@pytest.mark.parametrize(
    ("prompt", "sent"),
    [
        ('Use {"a": {b}}.\n', [("system", 'Use {"a": {b}}.'), *MESSAGES]),
        ("See {examples}", [("system", f"See {RENDERED_EXAMPLE}"), MESSAGES[-1]]),
        ("{x}{examples}|{question}", [("human", f"{{x}}{RENDERED_EXAMPLE}|And {{examples}}?")]),
        (TEMPLATE, [("human", f"{RENDERED_EXAMPLE}|And {{examples}}?")]),
        (ChatPromptTemplate([MessagesPlaceholder("examples"), ("human", "{input}")]), MESSAGES),
    ],
)
def test_a_prompt_gets_the_examples_and_the_question_as_text(prompt, sent):
    llm = ScriptedModel(script=lambda messages: "1")
    run_evaluation(ONE_EXAMPLE, ONE_QUERY, llm=llm, prompt=prompt)
    assert [(turn.type, turn.text) for turn in llm.prompts[0]] == sent


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{examples}{question}{schema}", "needs schema"),
        ("{examples}", "no placeholder for the question"),
    ],
)
def test_a_template_that_cannot_be_filled_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        run_evaluation(llm=ScriptedModel(), prompt=PromptTemplate.from_template(text))


def test_a_chain_is_refused_as_a_model_and_works_as_the_answer():
    llm = ScriptedModel(script=lambda messages: "1")
    chain = TEMPLATE | llm
    for runnable in (chain, chain.with_retry(), {"question": RunnablePassthrough()} | chain):
        with pytest.raises(InputError, match="answer="):
            run_evaluation(llm=runnable)
    assert get_accuracy(run_evaluation(ONE_EXAMPLE, ONE_QUERY, answer=chain)) == 100
    assert [prompt[0].text for prompt in llm.prompts] == [f"{RENDERED_EXAMPLE}|And {{examples}}?"]


def test_a_function_answers_from_the_question_and_the_selected_examples():
    seen = []

    def answer(question, examples):
        seen.extend(examples)
        return f"You text: {question} It is {ANSWERS[question]}"

    async def answer_later(question, examples):
        return int(ANSWERS[question].rpartition("=")[2])

    assert (
        get_accuracy(run_evaluation(answer=answer, k=2))
        == get_accuracy(run_evaluation(answer=answer_later))
        == 100
    )
    assert len(seen) == 2 * len(QUERIES)
    assert all(ANSWERS[one["question"]] == one["answer"] and "final" not in one for one in seen)


def test_native_tool_calls_are_graded_and_shown_to_a_users_grader(tmp_path):
    llm = ScriptedModel(
        script=lambda messages: AIMessage("", tool_calls=[create_dim_call(messages[-1].text)])
    )
    assert get_accuracy(run_evaluation(CALLS, None, llm=llm, out=tmp_path)) == 100

    def mine(reply, query):
        return json.loads(reply) == query.row["answer"]

    assert get_accuracy(run_evaluation(CALLS, None, llm=llm, out=tmp_path, graders=mine)) == 100
    assert len(llm.prompts) == len(CALLS)


def test_an_agents_calls_after_the_question_are_its_reply():
    def agent(question, examples):
        turns = [
            turn
            for text in (examples[0]["question"], question)
            for turn in (
                HumanMessage(text),
                AIMessage("", tool_calls=[create_dim_call(text)]),
                ToolMessage("ok", tool_call_id="1"),
                AIMessage("Done."),
            )
        ]
        return {"messages": turns}

    assert get_accuracy(run_evaluation(CALLS, None, answer=agent)) == 100
    assert (
        get_accuracy(run_evaluation(CALLS, None, answer=lambda text, shown: shown[0]["answer"]))
        == 0
    )


def test_a_grader_that_raises_loses_only_that_reply():
    def fragile(reply, query):
        return 1 / (query.question != QUERIES[0]["question"]) == 1

    report = run_evaluation(llm=ScriptedModel(), graders=fragile)
    counts = report["bm25"].counts("fragile")
    assert (counts["correct"], counts["ungradable"]) == (29, 1)
    assert "1. The first: ZeroDivisionError" in as_markdown(report)


@pytest.mark.parametrize(
    ("queries", "warning"),
    [
        ([{**QUERIES[0], "final": "-1"}, *QUERIES[1:]], "does not pass 1 of the 30"),
        ([{"question": "Why?", "answer": "The sky scatters blue light the most."}], "are prose"),
    ],
)
def test_a_doubtful_default_grader_is_named_before_the_first_call(queries, warning, caplog):
    logged = []
    report = run_evaluation(POOL, queries, answer=lambda *_: logged.append(caplog.text) or "0")
    assert warning in logged[0]
    assert warning in as_markdown(report)


@pytest.mark.parametrize("selector", ["sala", "psl"])
def test_fallbacks_are_counted_from_the_selection_itself(selector):
    pending = {row["question"] for row in QUERIES[:3]}

    def fails_once(messages):
        if text := {question for question in pending if question in messages[-1].text}:
            pending.difference_update(text)
            raise HTTPError(400)
        return "NONE" if "NONE" in messages[0].text else "Name list: ['select']"

    parser = ScriptedModel(script=fails_once)
    report = evaluate(POOL[:3], QUERIES[:5], selectors=selector, parser_llm=parser)
    assert "and 3 of the queries" in as_markdown(report)


def test_fallbacks_from_a_users_own_drafts_are_counted():
    def refuse(messages):
        raise HTTPError(400)

    def drafting(examples):
        llm = ScriptedModel(script=refuse)
        return SALAExampleSelector.from_examples(examples, llm=llm, parser="draft")

    assert "and 2 of the queries" in as_markdown(evaluate(POOL, QUERIES[:2], selectors=drafting))
