"""A question as chat messages, with its earlier turns and its images and files."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from langchain_sala.examples.keys import Keys, check_question
from langchain_sala.examples.messages import list_attachments, read_conversation
from langchain_sala.prompts.text import split_question


def create_question_messages(
    parts: Mapping[str, Any],
    keys: Keys,
    format_response: Callable[[Any], list[BaseMessage]],
    *,
    is_query: bool = False,
) -> list[BaseMessage]:
    """Return the messages of a question, which end with the user's.

    Args:
        parts: The question's values, by key.
        format_response: Converts an earlier response, if the question is a conversation.
        is_query: False for an example, whose conversation may end with its solution.
    """
    earlier_exchanges, question = split_question(parts, keys, is_query=is_query)
    if is_query:
        check_question(question)
    questions = [*(exchange.question for exchange in earlier_exchanges), question]
    attachments: list[list[Any]] = [[] for _ in questions]
    for key, value in parts.items():
        if key == keys.main_key and (conversation := read_conversation(value)):
            for blocks, exchange in zip(attachments, conversation.exchanges, strict=False):
                blocks += exchange.attachments
        else:
            attachments[0] += list_attachments(value)
    if not is_query:  # A stored block with no type is in a format that chat models reject.
        attachments = [list(filter(_has_type, blocks)) for blocks in attachments]
    messages: list[BaseMessage] = []
    for index, exchange in enumerate(earlier_exchanges):
        messages.append(create_human_message(questions[index], attachments[index]))
        messages += format_response(exchange.response)
    return [*messages, create_human_message(question, attachments[-1])]


def create_human_message(text: str, attachments: Sequence[Any]) -> HumanMessage:
    """Return a message of `text` followed by `attachments`, without their placeholders."""
    if not attachments:
        return HumanMessage(text)
    placeholders = {f"[{block['type']}]" for block in attachments if _has_type(block)}
    text = "\n".join(line for line in text.split("\n") if line not in placeholders)
    text_blocks = [{"type": "text", "text": text}] if text.strip() else []
    return HumanMessage([*text_blocks, *attachments])


def find_attachments(value: Any) -> list[Any]:
    """Return the non-text blocks of content, of a message or of a conversation's last question."""
    if isinstance(value, str):
        return []
    if conversation := read_conversation(value):
        return list(conversation.exchanges[-1].attachments)
    return list_attachments(value)


def _has_type(block: Any) -> bool:
    return isinstance(block, dict) and "type" in block
