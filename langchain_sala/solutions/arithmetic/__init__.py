"""Read arithmetic as people write it. Each operator is a step, in the order in which it applies."""

import functools
import itertools
import math
import re

from langchain_sala.solutions import synonyms
from langchain_sala.solutions.arithmetic.expressions import (
    FUNCTION_MARKER,
    Expression,
    Term,
    evaluate_infix,
    extract_polish_steps,
)
from langchain_sala.solutions.arithmetic.normalization import normalize_arithmetic
from langchain_sala.solutions.arithmetic.prose import find_expressions
from langchain_sala.solutions.base import Confidence, ParsedSolution, Solution

_CALCULATOR_NOTE = re.compile(r"<<([^<>=]{1,1000}+)=[^<>]*+>>")
_DIGITS = re.compile(r"\d+")
# A period bounds no clause in `2.5`, `sq. ft` or `4 ft. + 2 ft.`.
_CLAUSE_END = re.compile(r"[\n;?!<>≤≥≠→⇒]=?|=>|[,:](?!\d)|\.(?!\d| ?[-+*/=]|(?<=[a-z].) [a-z])")
_INEQUALITY = re.compile(
    r"(?:(?<=[\d)π‼])|(?<=\b[a-z])) *+(?:<=?|(?<![</][a-z])>=?|[≤≥≠]) *+"
    r"(?=-?[\d(√πƒ]|-?[a-z]\b(?![>/]))"
)
_COMPARISON_MARKER = "≶"
_COLON_EQUATION = re.compile(
    r"(?<![\d.:])(\(?\d[\d.+*/() -]{0,40}+:[\d.+*/(): -]{1,40}+)= *+(\d++(?:\.\d++)?)(?! ?[:/\d])"
)
_HEADING = re.compile(r"\d++: |(?<=[a-z] )\d++:")
_DIGIT_OR_EQUALS = re.compile(r"[\d=＝<>≤≥≠]")
_LATEX = re.compile(r"\\[a-z]{2,}+\b")
# The hyphens in a regex's `[a-z]` and a command's `ls -l` are not subtractions.
_CODE = re.compile(
    r"\[\^?(?:a-[fz]|A-[FZ]|0-9)|\\[dsw][{+*]|(?<!\S)[a-z]{2,}+ --?[a-z]++(?![^\s=])(?! ?[-+*/=])"
)
_DATE_OR_PHONE = re.compile(
    r"""(?<![\d.+*/-])
    (?: [12]\d{3}([-/])[01]?\d\1[0-3]?\d
      | [0-3]?\d([-/])[0-3]?\d\2[12]\d{3}
      | (?:\+?\d{1,2}[-\ ])?(?:\(\d{3}\)\ ?|\d{3}-)\d{3}-\d{4}
    )(?![\d+*/-])""",
    re.VERBOSE,
)
_LABEL = re.compile(r"[A-Z][-/](?:[A-Z]|\d++)")  # N/A, T-34
_OPERATOR = re.compile(r"[-+*/÷^√%xX(ƒ‼≶]|\d[^\W\d]|mod")
_RANGE = re.compile(r"\s*+(\d{1,9})-(\d{1,9})\s*+")
_WORD = re.compile(r"(?<![^\W\d])(?!mod\b|ƒ)[^\W\d_]{2,}+(?![\d_])")
_SNAKE_CASE = re.compile(r"[a-z]{2}_[a-z]{2}")
_UNAMBIGUOUS_STEPS = (synonyms.ADD, synonyms.MULTIPLY, synonyms.ROOT, "factorial")


def estimate_confidence(solution: Solution) -> Confidence:
    text = solution.text
    if _CALCULATOR_NOTE.search(text) and "```" not in text:
        return Confidence.CERTAIN
    # `x = 2^3 + 1` is valid Python too, where it means something else.
    if not _WORD.search(text) and not _SNAKE_CASE.search(text):
        return Confidence.HIGH
    if _LATEX.search(text):
        return Confidence.MEDIUM
    return Confidence.LOW if _DIGIT_OR_EQUALS.search(text) else Confidence.NONE


def parse_solution(solution: Solution) -> ParsedSolution:
    return ParsedSolution.create(_extract_steps(solution.text))


def evaluate_last_expression(text: str) -> float | None:
    """Return the value of the first side with an operator in the last clause that has one.

    The value is NaN if it is undefined or has a variable, and None if `text` has no operator.
    """
    clauses = reversed(re.split(r"[\n;]|[.,] ", normalize_arithmetic(text)))
    sides = (side for clause in clauses for side in clause.split("="))
    expressions = (evaluate_infix(terms) for side in sides for terms in find_expressions(side))
    return next((expression.value for expression in expressions if expression.steps), None)


def _extract_steps(text: str) -> list[str]:
    # Calculator notes list the steps exactly, and the prose repeats them.
    templates = _DIGITS.sub("1", "=".join(_CALCULATOR_NOTE.findall(text))).split("=")
    if steps := [step for template in templates for step in _extract_note_steps(template)]:
        return steps
    if steps := extract_polish_steps(text.partition("=")[0]):
        return steps
    if _CODE.search(text) and not _LATEX.search(text):
        return []
    text = normalize_arithmetic(_CALCULATOR_NOTE.sub("", text))
    if ":" in text:
        text = _COLON_EQUATION.sub(_rewrite_colon, text)
    if any(symbol in text for symbol in "<>≤≥≠"):
        text = _INEQUALITY.sub(f" {_COMPARISON_MARKER} ", text)
    clauses = [clause for clause in _CLAUSE_END.split(text) if _OPERATOR.search(clause)]
    if steps := [step for clause in clauses for step in _extract_clause_steps(clause)]:
        return steps
    has_no_words = not _WORD.search(text)
    return [step for clause in clauses for step in _extract_unverified_steps(clause, has_no_words)]


@functools.lru_cache(maxsize=4096)
def _extract_note_steps(template: str) -> tuple[str, ...]:
    """Parse a calculator note whose digits are masked. A pool has few distinct templates."""
    term_lists = find_expressions(normalize_arithmetic(template))
    return tuple(step for terms in term_lists for step in evaluate_infix(terms).steps)


def _rewrite_colon(equation: re.Match[str]) -> str:
    """Rewrite the colon of `12 : 4 = 3` as a division, but not that of a time, ratio or heading."""
    divided = equation[1].replace(":", "÷")
    values = [evaluate_infix(terms).value for terms in find_expressions(divided)]
    is_correct = len(values) == 1 and math.isclose(values[0], float(equation[2]), rel_tol=0.01)
    is_heading = _HEADING.match(equation.string, equation.start())
    return f"{divided}= {equation[2]}" if is_correct and not is_heading else equation[0]


def _extract_clause_steps(clause: str) -> list[str]:
    first, *others = clause.split(_COMPARISON_MARKER)
    if not others:
        return _extract_equation_steps(clause) if "=" in clause else _extract_verified_steps(clause)
    steps = _extract_equation_steps(f"{first} =")
    for side in others:
        steps += [*_extract_equation_steps(f"= {side} ="), "comparative"]
    return steps


def _extract_equation_steps(clause: str) -> list[str]:
    """Parse `a = b = c`, skipping each side that only restates the previous one."""
    steps: list[str] = []
    chain: list[Expression] = []
    sides = clause.split("=")
    for index, side in enumerate(sides):
        is_last = index == len(sides) - 1
        term_lists = find_expressions(_DATE_OR_PHONE.sub("1", side) if is_last else side)
        if index and term_lists:
            first = term_lists.pop(0)
            is_result = is_last and _is_fraction(first) and any(item.steps for item in chain)
            if not (is_result or (is_last and _is_range(side))):
                chain.append(evaluate_infix(first))
        if term_lists and not is_last:
            # Words separate this expression from the last `=`, so it starts another equation.
            steps += _extract_chain_steps(chain)
            chain = [evaluate_infix(term_lists[-1])]
    return steps + _extract_chain_steps(chain)


def _extract_chain_steps(chain: list[Expression]) -> list[str]:
    # In `a + b = 3 + 4 = 7` the variables only name the numbers that follow.
    numeric = [side for side in chain if not math.isnan(side.value)]
    if len(chain) > 2 and any(side.steps for side in numeric):
        chain = numeric
    steps: list[str] = []
    previous_value = math.nan
    for side in chain:
        # `2 * 3 + 4 = 6 + 4` restates, but `3 + 4 = 7 * 2 = 14` continues.
        if side.steps and not math.isclose(side.value, previous_value):
            steps += side.steps
            previous_value = side.value
    return steps


def _extract_verified_steps(clause: str) -> list[str]:
    """Parse expressions that are followed by their value, as in `9 - 4 leaves 5`."""
    expressions = [evaluate_infix(terms) for terms in find_expressions(clause)]
    return [
        step
        for expression, result in itertools.pairwise(expressions)
        if not result.steps and math.isclose(expression.value, result.value)
        for step in expression.steps
    ]


def _extract_unverified_steps(clause: str, has_no_words: bool) -> list[str]:
    """Parse a clause with no equation. In prose, hyphens and slashes alone are not operators."""
    if _is_range(clause) or _LABEL.fullmatch(clause.strip()):
        return []
    steps = []
    for terms in find_expressions(_DATE_OR_PHONE.sub(" ", clause)):
        expression = evaluate_infix(terms)
        is_unambiguous = "÷" in clause or any(
            step in _UNAMBIGUOUS_STEPS for step in expression.steps
        )
        has_function = any(str(term).startswith(FUNCTION_MARKER) for term in terms)
        if has_no_words or has_function or (is_unambiguous and not math.isnan(expression.value)):
            steps += expression.steps
    return steps


def _is_fraction(terms: list[Term]) -> bool:
    unbracketed = [term for term in terms if term not in ("(", ")")]
    return (
        len(unbracketed) == 3
        and unbracketed[1] == "/"
        and all(isinstance(term, float) and term.is_integer() for term in unbracketed[::2])
    )


def _is_range(text: str) -> bool:
    bounds = _RANGE.fullmatch(text)
    return bounds is not None and int(bounds[1]) < int(bounds[2])
