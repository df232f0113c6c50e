"""Find the expressions in prose: `3 uncles + 4 aunts` is `3 + 4`."""

import math
import re
from collections.abc import Iterator

from langchain_sala.solutions.arithmetic.expressions import (
    FACTORIAL,
    FUNCTION_MARKER,
    NEGATE,
    PREFIX_OPERATORS,
    Term,
)

_TOKEN = re.compile(
    r"""(?P<mixed>\d{1,9}+\ ++[1-9]/[2-9](?![\d.]))
      | (?P<word>\d++(?:st|nd|rd|th)\b)
      | (?P<clock>\d\d?:\d\d\b)
      | (?P<number>(?:\d{1,3}+(?:,\d{3}(?!\d))++|\d++|(?=\.\d))(?:\.\d++)?(?:e[-+]?\d++)?)
        (?:\ ?%(?!\ ?[\d(]))?
      | (?P<variable>π|\#\d++|(?![xX]\d)[A-Za-z]++(?:_\w++|\d++))
      | (?P<operator>\*\*|//|[-+*/÷^%√¦‼]|mod\b|ƒ[a-z]*+)
      | (?P<bracket>[()])
      | (?P<letters>[A-Za-z]++(?:['’][a-z]++)?|[^\W\d_A-Za-zπ]++)""",
    re.VERBOSE,
)
_OPERATOR_ALIASES = {"**": "^", "//": "/", "÷": "/", "mod": "%"}
_OPERAND_AHEAD = re.compile(r" *+(?:[\d(√π]|\.\d|the )")
_OPERATOR_AHEAD = re.compile(r" *+[-+*/÷^)]")
_WORD_AHEAD = re.compile(r" ?[^\W\d]{2}")
_OPENERS = {"(", *PREFIX_OPERATORS}
_UNIT_LETTERS = frozenset("mglLshk")


def find_expressions(text: str) -> list[list[Term]]:
    """Return the terms of each expression, splitting where two operands are adjacent."""
    expressions: list[list[Term]] = []
    current: list[Term] = []  # It always ends with an operand or a closing bracket.
    pending: list[Term] = []  # The terms after `current`, which await an operand.
    for term in _iter_terms(text):
        if not isinstance(term, str):
            if current and (not pending or pending[0] in _OPENERS):
                expressions.append(current)
                current = []
            current += [*pending, term]
            pending = []
        elif term == ")":
            if "(" in reversed(pending):  # Brackets with no operand contain only prose.
                while pending.pop() != "(":
                    pass
            else:
                current += [term] if current else []
                pending = []
        elif term == FACTORIAL:
            current += [term] if current and not pending else []
        elif term in _OPENERS or (current and not pending):
            pending.append(term)
        elif term == "-":
            pending.append(NEGATE)
    return [*expressions, current] if current else expressions


def _iter_terms(text: str) -> Iterator[Term]:
    """Yield the terms of `text`, without words and units, and with implied products explicit."""
    previous = ""  # "operand", "operator" or "word"
    previous_end = -1
    has_operand = False
    for token in _TOKEN.finditer(text):
        kind, word, end = token.lastgroup, token[0], token.end()
        is_adjacent = previous == "operand" and token.start() == previous_end
        if kind == "letters":
            if (
                word in "xX"
                and has_operand
                and previous != "operator"
                and _OPERAND_AHEAD.match(text, end)
            ):
                kind, word = "operator", "*"
            elif _is_variable(word, previous, is_adjacent, text, end):
                kind = "variable"
        elif kind == "operator" and _is_part_of_word(word, previous, text, end):
            kind = "word"
        elif word.startswith(FUNCTION_MARKER):
            kind = kind if word in PREFIX_OPERATORS else "word"
            is_adjacent = previous == "operand" and not text[previous_end : token.start()].strip()

        is_factor = (kind == "variable" or word == "(") and not _WORD_AHEAD.match(text, end)
        is_factor |= kind == "number" and text.endswith(FACTORIAL, 0, token.start())
        if is_adjacent and (is_factor or word in PREFIX_OPERATORS):
            yield "*"
        if kind in ("number", "mixed", "clock", "variable"):
            yield math.nan if kind in ("clock", "variable") else _parse_number(word)
            previous, has_operand = "operand", True
        elif kind in ("operator", "bracket"):
            yield _OPERATOR_ALIASES.get(word, word)
            previous = "operand" if word in (")", FACTORIAL) else "operator"
        else:
            previous = "word"
        previous_end = end


def _is_variable(word: str, previous: str, is_adjacent: bool, text: str, end: int) -> bool:
    """Return True for the letters in `2x + y`, but not for those in `4 m` and `a day`."""
    if len(word) > 1 or not word.isascii():
        return False
    if previous == "operand":
        return word not in _UNIT_LETTERS and (is_adjacent or word in "xy")
    if previous == "word":
        return word not in _UNIT_LETTERS and bool(_OPERATOR_AHEAD.match(text, end))
    return word not in "aAI" or not _WORD_AHEAD.match(text, end)


def _is_part_of_word(symbol: str, previous: str, text: str, end: int) -> bool:
    """Return True for the symbols in `8-hour`, `miles/hour`, `5/h` and `cm^2`."""
    if symbol == "^":
        return previous == "word"
    if symbol not in "-/":
        return False
    following = text[end : end + 1]
    is_unit = symbol == "/" and following in _UNIT_LETTERS
    return is_unit or bool(_WORD_AHEAD.match(text, end) and (symbol == "/" or following != " "))


def _parse_number(text: str) -> float:
    if "/" in text:
        integer, numerator, denominator = map(float, text.replace("/", " ").split())
        return integer + numerator / denominator
    return float(text.replace(",", "").rstrip(" %")) / (100 if text[-1] == "%" else 1)
