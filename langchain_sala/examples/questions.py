"""Join the parts of a question, such as a passage, a question and choices, into one text."""

import json
from collections.abc import Mapping, Sequence
from itertools import count
from string import ascii_uppercase
from typing import Any

from langchain_sala.examples.key_names import (
    Role,
    get_choice_label,
    get_last_name,
    has_choice_columns,
    infer_key_role,
)
from langchain_sala.examples.messages import extract_message_text, read_conversation
from langchain_sala.examples.values import dump_records, is_blank, parse_structured
from langchain_sala.limits import MAX_NESTING, check_limit


def join_parts(parts: Mapping[str, Any], first_choice: int | None = None, depth: int = 0) -> str:
    """Return the non-blank `parts`, one on each line. A record's fields are prefixed by name."""
    check_limit(depth, MAX_NESTING, "levels of nesting in a question")
    has_choices = not depth and len(parts) > 2 and has_choice_columns(parts)
    numbers = count(first_choice or 0)
    lines = []
    for key, value in parts.items():
        if is_blank(value):
            continue
        role = infer_key_role(key)
        is_field = depth > 0 or "." in str(key) or not isinstance(value, str)
        if has_choices and (label := get_choice_label(key)):
            lines.append(f"{label if first_choice is None else next(numbers)}. {value}")
        elif role is Role.CHOICES:
            lines.append(_format_choices(parse_structured(value), first_choice))
        elif len(parts) > 1 and role > Role.TITLE and is_field:
            lines.append(f"{get_last_name(key)}: {_format_part(value, depth)}")
        else:
            lines.append(_format_part(value, depth))
    return "\n".join(lines)


def infer_first_choice(choices: Sequence[Any], answers: Sequence[Any]) -> int | None:
    """Return the number of the first choice, 0 or 1, if `answers` are indices into `choices`."""
    indices = []
    for options, answer in zip(map(parse_structured, choices), map(str, answers), strict=True):
        is_index = isinstance(options, list) and answer in map(str, range(len(options) + 1))
        if not is_index:
            return None
        indices.append((int(answer), len(options), answer in map(str, options)))
    if all(is_a_choice for _, _, is_a_choice in indices):
        return None
    return int(any(index == size for index, size, _ in indices))


def _format_part(value: Any, depth: int) -> str:
    if isinstance(value, str):
        return value
    if (text := extract_message_text(value := parse_structured(dump_records(value)))) is not None:
        return text
    if conversation := read_conversation(value):
        return "\n".join(
            f"User: {exchange.question}\nAssistant: {_format_part(exchange.response, depth)}"
            for exchange in conversation.exchanges
        )
    if isinstance(value, Mapping):
        return join_parts(value, depth=depth + 1)
    if isinstance(value, list | tuple):
        items = [getattr(item, "page_content", item) for item in value]
        if all(isinstance(item, str) for item in items):
            return "\n".join(map(str, items))
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(getattr(value, "page_content", getattr(value, "content", value)))


def _format_choices(choices: Any, first_choice: int | None) -> str:
    """Return one choice on each line, after the label by which an answer refers to it."""
    match choices:
        case {"label": [*labels], "text": [*texts]} if len(labels) == len(texts):
            pairs = list(zip(labels, texts, strict=True))
        case {**text_by_label}:
            pairs = list(text_by_label.items())
        case [*items] if all(_is_labelled(item) for item in items):
            pairs = [(item["label"], item["text"]) for item in items]
        case [*items] if first_choice is not None:
            pairs = list(enumerate(items, first_choice))
        case [*items] if len(items) <= len(ascii_uppercase) and not _has_letter_prefixes(items):
            pairs = list(zip(ascii_uppercase, items, strict=False))
        case [*items]:
            return "\n".join(map(str, items))
        case _:
            return str(choices)
    return "\n".join(f"{label}. {text}" for label, text in pairs)


def _is_labelled(item: Any) -> bool:
    return isinstance(item, Mapping) and {"label", "text"} <= item.keys()


def _has_letter_prefixes(items: list[Any]) -> bool:
    """Return whether choices start with their own letters, as in "A)21" or "(b) no"."""
    prefixes = (str(item).upper().lstrip("( ").replace(" ", "")[:2] for item in items)
    return all(
        prefix in (f"{letter})", f"{letter}.", f"{letter}:")
        for letter, prefix in zip(ascii_uppercase, prefixes, strict=False)
    )
