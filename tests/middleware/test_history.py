"""Each model request begins with the previous one, until an example in it is deleted."""

import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, messages_from_dict, messages_to_dict
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from langchain_sala import SALAExampleSelector, StoreError
from langchain_sala.middleware import SALAFewShotMiddleware, SALAMemoryMiddleware
from langchain_sala.middleware.history import History, attach_receipt
from tests.middleware.agents import ANN, THREAD, MemoryAgent, create_run, find_order
from tests.middleware.prefix_servers import AnthropicServer, OpenAIServer

TOPICS = ["lamp", "kettle", "sofa", "bicycle", "printer", "mirror"]
CURATED = [
    {"question": f"Curated: find the {topic}", "trace": [{"name": "find_order", "args": {}}]}
    for topic in TOPICS
]


async def send_message(agent, mode, text):
    arguments = {"messages": text}, THREAD
    match mode:
        case "invoke":
            agent.invoke(*arguments, context=ANN)
        case "ainvoke":
            await agent.ainvoke(*arguments, context=ANN)
        case "stream":
            list(agent.stream(*arguments, context=ANN, stream_mode="messages"))
        case "astream":
            [_ async for _ in agent.astream(*arguments, context=ANN, stream_mode="messages")]


@pytest.mark.parametrize("mode", ["invoke", "ainvoke", "stream", "astream"])
@pytest.mark.parametrize(
    ("server_class", "client_options"),
    [(AnthropicServer, {}), (AnthropicServer, {"output_version": "v1"}), (OpenAIServer, {})],
)
async def test_six_turns_with_a_restart_and_a_forget(server_class, client_options, mode, tmp_path):
    checkpointer = InMemorySaver()

    def start_worker():
        selector = SALAExampleSelector.from_examples(CURATED, store=tmp_path / "pool.sala", k=2)
        memory = SALAMemoryMiddleware(selector)
        middleware = [SALAFewShotMiddleware(selector), memory]
        model = server.create_client(**client_options)
        return memory, create_agent(
            model, [find_order], middleware=middleware, checkpointer=checkpointer
        )

    with server_class() as server:
        memory, agent = start_worker()
        for turn_index, topic in enumerate(TOPICS):
            if turn_index == 2:
                memory, agent = start_worker()
            if turn_index == 4:
                assert memory.forget("ann") == 4
                server.allow_prefix_change()
            await send_message(agent, mode, f"Find my {topic}")
            prefix = "Secret" if turn_index < 4 else "Later"
            memory.record(create_run(f"{prefix}: my {topic}"), user="ann")

    texts = [json.dumps(request) for request in server.requests]
    assert len(texts) == 12
    assert all(request.get("stream", False) == ("stream" in mode) for request in server.requests)
    assert "Secret" in texts[7] and not any("Secret" in text for text in texts[8:])
    assert "Later" in texts[-1]
    assert [texts[-1].count(example["question"]) for example in CURATED] == [1] * len(CURATED)
    checkpoints = repr(list(checkpointer.list(None)))
    assert "Find my lamp" in checkpoints
    assert "Secret" not in checkpoints and "Curated" not in checkpoints
    if server_class is AnthropicServer:  # Only turns 2 to 4 lose their thinking.
        assert [texts[index].count('"signature"') for index in (7, 11)] == [7, 2 + 3]


@pytest.mark.parametrize("keeps_metadata", [True, False])
def test_a_caller_may_keep_the_history_without_a_checkpointer(keeps_metadata):
    middleware = SALAFewShotMiddleware(SALAExampleSelector.from_examples(CURATED), k=1)
    with AnthropicServer() as server:
        agent = create_agent(server.create_client(), [find_order], middleware=[middleware])
        messages = []
        for topic in TOPICS[:3]:
            result = agent.invoke({"messages": [*messages, HumanMessage(f"Find my {topic}")]})
            serialized = json.dumps(messages_to_dict(result["messages"]))
            messages = messages_from_dict(json.loads(serialized))
            if not keeps_metadata:
                server.allow_prefix_change()
                for message in messages:
                    message.response_metadata = {}
    assert json.dumps(server.requests[-1]).count("Curated") == (3 if keeps_metadata else 1)


def test_a_replaced_example_stays_in_the_thread():
    app = MemoryAgent(agent_options={"checkpointer": InMemorySaver()})
    for number in range(3):
        app.memory.record(create_run("Where is my order?", {"number": number}), user="ann")
        app.send_message("Where is my order?", config=THREAD)
    assert app.model.get_request_text().count("<past_run>") == 3
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(app.model.requests))


def test_a_receipt_cannot_reveal_another_users_example():
    app = MemoryAgent()
    app.record_question("Ann's secret")
    messages = app.send_message("secret")["messages"]
    app.agent.invoke({"messages": [*messages, "Again"]}, context={"user_id": "bob"})
    assert "Ann's" not in app.model.get_request_text()


@pytest.mark.parametrize("receipts", [None, "text", {"SALAMemoryMiddleware": {"example_ids": 3}}])
def test_a_malformed_receipt_is_ignored(receipts):
    app = MemoryAgent()
    messages = ["Hello", AIMessage("Hi", response_metadata={"sala": receipts}), "Refund order 7"]
    assert app.agent.invoke({"messages": messages}, context=ANN)["messages"][-1].text == "Done."


def test_a_thread_continues_through_a_store_outage(monkeypatch, caplog):
    def raise_store_error(*_):
        raise StoreError("The database is down.")

    middleware = SALAFewShotMiddleware(SALAExampleSelector.from_examples(CURATED), k=1)
    with AnthropicServer() as server:
        agent = create_agent(
            server.create_client(),
            [find_order],
            middleware=[middleware],
            checkpointer=InMemorySaver(),
        )
        for topic in TOPICS[:3]:
            server.allow_prefix_change()
            with monkeypatch.context() as patch:
                for method in ("select_entries", "get_entries") if topic == "kettle" else ():
                    patch.setattr(SALAExampleSelector, method, raise_store_error)
                agent.invoke({"messages": f"Find my {topic}"}, THREAD)
    assert [json.dumps(body).count("Curated") for body in server.requests] == [1, 1, 0, 0, 2, 2]
    assert "The database is down." in caplog.text


def test_openai_does_not_continue_from_a_response_that_saw_a_deleted_example():
    _, receipt = History([HumanMessage("One")], "m").insert_examples(["a"], {"a": "text"}, "")
    response = attach_receipt(AIMessage("Ok", response_metadata={"id": "resp_1"}), "m", receipt)
    history = History([HumanMessage("One"), response, HumanMessage("Two")], "m")
    client = ChatOpenAI(model="m", base_url="http://127.0.0.1:9", use_previous_response_id=True)
    for texts, expected in (({"a": "text"}, "resp_1"), ({}, None)):
        payload = client._get_request_payload(history.insert_examples([], texts, "")[0])
        assert payload.get("previous_response_id") == expected


IDS = st.lists(st.sampled_from("abcdef"), unique=True)


@settings(max_examples=100)
@given(st.lists(st.tuples(IDS, IDS, st.integers(1, 2)), max_size=6))
def test_every_thinking_block_that_is_sent_has_its_original_prefix(turns):
    thread = []
    for selected_ids, live_ids, step_count in turns:
        thread.append(HumanMessage("Question"))
        texts = {id_: f"<{id_}>" for id_ in live_ids}
        for _ in range(step_count):
            request, receipt = History(thread, "m").insert_examples(selected_ids, texts, "Examples")
            contents = [message.content for message in request]
            for index, content in enumerate(contents):
                if isinstance(content, list) and content:
                    assert content[0]["signature"] == hash(repr(contents[:index]))
            counts = {id_: repr(contents).count(f"<{id_}>") for id_ in "abcdef"}
            assert all(count <= (id_ in live_ids) for id_, count in counts.items())
            assert all(counts[id_] for id_ in selected_ids if id_ in live_ids)
            block = {"type": "thinking", "signature": hash(repr(contents))}
            thread.append(attach_receipt(AIMessage([block]), "m", receipt))
