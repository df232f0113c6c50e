"""The only reader of chat message formats.

It accepts LangChain and LlamaIndex objects, the dicts of OpenAI, Anthropic, Gemini, Bedrock and
ShareGPT, and `(role, text)` pairs. It imports no framework: objects are read by their fields.
"""

from langchain_sala.examples.messages.conversation import Conversation, Exchange, read_conversation
from langchain_sala.examples.messages.events import (
    Event,
    TextEvent,
    ToolCall,
    ToolResult,
    iter_events,
)
from langchain_sala.examples.messages.fields import get_object_fields
from langchain_sala.examples.messages.message import (
    Message,
    extract_message_text,
    extract_text,
    is_user_message,
    list_attachments,
    parse_message,
)
from langchain_sala.examples.messages.outputs import is_conversation, iter_output_strings

__all__ = [
    "Conversation",
    "Event",
    "Exchange",
    "Message",
    "TextEvent",
    "ToolCall",
    "ToolResult",
    "extract_message_text",
    "extract_text",
    "get_object_fields",
    "is_conversation",
    "is_user_message",
    "iter_events",
    "iter_output_strings",
    "list_attachments",
    "parse_message",
    "read_conversation",
]
