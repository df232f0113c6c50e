"""Find the answer among the sentences, fences and emphasis that a model puts around it."""

import re

_CONCLUSION = re.compile(r"####|\\boxed\s*(?=\{)|\banswer(?: is\b|\**:)", re.IGNORECASE)
_ANNOUNCEMENT = re.compile(r"\bhere(?: is|['’]s) [^\n:.]{0,60}:", re.IGNORECASE)
_FENCE = re.compile(r"```(?:([\w+-]*)[ \t]*\r?\n)?")
_INLINE_CODE = re.compile(r"`([^`\n]+)`")
_OPENING_LINES = re.compile(r"(?:[^\n]*\w\**[.:!]\**[ \t]*\n\s*)+")
_OPENING_WORDS = re.compile(r"[^\n:]{0,200}?(?::\**|\b(?:is|be):?)\s+")
_PARAGRAPH_BREAK = re.compile(r"\n[ \t]*\r?\n")
_WRAPPED = re.compile(r"(\*\*|\$\$?|[`\"'])(.+)\1\.?", re.DOTALL)


def remove_fences(text: str) -> str:
    return _FENCE.sub("\n", text).strip()


def find_code(text: str) -> str | None:
    """Return the fenced block that contains the answer.

    A later block in the same language corrects the first. One in another shows its output.
    """
    segments = _FENCE.split(text)
    blocks = list(zip(segments[1::4], segments[2::4], strict=True))
    codes = [code.strip() for language, code in blocks if language == blocks[0][0]]
    return next(filter(None, reversed(codes)), None)


def find_conclusion(text: str) -> str | None:
    """Return what follows the last "answer is" or `####`, or is in the last `\\boxed{}`."""
    *before, after = _CONCLUSION.split(_ANNOUNCEMENT.sub("", remove_fences(text)))
    if not before:
        return None
    return find_boxed(text) or after if after.startswith("{") else after


def find_boxed(text: str) -> str | None:
    _, marker, rest = text.rpartition("\\boxed")
    if not (marker and rest.lstrip().startswith("{")):
        return None
    depth = 0
    for brace in re.finditer(r"(?<!\\)[{}]", rest):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return rest[rest.index("{") + 1 : brace.start()]
    return None


def find_answers(response: str) -> list[str]:
    """Return the parts of `response` that may be its answer, the most likely first."""
    text = remove_fences(response)
    parts = [text, find_conclusion(response)]
    if code := find_code(response):
        return [code, *filter(None, parts)]
    for opening in (_OPENING_LINES, _OPENING_WORDS):
        if match := opening.match(text):
            parts.append(text[match.end() :])
    stripped_parts = [part.strip().removeprefix(":").strip() for part in parts if part]
    # An explanation may follow the answer, after an empty line.
    answers = stripped_parts + [_PARAGRAPH_BREAK.split(part)[0] for part in stripped_parts]
    answers += [wrapped[2] for wrapped in map(_WRAPPED.fullmatch, answers) if wrapped]
    if len(inline := _INLINE_CODE.findall(text)) == 1:
        answers += inline
    return list(dict.fromkeys(filter(None, answers)))
