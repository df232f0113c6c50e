"""The chains' prompts. The variable part comes last, so that endpoints can cache the prefix."""

from collections.abc import Collection, Iterable
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.prompts import BasePromptTemplate, ChatPromptTemplate

from langchain_sala.chains.samples import (
    ILLUSTRATIONS,
    SAMPLE_INDUCTIONS,
    SAMPLE_PARSES,
    SAMPLE_VERDICTS,
    Sample,
)
from langchain_sala.errors import InputError
from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.operations.methods import Preset
from langchain_sala.operations.operation import Operation
from langchain_sala.settings import Settings

type Prompt = BasePromptTemplate[Any] | str | list[tuple[str, str]]

VARIABLES = {
    "induce": ("question", "operations", "solution"),
    "judge": ("candidate", "operations"),
    "parse": ("question", "operations", "solution"),
}
"""The variables that each chain fills. A prompt must use the first."""


_PARSE_TASK = (
    "Name the reasoning steps that solve a question, in order. Use only these operations, and "
    "write operation:variant where a variant in brackets fits.\n\n{operations}\n\n"
    "A number that the question gives needs no step, and some numbers may be irrelevant. Each "
    "+ - * / is one arithmetic step. If a solution is shown, follow it. "
)


def format_operation(operation: Operation, preset: Preset) -> str:
    if not preset.uses_programs:
        variants = f" [{', '.join(operation.variants)}]" if operation.variants else ""
        return f"{operation.name}{variants}: {operation.description}".rstrip(": ")
    return f"Operation: {operation.name}\nFunction: {operation.description}"


def format_catalogue(catalogue: Catalogue, preset: Preset, *, illustrated: bool = True) -> str:
    lines = []
    for name, operation in catalogue.operations.items():
        lines.append(format_operation(operation, preset))
        induced_illustration = (operation.example, operation.sequence)
        illustration = (
            induced_illustration if all(induced_illustration) else ILLUSTRATIONS.get(name)
        )
        if preset.uses_programs and illustrated and illustration:
            lines.append("Example: {}\nSequence: {}".format(*illustration))
    return "\n".join(lines)


def _create_induction_prompt(catalogue: Catalogue, preset: Preset) -> ChatPromptTemplate:
    task = (
        "These reasoning operations are known:\n\n{operations}\n\n"
        "Decide whether they can express how the question is solved. If they can, reply NONE. "
        "If they cannot, define each missing operation. It must be general, and no combination "
        "of known ones. "
    )
    response_format = (
        "Write nothing but these lines for each:\n"
        "Operation: <one or two words>\nFunction: <one sentence>"
    )
    if preset.uses_programs:
        response_format += (
            "\nExample: <a question that needs it>\nSequence: <its steps, written as above>"
        )
        samples = []
    else:
        task += "The variants in brackets are known too. Quote nothing from the question. "
        samples = _create_sample_messages(SAMPLE_INDUCTIONS, catalogue)
    return ChatPromptTemplate(
        [("system", task + response_format), *samples, ("human", "{problem}")]
    )


def _create_judge_prompt(catalogue: Catalogue, preset: Preset) -> ChatPromptTemplate:
    task = (
        "These reasoning operations are known:\n\n{operations}\n\nYou will be shown a candidate. "
    )
    if preset.uses_programs:
        task += (
            "Reply <1> if a known operation already does its job, or several together do. "
            "Reply <0> if it is really new. Write nothing else."
        )
        samples = []
    else:
        task += (
            "In one short line, name the operations in the list above that compute the same "
            "result, alone or together, and end with <1>. If none in the list does, say so and "
            "end with <0>."
        )
        samples = _create_sample_messages(SAMPLE_VERDICTS, catalogue)
    return ChatPromptTemplate([("system", task), *samples, ("human", "Candidate:\n{candidate}")])


def _create_sample_messages(samples: Iterable[Sample], catalogue: Catalogue) -> list[BaseMessage]:
    """Return, as chat messages, the samples whose responses are correct for `catalogue`."""
    return [
        message
        for sample in samples
        if sample.is_valid_for(catalogue)
        for message in (HumanMessage(sample.request), AIMessage(sample.response))
    ]


def _create_parse_prompt(catalogue: Catalogue, preset: Preset) -> ChatPromptTemplate:
    if preset.uses_programs:
        return ChatPromptTemplate.from_template(
            "Break the last question into a sequence of these reasoning operations.\n\n"
            "{operations}\n\nWrite two lines, just as for this sample.\n"
            "Question: Which trains run from Bern to Basel on Sundays?\n"
            "Sequence: SELECT['trains']; FILTER['#1', 'from Bern']; FILTER['#2', 'to Basel']; "
            "FILTER['#3', 'on Sundays']\n"
            "Name list: ['select', 'filter', 'filter', 'filter']\n\n{problem}"
        )
    samples = _create_sample_messages(SAMPLE_PARSES, catalogue)
    task = _PARSE_TASK + "Reply with the names alone, separated by commas."
    return ChatPromptTemplate([("system", task), *samples, ("human", "{problem}")])


def create_group_parse_prompt(catalogue: Catalogue) -> ChatPromptTemplate:
    valid_samples = (sample for sample in SAMPLE_PARSES if sample.is_valid_for(catalogue))
    samples = {
        f"q{(index * 37 + 12) % 90 + 10}": sample for index, sample in enumerate(valid_samples)
    }
    messages = [
        HumanMessage(format_group({id_: sample.request for id_, sample in samples.items()})),
        AIMessage("\n".join(f"{id_}: {sample.response}" for id_, sample in samples.items())),
    ]
    task = _PARSE_TASK + (
        "Reply with one line for each question: its id, a colon, then the names alone, "
        "separated by commas."
    )
    return ChatPromptTemplate(
        [("system", task), *(messages if samples else []), ("human", "{group}")]
    )


def format_group(texts_by_id: dict[str, str]) -> str:
    return "\n\n".join(f"[{id_}]\n{text}" for id_, text in texts_by_id.items())


def get_prompt(
    chain: str, catalogue: Catalogue, preset: Preset, custom_prompt: Prompt | None
) -> tuple[BasePromptTemplate[Any], str]:
    """Return a chain's template, and the text for its `{operations}`."""
    operations = format_catalogue(catalogue, preset, illustrated=chain != "judge")
    if custom_prompt is not None:
        return check_prompt(custom_prompt, chain), operations
    if chain == "parse":
        return _create_parse_prompt(catalogue, preset), operations
    create_prompt = _create_induction_prompt if chain == "induce" else _create_judge_prompt
    return create_prompt(catalogue, preset), operations


def render_prompt(chain: str, catalogue: Catalogue, settings: Settings) -> str:
    """Return the part of a chain's prompt that is the same in every call."""
    template, operations = get_prompt(
        chain, catalogue, settings.preset, settings.prompts.get(chain)
    )
    placeholders = {name: f"{{{name}}}" for name in template.input_variables}
    return str(template.format(**{**placeholders, "operations": operations}))


def check_prompt(prompt: Prompt, chain: str) -> BasePromptTemplate[Any]:
    """Return a custom prompt as a template, after checking that `chain` fills its variables."""
    if chain not in VARIABLES:
        raise InputError(
            f"prompts has the unknown key {chain!r}; expected one of {list(VARIABLES)}."
        )
    if not isinstance(prompt, BasePromptTemplate):
        prompt = ChatPromptTemplate([("human", prompt)] if isinstance(prompt, str) else prompt)
    required, *optional = VARIABLES[chain]
    if set(prompt.input_variables) - set(optional) != {required}:
        raise InputError(
            f"The {chain} prompt must use {{{required}}} and may use "
            f"{_format_variables(optional)}, but it uses "
            f"{_format_variables(prompt.input_variables) or 'no variables'}."
        )
    return prompt


def to_message_templates(prompt: Prompt, chain: str) -> list[tuple[str, str]]:
    """Convert any kind of prompt to (role, template) pairs, which can be stored as JSON."""
    template = check_prompt(prompt, chain)
    marked = template.format_prompt(**{name: f"\0{name}\1" for name in template.input_variables})
    escapes = str.maketrans({"{": "{{", "}": "}}", "\0": "{", "\1": "}"})
    return [(message.type, message.text.translate(escapes)) for message in marked.to_messages()]


def _format_variables(names: Collection[str]) -> str:
    return ", ".join(f"{{{name}}}" for name in names)
