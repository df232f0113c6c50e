"""Allocate many objects without repeated garbage collection passes over them."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from langchain_sala.concurrency.forks import register_after_fork


class _CollectorState:
    def __init__(self) -> None:
        self.was_enabled = gc.isenabled()
        register_after_fork(self.restore)  # a child lacks the thread that would restore it

    def restore(self) -> None:
        if self.was_enabled:
            gc.enable()
            self.was_enabled = False


@contextmanager
def pause_collector() -> Iterator[None]:
    """Disable the garbage collector for a short block."""
    state = _CollectorState()
    gc.disable()
    try:
        yield
    finally:
        state.restore()
