"""A user-defined function or Runnable, as a parser."""

import asyncio
import inspect
from collections.abc import Awaitable
from functools import partial
from typing import Any

from langchain_sala.concurrency.threads import run_in_background
from langchain_sala.llm.tracing import suppress_streaming
from langchain_sala.prediction.protocol import ParserResult, Request


class FunctionParser:
    """Calls a function, coroutine function or Runnable from a question to its steps."""

    def __init__(self, parser: Any) -> None:
        self._call = getattr(parser, "invoke", parser)
        self._acall = getattr(parser, "ainvoke", parser)

    def parse(self, request: Request) -> ParserResult:
        with suppress_streaming():
            output = self._call(request.question)
            if inspect.isawaitable(output):  # this thread may have a loop of its own running
                output = run_in_background(partial(asyncio.run, _await_result(output))).result()
        return _create_result(request, output)

    async def aparse(self, request: Request) -> ParserResult:
        with suppress_streaming():
            if inspect.iscoroutinefunction(self._acall):
                output = self._acall(request.question)
            else:
                output = await asyncio.to_thread(self._acall, request.question)
            if inspect.isawaitable(output):
                output = await output
        return _create_result(request, output)


async def _await_result(result: Awaitable[Any]) -> Any:
    return await result


def _create_result(request: Request, output: Any) -> ParserResult:
    if steps := request.settings.simplify(request.catalogue.resolve(output)):
        return ParserResult("custom", steps)
    return ParserResult(fallback="parser returned no steps")
