"""Parse the operations that an induction response proposes."""

import re
from typing import Any

from langchain_sala.errors import ReplyError
from langchain_sala.operations.operation import Operation, normalize_name

_NO_PROPOSAL = re.compile(
    r"^\W*(?:\w+\W+)?none\b|\bno (?:new|additional|other) \w*\s?operation|^\[\s*\]$", re.I
)
_LABELLED_DEFINITION = re.compile(
    r"\b(?:name|operation)[\"'*]*\s*:[\s\"'*`]*(?P<name>[^\n\"'*`,;:\[]{1,60})"
    r"(?:\[[^\]\n]*\])?[\s\"'*`,;-]+"  # variants in brackets, as the prompt lists them
    r"(?:core )?(?:function(?:ality)?|description)[\"'*]*\s*:[ \t\"'*]*(?P<description>[^\n\"]+)",
    re.I,
)
_INLINE_DEFINITION = re.compile(
    r"[\s\d.)*`•-]*(?P<name>[^\W\d][\w ]{0,40})[*`]*(?::| - )[\s*]*(?P<description>.+)"
)
_ILLUSTRATION_FIELDS = {
    "example": re.compile(r"\bexample(?: question)?[\"'*]*\s*:(.+)", re.I),
    "sequence": re.compile(r"\bsequence[\"'*]*\s*:(.+)", re.I),
}
_MAX_FIELD_CHARS = 300
_HEADING_WORDS = {
    *("answer", "question", "solution", "explanation", "note", "example"),
    *("steps", "name", "operation", "function", "reason"),
}


def read_operations(text: str) -> list[Operation]:
    """Return the operations that a response proposes, which may be none.

    Raises:
        ReplyError: The response contains neither a valid definition nor NONE.
    """
    matches = list(_LABELLED_DEFINITION.finditer(text))
    if not matches and _NO_PROPOSAL.search(text):
        return []
    matches = matches or _match_inline_definitions(text)
    if [normalize_name(match["name"]) for match in matches] == ["none"]:
        return []
    operations = []
    for match in matches:
        name, description = normalize_name(match["name"]), match["description"].strip(" '\"*,}")
        if _is_valid_definition(name, description):
            illustration = _read_illustration(match)
            operations.append(Operation(name, description[:_MAX_FIELD_CHARS], **illustration))
    if not operations:
        raise ReplyError(
            "the response contains neither NONE nor an operation's name and function", text
        )
    return operations


def _match_inline_definitions(text: str) -> list[re.Match[str]]:
    """Match `name: description` lines, but only if the response contains nothing else."""
    lines = [line for line in text.splitlines() if line.strip() and not line.endswith(":")]
    matches = [match for line in lines if (match := _INLINE_DEFINITION.fullmatch(line))]
    return matches if len(matches) == len(lines) else []


def _read_illustration(definition: re.Match[str]) -> dict[str, Any]:
    """Return the example and sequence that follow a definition, if both are present."""
    following_text = _LABELLED_DEFINITION.split(definition.string[definition.end() :], maxsplit=1)[
        0
    ]
    fields = {}
    for name, pattern in _ILLUSTRATION_FIELDS.items():
        match = pattern.search(following_text)
        if match is None or (value := match[1].strip(' "*,}')).startswith("<"):
            return {}
        fields[name] = value[:_MAX_FIELD_CHARS]
    return fields


def _is_valid_definition(name: str, description: str) -> bool:
    words = name.split("_")
    return (
        len(words) <= 4
        and name[:1].isalpha()
        and name not in _HEADING_WORDS
        and words[0] not in ("step", "example", "none")
        and len(description) >= 8
        and not description.startswith("<")  # a placeholder copied from the prompt
    )
