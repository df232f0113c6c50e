"""A uniform way to call any LangChain chat model, LLM or Runnable."""

import asyncio
import logging
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from langchain_core.language_models import BaseLLM
from langchain_core.messages import BaseMessage, HumanMessage, get_buffer_string
from langchain_core.prompt_values import ChatPromptValue
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.base import coerce_to_runnable

from langchain_sala.concurrency.locks import Lock
from langchain_sala.concurrency.threads import run_in_background
from langchain_sala.errors import InputError
from langchain_sala.llm import identity
from langchain_sala.llm.clients import configure_client, disable_cache
from langchain_sala.llm.defaults import CALL_TIMEOUT_SECONDS, MAX_SYSTEM_ROLE_PROBES
from langchain_sala.llm.errors import is_invalid_prompt
from langchain_sala.llm.responses import Response, read_response
from langchain_sala.llm.tracing import suppress_streaming
from langchain_sala.llm.usage import Usage

logger = logging.getLogger(__name__)

_API_KEY_PATTERN = re.compile(r"\b(?:sk-|hf_|AIza|Bearer\s+)[\w*.-]{6,}")
# A transformers pipeline is not thread-safe, and one call already uses every core.
_PIPELINE_LOCK = Lock()


class Model:
    """Wraps a chat model, LLM or Runnable with a timeout for each call, and counts its usage."""

    def __init__(self, llm: Any, timeout: float | None = None) -> None:
        if not isinstance(llm, Runnable) and not callable(llm):
            raise InputError(
                f"llm must be a LangChain chat model, LLM or Runnable, not a {type(llm).__name__}."
            )
        self.llm = coerce_to_runnable(llm)
        self.timeout = timeout
        self.usage = Usage()
        self._pipeline = _find_pipeline(self.llm)
        self._is_completion_model = isinstance(identity.get_innermost(self.llm), BaseLLM)
        self._runnable = (
            configure_client(self.llm, timeout)
            if self._pipeline is None
            else disable_cache(self.llm)
        )
        self._secrets = identity.find_secrets(self.llm)
        self._supports_system_role: bool | None = None
        self._failed_probe_count = 0
        self._has_logged_retry = False
        self._lock = Lock()

    @property
    def fingerprint(self) -> str | None:
        """A hash of the model and its settings, or None if it cannot be identified."""
        return identity.compute_fingerprint(self.llm)

    @property
    def max_concurrency(self) -> int | None:
        return None if self._pipeline is None else 1

    def invoke(self, messages: list[BaseMessage], config: RunnableConfig | None = None) -> Response:
        if self.timeout is None:
            return self._call(messages, config)
        return run_in_background(lambda: self._call(messages, config)).result(self.timeout)

    async def ainvoke(
        self, messages: list[BaseMessage], config: RunnableConfig | None = None
    ) -> Response:
        async with asyncio.timeout(self.timeout):
            if self._pipeline is not None:
                return await asyncio.to_thread(self._call, messages, config)
            return await self._acall(messages, config)

    def normalize_output(self, output: Any) -> Any:
        """Convert the Runnable's output to a message or a string. Subclasses may override it."""
        return output

    def format_error(self, error: BaseException) -> str:
        """Return a description of `error` that is safe to log. Endpoints quote rejected keys."""
        text = str(error)
        if not text and isinstance(error, TimeoutError):
            text = f"no response within timeout={self.timeout} seconds"
        return f"{type(error).__name__}: {self.redact_secrets(text)[:400]}"

    def redact_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return _API_KEY_PATTERN.sub("***", text)

    def log_retry(self, error: BaseException) -> None:
        """Warn, once for this model, that its calls are being retried."""
        if not self._has_logged_retry:
            self._has_logged_retry = True
            logger.warning("The LLM is not responding; retrying. %s", self.format_error(error))

    def _call(self, messages: list[BaseMessage], config: RunnableConfig | None) -> Response:
        sent_messages, started_at = self._adapt_messages(messages), time.perf_counter()
        with suppress_streaming(config) as call_config:
            while True:
                try:
                    output = self._send(self._create_prompt(sent_messages), call_config)
                except Exception as error:
                    sent_messages = self._fall_back_or_raise(messages, sent_messages, error)
                else:
                    return self._record_output(output, messages, sent_messages, started_at)

    async def _acall(self, messages: list[BaseMessage], config: RunnableConfig | None) -> Response:
        sent_messages, started_at = self._adapt_messages(messages), time.perf_counter()
        with suppress_streaming(config) as call_config:
            while True:
                try:
                    prompt = self._create_prompt(sent_messages)
                    output = await self._runnable.ainvoke(prompt, call_config)
                except Exception as error:
                    sent_messages = self._fall_back_or_raise(messages, sent_messages, error)
                else:
                    return self._record_output(output, messages, sent_messages, started_at)

    def _send(self, prompt: Any, config: RunnableConfig) -> Any:
        if self._pipeline is None:
            return self._runnable.invoke(prompt, config)
        with _PIPELINE_LOCK:
            return self._runnable.invoke(prompt, config)

    def _adapt_messages(self, messages: list[BaseMessage]) -> list[BaseMessage]:
        return merge_system_messages(messages) if self._supports_system_role is False else messages

    def _fall_back_or_raise(
        self, messages: list[BaseMessage], sent_messages: list[BaseMessage], error: Exception
    ) -> list[BaseMessage]:
        """Return `messages` without the system role if that may have caused `error`, or raise it.

        A model with no system role, such as Gemma 2, has no error code that says so.
        """
        if not is_invalid_prompt(error):
            raise error
        if not _has_system_message(sent_messages):
            with self._lock:
                self._failed_probe_count += sent_messages is not messages
            raise error
        has_probes_left = self._failed_probe_count < MAX_SYSTEM_ROLE_PROBES
        if self._supports_system_role or (
            self._supports_system_role is None and not has_probes_left
        ):
            raise error
        return merge_system_messages(messages)

    def _create_prompt(self, messages: list[BaseMessage]) -> Any:
        if not self._is_completion_model:
            return ChatPromptValue(messages=messages)
        tokenizer = getattr(self._pipeline, "tokenizer", None)
        if tokenizer is None or not getattr(tokenizer, "chat_template", None):
            return f"{get_buffer_string(messages)}\nAI:"
        roles = {"human": "user", "ai": "assistant"}
        conversation = [
            {"role": roles.get(message.type, message.type), "content": message.text}
            for message in messages
        ]
        return tokenizer.apply_chat_template(
            conversation, tokenize=False, add_generation_prompt=True
        )

    def _record_output(
        self,
        output: Any,
        messages: list[BaseMessage],
        sent_messages: list[BaseMessage],
        started_at: float,
    ) -> Response:
        """Read the output as a `Response`, and record its usage and the role support it shows."""
        seconds = time.perf_counter() - started_at
        response = read_response(self.normalize_output(output), sent_messages, seconds)
        with self._lock:
            self.usage += Usage(
                1, response.input_tokens, response.output_tokens, response.tokens_estimated
            )
            if _has_system_message(messages) and not self._supports_system_role:
                self._supports_system_role = sent_messages is messages
        if self._pipeline is not None:  # it reports no finish reason
            max_tokens = identity.get_generation_settings(self._pipeline).get("max_new_tokens")
            token_count = len(self._pipeline.tokenizer.tokenize(response.text)) if max_tokens else 0
            if max_tokens and token_count >= max_tokens - 1:
                return replace(response, cut_off=True)
        return response


def as_model(llm: Any, timeout: float | None) -> Model:
    """Wrap `llm` in a `Model`. An existing `Model` is returned with its own timeout."""
    return llm if isinstance(llm, Model) else Model(llm, timeout)


def get_stall_timeout(llm: Any) -> float | None:
    """Return the timeout for a call that no user waits for, or None for an in-process model."""
    is_local = getattr(identity.get_innermost(llm), "runs_in_process", False)
    return None if is_local or _find_pipeline(llm) is not None else CALL_TIMEOUT_SECONDS


def merge_system_messages(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Return `messages` with the system messages moved into the first user message."""
    first_texts = [message.text for message in messages if message.type == "system"]
    other_messages = [message for message in messages if message.type != "system"]
    if other_messages and other_messages[0].type == "human":
        first_texts.append(other_messages.pop(0).text)
    return [HumanMessage("\n\n".join(first_texts)), *other_messages]


def _has_system_message(messages: Sequence[BaseMessage]) -> bool:
    return any(message.type == "system" for message in messages)


def _find_pipeline(llm: Any) -> Any:
    pipelines = map(identity.get_pipeline, identity.walk_components(llm))
    return next((pipeline for pipeline in pipelines if pipeline is not None), None)
