"""Format an example as text, for prompts that have no user-defined template."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

from langchain_sala.errors import InputError
from langchain_sala.examples.entry import Example
from langchain_sala.examples.keys import Keys
from langchain_sala.examples.messages import Exchange, read_conversation
from langchain_sala.examples.outputs import list_result_keys, normalize_output
from langchain_sala.examples.values import get_value, has_key, is_blank, sanitize_text
from langchain_sala.solutions import format_solution

QUESTION_TEMPLATE = "Question: {question}\nAnswer:"
EXAMPLE_TEMPLATE = QUESTION_TEMPLATE + " {answer}"


class Selector(Protocol):
    """What a prompt needs from a selector, in addition to its selections."""

    @property
    def keys(self) -> Keys: ...

    def format_text_pair(self, example: Example) -> tuple[str, str]: ...


def format_text_pair(
    example: Example, keys: Keys, example_keys: Sequence[str] | None
) -> tuple[str, str]:
    """Return the question and the answer of `example`, without metadata not in `example_keys`."""
    parts = keys.get_question_parts(example)
    question = format_question(*split_question(parts, keys, is_query=False))
    solution = keys.get_solution(example)
    values = [
        solution if key == keys.answer_key else normalize_output(get_value(example, key), key)
        for key in _list_output_keys(example, solution, keys, example_keys)
    ]
    texts = dict.fromkeys(format_solution(value) for value in values if not is_blank(value))
    # An empty extraction is a negative example, whereas None or "" is a missing solution.
    is_empty = isinstance(solution, list | tuple | dict) and not solution
    if is_empty and (not texts or keys.reasoning_key) and any(v is solution for v in values):
        texts[format_solution(solution)] = None
    return question, "\n".join(texts)


def split_question(
    parts: Mapping[str, Any], keys: Keys, *, is_query: bool
) -> tuple[list[Exchange], str]:
    """Return the earlier exchanges, if the question is a conversation, and the last question."""
    conversation = read_conversation(parts.get(keys.main_key))
    if conversation is None:
        return [], sanitize_text(keys.format_parts(parts, is_query=is_query))
    first, *later = keys.get_exchanges(conversation, is_query=is_query)
    system_prompt = keys.get_system_prompt(conversation, is_query=is_query)
    first_text = f"{system_prompt}\n{first.question}" if system_prompt else first.question
    first_text = keys.format_parts({**parts, keys.main_key: first_text}, is_query=is_query)
    exchanges = (replace(first, question=first_text), *later)
    *earlier, last = (replace(e, question=sanitize_text(e.question)) for e in exchanges)
    return earlier, last.question


def format_question(earlier: Sequence[Exchange], question: str) -> str:
    """Return the text that follows "Question: ": the `earlier` exchanges, and then `question`."""
    turns = (f"{e.question}\nAnswer: {format_solution(e.response)}\nQuestion: " for e in earlier)
    return "".join(turns) + question


def format_example(pair: tuple[str, str]) -> str:
    return EXAMPLE_TEMPLATE.format(question=pair[0], answer=pair[1])


def iter_answered_pairs(
    examples: Iterable[Example], selector: Selector
) -> Iterator[tuple[Example, tuple[str, str]]]:
    """Yield each example whose answer is not blank, with its question and answer text."""
    for example in examples:
        pair = selector.format_text_pair(example)
        if pair[1].strip():
            yield example, pair
        elif not has_key(example, key := selector.keys.require_answer_key(example)):
            raise InputError(f"A prompt would show no answers. Add {key!r} to example_keys.")


def _list_output_keys(
    example: Example, solution: Any, keys: Keys, example_keys: Sequence[str] | None
) -> list[str]:
    """Return the keys whose values make up the answer text, in order."""
    if example_keys:
        # "outputs" stands for "outputs.answer", and "inputs" for the question.
        paths = {str(k).partition(".")[0]: k for k in (*keys.input_keys, keys.answer_key) if k}
        output_keys = [paths.get(key, key) for key in example_keys]
    elif keys.answer_key:
        output_keys = [*filter(None, [keys.reasoning_key]), keys.answer_key]
        output_keys += list_result_keys(example, solution, keys.answer_key)
    else:
        output_keys = []
    input_keys = set(keys.input_keys) - {keys.answer_key}
    return [key for key in dict.fromkeys(output_keys) if key not in input_keys]
