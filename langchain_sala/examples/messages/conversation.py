"""A conversation as exchanges: each user question and the messages that follow it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_sala.examples.messages.message import Message, parse_message
from langchain_sala.examples.values import parse_structured

_CLOSING_REMARK = re.compile(r"[^?]*\b(?:thanks|thank you|bye|goodbye)\b[^?]*", re.IGNORECASE)


@dataclass
class Exchange:
    """One turn of a conversation.

    Attributes:
        question: The text of the user's consecutive messages.
        messages: What follows, up to the user's next message, as each `Message.source`.
        attachments: The user's content blocks that are not text, such as images.
    """

    question: str
    messages: list[Any] = field(default_factory=list)
    attachments: list[Any] = field(default_factory=list)

    @property
    def response(self) -> Any:
        """The assistant's text, or `messages` if they contain more, such as tool calls."""
        texts = []
        for message in map(parse_message, self.messages):
            if message is None or not message.is_text_response:
                return self.messages
            texts.append(message.text)
        return "\n".join(texts)


@dataclass
class Conversation:
    """The text of a conversation's system messages, and its exchanges (at least one)."""

    system: str
    exchanges: list[Exchange]

    def get_answered_exchanges(self) -> list[Exchange]:
        """Return the exchanges up to the last with a response, or the first if none has one.

        A closing "Thanks!" after an exchange that used tools is left out.
        """
        exchanges = list(self.exchanges)
        while len(exchanges) > 1 and not exchanges[-1].messages:
            exchanges.pop()
        *earlier, last = exchanges
        follows_tools = bool(earlier) and not isinstance(earlier[-1].response, str)
        is_closing = isinstance(last.response, str) and _CLOSING_REMARK.fullmatch(last.question)
        return earlier if follows_tools and is_closing else exchanges


def read_conversation(value: Any) -> Conversation | None:
    """Parse a list of messages, or its JSON. Return None unless it has a user message."""
    items = parse_structured(value)
    if not isinstance(items, list | tuple):
        return None
    if all(isinstance(batch, list) and batch and isinstance(batch[0], Mapping) for batch in items):
        items = [item for batch in items for item in batch]  # LangChain's traces are batched.
    system_texts: list[str] = []
    exchanges: list[Exchange] = []
    for item in items:
        message = parse_message(item)
        if message is None:
            _append_response(exchanges, item)
        elif message.role == "system":
            system_texts.append(message.text)
        elif message.role == "user":
            _append_user_message(exchanges, message)
        elif message.role != "notification" and not _is_empty_response(message):
            _append_response(exchanges, message.source)
    return Conversation("\n".join(system_texts), exchanges) if exchanges else None


def _append_user_message(exchanges: list[Exchange], message: Message) -> None:
    if results := message.result_blocks:
        # The message that carries tool results may also ask a new question.
        message = replace(message, blocks=[b for b in message.blocks if b not in results])
        if not message.text:
            _append_response(exchanges, message.source)
            return
        _append_response(exchanges, {"role": "user", "content": results})
    if exchanges and not exchanges[-1].messages:
        exchanges[-1].question += f"\n{message.format_content()}"
        exchanges[-1].attachments += message.attachments
    else:
        exchanges.append(Exchange(message.format_content(), attachments=message.attachments))


def _append_response(exchanges: list[Exchange], source: Any) -> None:
    if exchanges:  # A greeting before the first question answers nothing.
        exchanges[-1].messages.append(source)


def _is_empty_response(message: Message) -> bool:
    return not message.text.strip() and message.is_text_response
