"""Give a LlamaIndex agent its examples through a memory block."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import groupby
from typing import Any

from llama_index.core.base.llms.types import ThinkingBlock
from llama_index.core.llms import ChatMessage, MessageRole
from llama_index.core.memory import BaseMemoryBlock
from llama_index.core.tools import BaseTool
from pydantic import PrivateAttr

from langchain_sala import SALAExampleSelector
from langchain_sala.prediction.follow_ups import MAX_RECENT_QUESTIONS, RecentQuestions
from langchain_sala.prompts.tagged import EXAMPLES_INTRODUCTION, format_tagged_example
from langchain_sala.prompts.visibility import ToolFilter, exclude_private_examples
from llama_index_sala.retriever import SALARetriever, get_selector

MAX_CACHED_TURNS = 1_024


class SALAMemoryBlock(BaseMemoryBlock[str]):
    """Shows an agent the best examples for the user's latest message. It stores no messages.

    An example that has a `user_id` is shown only if the selector's own filter names `user_id`.

    Args:
        selector: A selector, or a `SALARetriever`.
        k: How many examples to select for a turn. By default, the selector's `k`.
        tools: The agent's tools, or their names. An example that calls any other is omitted.
        **fields: `introduction`, or those of any memory block, such as `name` and `priority`.
    """

    name: str = "examples"
    accept_short_term_memory: bool = False
    introduction: str = EXAMPLES_INTRODUCTION
    _selector: SALAExampleSelector = PrivateAttr()
    _tool_names: frozenset[str] | None = PrivateAttr()
    _selected_ids: dict[Hashable, list[str]] = PrivateAttr(default_factory=dict)

    def __init__(
        self,
        selector: SALAExampleSelector | SALARetriever,
        k: int | None = None,
        *,
        tools: Iterable[BaseTool | str] | None = None,
        **fields: Any,
    ) -> None:
        super().__init__(**fields)
        self._selector = exclude_private_examples(get_selector(selector)).with_options(k=k)
        self._tool_names = None if tools is None else frozenset(map(_get_tool_name, tools))

    async def _aget(self, messages: list[ChatMessage] | None = None, **block_kwargs: Any) -> str:
        user_messages = [message for message in messages or () if message.role == MessageRole.USER]
        # After a tool call, `Memory` appends the user's message to the history a second time.
        questions = [text for text, _ in groupby(m.content or "" for m in user_messages)]
        if not questions or not questions[-1].strip():
            return ""
        _remove_signed_thinking(messages or [])
        ids = await self._get_turn_ids(questions, block_kwargs.get("session_id"))
        entries = await self._selector.aget_entries(ids)
        pairs = (
            self._selector.format_text_pair(entries[id_].example) for id_ in ids if id_ in entries
        )
        texts = [format_tagged_example(question, answer) for question, answer in pairs if answer]
        return "\n\n".join([self.introduction, *texts]).strip() if texts else ""

    async def _aput(self, messages: list[ChatMessage]) -> None:
        """Store nothing: only `add_example` and its like change the pool."""

    async def _get_turn_ids(self, questions: list[str], session_id: str | None) -> list[str]:
        """Select once a turn, so that the prompt stays the same while the agent calls tools."""
        recent_questions = list(filter(str.strip, questions))[-MAX_RECENT_QUESTIONS:]
        turn_key = session_id, hash(tuple(questions))
        if session_id is not None and turn_key in self._selected_ids:
            return self._selected_ids[turn_key]
        selector = self._selector
        if self._tool_names is not None:
            selector = selector.with_options(filter=ToolFilter(selector.keys, self._tool_names))
        entries = await selector.aselect_entries(RecentQuestions(recent_questions))
        if len(self._selected_ids) >= MAX_CACHED_TURNS:
            del self._selected_ids[next(iter(self._selected_ids))]
        ids = self._selected_ids[turn_key] = [entry.id for entry in entries]
        return ids


def _get_tool_name(tool: Any) -> str:
    """Return the name of a tool, of a function that an agent takes as one, or the name itself."""
    if isinstance(tool, BaseTool):
        return tool.metadata.get_name()
    return str(getattr(tool, "__name__", tool))


def _remove_signed_thinking(messages: Sequence[ChatMessage]) -> None:
    """Remove earlier turns' signed thinking, which Claude rejects once the examples have changed.

    Like `Memory` itself, this edits the copies of the messages that its chat store returned.
    """
    for message in messages:
        message.blocks = [
            block
            for block in message.blocks
            if not (
                isinstance(block, ThinkingBlock) and "signature" in block.additional_information
            )
        ]
