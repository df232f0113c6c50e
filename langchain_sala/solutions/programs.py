"""Read programs: QDMR, call formulas and Python, bare or in code fences."""

import re

from langchain_sala.solutions import general, python
from langchain_sala.solutions.base import Confidence, ParsedSolution, Solution
from langchain_sala.solutions.decompositions import extract_decomposition_steps
from langchain_sala.solutions.general.syntax import is_prefix_notation
from langchain_sala.solutions.python_syntax import parse_python

_QDMR_CALL = re.compile(r"""[A-Z]++\[['"]""")
_SENTENCE = re.compile(r"[A-Z][a-z]++ [a-z]")
_DETECTION_PATTERN = re.compile(r"[=(\[]|return |:\s|df\.")


def estimate_confidence(solution: Solution) -> Confidence:
    text = solution.text
    if _QDMR_CALL.match(text):
        return Confidence.CERTAIN
    if (_SENTENCE.match(text) and "```" not in text) or not _DETECTION_PATTERN.search(text):
        return Confidence.NONE
    # Many notations happen to parse as a Python expression. The general reader takes those.
    is_program = "return " in text or python.has_python_syntax(text)
    if is_program and is_prefix_notation(text):  # `(lambda x ...)`, or a tree with free text.
        is_program = parse_python(text) is not None
    return Confidence.HIGH if is_program else Confidence.LOW


def parse_solution(solution: Solution) -> ParsedSolution:
    return ParsedSolution.concatenate(map(_parse_block, solution.blocks))


def _parse_block(code: str) -> ParsedSolution:
    if steps := extract_decomposition_steps(code):
        return ParsedSolution.create(steps)
    if not _QDMR_CALL.match(code) and python.has_python_syntax(code):
        return python.parse_program(code) or general.parse_formula(code)
    return general.parse_formula(code) or python.parse_program(code)
