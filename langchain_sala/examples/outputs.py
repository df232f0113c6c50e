"""An example's outputs: its solution, and any result that follows it in a prompt."""

from collections.abc import Mapping
from typing import Any

from langchain_sala.examples.fields import is_database_query
from langchain_sala.examples.key_names import RESULT_NAMES, Role, infer_key_role, normalize_key
from langchain_sala.examples.values import dump_records, is_blank, sanitize_text

_MULTILINE_ROLES = (Role.QUERY, Role.CODE, Role.SOLUTION, Role.REASONING)


def normalize_output(value: Any, key: str) -> Any:
    """Return the `value` of the output `key`, with its records dumped and its lines joined."""
    if isinstance(value, str):
        return sanitize_text(value)
    match value := dump_records(value):
        case {"text": [first_span, *_], "answer_start": _}:  # SQuAD
            return normalize_output(first_span, key)
        case [str(), *_] if all(isinstance(line, str) for line in value):
            has_line_ends = any(line.endswith("\n") for line in value)
            text = ("" if has_line_ends else "\n").join(value)
            # Other lists of strings are labels, extracted values or the names of steps.
            is_text = infer_key_role(key) in _MULTILINE_ROLES or is_database_query(text)
            if has_line_ends or (is_text and " " in text):
                return sanitize_text(text)
    return value


def list_result_keys(example: Mapping[str, Any], solution: Any, answer_key: str) -> list[str]:
    """Return the keys that follow a solution, as `answer` does in {"solution": ..., "answer": ...}.

    The result of code is omitted: a model cannot know it, and must not invent one.
    """
    role = infer_key_role(answer_key)
    if (role in (Role.QUERY, Role.CODE) and not is_blank(solution)) or is_database_query(solution):
        return []
    names: tuple[str, ...] = RESULT_NAMES if role < Role.ANSWER else RESULT_NAMES[:2]
    if role is Role.REASONING:
        names += ("label",)
    outer_key, dot, _ = str(answer_key).rpartition(".")
    paths = [f"{outer_key}.{name}" for name in names] if dot else []
    # `correct` may be the letter of the right choice, or a grade.
    if str(example.get("correct")).lower() in ("true", "false", "yes", "no", "0", "1"):
        names = tuple(name for name in names if name != "correct")
    return paths + [key for key in example if normalize_key(key) in names]
