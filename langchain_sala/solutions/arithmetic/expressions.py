"""Evaluate an expression, and list its operators in the order in which they apply."""

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

from langchain_sala.solutions import synonyms
from langchain_sala.solutions.data import check_nesting, create_word_set

Term = float | str
"""A number, an operator or a bracket. A variable, such as x, is NaN."""

NEGATE = "negate"
FACTORIAL = "‼"
ARGUMENT_SEPARATOR = "¦"
"""Replaces the comma between arguments, since an ordinary comma ends a clause."""
FUNCTION_MARKER = "ƒ"
"""Distinguishes a function (`ƒlog`) from a word. Alone, it is a user-defined one, as in `f(x)`."""
FUNCTIONS = create_word_set("""
    log ln exp sin cos tan sec csc cot arcsin arccos arctan abs floor ceil gcd lcm binom min max det
""")
# These apply to a whole term, as in `\sum 2k`.
BIG_OPERATORS = create_word_set("sum prod int lim")


class _Operator(NamedTuple):
    step: str
    precedence: float
    apply: Callable[..., float]


def _return_nan(*operands: float) -> float:
    return math.nan


def _create_function(name: str, precedence: float) -> _Operator:
    steps = synonyms.get_function_steps("integral" if name == "int" else name)
    return _Operator(steps[0] if steps else "", precedence, _return_nan)


_FUNCTIONS = {
    **{FUNCTION_MARKER + name: _create_function(name, 5) for name in ("", *FUNCTIONS)},
    **{FUNCTION_MARKER + name: _create_function(name, 1.5) for name in BIG_OPERATORS},
}
OPERATORS = {
    **_FUNCTIONS,
    ARGUMENT_SEPARATOR: _Operator("", 0.5, _return_nan),
    FACTORIAL: _Operator("factorial", 6, lambda n: math.gamma(n + 1)),
    "+": _Operator(synonyms.ADD, 1, operator.add),
    "-": _Operator(synonyms.SUBTRACT, 1, operator.sub),
    "*": _Operator(synonyms.MULTIPLY, 2, operator.mul),
    "/": _Operator(synonyms.DIVIDE, 2, operator.truediv),
    "%": _Operator(synonyms.MODULO, 2, operator.mod),
    NEGATE: _Operator("", 3, operator.neg),
    "^": _Operator(synonyms.POWER, 4, math.pow),
    "√": _Operator(synonyms.ROOT, 5, math.sqrt),
}
PREFIX_OPERATORS = {"√", *_FUNCTIONS}
_UNARY = {NEGATE, FACTORIAL, *PREFIX_OPERATORS}


class Expression(NamedTuple):
    """An expression's steps, and its `value`, which is NaN if it cannot be computed."""

    steps: list[str]
    value: float


def evaluate_infix(terms: list[Term]) -> Expression:
    """Run the shunting-yard algorithm. Unmatched brackets and dangling operators are ignored."""
    steps: list[str] = []
    values: list[float] = []
    stack: list[str] = []
    depth = 0

    def apply_down_to(precedence: float) -> None:
        while stack and stack[-1] != "(" and OPERATORS[stack[-1]].precedence >= precedence:
            symbol = stack.pop()
            arity = 1 if symbol in _UNARY else 2
            if len(values) >= arity:
                values[-arity:] = [_apply_operator(symbol, values[-arity:])]
                steps.extend(filter(None, [OPERATORS[symbol].step]))

    for term in terms:
        if not isinstance(term, str):
            values.append(term)
        elif term == ")":
            apply_down_to(0)
            if stack:
                stack.pop()
                depth -= 1
        elif term == FACTORIAL:
            stack.append(term)
            apply_down_to(OPERATORS[term].precedence)
        elif term == "(" or term in _UNARY:
            stack.append(term)
            depth += term == "("
            check_nesting(depth)
        else:
            # Powers are right-associative.
            apply_down_to(OPERATORS[term].precedence + (term == "^"))
            stack.append(term)
    while stack:
        apply_down_to(0)
        del stack[-1:]
    return Expression(steps, values[-1] if values else math.nan)


def _apply_operator(symbol: str, operands: list[float]) -> float:
    try:
        return OPERATORS[symbol].apply(*operands)
    except ArithmeticError, ValueError:
        return math.nan


def extract_polish_steps(text: str) -> list[str]:
    """Return the steps of `text` if it is all in prefix (`* + 1 2 3`) or postfix notation."""
    words = (
        text.replace(ARGUMENT_SEPARATOR, " ")
        .replace("(", " ")
        .replace(")", " ")
        .replace("**", "^")
        .split()
    )
    symbols = [word for word in words if word in OPERATORS and word not in _UNARY]
    if not symbols or len(words) != 2 * len(symbols) + 1:
        return []
    if any(word.isalpha() and len(word) > 2 for word in words):
        return []
    if words[0] not in OPERATORS:
        return [OPERATORS[symbol].step for symbol in symbols] if words[-1] in OPERATORS else []
    steps: list[str] = []
    stack: list[tuple[str, bool]] = []  # Each operator, and whether it has its first operand.
    for index, word in enumerate(words):
        if word in OPERATORS:
            stack.append((word, False))
            continue
        while stack and stack[-1][1]:
            steps.append(OPERATORS[stack.pop()[0]].step)
        if not stack:
            return steps if index == len(words) - 1 else []
        stack[-1] = (stack[-1][0], True)
    return []
