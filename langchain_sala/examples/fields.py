"""The keys of a list of examples, each with sample values and the role that it has there."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import islice
from statistics import fmean
from typing import Any

from langchain_sala.examples.key_names import (
    LANGSMITH_KEYS,
    Role,
    get_choice_label,
    has_choice_columns,
    has_known_last_word,
    infer_key_role,
    is_solution_role,
    normalize_key,
    split_words,
)
from langchain_sala.examples.messages import Conversation, read_conversation
from langchain_sala.examples.values import dump_records, get_value, is_blank, parse_structured

SYSTEM_PROMPT_KEYS = ("system", "system_prompt", "system_message", "system_instruction")
_SAMPLE_SIZE = 50
_REVISIONS = ("fixed", "corrected", "refactored", "optimized", "improved", "revised")
_DATABASE_QUERY = re.compile(
    r"\s*(?:```\w*\s*)?(?:(?:SELECT|WITH|MATCH|INSERT|UPDATE|DELETE|CREATE(?! TABLE)|PREFIX)\s"
    r"|db\.\w+[.(]|(?i:select\s(?:\*|count\(|distinct\s)"
    r"|select\s[\w., ]*\sfrom\s\w+(?:;|\swhere\s.*[=<>])))"
)
_CODE_SYNTAX = re.compile(r"\w\(|[{}|=]|\s--?[a-zA-Z]")
_IDENTIFIER = re.compile(r"[\w.-]*", re.ASCII)
_UUID_OR_TIMESTAMP = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}.*|\d{4}-\d\d-\d\d[T ]\d\d:.*")
# An identifier under one of these names only says which table, document or task is meant.
_REFERENCE_NAME = re.compile(r"(?:table|schema|document|article|task)s?$")
# A script without spaces has about two characters in a word.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,2}|[^\s\u0e00-\u0e7f\u3040-\u9fff]+")


@dataclass(eq=False)
class Field:
    """A key or path, its index among the keys, and a sample of its non-blank values."""

    key: str
    index: int
    values: list[Any]
    role: Role = Role.UNKNOWN

    @property
    def name(self) -> str:
        return normalize_key(self.key)

    @property
    def last_word(self) -> str:
        return "".join(split_words(self.key)[-1:])

    @property
    def wrapper(self) -> str:
        """The outermost key of a path, or "" for a top-level key."""
        outer_key, dot, _ = str(self.key).partition(".")
        return outer_key if dot else ""

    @property
    def is_nested_output(self) -> bool:
        return self.wrapper in LANGSMITH_KEYS[1:]

    @property
    def is_solution(self) -> bool:
        return is_solution_role(self.role) and self.role is not Role.REASONING

    @property
    def is_setting(self) -> bool:
        """Whether this is an id, a shared system prompt or a list of tools: no input or output."""
        if self.last_word.removesuffix("s") in ("tool", "function"):
            return any("description" in text for text in self.texts)
        is_shared = self.name in (*SYSTEM_PROMPT_KEYS, "metadata") and self.role is Role.METADATA
        return is_shared or self.role is Role.ID

    @property
    def is_prose(self) -> bool:
        return self.mean_word_count >= 3

    @property
    def is_compound(self) -> bool:
        return len(split_words(self.key)) > 1

    @cached_property
    def texts(self) -> list[str]:
        """Each value as text. A list has an item on each line."""
        return ["\n".join(map(str, v)) if isinstance(v, list) else str(v) for v in self.values]

    @cached_property
    def mean_word_count(self) -> float:
        """The mean over the non-numeric strings in the values, or 0 if there is none."""
        items = (item for v in self.values for item in (v if isinstance(v, list) else [v]))
        strings = [item[:1000] for item in items if isinstance(item, str) and not item.isdigit()]
        return fmean(len(_WORD.findall(text)) for text in strings) if strings else 0

    @cached_property
    def conversation(self) -> Conversation | None:
        return next(filter(None, map(read_conversation, self.values)), None)

    @property
    def has_identifiers(self) -> bool:
        """Whether each value is one token, such as a number, a label or a table name."""
        return all(_IDENTIFIER.fullmatch(line) for t in self.texts for line in t.splitlines())

    @property
    def has_database_queries(self) -> bool:
        return not self.has_identifiers and _is_majority(list(map(is_database_query, self.texts)))

    @property
    def has_code(self) -> bool:
        if self.has_identifiers:
            return False
        has_syntax = _is_majority([bool(_CODE_SYNTAX.search(text)) for text in self.texts])
        return has_syntax or self.has_database_queries

    def contains(self, other: Field) -> bool:
        """Return whether most values contain the same example's value of `other`."""
        pairs = zip(self.texts, other.texts, strict=False)
        return _is_majority([other_text in text for text, other_text in pairs])


def _is_majority(flags: Sequence[bool]) -> bool:
    return 2 * sum(flags) > len(flags)


def is_database_query(value: Any) -> bool:
    return isinstance(value, str) and bool(_DATABASE_QUERY.match(value))


@lru_cache(maxsize=4096)
def is_question_part(key: str) -> bool:
    """Return whether the name `key` alone shows that its value belongs to the question."""
    name = normalize_key(key)
    is_context = infer_key_role(key) in (Role.CONTEXT, Role.CHOICES)
    return name == "input" or (is_context and not _REFERENCE_NAME.search(name))


def list_fields(
    examples: Sequence[Mapping[str, Any]], explicit_keys: Collection[str] = ()
) -> list[Field]:
    """Return a field for each key, in order. A wrapper, such as `inputs`, gives its own keys."""
    keys: dict[str, None] = {}
    for example in examples:
        for key, value in example.items():
            inner_keys = () if key in explicit_keys else _list_wrapped_keys(key, value, example)
            keys.update(dict.fromkeys([f"{key}.{inner}" for inner in inner_keys] or [key]))
    keys.update(dict.fromkeys(explicit_keys))
    has_choices = has_choice_columns(keys)
    fields = []
    for index, key in enumerate(keys):
        values = (dump_records(get_value(example, key)) for example in examples)
        sample = islice((value for value in values if not is_blank(value)), _SAMPLE_SIZE)
        field = Field(key, index, list(sample))
        field.role = Role.CHOICES if has_choices and get_choice_label(key) else _infer_role(field)
        fields.append(field)
    names = {field.name for field in fields}
    has_named_code = any(field.is_solution and field.has_code for field in fields)
    for field in fields:
        if field.role in (Role.TEXT, Role.UNKNOWN) and not has_named_code:
            field.role = Role.CODE if field.has_database_queries else field.role
        elif field.is_solution and any(f"{prefix}_{field.name}" in names for prefix in _REVISIONS):
            field.role = Role.CONTEXT  # `code` beside `fixed_code`
    return fields


def _list_wrapped_keys(key: str, value: Any, example: Mapping[str, Any]) -> list[str]:
    """Return the keys of `value` if it only wraps them, as in {"id": 1, "qa": {...}}."""
    if key in LANGSMITH_KEYS:
        value = parse_structured(dump_records(value))
        return list(value) if isinstance(value, Mapping) else []
    if not isinstance(value, dict) or len(value) < 2 or infer_key_role(key) is not Role.UNKNOWN:
        return []
    has_sibling = any(other != key and infer_key_role(other) <= Role.UNKNOWN for other in example)
    return [] if has_sibling else list(value)


def _infer_role(field: Field) -> Role:
    """Return the role of the field's name, unless its values contradict that."""
    role, name = infer_key_role(field.key), field.name
    if name in SYSTEM_PROMPT_KEYS:
        is_context = len(set(field.texts)) > 1 and not field.has_identifiers
        return Role.CONTEXT if is_context else Role.METADATA
    is_input_part = role in (Role.CONTEXT, Role.CHOICES) or name.startswith("input_")
    if role <= Role.LABEL and not is_input_part and not has_known_last_word(field.key):
        role = Role.UNKNOWN
    if not field.values:
        return role if role < Role.UNKNOWN else Role.ID
    if role is Role.QUERY and field.has_database_queries:
        return Role.CODE
    if role is Role.UNKNOWN and all(map(_UUID_OR_TIMESTAMP.fullmatch, field.texts)):
        return Role.ID
    if _REFERENCE_NAME.search(name) and role <= Role.CONTEXT and field.has_identifiers:
        return Role.METADATA
    if name.endswith("code") and role is Role.CODE and field.has_identifiers:  # zip_code
        return Role.CATEGORY
    is_flag = all(text.lower() in ("true", "false") for text in field.texts)
    if is_flag and is_solution_role(role) and name not in ("answer", "output", "label"):
        return Role.CATEGORY  # is_correct
    if role is Role.LABEL and field.mean_word_count > 4:  # a request under `intent`
        return Role.UNKNOWN
    return role
