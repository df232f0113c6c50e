"""Grade mathematical answers by equivalence, so that `\\frac{x}{2}` equals `0.5x`."""

import re
from functools import lru_cache
from pathlib import Path

from langchain_sala.evaluation.dataset import Query
from langchain_sala.evaluation.grading.extraction import find_boxed, find_conclusion, remove_fences
from langchain_sala.evaluation.grading.rules import grade_exact, grade_number, is_number
from langchain_sala.evaluation.grading.subprocesses import WorkerProcess

TIMEOUT_SECONDS = 10

_MATH_VERIFY = WorkerProcess(Path(__file__).with_name("maths_process.py"))
_FORMULA = re.compile(r"\$\$?([^$]+)\$|\\[(\[](.{1,500}?)\\[)\]]", re.DOTALL)
_OPENING_WORDS = re.compile(r"^.*(?:\b(?:is|are|equals|get)\b|: )")
_WORD = re.compile(r"(?<![\\{a-z])(?!sqrt|sin|cos|tan|log|exp)[a-z]{3}", re.IGNORECASE)
_NOTATION = re.compile(r"\\(?:boxed|[dt]?frac|sqrt|pi)\b|\d[a-z]\b|\b[a-z]\^")


def grade_math(response: str, query: Query) -> bool | None:
    """The response's final expression is equivalent to the reference's."""
    actual, expected = _find_expression(response), _find_expression(query.reference)
    if not (actual and expected):
        return None
    if actual == expected:
        return True
    if _WORD.search(expected):
        return grade_exact(response, query)
    if _WORD.search(actual) and is_number(expected):
        return grade_number(response, query)
    return _are_equivalent(expected, actual)


def is_math(query: Query) -> bool:
    return find_boxed(query.solution) is not None or not _WORD.search(query.reference)


def has_math_notation(query: Query) -> bool:
    return bool(_NOTATION.search(f"{query.solution}\n{query.final}"))


def _find_expression(text: str) -> str:
    if (boxed := find_boxed(text)) is not None:
        return boxed.strip()
    conclusion = (find_conclusion(text) or "").strip(" :*\n")
    rest = conclusion or remove_fences(text)
    index = 0 if conclusion else -1
    # Two prices in a sentence also have a dollar sign at each end of some text.
    candidates = ("".join(groups) for groups in _FORMULA.findall(rest))
    if formulas := [formula for formula in candidates if not _WORD.search(formula)]:
        return formulas[index].strip()
    return _OPENING_WORDS.sub("", rest.split("\n")[index]).strip(" *`").removesuffix(".")


@lru_cache(maxsize=4096)
def _are_equivalent(expected: str, actual: str) -> bool | None:
    """Return None if the comparison times out, as that of `9^{9^{9^9}}` would."""
    try:
        return bool(_MATH_VERIFY.call([expected, actual], TIMEOUT_SECONDS))
    except TimeoutError, ChildProcessError:
        return None
