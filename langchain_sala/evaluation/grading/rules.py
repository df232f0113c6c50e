"""The graders that compare a response's text with the reference."""

import json
import math
import re
from contextlib import suppress
from typing import Any

from langchain_sala.errors import InputError
from langchain_sala.evaluation.dataset import Query
from langchain_sala.evaluation.grading.extraction import (
    find_answers,
    find_code,
    find_conclusion,
    remove_fences,
)
from langchain_sala.operations.operation import Steps, get_operation_name
from langchain_sala.solutions import READERS
from langchain_sala.solutions.arithmetic import evaluate_last_expression

_NUMBER = re.compile(
    r"(?:(?<![\w)])-)?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)"
    r"(?:/[1-9]\d*|[eE][-+]?\d+\b)?"
)
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}")
_OPTION = re.compile(r"(?<!\w)\(?([A-J])(?:\)|(?<=^.)\.) *+(.+?)(?=\s+\(?[A-J]\)|$)", re.MULTILINE)
_LEADING_LETTER = re.compile(r"\W*+(?:(?i:option|choice) )?\(?([A-J])(?:[).:,*}]|\s*$)")
_BRACKETED_LETTER = re.compile(r"\(([A-J])\)")
_TRUTH = re.compile(r"\b(true|false|yes|no(?! +\w))\b", re.IGNORECASE)
_ABSOLUTE_TOLERANCE = 1e-4
_ZERO_TOLERANCE = 1e-12


def _parse_numbers(text: str) -> list[float]:
    normalized = _LATEX_FRACTION.sub(r"\1/\2", text).replace("$", "").replace("−", "-")
    parts = (number.replace(",", "").partition("/") for number in _NUMBER.findall(normalized))
    return [float(numerator) / float(denominator or 1) for numerator, _, denominator in parts]


def find_final_number(text: str) -> float | None:
    """Return the number that `text` concludes with, or else its last."""
    line = (find_conclusion(text) or "").strip().partition("\n")[0]
    if numbers := _parse_numbers(line.rpartition("=")[2]):
        return numbers[0]
    return next(reversed(_parse_numbers(text)), None)


def evaluate_equation(text: str) -> float | None:
    """Return the value of the last equation's left side, whatever result is claimed for it."""
    try:
        value = evaluate_last_expression(remove_fences(text))
    except InputError:
        return None
    if value is None:
        return find_final_number(text)
    return value if math.isfinite(value) else None


def _compare_number(actual: float | None, query: Query) -> bool | None:
    expected = find_final_number(query.reference)
    if actual is None or expected is None:
        return None
    # A fixed tolerance would make all small numbers equal.
    tolerance = min(_ABSOLUTE_TOLERANCE, abs(expected) / 100) if expected else _ZERO_TOLERANCE
    return math.isclose(actual, expected, rel_tol=1e-9, abs_tol=tolerance)


def grade_number(response: str, query: Query) -> bool | None:
    """The response's final number equals the reference's."""
    return _compare_number(find_final_number(response), query)


def grade_equation(response: str, query: Query) -> bool | None:
    """The calculation written has the reference's value, so a slip in arithmetic is forgiven."""
    return _compare_number(evaluate_equation(response), query)


def _find_option_letter(text: str, question: str) -> str | None:
    text = find_conclusion(text) or text
    if leading := _LEADING_LETTER.match(text):
        return leading[1]
    letters = set(_BRACKETED_LETTER.findall(text))
    if not letters:
        options = {letter: words.strip() for letter, words in _OPTION.findall(question)}
        mentioned = {
            letter: words.casefold()
            for letter, words in options.items()
            if re.search(rf"(?<!\w){re.escape(words)}(?!\w)", text, re.IGNORECASE)
        }
        # "jewelry box" also contains the option "box".
        letters = {
            letter
            for letter, words in mentioned.items()
            if not any(words in mentioned[other] for other in mentioned.keys() - {letter})
        }
    return letters.pop() if len(letters) == 1 else None


def grade_choice(response: str, query: Query) -> bool | None:
    """The response names the right option, by its letter or its words."""
    letters = (_find_option_letter(answer, query.question) for answer in find_answers(response))
    actual, expected = (
        next(filter(None, letters), None),
        _find_option_letter(query.reference, query.question),
    )
    return None if actual is None or expected is None else actual == expected


def _find_truth_value(text: str) -> bool | None:
    if match := _TRUTH.search(find_conclusion(text) or "") or _TRUTH.match(text.lstrip(" *\n")):
        word = match[1]
    elif words := _TRUTH.findall(text):
        word = words[-1]
    else:
        return None
    return word.lower() in ("true", "yes")


def grade_boolean(response: str, query: Query) -> bool | None:
    """The response concludes true or yes, or false or no, as the reference does."""
    actual, expected = (
        _find_truth_value(remove_fences(response)),
        _find_truth_value(query.reference),
    )
    return None if actual is None or expected is None else actual == expected


def _normalize_text(text: str) -> str:
    if text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):  # JSON's keys may come in any order.
            data = json.loads(text, object_hook=_drop_null_fields, parse_float=_parse_float)
            text = json.dumps(data, sort_keys=True, ensure_ascii=False)
    return " ".join(re.findall(r"\w+|\S", text.casefold())).rstrip(" .;")


def _drop_null_fields(record: dict[str, Any]) -> dict[str, Any]:
    """A schema's optional fields are null in its objects, and usually absent from references."""
    return {key: value for key, value in record.items() if value is not None}


def _parse_float(text: str) -> float:
    """Return 2 for "2.0", because a schema's float field converts a reference's integer."""
    value = float(text)
    return int(value) if value.is_integer() else value


def grade_exact(response: str, query: Query) -> bool | None:
    """The response is the solution or the short answer, ignoring case, spacing and a final dot."""
    references = [query.final, remove_fences(query.solution)]
    if not query.final:
        references.append(find_conclusion(query.solution) or find_code(query.solution) or "")
    expected = set(map(_normalize_text, references)) - {""}
    return (
        not expected.isdisjoint(map(_normalize_text, find_answers(response))) if expected else None
    )


def _parse_steps(text: str) -> Steps:
    try:
        return tuple(READERS["mixed"](find_code(text) or text))
    except InputError:
        return ()


def grade_steps(response: str, query: Query) -> bool | None:
    """The response takes the reference solution's steps, variants included."""
    actual, expected = _parse_steps(response), _parse_steps(query.solution)
    return actual == expected if actual and expected else None


def grade_operators(response: str, query: Query) -> bool | None:
    """As `grade_steps`, without variants: `AGGREGATE['count']` equals `AGGREGATE['sum']`."""
    actual, expected = (
        [*map(get_operation_name, _parse_steps(text))] for text in (response, query.solution)
    )
    return actual == expected if actual and expected else None


def is_boolean(reference: str) -> bool:
    return bool(_TRUTH.fullmatch((find_conclusion(reference) or reference).strip(" .")))


def is_choice(reference: str) -> bool:
    return bool(_LEADING_LETTER.match(reference))


def is_number(reference: str) -> bool:
    """Return whether `reference` is or ends in a number. SQL ending in `= 5` does not count."""
    has_words = re.search(r"[^\W\d]{2}", reference)
    result = reference if has_words else reference.rpartition("=")[2]
    return bool(_NUMBER.fullmatch((find_conclusion(reference) or result).strip(" .$%\n")))
