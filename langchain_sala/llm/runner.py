"""Run the LLM calls of a build or an evaluation concurrently, and pay for each only once."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable

from langchain_sala.concurrency.threads import async_caller, map_unordered
from langchain_sala.errors import BuildError, ReplyError
from langchain_sala.llm.cache import ResultCache, Results, compute_result_keys
from langchain_sala.llm.circuit_breaker import CircuitBreaker
from langchain_sala.llm.defaults import CIRCUIT_FAILURE_THRESHOLD, CLAIM_POLL_SECONDS, MAX_FAILURES
from langchain_sala.llm.errors import (
    TRANSIENT_FAILURE_PREFIX,
    CallError,
    OutageError,
    is_fatal,
    is_transient,
)
from langchain_sala.llm.model import Model
from langchain_sala.llm.tracing import suppress_streaming
from langchain_sala.llm.workers import ProgressCallback, Workers, ignore_progress

type ComputeResults = Callable[[list[str]], Results]
"""Makes one call for a group of keys, and returns results for some or all of them."""

_PROGRAMMING_ERRORS = (TypeError, AttributeError, NameError, ImportError)


@dataclass
class GroupOutcome:
    """The outcome of one group of keys.

    Attributes:
        requested_keys: The keys for which a call was made.
        deferred_keys: The keys that another process has claimed.
        is_endpoint_silent: The call failed, and no other call was answered while it ran.
    """

    results: Results = field(default_factory=dict)
    requested_keys: list[str] = field(default_factory=list)
    deferred_keys: list[str] = field(default_factory=list)
    error: CallError | None = None
    is_endpoint_silent: bool = False


class Runner:
    """Runs one job's calls, and stops the job once further calls would be wasted.

    Args:
        identity: JSON-compatible data that distinguishes this model's results from any other's.
        job_name: The subject of error messages, such as "Parsing examples".
        max_invalid_responses: Replaces `MAX_FAILURES` while the model responds, but invalidly.

    Attributes:
        result_count: The number of results so far, including `cache_hit_count`.
    """

    def __init__(
        self,
        model: Model,
        cache: ResultCache,
        identity: object,
        workers: Workers,
        job_name: str,
        *,
        max_invalid_responses: float = MAX_FAILURES,
    ) -> None:
        self.model, self.cache = model, cache
        self.workers = replace(workers, concurrency=model.max_concurrency or workers.concurrency)
        self.result_count = self.cache_hit_count = 0
        self.last_error: CallError | None = None
        self._identity, self._job_name = identity, job_name
        self._max_invalid_responses = max_invalid_responses
        self._failure_count = 0
        self._circuit_breaker = CircuitBreaker()

    def compute_keys(self, prompt: object, inputs: Iterable[object]) -> list[str]:
        return compute_result_keys([self._identity, prompt], inputs)

    def get_cached_results(self, keys: Sequence[str]) -> Results:
        results = self.cache.get(keys)
        self.result_count += len(results)
        self.cache_hit_count += len(results)
        return results

    def map(
        self,
        chain: Runnable[Any, Any],
        inputs: Mapping[str, Any],
        advance: ProgressCallback = ignore_progress,
    ) -> Results:
        """Return the chain's result, or a `CallError`, for each key of `inputs`."""
        results = self.get_cached_results(list(inputs))
        advance(len(results))
        uncached_inputs = {key: value for key, value in inputs.items() if key not in results}
        for key, result in self.call_each(chain, uncached_inputs):
            results[key] = result
            advance(1)
        return results

    def call_each(
        self, chain: Runnable[Any, Any], inputs: Mapping[str, Any]
    ) -> Iterator[tuple[str, Any]]:
        """Make one call for each key, and yield its result or `CallError` as it completes."""

        def compute_results(keys: list[str]) -> Results:
            return {key: self.call(chain, inputs[key]) for key in keys}

        for outcome in self.call_groups(([key] for key in inputs), compute_results):
            yield from outcome.results.items()
            if outcome.error:
                self._failure_count += not outcome.error.is_transient
                yield outcome.requested_keys[0], outcome.error

    def call_groups(
        self, groups: Iterable[list[str]], compute_results: ComputeResults
    ) -> Iterator[GroupOutcome]:
        """Make one call for each group of keys. Poll for keys that another process has claimed."""
        process_group = partial(self._process_group, compute_results)
        while True:
            deferred_groups = []
            checked_groups = self._check_before_each(groups)
            for outcome in map_unordered(process_group, checked_groups, self.workers.concurrency):
                if outcome.deferred_keys:
                    deferred_groups.append(outcome.deferred_keys)
                self._record_outcome(outcome)
                yield outcome
            if not (groups := deferred_groups):
                return
            time.sleep(CLAIM_POLL_SECONDS)

    def call(self, chain: Runnable[Any, Any], chain_input: Any) -> Any:
        """Invoke `chain`, on the caller's event loop if it has one."""
        try:
            with suppress_streaming():
                if caller := async_caller.get():
                    return caller.run(lambda: chain.ainvoke(chain_input))
                return chain.invoke(chain_input)
        except CancelledError:
            raise
        except Exception as error:
            raise self._convert_error(error) from None

    def create_error(self, failed_count: int, total_count: int) -> BuildError:
        return BuildError(self._format_error(f"{failed_count:,} of {total_count:,} failed"))

    def _process_group(self, compute_results: ComputeResults, keys: list[str]) -> GroupOutcome:
        with self.cache.claim(keys) as claimed_keys:
            results = self.cache.get(claimed_keys)  # another worker may have just finished them
            outcome = GroupOutcome(
                results,
                requested_keys=[key for key in claimed_keys if key not in results],
                deferred_keys=[key for key in keys if key not in claimed_keys],
            )
            if outcome.requested_keys:
                initial_call_count = self.model.usage.calls
                try:
                    new_results = compute_results(outcome.requested_keys)
                except CallError as error:
                    outcome.error = error
                    outcome.is_endpoint_silent = self.model.usage.calls == initial_call_count
                else:
                    self.cache.put(new_results)
                    outcome.results |= new_results
        return outcome

    def _record_outcome(self, outcome: GroupOutcome) -> None:
        self.result_count += len(outcome.results)
        self.cache_hit_count += len(outcome.results.keys() - outcome.requested_keys)
        self.last_error = outcome.error or self.last_error
        # One prompt that makes a server fail while it answers others is not an outage.
        if outcome.error and outcome.error.is_transient and outcome.is_endpoint_silent:
            self._circuit_breaker.record_failure(str(outcome.error))
        elif outcome.requested_keys:
            self._circuit_breaker.reset()

    def _check_before_each(self, groups: Iterable[list[str]]) -> Iterator[list[str]]:
        """Yield the groups, but raise as soon as the job should stop."""
        for group in groups:
            if self._circuit_breaker.open_reason:
                summary = f"{CIRCUIT_FAILURE_THRESHOLD} calls in a row went unanswered"
                raise OutageError(self._format_error(summary))
            has_response = self.last_error is not None and self.last_error.response is not None
            max_failures = self._max_invalid_responses if has_response else MAX_FAILURES
            failure_count = self._failure_count
            if failure_count >= max_failures and failure_count > self.result_count:
                raise self.create_error(failure_count, failure_count + self.result_count)
            yield group

    def _convert_error(self, error: Exception) -> CallError | BuildError:
        """Return a `CallError` if only this call is affected, and otherwise a `BuildError`."""
        if isinstance(error, ReplyError):
            reason, response = map(self.model.redact_secrets, (str(error), error.reply))
            return CallError(f"its response could not be used: {reason}", response)
        description = self.model.format_error(error)
        if is_fatal(error):
            return BuildError(f"The endpoint refuses these calls. {description}")
        if is_transient(error):
            return CallError(TRANSIENT_FAILURE_PREFIX + description, is_transient=True)
        # Once a model has responded, a client may raise these for one malformed response.
        if isinstance(error, _PROGRAMMING_ERRORS) and not self.model.usage.calls:
            return BuildError(f"Calling llm raised {description}")
        return CallError(f"its call was rejected: {description}")

    def _format_error(self, summary: str) -> str:
        message = f"{self._job_name} stopped: {summary}. For the last, {self.last_error}."
        if self.last_error is None or self.last_error.response is None:
            return message
        return f"{message} The response was {self.last_error.response[:400]!r}"
