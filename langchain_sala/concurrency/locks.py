"""A lock that stays usable in a forked child."""

import threading

from langchain_sala.concurrency.forks import register_after_fork


class Lock:
    """A reentrant lock that a forked child always finds released. A fork never waits for it.

    Attributes:
        was_abandoned: True in a child that was forked while another thread held the lock. The
            state that the lock guards may then be partly updated.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.was_abandoned = False
        register_after_fork(self._reset)

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        return self._lock.acquire(blocking, timeout)

    def release(self) -> None:
        self._lock.release()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def _reset(self) -> None:
        if self._lock.acquire(blocking=False):  # it is free, or the forking thread holds it
            self._lock.release()
        else:
            self._lock, self.was_abandoned = threading.RLock(), True
