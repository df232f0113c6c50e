"""Background work that sync and async callers wait for in the same way.

A function that needs to wait is a generator of `Wait`s, which `run_blocking` or `run_async` drives.
"""

import asyncio
import math
import time
from collections.abc import Callable, Generator
from concurrent.futures import Future, wait
from contextvars import Context
from typing import NamedTuple

from langchain_sala.concurrency.forks import register_after_fork
from langchain_sala.concurrency.locks import Lock
from langchain_sala.concurrency.threads import run_in_background


class Wait(NamedTuple):
    """A future to wait for, for at most `timeout` seconds if that is set."""

    future: Future[None]
    timeout: float | None = None


type Waiting[T] = Generator[Wait, None, T]


class Job:
    """Runs a function in the background, at most once at a time.

    Attributes:
        cooldown_until: The `time.monotonic()` before which optional runs should not start.
    """

    def __init__(self) -> None:
        self.cooldown_until = self._started_at = -math.inf
        self._future: Future[None] | None = None
        self._lock = Lock()
        register_after_fork(self._discard_future)

    @property
    def is_cooling_down(self) -> bool:
        return time.monotonic() < self.cooldown_until

    def start(self, function: Callable[[], None]) -> Future[None]:
        """Start `function`, or return the future of the run that is in progress."""
        with self._lock:
            if self._future is None or self._future.done():
                self._started_at = time.monotonic()
                # The run outlives its caller, so it must not use the caller's loop or callbacks.
                self._future = Context().run(run_in_background, function)
            return self._future

    def get_remaining_seconds(self, timeout: float) -> float:
        """Return what remains of `timeout`, counted from the start of the latest run."""
        return max(0.0, self._started_at + timeout - time.monotonic())

    def _discard_future(self) -> None:
        """A forked child lacks the thread that would complete the future."""
        self._future = None


def run_blocking[T](waiting: Waiting[T]) -> T:
    try:
        while True:
            future, timeout = next(waiting)
            wait([future], timeout)
            _raise_if_failed(future)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]


async def run_async[T](waiting: Waiting[T]) -> T:
    try:
        while True:
            future, timeout = next(waiting)
            await asyncio.wait([asyncio.wrap_future(future)], timeout=timeout)
            _raise_if_failed(future)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]


def _raise_if_failed(future: Future[None]) -> None:
    if future.done() and not future.cancelled():
        future.result()
