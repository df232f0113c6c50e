"""Send the selected examples and a question to the model, or to the user's own chain."""

import asyncio
import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.prompt_values import PromptValue
from langchain_core.prompts import BasePromptTemplate, MessagesPlaceholder
from langchain_core.runnables import (
    Runnable,
    RunnableAssign,
    RunnableParallel,
    RunnableSequence,
    RunnableWithFallbacks,
)
from langchain_core.runnables.base import RunnableBindingBase

from langchain_sala.errors import InputError
from langchain_sala.evaluation.dataset import TextPair
from langchain_sala.evaluation.recording import RecordedModel
from langchain_sala.examples.entry import Example
from langchain_sala.examples.values import copy_example
from langchain_sala.llm.responses import Response
from langchain_sala.prompts.text import format_example

FEW_SHOT_INSTRUCTION = "Answer in the same format as your earlier answers."
ZERO_SHOT_INSTRUCTION = "Answer the question briefly, and end with the final answer."

type AnswerFunction = Callable[[str, list[Example]], Any] | Runnable[Any, Any]
"""Maps a question and the selected examples to a response."""

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class AnswerRequest:
    """A question, and the examples that were selected for it.

    Attributes:
        variables: The question under the pool's own keys.
    """

    question: str
    variables: Example
    examples: list[Example]
    text_pairs: list[TextPair]

    @property
    def example_messages(self) -> list[BaseMessage]:
        """The examples as chat messages, whose format small models follow best."""
        return [
            message
            for question, solution in self.text_pairs
            for message in (HumanMessage(question), AIMessage(solution))
        ]

    @property
    def inputs(self) -> dict[str, Any]:
        """The input of a template or a Runnable."""
        question = dict.fromkeys(("question", "input"), self.question)
        return {**question, **self.variables, "examples": _ExampleList(self)}


class _ExampleList(list[Example]):
    """The examples as a list, which a template renders as text and not as its `repr`."""

    def __init__(self, request: AnswerRequest) -> None:
        super().__init__(map(copy_example, request.examples))
        self._text = "\n\n".join(map(format_example, request.text_pairs))

    def __str__(self) -> str:
        return self._text


class Answerer(Protocol):
    model: RecordedModel

    def answer_all(self, requests: Sequence[AnswerRequest], label: str) -> list[Response | str]:
        """Return each request's response, or the reason that its call failed."""


class ModelAnswerer:
    """Calls a model, with the user's prompt or else the default one."""

    def __init__(
        self,
        model: RecordedModel,
        prompt: str | BasePromptTemplate[Any] | None,
        instruction: str | None,
    ) -> None:
        if prompt is not None and instruction is not None:
            raise InputError("Set --prompt (prompt) or --instruction (instruction), not both.")
        if not isinstance(prompt, str | BasePromptTemplate | None):
            raise InputError(f"prompt must be text or a prompt template, not {prompt!r:.60}.")
        self.model, self._prompt, self._instruction = model, prompt, instruction

    def answer_all(self, requests: Sequence[AnswerRequest], label: str) -> list[Response | str]:
        return self.model.invoke_all(list(map(self.format_messages, requests)), label)

    def format_messages(self, request: AnswerRequest) -> list[BaseMessage]:
        if isinstance(self._prompt, str):
            return _format_text_prompt(self._prompt.strip(), request)
        if self._prompt is not None:
            return _format_template(self._prompt, request)
        default = FEW_SHOT_INSTRUCTION if request.text_pairs else ZERO_SHOT_INSTRUCTION
        return _format_chat(default if self._instruction is None else self._instruction, request)


class ChainAnswerer:
    """Calls the user's function or Runnable instead of a model."""

    def __init__(self, answer: AnswerFunction, record: Callable[[Any], RecordedModel]) -> None:
        if not (isinstance(answer, Runnable) or callable(answer)):
            raise InputError(f"answer must be a function or a Runnable, not {answer!r:.60}.")
        self._answer = answer
        self._requests: dict[tuple[str, ...], AnswerRequest] = {}
        self.model = record(self._invoke_chain)

    def answer_all(self, requests: Sequence[AnswerRequest], label: str) -> list[Response | str]:
        # A recorded call is keyed by its prompt, so each request is represented by the default one.
        prompts = [_format_chat("", request) for request in requests]
        self._requests = dict(zip(map(_get_message_texts, prompts), requests, strict=True))
        return self.model.invoke_all(prompts, label)

    def _invoke_chain(self, prompt: PromptValue) -> Any:
        request = self._requests[_get_message_texts(prompt.to_messages())]
        if isinstance(self._answer, Runnable):
            return self._answer.invoke(request.inputs)
        output = self._answer(request.question, _ExampleList(request))
        return asyncio.run(output) if inspect.iscoroutine(output) else output


def _get_message_texts(messages: Sequence[BaseMessage]) -> tuple[str, ...]:
    return tuple(message.text for message in messages)


def _format_chat(instruction: str, request: AnswerRequest) -> list[BaseMessage]:
    system_messages = [SystemMessage(instruction)] if instruction else []
    return [*system_messages, *request.example_messages, HumanMessage(request.question)]


def _format_text_prompt(prompt: str, request: AnswerRequest) -> list[BaseMessage]:
    """Fill the placeholders that name an input. Other braces, as in a JSON schema, are text."""
    inputs = request.inputs
    variables = inputs.keys() & _PLACEHOLDER.findall(prompt)
    if not variables:
        return _format_chat(prompt, request)
    _require_examples_variable(variables)
    text = _PLACEHOLDER.sub(lambda match: str(inputs.get(match[1], match[0])), prompt)
    if variables == {"examples"}:
        return [SystemMessage(text), HumanMessage(request.question)]
    return [HumanMessage(text)]


def _format_template(
    template: BasePromptTemplate[Any], request: AnswerRequest
) -> list[BaseMessage]:
    inputs, variables = request.inputs, {*template.input_variables, *template.optional_variables}
    _require_examples_variable(variables)
    if missing := [name for name in template.input_variables if name not in inputs]:
        raise InputError(
            f"prompt needs {', '.join(missing)}, but its only inputs are {', '.join(inputs)}. "
            "Fill the rest with prompt.partial(...)."
        )
    if not (variables & inputs.keys()) - {"examples"}:
        raise InputError(
            f"prompt has no placeholder for the question, only {sorted(variables)}. "
            "Add {question}."
        )
    if any(
        isinstance(message, MessagesPlaceholder) and message.variable_name == "examples"
        for message in getattr(template, "messages", ())
    ):
        inputs["examples"] = request.example_messages
    return template.format_prompt(**inputs).to_messages()


def _require_examples_variable(variables: set[str]) -> None:
    if "examples" not in variables:
        raise InputError(
            f"prompt has no placeholder for the examples, only {sorted(variables)}, so every "
            "selector would score the same. Add {examples}."
        )


def validate_model(llm: Any, parameter: str) -> None:
    """Reject `prompt | model`, whose template would render the messages' `repr` as its input."""
    if isinstance(llm, RunnableSequence):
        validate_model(llm.first, parameter)
    elif isinstance(llm, RunnableBindingBase):
        validate_model(llm.bound, parameter)
    elif isinstance(llm, RunnableWithFallbacks):
        validate_model(llm.runnable, parameter)
    elif isinstance(llm, RunnableParallel) and list(llm.steps__) == ["raw"]:
        validate_model(llm.steps__["raw"], parameter)  # with_structured_output(include_raw=True)
    elif isinstance(llm, BasePromptTemplate | RunnableParallel | RunnableAssign):
        raise InputError(
            f"{parameter} must be a model, but this chain starts with a {type(llm).__name__}. Pass "
            "the model alone. To answer with your prompt, pass it as prompt=, or pass the whole "
            "chain as answer=."
        )
