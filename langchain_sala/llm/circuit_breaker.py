"""Stop calling an endpoint that is not responding."""

import time

from langchain_sala.concurrency.forks import register_after_fork
from langchain_sala.concurrency.locks import Lock
from langchain_sala.llm.defaults import (
    CIRCUIT_FAILURE_THRESHOLD,
    FIRST_COOLDOWN_SECONDS,
    MAX_COOLDOWN_SECONDS,
)


class CircuitBreaker:
    """Opens after consecutive failures, and then allows one probe at a time. Thread-safe.

    Attributes:
        open_reason: The latest failure while the circuit is open, or None while it is closed.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self.reset()
        register_after_fork(self.reset)  # the parent's probe never completes in a child

    def reset(self) -> None:
        with self._lock:
            self.open_reason: str | None = None
            self._failure_count = 0
            self._cooldown_seconds = FIRST_COOLDOWN_SECONDS
            self._next_probe_at: float | None = None

    def record_failure(self, reason: str, *, is_timeout: bool = False) -> None:
        """Count a failure. A timeout opens the circuit at once, since each one delays a caller."""
        with self._lock:
            self._failure_count += 1
            if is_timeout or self.open_reason or self._failure_count >= CIRCUIT_FAILURE_THRESHOLD:
                self.open_reason = reason
                self._next_probe_at = time.monotonic() + self._cooldown_seconds

    def try_start_probe(self) -> bool:
        """Return True if a probe is due. The caller must then report its success or failure."""
        with self._lock:
            if self._next_probe_at is None or time.monotonic() < self._next_probe_at:
                return False
            self._next_probe_at = None
            self._cooldown_seconds = min(2 * self._cooldown_seconds, MAX_COOLDOWN_SECONDS)
            return True
