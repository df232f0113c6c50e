"""Have an LLM answer once from the initial selection, and select again by that draft."""

from collections.abc import Iterable
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import Runnable, RunnableLambda

from langchain_sala.errors import InputError, ReplyError
from langchain_sala.llm.responses import TRUNCATION_REASON, Response
from langchain_sala.prediction.model_calls import ChainCall, Failure, ModelCalls
from langchain_sala.prediction.protocol import ParserResult, Request


class DraftParser:
    """Falls back to the local prediction if the model returns no complete draft."""

    def __init__(self, llm: Any, timeout: float | None) -> None:
        self._calls = ModelCalls(llm, timeout)

    def parse(self, request: Request) -> ParserResult:
        call = self._create_call(request)
        return _create_result(request, self._calls.invoke(call)) if call else ParserResult()

    async def aparse(self, request: Request) -> ParserResult:
        call = self._create_call(request)
        return _create_result(request, await self._calls.ainvoke(call)) if call else ParserResult()

    def _create_call(self, request: Request) -> ChainCall | None:
        """Return None if there is no example whose format a draft could follow."""
        messages = _create_few_shot_messages(request.select_text_pairs(), request.question)
        # The whole prompt is the key, so a draft never reaches a view that cannot see its examples.
        prompt = [message.content for message in messages]
        return ChainCall(self._create_chain, messages, prompt) if len(messages) > 1 else None

    def _create_chain(self) -> Runnable[list[BaseMessage], Any]:
        model = self._calls.model

        def write_draft(messages: list[BaseMessage]) -> Any:
            return _extract_draft(model.invoke(messages))

        async def awrite_draft(messages: list[BaseMessage]) -> Any:
            return _extract_draft(await model.ainvoke(messages))

        return RunnableLambda(write_draft, awrite_draft, name="write_draft")


def _create_few_shot_messages(
    examples: Iterable[tuple[str, str]], question: str
) -> list[BaseMessage]:
    messages: list[BaseMessage] = []
    for example_question, answer in examples:
        if answer.strip():  # some providers reject an empty message
            messages += [HumanMessage(example_question), AIMessage(answer)]
    return [*messages, HumanMessage(question)]


def _extract_draft(response: Response) -> Any:
    if response.cut_off:
        raise ReplyError(TRUNCATION_REASON)
    if not (draft := response.tool_calls or response.markdown):
        raise ReplyError(response.fault or "the response is empty")
    return draft


def _create_result(request: Request, draft: Any) -> ParserResult:
    if isinstance(draft, Failure):
        return ParserResult(fallback=draft.reason)
    try:
        return request.read_draft(draft)
    except InputError as error:  # caused by the model, not by the caller
        return ParserResult(fallback=f"the draft could not be read: {error}")
