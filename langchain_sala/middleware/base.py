"""The logic of both middlewares: select once a turn, and resend the same examples afterwards."""

import logging
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Generator, Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar, NamedTuple, NotRequired
from weakref import WeakSet

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ExtendedModelResponse, OmitFromInput
from langchain_core.messages import AnyMessage
from langchain_core.runnables import ensure_config
from langgraph.types import Command

from langchain_sala.errors import InputError, StoreError
from langchain_sala.examples.entry import Entry
from langchain_sala.middleware.history import (
    History,
    Receipt,
    attach_receipt,
    list_example_ids,
    read_receipt,
)
from langchain_sala.middleware.runs import find_turn_start, list_recent_questions
from langchain_sala.middleware.tools import get_available_tools
from langchain_sala.prediction.follow_ups import RecentQuestions
from langchain_sala.prompts.tagged import format_tagged_example
from langchain_sala.prompts.visibility import ToolFilter, get_called_tools
from langchain_sala.selector import SALAExampleSelector

logger = logging.getLogger(__name__)

MAX_CACHED_EXAMPLES = 4_096

pools_with_shared_examples: WeakSet[object] = WeakSet()
"""The pools whose examples with no owner are shown by some middleware in this process."""


def _take_last(_: list[str], update: list[str]) -> list[str]:
    """Reduce several middlewares' updates in one step to the outermost, which has all the ids."""
    return update


class ExampleState(AgentState[Any]):
    """An agent's state, with the ids of the examples that were selected for its latest turn."""

    sala_example_ids: NotRequired[Annotated[list[str], OmitFromInput, _take_last]]


class _RenderedExample(NamedTuple):
    text: str
    tool_names: frozenset[str]


class _SelectorCall(NamedTuple):
    """A selector's method in its sync and async forms, and the argument for either."""

    method: Callable[[Any], Any]
    async_method: Callable[[Any], Awaitable[Any]]
    argument: Any


type _AllowedTools = frozenset[str] | None
"""The tools that an example may call, or None for any."""

type _Procedure[T] = Generator[_SelectorCall, Any, T]
"""Yields each selector call and receives its result, so that sync and async share the code."""


class ExampleMiddleware(AgentMiddleware[ExampleState, Any]):
    """Inserts selected examples before the user's messages, in model requests only."""

    state_schema = ExampleState
    example_tag: ClassVar[str]

    def __init__(self, selector: SALAExampleSelector, k: int | None, introduction: str) -> None:
        if not isinstance(selector, SALAExampleSelector):
            raise InputError(
                f"selector must be a SALAExampleSelector, not a {type(selector).__name__}."
            )
        self._selector = selector if k is None else selector.with_options(k=k)
        self._introduction = introduction
        self._rendered_examples: dict[str, _RenderedExample] = {}
        self._reported_tools: set[str] = set()

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse]
    ) -> ExtendedModelResponse:
        receipt_key = self._get_receipt_key()
        request, receipt = _run_procedure(self._add_examples(request, receipt_key))
        return _add_receipt(handler(request), receipt_key, receipt)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse]],
    ) -> ExtendedModelResponse:
        receipt_key = self._get_receipt_key()
        request, receipt = await _arun_procedure(self._add_examples(request, receipt_key))
        return _add_receipt(await handler(request), receipt_key, receipt)

    @abstractmethod
    def _get_run_selector(self, runtime: Any) -> SALAExampleSelector | None:
        """Return a selector of the examples that this run may see, or None if it may see none."""

    def _get_allowed_tools(self, request: ModelRequest[Any]) -> _AllowedTools:
        return get_available_tools(request)

    def _add_examples(
        self, request: ModelRequest[Any], receipt_key: str
    ) -> _Procedure[tuple[ModelRequest[Any], Receipt]]:
        history = History(request.messages, receipt_key)
        turn_ids: list[str] = []
        texts: dict[str, str] = {}
        if (selector := self._get_run_selector(request.runtime)) is not None:
            tool_names = self._get_allowed_tools(request)
            # An outer middleware may have edited `request.messages`, so read the state's.
            state_messages = request.state["messages"]
            if turn_receipt := _find_turn_receipt(state_messages, receipt_key):
                turn_ids = turn_receipt.example_ids
            elif questions := list_recent_questions(state_messages):
                turn_ids = yield from self._select_ids(selector, questions, tool_names)
            if ids := history.example_ids.union(turn_ids):
                entries = yield _SelectorCall(selector.get_entries, selector.aget_entries, ids)
                texts = self._get_texts((entries or {}).values(), tool_names)
        messages, receipt = history.insert_examples(turn_ids, texts, self._introduction)
        return request.override(messages=messages), receipt

    def _select_ids(
        self, selector: SALAExampleSelector, questions: list[str], tool_names: _AllowedTools
    ) -> _Procedure[list[str]]:
        """Select for the last of `questions`, among the examples that call only `tool_names`."""
        query = RecentQuestions(questions)
        entries = yield _SelectorCall(selector.select_entries, selector.aselect_entries, query)
        called_tools = {name for entry in entries or () for name in self._render(entry).tool_names}
        # A filtered view needs a model of its own, so it is used only when it makes a difference.
        if tool_names is not None and (missing_tools := called_tools - tool_names):
            self._report_missing_tools(missing_tools)
            selector = selector.with_options(filter=ToolFilter(selector.keys, tool_names))
            entries = yield _SelectorCall(selector.select_entries, selector.aselect_entries, query)
        return list(self._get_texts(entries or (), tool_names))

    def _get_receipt_key(self) -> str:
        """Return a key that differs between named agents, which may share a thread's messages."""
        agent_name = ensure_config()["metadata"].get("lc_agent_name")
        return f"{agent_name}:{self.name}" if agent_name else self.name

    def _get_texts(self, entries: Iterable[Entry], tool_names: _AllowedTools) -> dict[str, str]:
        """Return the text of each entry that has an answer and calls only `tool_names`, by id."""
        return {
            entry.id: example.text
            for entry in entries
            if (example := self._render(entry)).text
            and (tool_names is None or example.tool_names <= tool_names)
        }

    def _render(self, entry: Entry) -> _RenderedExample:
        """Render `entry`, with a cache because every step resends the whole thread's examples."""
        if (example := self._rendered_examples.get(entry.id)) is None:
            question, answer = self._selector.format_text_pair(entry.example)
            example = _RenderedExample(
                format_tagged_example(question, answer, self.example_tag) if answer.strip() else "",
                get_called_tools(self._selector.keys.get_solution(entry.example)),
            )
            if len(self._rendered_examples) >= MAX_CACHED_EXAMPLES:
                self._rendered_examples.clear()
            self._rendered_examples[entry.id] = example
        return example

    def _report_missing_tools(self, tool_names: set[str]) -> None:
        if new_names := tool_names - self._reported_tools:
            self._reported_tools |= new_names
            logger.warning(
                "%s omits the examples that call %s, because the agent has no such tool.",
                self.name,
                ", ".join(map(repr, sorted(new_names))),
            )


def _find_turn_receipt(messages: Sequence[AnyMessage], receipt_key: str) -> Receipt | None:
    """Return the latest receipt of the current turn, or None at the turn's first step."""
    turn = messages[find_turn_start(messages) or 0 :]
    return next(filter(None, (read_receipt(message, receipt_key) for message in turn[::-1])), None)


def _add_receipt(
    response: ModelResponse, receipt_key: str, receipt: Receipt
) -> ExtendedModelResponse:
    messages = [
        attach_receipt(message, receipt_key, receipt) if message.type == "ai" else message
        for message in response.result
    ]
    ids = next(filter(None, map(list_example_ids, messages)), [])
    return ExtendedModelResponse(
        replace(response, result=messages), Command(update={"sala_example_ids": ids})
    )


def _run_procedure[T](procedure: _Procedure[T]) -> T:
    """Run `procedure`. A call that fails with `StoreError` gives it None."""
    result = None
    while True:
        try:
            call = procedure.send(result)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
        try:
            result = call.method(call.argument)
        except StoreError as error:
            result = None
            _report_outage(error)


async def _arun_procedure[T](procedure: _Procedure[T]) -> T:
    """As `_run_procedure`, awaiting each call."""
    result = None
    while True:
        try:
            call = procedure.send(result)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
        try:
            result = await call.async_method(call.argument)
        except StoreError as error:
            result = None
            _report_outage(error)


def _report_outage(error: StoreError) -> None:
    logger.warning("The agent continues without examples, because the store failed: %s", error)
