"""Errors and warnings about keys, with sample values and the arguments to pass."""

import logging
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langchain_sala.errors import InputError
from langchain_sala.examples.fields import Field, list_fields
from langchain_sala.examples.key_names import Role

logger = logging.getLogger(__name__)

_MAX_LISTED_KEYS = 20
_MAX_SAMPLE_CHARS = 50


def create_ambiguity_error(
    subject: str,
    fields: list[Field],
    inputs: list[Field],
    solutions: list[Field],
    answer_key: str | None = None,
) -> InputError:
    """Return an error that suggests both `input_keys` and `answer_key`.

    Args:
        subject: "question" or "solution".
        fields: All the fields of the examples.
        inputs: The fields that could be in the question, if any are known.
        solutions: The fields that could be the solution, if any are known.
        answer_key: The user's argument, if any.
    """
    available = [f for f in fields if f.key != answer_key and not f.is_setting] or fields
    if subject == "question":
        if len(available) == 1 and available[0].is_solution:
            return InputError(
                f"The examples have no question, only {_format_samples(fields)}. "
                "Add a key for it, such as 'question'."
            )
        # Of several unnamed texts, the later ones may be outputs.
        texts = [f for f in inputs if f.role in (Role.TEXT, Role.UNKNOWN)]
        inputs = [field for field in inputs if field not in texts[1:]]
    if not inputs:
        inputs = sorted(available, key=lambda field: (field.is_solution, not field.is_prose))[:1]
    if answer_key is None and len(inputs) == len(available) > 1:
        inputs = inputs[:-1]
    others = solutions or [field for field in available if field not in inputs]
    if answer_key is None and others:
        answer_key = max(others, key=_rank_suggested_solution).key
    return InputError(
        f"Cannot tell which key contains the {subject} among {_format_samples(fields)}. "
        f"Name the keys, as in {_format_arguments([field.key for field in inputs], answer_key)}"
    )


def create_solution_error(example: Mapping[str, Any], input_keys: Sequence[str]) -> InputError:
    """Return the error for a pool that needs a solution, and in which none was inferred."""
    fields = list_fields([example], input_keys)
    inputs = [field for key in input_keys for field in fields if field.key == key]
    if all(field in inputs or field.is_setting for field in fields):
        return InputError(
            f"The examples have no solution, only {_format_samples(fields)}. "
            "Add a key for it, such as 'answer'."
        )
    return create_ambiguity_error("solution", fields, inputs, [])


def warn_of_omitted_keys(omitted: list[Field], inputs: list[Field], answer_key: str) -> None:
    """Log those of the `omitted` fields that could be in the question, or be the solution."""

    def is_relevant(field: Field) -> bool:
        if field.role not in (*range(Role.CHOICES), Role.UNKNOWN, Role.PARAMETER):
            return False
        if field.mean_word_count > 4 or (field.has_code and not isinstance(field.values[0], list)):
            return not any(shown.contains(field) for shown in inputs)
        is_parameter = field.role is Role.PARAMETER or field.index < inputs[-1].index
        return is_parameter and field.mean_word_count > 0 and len(set(field.texts)) > 1

    fields = [f for f in omitted if not str(f.key).startswith("_") and is_relevant(f)]
    if fields := fields[:_MAX_LISTED_KEYS]:
        outputs = [f for f in fields if f.role is Role.UNKNOWN and f.index > inputs[-1].index]
        logger.warning(
            "Prompts do not show %s.%s If that is a part of the question, pass %s",
            _format_samples(fields),
            f" If that is the solution, pass answer_key={outputs[0].key!r}." if outputs else "",
            _format_arguments([field.key for field in (*fields, *inputs)], answer_key),
        )


def format_keys(keys: Iterable[str]) -> str:
    return ", ".join(map(repr, keys)) or "no keys"


def _rank_suggested_solution(field: Field) -> tuple[int, ...]:
    is_about_solution = field.role in (Role.REASONING, Role.NOTE) or field.role >= Role.METADATA
    return (
        not is_about_solution,
        field.is_solution,
        field.has_code,
        field.role is Role.ANSWER,
        # In an evaluation's results, `response` is a model's attempt at the `ground_truth`.
        field.name.startswith(("ground_truth", "expected", "gold")) - (field.name == "response"),
        sum(map(len, field.texts)),
    )


def _format_samples(fields: list[Field]) -> str:
    """Return each key with its first value, as in "'sql' ('SELECT 1'), 'id' (7)"."""
    samples = []
    for field in fields[:_MAX_LISTED_KEYS]:
        text = repr(field.values[0]) if field.values else "empty"
        ellipsis = "…" if len(text) > _MAX_SAMPLE_CHARS else ""
        samples.append(f"{field.key!r} ({text[:_MAX_SAMPLE_CHARS]}{ellipsis})")
    if len(fields) > len(samples):
        samples.append(f"and {len(fields) - len(samples):,} more")
    return ", ".join(samples) or "no keys"


def _format_arguments(input_keys: Sequence[str], answer_key: str | None) -> str:
    keywords = [f"input_keys={list(input_keys)!r}"]
    options = [word for key in input_keys for word in ("--input-key", str(key))]
    if answer_key is not None:
        keywords.append(f"answer_key={answer_key!r}")
        options += ["--answer-key", str(answer_key)]
    return f"{', '.join(keywords)} (on the command line: {shlex.join(options)})."
