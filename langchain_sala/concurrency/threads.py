"""Run blocking work on reusable threads, for sync and async callers."""

import asyncio
import math
import threading
from collections import deque
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextvars import ContextVar, copy_context
from functools import partial
from itertools import islice
from typing import Any

from langchain_sala.concurrency.forks import register_after_fork

IDLE_TIMEOUT_SECONDS = 5.0
MAX_OFF_LOOP_THREADS = 32


class _DaemonThreadPool:
    """Like `ThreadPoolExecutor`, whose threads would block process exit on a stalled request."""

    def __init__(self, max_threads: float = math.inf) -> None:
        self._max_threads = max_threads
        self._reset()
        register_after_fork(self._reset)

    def submit[T](self, function: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._condition:
            self._tasks.append(partial(copy_context().run, _run_task, function, future))
            if len(self._tasks) > self._idle_count and self._thread_count < self._max_threads:
                threading.Thread(target=self._run_tasks, name="sala-worker", daemon=True).start()
                self._thread_count += 1
            self._condition.notify()
        return future

    def _run_tasks(self) -> None:
        while task := self._wait_for_task():
            task()
            del task  # an idle thread must not keep the task's arguments and result alive

    def _wait_for_task(self) -> Callable[[], None] | None:
        with self._condition:
            self._idle_count += 1
            self._condition.wait_for(lambda: self._tasks, IDLE_TIMEOUT_SECONDS)
            self._idle_count -= 1
            if self._tasks:
                return self._tasks.popleft()
            self._thread_count -= 1
            return None

    def _reset(self) -> None:
        self._condition = threading.Condition()
        self._tasks: deque[Callable[[], None]] = deque()
        self._thread_count = self._idle_count = 0


def _run_task[T](function: Callable[[], T], future: Future[T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)


_background_threads = _DaemonThreadPool()
# Not the loop's default executor, which the async calls made from these threads may need.
_off_loop_threads = _DaemonThreadPool(MAX_OFF_LOOP_THREADS)


def run_in_background[T](function: Callable[[], T]) -> Future[T]:
    """Run `function` on a daemon thread, in a copy of the caller's context.

    A pending future never completes in a forked child. An object that stores one must drop it in
    a `register_after_fork` callback.
    """
    return _background_threads.submit(function)


def map_unordered[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], max_concurrency: int
) -> Iterator[Result]:
    """Yield results as they complete. `items` is consumed only when a thread is available."""
    remaining_items = iter(items)
    running: set[Future[Result]] = set()
    while True:
        for item in islice(remaining_items, max_concurrency - len(running)):
            running.add(run_in_background(partial(function, item)))
        if not running:
            return
        completed, running = wait(running, return_when=FIRST_COMPLETED)
        for future in completed:
            yield future.result()


class AsyncCaller:
    """A handle on the event loop that awaits the current thread's work."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._pending_futures: set[Future[Any]] = set()
        self._is_cancelled = False
        register_after_fork(self._detach)

    def run[T](self, create_coroutine: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Run a coroutine on the loop, and block until it returns."""
        if self._is_cancelled:
            raise CancelledError
        future = asyncio.run_coroutine_threadsafe(create_coroutine(), self._loop)
        self._pending_futures.add(future)
        try:
            if self._is_cancelled:  # `cancel` ran before it could see this future
                future.cancel()
            return future.result()
        finally:
            self._pending_futures.discard(future)

    def cancel(self) -> None:
        self._is_cancelled = True
        for future in list(self._pending_futures):
            future.cancel()

    def _detach(self) -> None:
        """The loop does not run in a forked child, so the child makes sync calls."""
        if async_caller.get() is self:
            async_caller.set(None)


async_caller: ContextVar[AsyncCaller | None] = ContextVar("async_caller", default=None)


async def run_off_loop[T](function: Callable[[], T]) -> T:
    """Run `function` on a thread. Its model calls run on this loop, through `async_caller`."""
    caller = AsyncCaller()

    def run_with_caller() -> T:
        async_caller.set(caller)
        return function()

    try:
        return await asyncio.wrap_future(_off_loop_threads.submit(run_with_caller))
    finally:
        caller.cancel()
