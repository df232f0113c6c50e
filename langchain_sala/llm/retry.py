"""The retry policy that LLM calls and embedding calls share."""

import random
from collections.abc import Callable
from typing import Any

from tenacity import RetryCallState, retry_if_exception, stop_after_attempt, stop_before_delay

from langchain_sala.llm.defaults import (
    FIRST_WAIT_SECONDS,
    MAX_RETRY_SECONDS,
    MAX_WAIT_MULTIPLE,
    WARN_AFTER_ATTEMPTS,
)
from langchain_sala.llm.errors import get_retry_after_seconds, is_transient


def create_retry_policy(retries: int, warn: Callable[[BaseException], None]) -> dict[str, Any]:
    """Return tenacity arguments that retry transient errors, such as a 429 or a 500.

    Args:
        retries: The maximum number of attempts after the first.
        warn: Called with the latest error once `WARN_AFTER_ATTEMPTS` attempts have failed.
    """

    def warn_if_due(state: RetryCallState) -> None:
        if state.attempt_number == WARN_AFTER_ATTEMPTS:
            warn(get_attempt_error(state))

    return {
        "retry": retry_if_exception(is_transient),
        "stop": stop_after_attempt(retries + 1) | stop_before_delay(MAX_RETRY_SECONDS),
        "wait": _compute_wait_seconds,
        "before_sleep": warn_if_due,
        "reraise": True,
    }


def get_attempt_error(state: RetryCallState) -> BaseException:
    error = state.outcome.exception() if state.outcome else None
    assert error is not None
    return error


def _compute_wait_seconds(state: RetryCallState) -> float:
    multiple = min(2.0 ** (state.attempt_number - 1), MAX_WAIT_MULTIPLE)
    backoff_seconds = FIRST_WAIT_SECONDS * multiple * random.uniform(0.75, 1)
    return max(backoff_seconds, get_retry_after_seconds(get_attempt_error(state)))
