import pytest
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

from langchain_sala import InputError, SALAExampleSelector
from langchain_sala.middleware import SALAFewShotMiddleware
from tests.middleware.agents import THREAD, MemoryAgent, ScriptedModel, find_order


def create_example(question, tool_name, **fields):
    return {"question": question, "calls": [{"name": tool_name, "args": {"number": 1}}], **fields}


EXAMPLES = [
    create_example("Where is order 1?", "find_order"),
    create_example("Track parcel 1", "find_order"),
    create_example("Refund order 1", "refund"),
]


def build_selector(examples=EXAMPLES, **options):
    return SALAExampleSelector.from_examples(examples, **{"answer_key": "calls"} | options)


def build_agent(selector, k=None, tools=(find_order,), plan=(), **options):
    model = ScriptedModel(plan=list(plan))
    middleware = [SALAFewShotMiddleware(selector, k)]
    return model, create_agent(model, list(tools), middleware=middleware, **options)


async def test_the_result_and_the_trace_list_the_examples_of_the_turn():
    selector = build_selector()
    model, agent = build_agent(selector, k=1, checkpointer=InMemorySaver())
    ids = [entry.id for entry in selector.entries()]
    collector = RunCollectorCallbackHandler()
    result = agent.invoke({"messages": "Where is order 5?"}, THREAD | {"callbacks": [collector]})
    assert result["sala_example_ids"] == ids[:1]
    assert model.get_request_text().endswith(
        "<example>\nRequest: Where is order 1?\nCall: find_order(number=1)\n</example>\n\n"
        "Where is order 5?"
    )
    (model_step,) = collector.traced_runs[0].child_runs
    assert ids[0] in repr(model_step.outputs)
    assert model_step.child_runs[0].outputs["ids"] == ids[:1]
    for question, expected_id in (("Track parcel 9", ids[1]), ("Where is order 6?", ids[0])):
        result = await agent.ainvoke({"messages": question}, THREAD)
        assert result["sala_example_ids"] == [expected_id]
    assert model.get_request_text().count("<example>") == 2


def test_an_example_that_calls_a_missing_tool_is_replaced_by_another(caplog):
    model, agent = build_agent(build_selector(), k=2)
    for _ in range(2):
        assert len(agent.invoke({"messages": "Refund order 1"})["sala_example_ids"]) == 2
        assert "refund(" not in model.get_request_text()
    assert caplog.text.count("omits the examples that call 'refund'") == 1


class Ticket(BaseModel):
    number: int


@pytest.mark.parametrize(
    "options",
    [
        {"tools": [{"type": "function", "function": {"name": "Ticket"}}]},
        {"tools": [{"type": "ticket_20260101", "name": "Ticket"}]},
        {"response_format": Ticket},
        {"response_format": ToolStrategy(Ticket)},
    ],
)
def test_provider_tools_and_the_response_format_count_as_tools(options):
    plan = [("Ticket", {"number": 2})] if "response_format" in options else []
    selector = build_selector([create_example("File it", "Ticket")])
    _, agent = build_agent(selector, plan=plan, **options)
    assert len(agent.invoke({"messages": "File this"})["sala_example_ids"]) == 1


@pytest.mark.parametrize(
    "solution",
    [
        "SELECT count(*) FROM boat",
        "answer(count(river(all)))",
        {"name": "Ann", "age": 3},
        "billing",
    ],
)
def test_a_solution_in_another_notation_needs_no_tool(solution):
    _, agent = build_agent(build_selector([{"question": "How many?", "calls": solution}]), tools=())
    assert len(agent.invoke({"messages": "How many?"})["sala_example_ids"]) == 1


def test_a_users_examples_are_shown_only_through_a_filter_that_names_the_user(caplog):
    selector = build_selector([create_example("Ann's secret", "find_order", user_id="ann")])
    for options, expected_count in (({}, 0), ({"filter": {"user_id": "ann"}}, 1)):
        model, agent = build_agent(selector.with_options(**options))
        agent.invoke({"messages": "secret"})
        assert model.get_request_text().count("Ann's secret") == expected_count
    assert caplog.text.count("The agent gets no examples") == 1


def test_a_key_outside_example_keys_is_not_shown():
    example = {"context": "Confidential", "question": "Why?", "answer": "1 + 1 = 2"}
    selector = SALAExampleSelector.from_examples([example], example_keys=["question", "answer"])
    model, agent = build_agent(selector)
    agent.invoke({"messages": "Why?"})
    assert "1 + 1" in model.get_request_text() and "Confidential" not in model.get_request_text()


@pytest.mark.parametrize("has_few_shot", [False, True])
def test_memory_warns_once_about_curated_examples_that_nothing_shows(has_few_shot, caplog):
    selector = build_selector()
    app = MemoryAgent(selector, inner=[SALAFewShotMiddleware(selector)] if has_few_shot else [])
    memory_id = app.record_question("Where is my kettle?")
    ids = app.send_message("Where is my lamp?")["sala_example_ids"]
    assert memory_id in ids and len(ids) == 1 + 3 * has_few_shot
    assert caplog.text.count("use SALAFewShotMiddleware") == (not has_few_shot)


def test_a_list_of_examples_is_not_a_selector():
    with pytest.raises(InputError, match="selector must be a SALAExampleSelector, not a list"):
        SALAFewShotMiddleware(EXAMPLES)


def test_named_agents_that_share_a_turn_each_select_their_own_examples():
    messages = ["Where is order 5?"]
    for name, example in zip(("first", "second"), EXAMPLES, strict=False):
        model, agent = build_agent(build_selector([example]), name=name)
        messages = agent.invoke({"messages": messages})["messages"]
        assert f"Request: {example['question']}" in model.get_request_text()
