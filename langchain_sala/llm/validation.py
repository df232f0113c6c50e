"""Reprompt a model until its response is valid."""

from collections.abc import Callable
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from tenacity import (
    AsyncRetrying,
    RetryCallState,
    Retrying,
    retry_if_exception_type,
    stop_after_attempt,
)

from langchain_sala.errors import ReplyError
from langchain_sala.llm.defaults import ATTEMPTS, RETRIES
from langchain_sala.llm.model import as_model, get_stall_timeout
from langchain_sala.llm.responses import TRUNCATION_REASON, Response, mark_truncated
from langchain_sala.llm.retry import create_retry_policy, get_attempt_error

_MAX_QUOTED_CHARS = 300


def create_validated_call[T](
    llm: Any, parse: Callable[[str], T], *, attempts: int = ATTEMPTS, retries: int = RETRIES
) -> Runnable[PromptValue, T]:
    """Return a Runnable from a prompt to `parse(response_text)`.

    It retries within each item, because `with_retry().batch()` can return one item's result for
    another.

    Args:
        llm: Any chat model, LLM or Runnable.
        parse: Takes the response's text, and raises `ReplyError` if it is invalid.
        attempts: The maximum number of responses. Each reprompt states the previous error.
        retries: The maximum number of retries after transient errors, for each response.
    """
    model = as_model(llm, get_stall_timeout(llm))
    retry_policy = create_retry_policy(retries, model.log_retry)

    def call(prompt: PromptValue, config: RunnableConfig) -> T:
        messages = list(prompt.to_messages())

        def request_and_parse() -> T:
            response = Retrying(**retry_policy)(model.invoke, list(messages), config)
            return _parse_response(response, parse)

        return Retrying(**_create_reprompt_policy(messages, attempts))(request_and_parse)

    async def acall(prompt: PromptValue, config: RunnableConfig) -> T:
        messages = list(prompt.to_messages())

        async def request_and_parse() -> T:
            response: Response = await AsyncRetrying(**retry_policy)(
                model.ainvoke, list(messages), config
            )
            return _parse_response(response, parse)

        return await AsyncRetrying(**_create_reprompt_policy(messages, attempts))(request_and_parse)

    return RunnableLambda(call, acall, name="call_model")


def _parse_response[T](response: Response, parse: Callable[[str], T]) -> T:
    try:
        if not response.text:
            raise ReplyError(response.fault or "the response is empty")
        return parse(mark_truncated(response.text) if response.cut_off else response.text)
    except ReplyError as error:
        reason = TRUNCATION_REASON if response.cut_off else str(error)
        raise ReplyError(reason, response.text or response.raw) from None


def _create_reprompt_policy(messages: list[BaseMessage], attempts: int) -> dict[str, Any]:
    """Return tenacity arguments that append each invalid response and its error to `messages`."""

    def append_feedback(state: RetryCallState) -> None:
        error = get_attempt_error(state)
        assert isinstance(error, ReplyError)
        # A truncated response is often a loop, which the model would continue if it were quoted.
        is_truncated = str(error) == TRUNCATION_REASON
        quotation = "(too long)" if is_truncated else error.reply[:_MAX_QUOTED_CHARS].strip()
        # A longer conversation is a new prompt, so no LLM cache can replay the same response.
        messages.append(AIMessage(quotation or "(nothing)"))
        messages.append(
            HumanMessage(
                f"I cannot use that reply: {error}. Answer my last request again, in the form "
                "asked for and with nothing else."
            )
        )

    return {
        "retry": retry_if_exception_type(ReplyError),
        "stop": stop_after_attempt(attempts),
        "before_sleep": append_feedback,
        "reraise": True,
    }
