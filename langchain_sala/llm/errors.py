"""Classify a failed call's error, whichever provider's client raised it."""

import json
import re
import time
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from langchain_sala.errors import BuildError

TRANSIENT_FAILURE_PREFIX = "its call failed: "
"""The start of the stored failure reason of an example that a later call may still parse."""

# Class names, so that no client is imported: httpx, OpenAI, Anthropic, botocore, requests, aiohttp.
_CONNECTION_ERROR_CLASSES = {
    *("ConnectionError", "TimeoutError", "TransportError", "APIConnectionError"),
    *("HTTPClientError", "Timeout", "ChunkedEncodingError", "ClientConnectionError"),
}
_CREDENTIAL_ERROR_CLASSES = {"ModelAuthenticationError", "NoCredentialsError"}

# OpenAI's and Anthropic's codes for exhausted credit. Most arrive with status 429.
_BILLING_CODE = re.compile(
    r"insufficient_quota|credit_balance_exhausted|billing_(error|not_active)"
    r"|\w+_(spend|usage)_limit_(exceeded|reached)"
)
# An error in the body or stream of an HTTP 200 response has a code, but no status of its own.
_TRANSIENT_CODES = {
    *("server_error", "server_overloaded", "rate_limit_exceeded"),
    *("api_error", "overloaded_error", "rate_limit_error", "timeout_error"),
}
_OLLAMA_STREAM_ERROR_STATUS = -1
_EMPTY_STREAM_MESSAGE = re.compile(r"No (generations? |data ).*\bstream\b")


class CallError(Exception):
    """A call produced no usable result. `response` is the model's text, if it responded."""

    def __init__(self, reason: str, response: str | None = None, *, is_transient: bool = False):
        super().__init__(reason)
        self.response, self.is_transient = response, is_transient


class OutageError(BuildError):
    """The endpoint has stopped responding."""


def is_retryable(failure_reason: str | None) -> bool:
    """Return whether an example that has no steps for this reason should be parsed again."""
    return failure_reason is not None and failure_reason.startswith(TRANSIENT_FAILURE_PREFIX)


def is_fatal(error: BaseException) -> bool:
    """Return whether every further call would fail too: an invalid key or model, or no credit."""
    status, body = _get_status(error), _get_body(error)
    if any(map(_BILLING_CODE.fullmatch, _get_codes(error))):
        # Alibaba Cloud's Qwen endpoint reports rate limiting as `insufficient_quota`.
        url = getattr(getattr(error, "request", None), "url", None)
        return not str(getattr(url, "host", "")).endswith(".aliyuncs.com")
    if status == 400:
        has_no_credit = "credit balance is too low" in str(body.get("message"))  # Anthropic
        return has_no_credit or _get_google_detail(body, "reason") == "API_KEY_INVALID"
    if status == 403:
        return not body.get("metadata")  # OpenRouter's reasons for flagging this one input
    return status in (401, 402, 404) or _has_class(error, _CREDENTIAL_ERROR_CLASSES)


def is_transient(error: BaseException) -> bool:
    """Return whether the same request may succeed later. Unknown errors count as permanent."""
    if is_fatal(error):
        return False
    if getattr(error, "is_retryable", None) is True:  # langchain-core's ModelError
        return True
    if status := _get_status(error):
        return status in (408, 409, 429) or status >= 500
    return (
        _has_class(error, _CONNECTION_ERROR_CLASSES)
        or isinstance(error, json.JSONDecodeError)  # a truncated body
        or not _TRANSIENT_CODES.isdisjoint(_get_codes(error))
        or getattr(error, "status_code", None) == _OLLAMA_STREAM_ERROR_STATUS
        or bool(_EMPTY_STREAM_MESSAGE.match(str(error)))
    )


def is_invalid_prompt(error: BaseException) -> bool:
    """Return whether a server or a chat template rejected the prompt's structure."""
    if is_fatal(error) or _has_class(error, {"ContextOverflowError"}):
        return False
    return _get_status(error) in (400, 422) or _has_class(error, {"TemplateError"})


def get_retry_after_seconds(error: BaseException) -> float:
    """Return the delay that the provider requested, or 0."""
    headers = {name.lower(): value for name, value in _get_headers(error).items()}
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    with suppress(ValueError):
        return float(str(_get_google_detail(_get_body(error), "retryDelay")).removesuffix("s"))
    return 0.0


def _walk_causes(error: BaseException) -> Iterator[BaseException]:
    """Yield `error` and its causes, since integrations often wrap their client's error."""
    visited: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in visited:
        visited.append(cause)
        yield cause
        cause = cause.__cause__


def _has_class(error: BaseException, class_names: Set[str]) -> bool:
    classes = (base for cause in _walk_causes(error) for base in type(cause).__mro__)
    return any(base.__name__ in class_names for base in classes)


def _get_status(error: BaseException) -> int | None:
    """Return the HTTP error status, if there is one."""
    for cause in _walk_causes(error):
        candidates = [
            getattr(source, name, None)
            for source in (cause, getattr(cause, "response", None))
            for name in ("status_code", "status", "code")
        ]
        candidates += [_get_aws_metadata(cause).get("HTTPStatusCode"), _get_body(cause).get("code")]
        for status in candidates:
            if isinstance(status, int) and 400 <= status < 600:
                return status
    return None


def _get_codes(error: BaseException) -> set[str]:
    """Return the provider's symbolic error codes, such as `insufficient_quota`."""
    body = _get_body(error)
    details = body.get("details")
    candidates = [
        body.get("code"),
        body.get("type"),
        details.get("error_code") if isinstance(details, Mapping) else None,
        # OpenAI's Responses API: an error object, or "code: message" from a stream.
        *(getattr(argument, "code", None) for argument in error.args),
        str(error).partition(":")[0],
    ]
    return {code for code in candidates if isinstance(code, str)}


def _get_headers(error: BaseException) -> Mapping[str, str]:
    for cause in _walk_causes(error):
        response = getattr(cause, "response", None)
        headers = getattr(response, "headers", None) or _get_aws_metadata(cause).get("HTTPHeaders")
        if isinstance(headers, Mapping):
            return headers
    return {}


def _get_body(error: BaseException) -> Mapping[str, Any]:
    """Return the JSON error. One that came with status 200 is a ValueError's argument."""
    for cause in _walk_causes(error):
        for body in (getattr(cause, "body", None), getattr(cause, "details", None), *cause.args):
            if isinstance(body, Mapping):
                return body["error"] if isinstance(body.get("error"), Mapping) else body
    return {}


def _get_aws_metadata(error: BaseException) -> Mapping[str, Any]:
    response = getattr(error, "response", None)
    return response.get("ResponseMetadata", {}) if isinstance(response, Mapping) else {}


def _get_google_detail(body: Mapping[str, Any], name: str) -> Any:
    details = body.get("details")
    for detail in details if isinstance(details, list) else []:
        if isinstance(detail, Mapping) and name in detail:
            return detail[name]
    return None
