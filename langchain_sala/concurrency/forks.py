"""Keep this package's objects usable in a forked child.

A child inherits its parent's memory but only the thread that forked. Objects therefore reset
their locks, futures and connections in the child. Only a store transaction, which cannot be
reset, delays a fork.
"""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import MethodType
from typing import Any

_reset_callbacks: dict[int, tuple[weakref.ref[Any], Callable[[Any], None]]] = {}


def register_after_fork(method: Callable[[], None]) -> None:
    """Call the bound `method` in each forked child, for as long as its object is alive."""
    assert isinstance(method, MethodType)
    unregister = _reset_callbacks.pop  # the global may be gone at interpreter shutdown
    reference = weakref.ref(method.__self__, lambda dead: unregister(id(dead), None))
    _reset_callbacks[id(reference)] = reference, method.__func__


def _run_reset_callbacks() -> None:
    for reference, reset in _reset_callbacks.copy().values():
        if (instance := reference()) is not None:
            reset(instance)


class _ForkBarrier:
    """A readers-writer lock: transactions share it, and a fork takes it exclusively."""

    def __init__(self) -> None:
        self._transaction_threads: list[int] = []  # one item for each level of nesting
        self._reset()
        register_after_fork(self._reset)

    @contextmanager
    def hold(self) -> Iterator[None]:
        thread = threading.get_ident()
        with self._condition:
            if thread not in self._transaction_threads:
                self._condition.wait_for(lambda: not self._forking_threads)
            self._transaction_threads.append(thread)
        try:
            yield
        finally:
            with self._condition:
                self._transaction_threads.remove(thread)
                self._condition.notify_all()

    def begin_fork(self) -> None:
        thread = threading.get_ident()
        with self._condition:
            self._forking_threads.add(thread)
            self._condition.wait_for(lambda: set(self._transaction_threads) <= {thread})

    def end_fork(self) -> None:
        with self._condition:
            self._forking_threads.discard(threading.get_ident())
            self._condition.notify_all()

    def _reset(self) -> None:
        self._condition = threading.Condition()
        self._forking_threads: set[int] = set()
        thread = threading.get_ident()
        self._transaction_threads = [thread] * self._transaction_threads.count(thread)


_barrier = _ForkBarrier()


@contextmanager
def block_forks() -> Iterator[None]:
    """Delay forks until the block ends. Use it only around a store transaction.

    Enter it before acquiring any lock that the transaction needs, or a fork may deadlock.
    """
    _register_barrier()
    with _barrier.hold():
        yield


@cache  # on first use, so that importing the package adds no work before a fork
def _register_barrier() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_barrier.begin_fork, after_in_parent=_barrier.end_fork)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_run_reset_callbacks)
