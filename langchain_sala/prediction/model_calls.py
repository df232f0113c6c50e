"""Query-time LLM calls: one for each distinct prompt, with a fast fallback during an outage."""

import asyncio
import hashlib
import json
import logging
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import Runnable

from langchain_sala.concurrency.forks import register_after_fork
from langchain_sala.concurrency.locks import Lock
from langchain_sala.concurrency.threads import run_in_background
from langchain_sala.errors import ReplyError
from langchain_sala.llm.circuit_breaker import CircuitBreaker
from langchain_sala.llm.defaults import MAX_CACHED_QUERIES
from langchain_sala.llm.errors import is_fatal, is_transient
from langchain_sala.llm.model import as_model
from langchain_sala.llm.tracing import suppress_streaming

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ChainCall:
    """A chain and its input. The chain is created only on a cache miss.

    Attributes:
        cache_key: JSON-compatible data that covers everything in the model's prompt.
    """

    create_chain: Callable[[], Runnable[Any, Any]]
    chain_input: Any
    cache_key: object


@dataclass(frozen=True)
class Failure:
    reason: str


_CANCELLED = Failure("the call was cancelled")


@dataclass
class _SharedCall:
    """A running or completed call. `task` is set while an event loop is running it."""

    future: Future[Any] = field(default_factory=Future)
    task: asyncio.Task[None] | None = None

    def __post_init__(self) -> None:
        self.future.set_running_or_notify_cancel()  # so that no waiter can cancel it

    @property
    def has_failed(self) -> bool:
        return self.future.done() and isinstance(self.future.result(), Failure)

    def is_on_current_loop(self) -> bool:
        task = self.task
        try:
            return task is not None and task.get_loop() is asyncio.get_running_loop()
        except RuntimeError:  # this thread has no running loop
            return False


class ModelCalls:
    """Callers with the same prompt share one call, and recent results are cached.

    While the circuit breaker is open no caller waits, and calls run only as background probes.
    """

    def __init__(self, llm: Any, timeout: float | None) -> None:
        self.model = as_model(llm, timeout)
        # A caller with no timeout, such as an evaluation, needs the model's answer to every query.
        self._uses_breaker = timeout is not None and self.model is not llm
        self._breaker = CircuitBreaker()
        self._calls: OrderedDict[bytes, _SharedCall] = OrderedDict()
        self._lock = Lock()
        register_after_fork(self._clear_calls)

    def invoke(self, call: ChainCall) -> Any:
        """Return the chain's result, or a `Failure`."""
        shared, should_start, outage = self._get_or_create(call)
        if outage:
            if should_start:
                run_in_background(lambda: self._run(call, shared))
            return outage
        if shared.is_on_current_loop():  # waiting would block the loop that runs the call
            shared, should_start = _SharedCall(), True
        if should_start:
            self._run(call, shared)
        return shared.future.result()

    async def ainvoke(self, call: ChainCall) -> Any:
        """Return the chain's result, or a `Failure`."""
        shared, should_start, outage = self._get_or_create(call)
        if should_start:  # in its own task, so that cancelling this caller affects no other
            shared.task = asyncio.create_task(self._arun(call, shared))
            # A task that is cancelled before it starts never runs its own cleanup.
            shared.task.add_done_callback(lambda _: self._complete(shared, _CANCELLED))
        return outage or await asyncio.wrap_future(shared.future)

    def _get_or_create(self, call: ChainCall) -> tuple[_SharedCall, bool, Failure | None]:
        """Return the shared call, whether this caller starts it, and any reason not to wait."""
        key = hashlib.sha256(json.dumps(call.cache_key).encode()).digest()
        with self._lock:
            reason = self._breaker.open_reason
            outage = Failure(f"the model has stopped answering ({reason})") if reason else None
            if (shared := self._calls.get(key)) and not shared.has_failed:
                self._calls.move_to_end(key)
                return shared, False, None if shared.future.done() else outage
            shared = _SharedCall()
            if outage and not self._breaker.try_start_probe():
                return shared, False, outage
            self._calls[key] = shared
            self._calls.move_to_end(key)
            if len(self._calls) > MAX_CACHED_QUERIES:
                self._calls.popitem(last=False)
            return shared, True, outage

    def _run(self, call: ChainCall, shared: _SharedCall) -> None:
        with self._capture_failure(shared), suppress_streaming():
            self._complete(shared, call.create_chain().invoke(call.chain_input))

    async def _arun(self, call: ChainCall, shared: _SharedCall) -> None:
        with self._capture_failure(shared), suppress_streaming():
            self._complete(shared, await call.create_chain().ainvoke(call.chain_input))

    @contextmanager
    def _capture_failure(self, shared: _SharedCall) -> Iterator[None]:
        """Complete `shared` with a `Failure` if the block raises."""
        initial_call_count = self.model.usage.calls
        try:
            yield
        except Exception as error:
            if isinstance(error, ReplyError):
                reason = self.model.redact_secrets(str(error))
            else:
                reason = self.model.format_error(error)
            logger.warning("The LLM call failed, so the local parser is used (%s).", reason)
            is_silent = self.model.usage.calls == initial_call_count
            is_outage = is_silent and (is_transient(error) or is_fatal(error))
            self._complete(shared, Failure(reason), error if is_outage else None)
        finally:
            self._complete(shared, _CANCELLED)

    def _complete(
        self, shared: _SharedCall, result: Any, outage_error: Exception | None = None
    ) -> None:
        """Set the call's result and update the circuit breaker, unless it has a result already."""
        with self._lock:
            if shared.future.done():
                return
            if outage_error and self._uses_breaker:
                is_timeout = isinstance(outage_error, TimeoutError)
                self._breaker.record_failure(result.reason, is_timeout=is_timeout)
            else:
                self._breaker.reset()
            shared.task = None
            shared.future.set_result(result)

    def _clear_calls(self) -> None:
        """The parent's running calls never complete in a forked child."""
        self._calls = OrderedDict()
