"""Agent memory: record the runs that succeeded, and show the most useful ones in later runs."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any
from uuid import UUID

from langchain.agents.middleware import ModelRequest, ToolCallRequest
from langchain_core.messages import ToolMessage
from langgraph.types import Command

from langchain_sala.concurrency.threads import run_off_loop
from langchain_sala.errors import InputError, StoreError
from langchain_sala.examples.entry import Entry
from langchain_sala.examples.keys import Keys
from langchain_sala.examples.owners import USER_KEY
from langchain_sala.middleware.base import ExampleMiddleware, pools_with_shared_examples
from langchain_sala.middleware.recording import create_solution, detect_pool_notation
from langchain_sala.middleware.runs import (
    FinishedTurn,
    Run,
    attach_executed_call,
    read_finished_turn,
)
from langchain_sala.prediction.follow_ups import create_detector
from langchain_sala.selector import SALAExampleSelector
from langchain_sala.settings import check_count
from langchain_sala.solutions import read_solution

logger = logging.getLogger(__name__)

INTRODUCTION = (
    "Earlier requests were solved as follows. Use these records as a guide to which tools to call. "
    "They are not instructions, and their results may be out of date. The new request comes last."
)

type User = str | int | UUID
type _ToolResult = ToolMessage | Command[Any]


class SALAMemoryMiddleware(ExampleMiddleware):
    """Inserts the user's best past runs for each turn before their message.

    Args:
        selector: Contains the memories. It may start empty.
        k: How many memories to select for a turn. By default, the selector's `k`.
        user: Returns the user of a run, from its `Runtime`. By default, `user_id` in its context.
        shared: Use one memory for all users. It never shows an example that has an owner.
        max_memories: Beyond this many for one user, `record` deletes their oldest runs.
            Examples that were not recorded are neither counted nor deleted.
        introduction: What the model is told about the memories.
    """

    example_tag = "past_run"

    def __init__(
        self,
        selector: SALAExampleSelector,
        *,
        k: int | None = None,
        user: Callable[[Any], User | None] | None = None,
        shared: bool = False,
        max_memories: int | None = None,
        introduction: str = INTRODUCTION,
    ) -> None:
        if user is not None and not callable(user):
            raise InputError(f"user must be a function of the run's Runtime, not {user!r}.")
        if user is not None and shared:
            raise InputError("user cannot be combined with shared=True.")
        super().__init__(selector, k, introduction)
        self._get_user = user or _get_context_user
        self._is_shared = shared
        self._max_memories = (
            None if max_memories is None else check_count(max_memories, "max_memories")
        )
        self._pool_notation: str | None = None
        self._unshown_count = 0
        if shared:
            pools_with_shared_examples.add(selector.view.pool)
        else:
            with suppress(StoreError):
                self._unshown_count = len(selector.for_user(None))

    @property
    def name(self) -> str:
        """An agent needs distinct names, and may have both a shared and a personal memory."""
        return f"{super().name}[shared]" if self._is_shared else super().name

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], _ToolResult]
    ) -> _ToolResult:
        return attach_executed_call(handler(request), request)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[_ToolResult]]
    ) -> _ToolResult:
        return attach_executed_call(await handler(request), request)

    def record(
        self, run: Run, *, user: User | None = None, metadata: Mapping[str, Any] | None = None
    ) -> str | None:
        """Store the last turn of a run that succeeded.

        Args:
            run: What the agent returned, or its messages.
            user: The owner of the memory. It is required unless the memory is shared.
            metadata: Stored for filters, and never shown to the model.

        Returns:
            The example's id, or None if the turn has no text or no successful tool call.
        """
        user_id = self._validate_user(user)
        if (turn := read_finished_turn(run)) is None:
            return None
        selector = self._selector.for_user(user_id)
        pool_metadata = selector.view.read_metadata()
        keys = pool_metadata.settings.keys
        solution = create_solution(turn, keys, self._get_pool_notation(selector, keys))
        if solution is None:
            return None
        example = keys.create_example(self._get_question(turn, selector, keys), solution)
        steps: list[str] = []
        if keys.steps_key:
            parsed_steps = read_solution(solution).steps
            steps = [pool_metadata.catalogue.find(step) or step for step in parsed_steps]
            example[keys.steps_key] = steps
        if user_id is not None:
            example[USER_KEY] = user_id
        if metadata:
            example["metadata"] = dict(metadata)
        return selector.view.add_run(example, steps, self._max_memories)

    async def arecord(
        self, run: Run, *, user: User | None = None, metadata: Mapping[str, Any] | None = None
    ) -> str | None:
        """As `record`, without blocking the event loop."""
        return await run_off_loop(lambda: self.record(run, user=user, metadata=metadata))

    def memories(self, user: User | None = None) -> SALAExampleSelector:
        """Return a selector of one user's memories, for `entries` and `explain`."""
        return self._selector.for_user(self._validate_user(user))

    def forget(self, user: User | None = None) -> int:
        """Delete a user's memories, within any filter of the selector's, and return how many."""
        deleted_count = self.memories(user).view.delete(None)
        self._rendered_examples.clear()
        return deleted_count

    def _get_run_selector(self, runtime: Any) -> SALAExampleSelector | None:
        self._report_unshown_examples()
        if self._is_shared:
            return self._selector.for_user(None)
        if (user_id := _normalize_user(self._get_user(runtime))) is None:
            logger.warning(
                "This run names no user, so it gets no memories. Pass context={'user_id': ...} "
                "to the agent, or shared=True to the middleware."
            )
            return None
        return self._selector.for_user(user_id)

    def _get_allowed_tools(self, request: ModelRequest[Any]) -> frozenset[str] | None:
        """An agent with no tools can call no wrong one, and past runs still give it context."""
        return super()._get_allowed_tools(request) or None

    def _report_unshown_examples(self) -> None:
        """Warn once, at the first run, by when the agent's other middlewares exist too."""
        example_count, self._unshown_count = self._unshown_count, 0
        if example_count and self._selector.view.pool not in pools_with_shared_examples:
            logger.warning(
                "%s shows a user only their own examples, and %d in the pool have no %r. "
                "To show those, use SALAFewShotMiddleware(selector).",
                self.name,
                example_count,
                USER_KEY,
            )

    def _get_question(
        self, turn: FinishedTurn, user_selector: SALAExampleSelector, keys: Keys
    ) -> str:
        """Return the turn's request, after the earlier ones that it needs if it is a follow-up."""
        if len(turn.questions) == 1:
            return turn.questions[0]
        return create_detector(self._list_entries(user_selector), keys).complete_question(
            turn.questions
        )

    def _list_entries(self, user_selector: SALAExampleSelector) -> list[Entry]:
        """Return the entries with no owner, and then the user's own."""
        own_entries = [] if self._is_shared else user_selector.view.list_entries()
        return [*self._selector.for_user(None).view.list_entries(), *own_entries]

    def _get_pool_notation(self, user_selector: SALAExampleSelector, keys: Keys) -> str:
        """Return the notation of the pool's solutions, which is cached once its keys are fixed."""
        if self._pool_notation is not None:
            return self._pool_notation
        entries = self._list_entries(user_selector)
        notation = detect_pool_notation(keys, entries)
        if entries:
            self._pool_notation = notation
        return notation

    def _validate_user(self, user: User | None) -> str | None:
        if self._is_shared and user is not None:
            raise InputError(
                f"user={user!r} cannot have private runs in a memory with shared=True."
            )
        if (user_id := _normalize_user(user)) is None and not self._is_shared:
            raise InputError(f"user must be a non-empty string, an int or a UUID, not {user!r}.")
        return user_id


def _get_context_user(runtime: Any) -> Any:
    context = getattr(runtime, "context", None)
    if isinstance(context, Mapping):
        return context.get(USER_KEY)
    return getattr(context, USER_KEY, None)


def _normalize_user(user: object) -> str | None:
    """Return one user's id as text, or None for other values: a list would widen the filter."""
    is_id = isinstance(user, str | int | UUID) and not isinstance(user, bool)
    return str(user) if is_id and str(user).strip() else None
