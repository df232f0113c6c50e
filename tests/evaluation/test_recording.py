"""An evaluation's responses, through the shared runner."""

import threading

import pytest
from langchain_core.messages import AIMessage, HumanMessage

from langchain_sala.evaluation.recording import RecordedModel
from langchain_sala.llm.workers import Workers
from tests.fakes import FakeChat, create_scripted_model

PROMPTS = [[HumanMessage(question)] for question in ("One?", "Two?", "One?")]


class Named(FakeChat):
    model: str = "named"


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr("langchain_sala.llm.retry.FIRST_WAIT_SECONDS", 0)


@pytest.mark.parametrize("has_output_directory", [True, False])
def test_tool_calls_are_stored_and_replayed(has_output_directory, tmp_path):
    call = {"name": "add", "args": {"terms": [1, {"x": None}]}, "id": "1", "type": "tool_call"}
    llm = Named(reply=lambda _: AIMessage("", tool_calls=[call]))
    for _ in range(2):
        model = RecordedModel(llm, tmp_path if has_output_directory else None, Workers())
        assert [response.tool_calls for response in model.invoke_all(PROMPTS, "")] == [[call]] * 3
    assert len(llm.prompts) == 2


def test_an_aborted_response_is_requested_again_and_a_refusal_is_not():
    aborted = AIMessage("4", response_metadata={"finish_reason": "abort"})
    refused = AIMessage("4", response_metadata={"stop_reason": "refusal"})
    model = RecordedModel(create_scripted_model(aborted, "42", refused), None, Workers(1))
    assert [response.text for response in model.invoke_all(PROMPTS, "")] == ["42", "", "42"]


def test_one_stalled_response_fails_alone(monkeypatch):
    monkeypatch.setattr("langchain_sala.llm.model.CALL_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr("langchain_sala.llm.retry.MAX_RETRY_SECONDS", 1)
    release = threading.Event()
    llm = FakeChat(reply=lambda turns: str(turns[0].text == "One?" or release.wait(30)))
    answered, stalled, _ = RecordedModel(llm, None, Workers()).invoke_all(PROMPTS, "")
    release.set()
    assert (answered.text, "no response within timeout" in stalled) == ("True", True)
