"""Interpret why a response ended. Only a known normal finish reason counts as complete."""

import re
from collections.abc import Mapping
from typing import Any

FINISH_REASON_FIELDS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
"""Providers' metadata fields. The first present is used: vLLM's `stop_reason` may be a token."""

_NORMAL_REASONS = {
    *("stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "finish", "finished"),
    *("complete", "completed", "succeeded", "success"),
    *("tool_call", "tool_calls", "tool_use", "function_call"),
}
_TRUNCATION_REASONS = {
    *("length", "max_tokens", "max_output_tokens", "incomplete", "model_length"),
    *("context_exceeded", "model_context_window_exceeded"),
}
_INTERRUPTION_REASONS = {"abort", "error", "failed", "cancelled", "insufficient_system_resource"}
# LangChain concatenates the reasons of streamed chunks, and some servers send theirs twice.
_REPEATED_REASON = re.compile(r"^(.{1,40}?)\1+$")


class InterruptedResponseError(ConnectionError):
    """The server aborted a response."""


def read_finish_reason(metadata: Mapping[str, Any]) -> tuple[bool, str | None]:
    """Return whether the response was truncated, and any other reason why it is unusable.

    Raises:
        InterruptedResponseError: The server failed, so the call should be retried.
    """
    details = metadata.get("incomplete_details")
    candidates = [details.get("reason")] if isinstance(details, Mapping) else []
    candidates += [metadata.get(field) for field in FINISH_REASON_FIELDS]
    reason = next(filter(None, map(_normalize_reason, candidates)), None)
    # Only some integrations also report langchain-core's standard reason.
    reasons = {reason, _normalize_reason(metadata.get("normalized_finish_reason"))} - {None}
    if reason in _INTERRUPTION_REASONS:
        raise InterruptedResponseError(f"The response ended with finish reason {reason!r}.")
    if reasons & _TRUNCATION_REASONS:
        return True, None
    if not reasons or reasons & _NORMAL_REASONS:
        return False, None
    return False, f"the finish reason is {reason or reasons.pop()!r}"


def _normalize_reason(reason: Any) -> str | None:
    name = getattr(reason, "name", reason)  # Google's is an enum
    return _REPEATED_REASON.sub(r"\1", name.lower()) if isinstance(name, str) and name else None
