"""Parse a list of steps from a response: lenient about format, strict about content."""

import difflib
import re
from collections import Counter
from collections.abc import Collection

from langchain_sala.errors import ReplyError
from langchain_sala.limits import MAX_STEPS
from langchain_sala.llm.responses import TRUNCATED
from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.operations.operation import Steps, get_operation_name, normalize_name
from langchain_sala.solutions.synonyms import list_variants

_MAX_RESPONSE_CHARS = 50_000
_NAME_LIST = re.compile(r"\bname(?: list|s)[\"'*]*\s*[:=]", re.I)
_LABEL = re.compile(
    r"^[^,;\[]{0,100}?\b(?:steps|sequence|operations|answer|are|is)[\"'*]*\s*:", re.I
)
_BULLET = re.compile(r"^\s*(?:[-*•]\s|(?:step\s*|#)?\d+\s*[.):=])\s*", re.I)
_ARGUMENTS = re.compile(r"(?<=\w)(?:\[([^\[\]]*)\]|\s?\(([^()]*)\))")
_SEPARATOR = re.compile(r"[,;|，、→]|-+>|=>|\s>\s|['\"]\s+['\"]|\bthen\b")
_TRAILING_COMMENT = re.compile(r"\.\s+\S.*|\s+(?:#|//|—|–|-\s|because\b).*|(?<=\])\s+[^\s,;\]].*")
_WRAPPING = " \t\"'`*[]{}.‘’“”。"


def read_steps(text: str, catalogue: Catalogue) -> Steps:
    """Return the first list of steps in `text`, ignoring the prose around it.

    Raises:
        ReplyError: There is no list, it is unfinished, or it names an unknown operation.
    """
    body = _NAME_LIST.split(text[:_MAX_RESPONSE_CHARS], maxsplit=1)[-1]
    lines = [line for raw in body.splitlines() if (line := _normalize_line(raw, catalogue))]
    starts = (
        index for index, line in enumerate(lines) if line[-1] == "[" or _is_list(line, catalogue)
    )
    if (start := next(starts, None)) is None:
        raise ReplyError("the response contains no list of the given operations", text)
    # Unknown names at the start of a list belong to it, and must not be skipped as prose.
    while start and _is_continuation(lines[start : start + 1], lines[start - 1], catalogue):
        start -= 1
    list_lines = lines[start : start + 1]
    for line in lines[start + 1 : start + MAX_STEPS + 2]:
        is_open = list_lines[-1].endswith((",", "->")) or _is_unclosed("".join(list_lines))
        if not is_open and not _is_continuation(list_lines, line, catalogue):
            break
        list_lines.append(line)
    joined = "".join(list_lines)
    if joined.rstrip("'\" ").endswith((",", ":", "->", TRUNCATED)) or _is_unclosed(joined):
        raise ReplyError("the response's list is unfinished", text)
    steps = []
    for item in (item for line in list_lines for item in _split_items(line)):
        if (step := _resolve_step(item, catalogue)) is None:
            raise ReplyError(f"{item[:40]!r} is not one of the operations", text)
        steps.append(step)
    if not 0 < len(steps) <= MAX_STEPS:
        raise ReplyError(f"the response lists {len(steps)} steps; expected 1 to {MAX_STEPS}", text)
    return tuple(steps)


def read_step_lists(text: str, catalogue: Catalogue, ids: Collection[str]) -> dict[str, Steps]:
    """Return the steps on the line of each of `ids`. Repeated or invalid lines are omitted."""
    lines = re.findall(r"^\W*(q\d+)[\]\"'*]*\s*[:.)=-]?(.*)$", text, re.I | re.M)
    id_counts = Counter(name.lower() for name, _ in lines)
    steps_by_id = {}
    for name, line in ((name.lower(), line) for name, line in lines):
        if name in ids and id_counts[name] == 1:
            try:
                steps_by_id[name] = read_steps(re.sub(r"(?<=[\]\"]),\s*$", "", line), catalogue)
            except ReplyError:
                continue
    if not steps_by_id:
        raise ReplyError("no line has a question's id followed by its steps", text)
    return steps_by_id


def _normalize_line(line: str, catalogue: Catalogue) -> str:
    line = re.sub(r"^\*\*+|\*\*+$", "", _LABEL.sub("", line).strip()).strip()
    words = line.split()
    return ", ".join(words) if all(word in catalogue for word in words) else line


def _is_continuation(list_lines: list[str], line: str, catalogue: Catalogue) -> bool:
    """Return whether `line` is another entry of a list that has one step a line."""
    if _BULLET.match(list_lines[0]):
        return line == TRUNCATED or bool(_BULLET.match(line))
    items = _split_items(line)
    if len(items) != 1 or len(_split_items(list_lines[0])) != 1 or list_lines[0].startswith("["):
        return False
    is_one_name = not re.search(r"\s", items[0]) and not line.endswith((".", "!", ":"))
    return is_one_name or _is_list(line, catalogue)


def _is_unclosed(text: str) -> bool:
    return text.count("[") > text.count("]")


def _is_list(line: str, catalogue: Catalogue) -> bool:
    items = _split_items(line)
    step_count = sum(_resolve_step(item, catalogue) is not None for item in items[:20])
    return step_count > 0 and (len(items) == 1 or all(len(item.split()) <= 4 for item in items))


def _split_items(line: str) -> list[str]:
    """Return a line's entries, as `name` or `name:argument`."""
    bulleted = _BULLET.match(line)
    line = _ARGUMENTS.sub(_format_first_argument, _BULLET.sub("", line))
    line = _TRAILING_COMMENT.sub("", re.sub(r"(?<=[\s,])\d+[.)]\s", ", ", line), count=1)
    if bulleted:  # `1. filter: keep the red ones, then count` is one step and its explanation
        line = re.sub(r"[*`]*:[*`]*\s+\S+\s.*", "", line)
    segments = (re.sub(r"^and\s", "", segment.strip()) for segment in _SEPARATOR.split(line))
    return [item for segment in segments if (item := _strip_wrapping(segment))]


def _strip_wrapping(segment: str) -> str:
    return segment.lstrip(_WRAPPING) if segment.endswith(":*") else segment.strip(_WRAPPING)


def _format_first_argument(call: re.Match[str]) -> str:
    first = re.search(r"[^\W\d]+|[-+*/×÷−%]", call[1] or call[2] or "")
    if not first:
        return ""
    # An operator is replaced by its name, because `*` would be stripped as Markdown emphasis.
    return f":{first[0] if first[0].isalpha() else next(iter(list_variants(first[0])), '')}"


def _resolve_step(item: str, catalogue: Catalogue) -> str | None:
    raw_name, _, argument = item.partition(":")
    head = _find_closest_step(normalize_name(raw_name), catalogue)
    if head is None:  # `arithmetic add` or `arithmetic_add`
        name, _, variant = normalize_name(raw_name).rpartition("_")
        return f"{name}:{variant}" if f"{name}:{variant}" in catalogue else None
    word = argument.partition(":")[0].strip(" \"'`").lower()
    variants = catalogue.operations[get_operation_name(head)].variants
    choices = [word, *list_variants(word), *difflib.get_close_matches(word, variants, 1, 0.8)]
    # An argument that is no variant is what the step acts on, and is dropped.
    chosen = next((choice for choice in choices if choice in variants), None)
    return f"{head}:{chosen}" if chosen and head in catalogue.operations else head


def is_known_name(name: str, catalogue: Catalogue) -> bool:
    """Return whether `name` is a step's name or a synonym of one, such as `addition`."""
    synonyms = {name, *list_variants(name)}
    return any(step.rpartition(":")[2] in synonyms for step in catalogue.steps)


def _find_closest_step(name: str, catalogue: Catalogue) -> str | None:
    """Return the step whose name, synonym or approximate spelling is `name`."""
    if not name or len(name) > 128:
        return None
    for word in (name, *reversed(list_variants(name))):  # a bare `total` is an addition
        if step := catalogue.find(word) or catalogue.find(f"aggregate:{word}"):
            return step
    for operation in catalogue.operations:
        if name.removeprefix(operation) in ("s", "ed", "ing", "ion", "al", "_by"):
            return operation
    matches = difflib.get_close_matches(name, catalogue.operations, 2, 0.82)
    return (
        matches[0]
        if len(matches) == 1
        and matches[0][:2] == name[:2]
        and name.count("_") <= matches[0].count("_")
        else None
    )
