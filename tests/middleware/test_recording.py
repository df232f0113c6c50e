"""`record` stores what really ran, in the form of the pool's other solutions."""

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, HumanMessage, add_notification_metadata
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from langchain_sala import InputError, SALAExampleSelector
from tests.middleware.agents import ANN, THREAD, MemoryAgent, create_run

EDIT = {"type": "edit", "edited_action": {"name": "refund", "args": {"number": 8}}}
NOTIFICATION = add_notification_metadata(HumanMessage("Task 4 finished."), source="background")


def record_reviewed_run(decision, position="inner", **options):
    """Return the recorded calls of a run whose refund was reviewed."""
    review = HumanInTheLoopMiddleware({"refund": True}, **options)
    app = MemoryAgent(**{position: [review]}, agent_options={"checkpointer": InMemorySaver()})
    (interrupt,) = app.send_message("Refund order 7", config=THREAD)["__interrupt__"]
    is_per_call = options.get("interrupt_mode") == "per_call"
    resume = {interrupt.id: decision} if is_per_call else {"decisions": [decision]}
    app.memory.record(app.agent.invoke(Command(resume=resume), THREAD, context=ANN), user="ann")
    return app.selector.entries()[0].example["trace"][:-1]


@pytest.mark.parametrize(
    ("position", "options"),
    [
        ("inner", {}),
        ("outer", {}),
        ("inner", {"edit_notice": None}),
        ("inner", {"interrupt_mode": "per_call"}),
        ("inner", {"interrupt_mode": "per_call", "edit_notice": "Edited.\nDo not repeat it."}),
        ("outer", {"interrupt_mode": "per_call", "edit_notice": None}),
    ],
)
def test_a_reviewers_edit_is_recorded(position, options):
    expected = {"name": "refund", "arguments": {"number": 8}, "result": "order 8 refunded"}
    assert record_reviewed_run(EDIT, position, **options)[1] == expected


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize("decision", [{"type": "respond", "message": "Done."}, {"type": "reject"}])
def test_a_call_that_did_not_run_is_omitted(decision, mode):
    calls = record_reviewed_run(decision, interrupt_mode=mode)
    assert [call["name"] for call in calls] == ["find_order"]


def test_a_notification_is_not_the_users_request():
    app = MemoryAgent()
    run = [*create_run("Where is order 1?"), NOTIFICATION, AIMessage("It arrived.")]
    app.memory.record(run, user="ann")
    (entry,) = app.selector.entries()
    assert (entry.question, entry.steps) == ("Where is order 1?", ("find_order",))
    assert app.memory.record([NOTIFICATION, *create_run("")[1:]], user="ann") is None


def test_a_notification_starts_no_selection():
    app = MemoryAgent(agent_options={"checkpointer": InMemorySaver()})
    app.record_question("Where is order 3?")
    ids = app.send_message("Where is order 4?", config=THREAD)["sala_example_ids"]
    app.record_question("Is task 4 finished?")
    assert app.send_message(NOTIFICATION, config=THREAD)["sala_example_ids"] == ids


@pytest.mark.parametrize(
    ("examples", "options"),
    [
        ([{"question": "Which piers?", "sql": "SELECT name FROM pier"}], {}),
        ([{"question": "Which piers?", "sql": "SELECT name FROM pier"}], {"reader": "sql"}),
        ([{"question": "Which piers?", "answer": "SELECT name FROM pier"}], {}),
        ([], {"answer_key": "sql"}),
    ],
)
def test_a_sql_pool_stores_the_query_that_ran_last(examples, options):
    app = MemoryAgent(SALAExampleSelector.from_examples(examples, **options))
    query = f"SELECT count(*) FROM boat WHERE name <> '{'x' * 3000}'"
    first_attempt = create_run("Boats?", {"query": "SELECT * FROM boat"})[:-1]
    run = first_attempt + create_run("", {"database": "port", "query": query})[1:]
    app.memory.record(run, user="ann")
    entry = app.selector.entries()[-1]
    assert entry.example[app.selector.keys.answer_key] == query
    assert "aggregate:count" in entry.steps and "boat" in entry.names
    assert app.record_question("A run with no SQL") is None


def test_a_pool_of_labels_refuses_runs():
    examples = [{"text": f"Ticket {number}", "label": "billing"} for number in range(3)]
    with pytest.raises(InputError, match="answer_key='label' contains a label"):
        MemoryAgent(SALAExampleSelector.from_examples(examples)).record_question("Where is it?")


def test_a_follow_up_is_recorded_with_the_request_that_it_continues():
    app, thread = MemoryAgent(), []
    for question in ("Where is order 12?", "and order 13?", "Please refund order 9 to my card"):
        thread += create_run(question)
        app.memory.record(thread, user="ann")
    assert [entry.question for entry in app.selector.entries()] == [
        "Where is order 12?",
        "Where is order 12?\nand order 13?",
        "Please refund order 9 to my card",
    ]
