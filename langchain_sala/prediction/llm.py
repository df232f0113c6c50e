"""Predict a question's steps with an LLM."""

import heapq
from collections import defaultdict
from functools import partial
from typing import Any

from langchain_sala.chains.parse import create_parse_chain
from langchain_sala.chains.prompts import format_catalogue
from langchain_sala.llm.defaults import MAX_PROMPT_OPERATIONS, QUERY_ATTEMPTS
from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.operations.operation import (
    QDMR_OPERATIONS,
    Operation,
    get_operation_name,
    normalize_name,
)
from langchain_sala.prediction.model_calls import ChainCall, Failure, ModelCalls
from langchain_sala.prediction.protocol import ParserResult, Request

_BUILT_IN_NAMES = {operation.name for operation in QDMR_OPERATIONS}


class LLMParser:
    """Adds the LLM's steps to the local prediction, which is used alone if the call fails."""

    def __init__(self, llm: Any, timeout: float | None) -> None:
        self._calls = ModelCalls(llm, timeout)

    def parse(self, request: Request) -> ParserResult:
        return _create_result(self._calls.invoke(self._create_call(request)))

    async def aparse(self, request: Request) -> ParserResult:
        return _create_result(await self._calls.ainvoke(self._create_call(request)))

    def _create_call(self, request: Request) -> ChainCall:
        catalogue, settings = _shortlist_operations(request), request.settings
        prompt = settings.prompts.get("parse")
        # A user is waiting, so transient errors are left to the client's own retries.
        create_chain = partial(
            create_parse_chain,
            self._calls.model,
            catalogue,
            prompt=prompt,
            method=settings.method,
            attempts=QUERY_ATTEMPTS,
            retries=0,
        )
        prompt_parts = [settings.method, prompt, format_catalogue(catalogue, settings.preset)]
        return ChainCall(create_chain, request.question, [*prompt_parts, request.question])


def _shortlist_operations(request: Request) -> Catalogue:
    """Return the catalogue, limited to the operations that the question most probably needs."""
    catalogue = request.catalogue
    if len(catalogue) <= MAX_PROMPT_OPERATIONS:
        return catalogue
    probabilities = defaultdict[str, float](float)
    for steps, probability in request.predict_sequences():
        for name in set(map(get_operation_name, steps)):
            probabilities[name] += probability
    question_words = set(normalize_name(request.question).split("_"))

    def compute_priority(operation: Operation) -> tuple[bool, float]:
        words = operation.name.split("_")
        word_overlap = len(question_words.intersection(words)) / len(words)
        return operation.name in _BUILT_IN_NAMES, probabilities[operation.name] + word_overlap

    operations = heapq.nlargest(
        MAX_PROMPT_OPERATIONS, catalogue.operations.values(), key=compute_priority
    )
    return Catalogue(operations)


def _create_result(steps: list[str] | Failure) -> ParserResult:
    if isinstance(steps, Failure):
        return ParserResult(fallback=steps.reason)
    return ParserResult("llm", tuple(steps))
