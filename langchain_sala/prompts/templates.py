"""Few-shot prompt templates in which the text of examples and queries is never parsed."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from string import Formatter
from typing import Any, NoReturn, cast

from langchain_core.example_selectors import BaseExampleSelector
from langchain_core.load import Serializable
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.prompt_values import PromptValue
from langchain_core.prompts import (
    BasePromptTemplate,
    ChatPromptTemplate,
    FewShotChatMessagePromptTemplate,
    FewShotPromptTemplate,
    HumanMessagePromptTemplate,
    PromptTemplate,
)
from langchain_core.prompts.string import DEFAULT_FORMATTER_MAPPING
from langchain_core.runnables import RunnableConfig
from pydantic import Field

from langchain_sala.errors import InputError
from langchain_sala.examples.entry import Example
from langchain_sala.examples.key_names import get_last_name
from langchain_sala.examples.keys import Keys, check_question
from langchain_sala.examples.messages import extract_text
from langchain_sala.examples.values import has_key
from langchain_sala.prompts.chat_messages import (
    create_human_message,
    create_question_messages,
    find_attachments,
)
from langchain_sala.prompts.text import (
    EXAMPLE_TEMPLATE,
    QUESTION_TEMPLATE,
    Selector,
    format_question,
    iter_answered_pairs,
    split_question,
)
from langchain_sala.prompts.tool_messages import OutputSchema, create_tool_messages
from langchain_sala.solutions import format_solution

_CANNOT_SAVE = (
    "A prompt that contains a selector cannot be saved. Store the examples with selector.save(), "
    "and create the prompt again from SALAExampleSelector.load()."
)
_LATEX_COMMAND = re.compile(r"\\[A-Za-z]{2,}$")
_VARIABLE = re.compile(r"[^\W\d][\w -]*")


class _SelectorTemplate(Serializable):
    """A template that has a selector, whose examples must not reach a trace or a file."""

    selector: Any = Field(exclude=True, repr=False)

    def to_json(self) -> Any:
        # Tracers call this in every run, so it cannot raise. `load` raises and quotes the note.
        return {**self.to_json_not_implemented(), "note": _CANNOT_SAVE}

    def save(self, file_path: Path | str) -> NoReturn:
        raise InputError(_CANNOT_SAVE)


class _Prompt(_SelectorTemplate, BasePromptTemplate[Any]):
    """A whole prompt. `formats_query` is false if the user's own suffix shows the query."""

    formats_query: bool = False

    def invoke(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> PromptValue:
        return super().invoke(self._add_missing_variables(input), config, **kwargs)

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> PromptValue:
        return await super().ainvoke(self._add_missing_variables(input), config, **kwargs)

    def _add_missing_variables(self, query: Any) -> Any:
        """Let a query with the examples' own keys pass LangChain's check of the variables."""
        keys = self.selector.keys
        if self.formats_query and isinstance(query, dict) and has_key(query, keys.main_key):
            return dict.fromkeys(_list_query_variables(keys)) | query
        return query


class _TextPrompt(_Prompt, FewShotPromptTemplate):
    """Formats each part once, where the stock class formats the examples a second time."""

    formats_examples: bool = False

    def format(self, **kwargs: Any) -> str:
        variables = self._merge_variables(kwargs)
        return self._join_parts(self.selector.select_examples(variables), variables)

    async def aformat(self, **kwargs: Any) -> str:
        variables = self._merge_variables(kwargs)
        return self._join_parts(await self.selector.aselect_examples(variables), variables)

    def _merge_variables(self, arguments: dict[str, Any]) -> dict[str, Any]:
        for name, value in arguments.items():
            if find_attachments(value):
                raise InputError(
                    f"The variable {name!r} has an image or file, which a text prompt cannot "
                    "send. Use as_chat_prompt()."
                )
        partials = self.partial_variables.items()
        return {name: value() if callable(value) else value for name, value in partials} | arguments

    def _join_parts(self, examples: list[Example], variables: dict[str, Any]) -> str:
        format_template = DEFAULT_FORMATTER_MAPPING[self.template_format]
        if self.formats_examples:
            pairs = iter_answered_pairs(examples, self.selector)
            examples = [{"question": question, "answer": answer} for _, (question, answer) in pairs]
        example_texts = [
            self.example_prompt.format(**_get_template_variables(example, self.example_prompt))
            for example in examples
        ]
        if self.formats_query:
            keys = self.selector.keys
            parts = keys.get_query_parts(variables, any_name=False)
            exchanges, question = split_question(parts, keys, is_query=True)
            check_question(question)
            suffix = QUESTION_TEMPLATE.format(question=format_question(exchanges, question))
        else:
            suffix = format_template(self.suffix, **variables)
        texts = [format_template(self.prefix, **variables), *example_texts, suffix]
        return self.example_separator.join(filter(None, texts))


class _ChatPrompt(_Prompt, ChatPromptTemplate):
    pass


class _ChatExamples(_SelectorTemplate, FewShotChatMessagePromptTemplate):
    """Shows each example as messages, by the user's template unless `formats_examples`."""

    formats_examples: bool = False
    uses_tool_messages: bool = False
    response_schema: OutputSchema | None = None

    def format_messages(self, **kwargs: Any) -> list[BaseMessage]:
        return self._format_examples(self.selector.select_examples(kwargs))

    async def aformat_messages(self, **kwargs: Any) -> list[BaseMessage]:
        return self._format_examples(await self.selector.aselect_examples(kwargs))

    def _format_examples(self, examples: list[Example]) -> list[BaseMessage]:
        messages: list[BaseMessage] = []
        if not self.formats_examples:
            for example in examples:
                variables = _get_template_variables(example, self.example_prompt)
                messages += self.example_prompt.format_messages(**variables)
            return messages
        keys, call_numbers = self.selector.keys, count(1)

        def format_earlier_response(response: Any) -> list[BaseMessage]:
            return self._format_response(response, format_solution(response), call_numbers)

        for example, (_, answer) in iter_answered_pairs(examples, self.selector):
            parts, solution = keys.get_question_parts(example), keys.get_solution(example)
            messages += create_question_messages(parts, keys, format_earlier_response)
            schema = self.response_schema
            schema_messages = schema.create_messages(solution, call_numbers) if schema else []
            messages += schema_messages or self._format_response(solution, answer, call_numbers)
        return messages

    def _format_response(
        self, solution: Any, text: str, call_numbers: Iterator[int]
    ) -> list[BaseMessage]:
        messages = create_tool_messages(solution, call_numbers) if self.uses_tool_messages else []
        if not messages:
            return [AIMessage(text)]
        # An example may have a final answer under another key than its calls.
        final_answer = text.removeprefix(format_solution(solution)).strip()
        return [*messages, AIMessage(final_answer)] if final_answer else messages


class _ChatQuery(_SelectorTemplate, HumanMessagePromptTemplate):
    """Shows the query with its images, by the user's template unless `formats_query`."""

    formats_query: bool = False

    def format_messages(self, **kwargs: Any) -> list[BaseMessage]:
        if self.formats_query:
            keys = self.selector.keys
            return create_question_messages(
                keys.get_query_parts(kwargs, any_name=False),
                keys,
                lambda response: [AIMessage(format_solution(response))],
                is_query=True,
            )
        attachments = {name: find_attachments(kwargs.get(name)) for name in self.input_variables}
        texts = {name: extract_text(kwargs[name]) for name in attachments if attachments[name]}
        blocks = [block for blocks in attachments.values() for block in blocks]
        return [create_human_message(self.format(**kwargs | texts).text, blocks)]

    async def aformat_messages(self, **kwargs: Any) -> list[BaseMessage]:
        return self.format_messages(**kwargs)


def create_text_prompt(
    selector: Selector,
    prefix: str,
    suffix: str | None,
    example_prompt: PromptTemplate | None,
    template_options: dict[str, Any],
) -> FewShotPromptTemplate:
    """Return the prompt of `SALAExampleSelector.as_prompt`."""
    is_jinja = template_options.get("template_format") == "jinja2"
    if not is_jinja:
        _validate_braces(prefix=prefix, suffix=suffix)
    query_template = _create_query_template(selector.keys, is_jinja)
    return _TextPrompt(
        selector=selector,
        example_selector=cast(BaseExampleSelector, selector),
        example_prompt=example_prompt or PromptTemplate.from_template(EXAMPLE_TEMPLATE),
        prefix=prefix,
        suffix=QUESTION_TEMPLATE.format(question=query_template) if suffix is None else suffix,
        formats_examples=example_prompt is None,
        formats_query=suffix is None,
        **{"name": "FewShotPromptTemplate", **template_options},
    )


def create_chat_prompt(
    selector: Selector,
    prefix: str,
    suffix: str | None,
    example_prompt: Any,
    tool_messages: bool = False,
    schema: Any = None,
) -> ChatPromptTemplate:
    """Return the prompt of `SALAExampleSelector.as_chat_prompt`."""
    _validate_braces(prefix=prefix, suffix=suffix)
    if (tool_messages or schema is not None) and example_prompt is not None:
        raise InputError(
            "tool_messages and schema decide each example's messages, so drop example_prompt."
        )
    default_example_prompt = ChatPromptTemplate([("human", "{question}"), ("ai", "{answer}")])
    examples = _ChatExamples(
        selector=selector,
        example_selector=cast(BaseExampleSelector, selector),
        example_prompt=default_example_prompt if example_prompt is None else example_prompt,
        formats_examples=example_prompt is None,
        uses_tool_messages=tool_messages,
        response_schema=None if schema is None else OutputSchema.from_schema(schema),
    )
    query_template = suffix or _create_query_template(selector.keys, is_jinja=False)
    query = _ChatQuery(
        selector=selector,
        prompt=PromptTemplate.from_template(query_template),
        formats_query=not suffix,
    )
    system = [("system", prefix)] if prefix else []
    fields: dict[str, Any] = {"messages": [*system, examples, query], "name": "ChatPromptTemplate"}
    return _ChatPrompt(selector=selector, formats_query=not suffix, **fields)


def _get_template_variables(example: Example, template: Any) -> Example:
    return {name: example[name] for name in template.input_variables}


def _list_query_variables(keys: Keys) -> list[str]:
    """Return the variables that a query requires. Inferred parts of a question are optional."""
    if keys.is_conversation:
        return ["question"]
    required = (keys.main_key,) if keys.is_inferred or not keys.input_keys else keys.input_keys
    names = map(get_last_name, required)
    return [name if _VARIABLE.fullmatch(name) else "question" for name in names]


def _create_query_template(keys: Keys, is_jinja: bool) -> str:
    names = _list_query_variables(keys)
    if is_jinja:
        names = [name if name.isidentifier() else "question" for name in names]
        return "\n".join("{{ " + name + " }}" for name in names)
    return "\n".join("{" + name + "}" for name in names)


def _validate_braces(**templates: str | None) -> None:
    """Raise `InputError` if a template has braces that are text, as in JSON or LaTeX."""
    for name, template in templates.items():
        try:
            is_valid = all(
                field is None or (_VARIABLE.fullmatch(field) and not _LATEX_COMMAND.search(text))
                for text, field, _, _ in Formatter().parse(template or "")
            )
        except ValueError:
            is_valid = False
        if not is_valid:
            raise InputError(
                f"The {name} {template!r:.80} is a template, in which braces mark a variable. "
                "Double the braces that are text, as in \\boxed{{}}."
            )
