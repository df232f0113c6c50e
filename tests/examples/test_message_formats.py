import json

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, message_to_dict
from llama_index.core.base.llms.types import ChatMessage, ImageBlock, TextBlock

from langchain_sala.examples.messages import (
    ToolCall,
    extract_message_text,
    extract_text,
    is_user_message,
    list_attachments,
    parse_message,
    read_conversation,
)

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD"}}
NOTIFICATION = HumanMessage("A job finished.", additional_kwargs={"lc_source": "notification"})
CALL = AIMessage("", tool_calls=[{"name": "get_tide", "args": {"port": "Hull"}, "id": "1"}])
USER_MESSAGES = [
    HumanMessage("Hi"),
    ChatMessage("Hi", role="user"),
    dumpd(HumanMessage("Hi")),
    message_to_dict(HumanMessage("Hi")),
    ("user", "Hi"),
    {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
    {"parts": [{"text": "Hi"}]},
    {"from": "human", "value": "Hi"},
    {"speaker": "Customer", "message": "Hi"},
]


@pytest.mark.parametrize("value", USER_MESSAGES)
def test_every_format_gives_the_same_message(value):
    message = parse_message(value)
    assert (message.role, message.text, message.attachments) == ("user", "Hi", [])
    assert is_user_message(value)
    assert extract_text([value, AIMessage("Hello")]) == "Hi"
    assert read_conversation([value, AIMessage("Hello")]).exchanges[0].response == "Hello"


@pytest.mark.parametrize("value", ["Hi", None, 3, {"name": "Ann"}, ("pear", "plum"), object()])
def test_other_values_are_not_messages(value):
    assert parse_message(value) is None
    assert extract_message_text(value) is None
    assert not is_user_message(value)
    assert list_attachments(value) == []


@pytest.mark.parametrize("value", [CALL, CALL.model_dump(), dumpd(CALL)])
def test_message_lists_its_tool_calls(value):
    assert parse_message(value).tool_calls == [ToolCall("get_tide", {"port": "Hull"}, "1")]


@pytest.mark.parametrize("notification", [NOTIFICATION, NOTIFICATION.model_dump()])
def test_notification_is_neither_a_question_nor_a_response(notification):
    assert not is_user_message(notification)
    (exchange,) = read_conversation([HumanMessage("Hi"), notification, AIMessage("Yes")]).exchanges
    assert (exchange.question, exchange.response) == ("Hi", "Yes")


def test_exchange_retains_the_message_objects():
    result = ToolMessage("High", tool_call_id="1")
    (exchange,) = read_conversation([HumanMessage("Tide?"), CALL, result]).exchanges
    assert exchange.response[0] is CALL
    assert exchange.response[1] is result


def test_image_is_an_attachment_and_not_text():
    blocks = [{"type": "text", "text": "Is it ripe?"}, IMAGE]
    (exchange,) = read_conversation([HumanMessage(blocks)]).exchanges
    assert (exchange.question, exchange.attachments) == ("Is it ripe?", [IMAGE])
    assert list_attachments(blocks) == list_attachments(HumanMessage(blocks)) == [IMAGE]


def test_image_without_text_has_a_placeholder():
    assert extract_message_text([IMAGE]) == "[image_url]"
    assert list_attachments([IMAGE]) == [IMAGE]


def test_llama_index_image_is_an_attachment():
    image = ImageBlock(url="http://127.0.0.1/pear.png")
    message = ChatMessage(role="user", blocks=[TextBlock(text="Is it ripe?"), image])
    (exchange,) = read_conversation([message]).exchanges
    assert (exchange.question, exchange.attachments) == ("Is it ripe?", [image])


def test_user_message_with_a_result_and_text_starts_an_exchange():
    result = {"type": "tool_result", "tool_use_id": "1", "content": "High"}
    messages = [
        {"role": "user", "content": "Tide?"},
        CALL.model_dump(),
        {"role": "user", "content": [result, {"type": "text", "text": "And tomorrow?"}]},
    ]
    first, second = read_conversation(json.dumps(messages)).exchanges
    assert first.messages[-1] == {"role": "user", "content": [result]}
    assert second.question == "And tomorrow?"
