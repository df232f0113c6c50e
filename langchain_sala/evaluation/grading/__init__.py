"""Grade a response. A grader returns True, False, or None when it finds no answer to grade."""

from collections.abc import Callable, Mapping

from langchain_sala.evaluation.dataset import Query
from langchain_sala.evaluation.grading import maths, rules, tool_calls
from langchain_sala.evaluation.grading.rules import evaluate_equation

type Grader = Callable[[str, Query], bool | None]

RULES: Mapping[str, Grader] = {
    "numeric": rules.grade_number,
    "equation": rules.grade_equation,
    "math": maths.grade_math,
    "choice": rules.grade_choice,
    "boolean": rules.grade_boolean,
    "exact": rules.grade_exact,
    "tool-calls": tool_calls.grade_calls,
    "steps": rules.grade_steps,
    "operators": rules.grade_operators,
}
"""The graders that need neither a database nor a model."""

__all__ = ["RULES", "Grader", "evaluate_equation"]
