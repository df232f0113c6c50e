"""Read a short answer, such as `refund` or `True`, as a label: its own step and name."""

import re
from collections.abc import Mapping
from typing import Any

from langchain_sala.limits import MAX_NAME_CHARS
from langchain_sala.operations.operation import normalize_name
from langchain_sala.solutions.base import Confidence, ParsedSolution, Solution, convert_to_step

_MAX_WORDS = 6
_MAX_WORDS_IN_LIST = 4
_MAX_LABELS = 20
_CODE_OR_DECIMAL = re.compile(r"[\n\\{}=^;]|.\[|\].|://|^-?\d*+\.\d++$")
# Chinese, Japanese and Thai put no spaces between words.
_SENTENCE = re.compile(r"\s.*\s.*[.!?]$|^(?:I|Sorry)\b[ ',’]|[。！？]|[฀-๿぀-鿿]{13}")
_SENTENCE_CASE = re.compile(r"[A-Z][^,]*+, [a-z]")
# The commas in `1,000` and in `fruit (red, ripe)` separate no labels.
_DELIMITER = re.compile(r"(?:[;|\n、，；]|(?<!\d),|,(?!\d{3}\b))(?![^()]{0,80}+\))")
# The last word of a field that contains a label, or any word of a tool that assigns one.
_LABEL_FIELD = re.compile(
    r"(?:^|_)(?:(?:label|intent|tag|topic|sentiment|emotion|verdict|decision|prediction|route"
    r"|department|queue|team|answer)s?|class(?:es|ification)?|categor(?:y|ies)|priority|severity)"
    r"(?:_name|_id)?$"
)
_LABELLING_TOOL = re.compile(
    r"classif|categori[sz]|triage|(?:^|_)(?:intent|sentiment|label)(?:_|$)|^(?:route|tag)(?:_|$)"
)
_ENUM_VALUE = re.compile(r"[^\W\d_]++(?:_[^\W\d_]++)++")


def estimate_confidence(solution: Solution) -> Confidence:
    return Confidence.FALLBACK


def parse_solution(solution: Solution) -> ParsedSolution:
    data = solution.data
    items = data if isinstance(data, list) else [data]
    labels = extract_labels(data if all(map(_is_scalar, items)) else solution.text)
    return ParsedSolution(tuple(map(convert_to_step, labels)), labels, is_label=bool(labels))


def extract_labels(value: Any) -> tuple[str, ...]:
    """Return the sorted labels in `value`: one label, a delimited string or a list. Else `()`."""
    # A column of class numbers becomes floats when one of its cells is empty.
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str | int) for item in items):
        return ()
    labels = sorted({label.strip() for item in items for label in _split_labels(str(item))})
    if len(labels) > _MAX_LABELS or not all(map(_is_label, labels)):
        return ()
    return tuple(dict.fromkeys(label.removesuffix(".") for label in labels))


def extract_field_labels(fields: Mapping[str, Any]) -> list[str]:
    """Return the labels in the fields that are named like `label` or `intent`, at any depth."""
    labels: list[str] = []
    for key, value in fields.items():
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, Mapping):
                labels += extract_field_labels(item)
        if not isinstance(value, bool) and _LABEL_FIELD.search(normalize_name(key)):
            labels += extract_labels(value)
    return labels


def extract_argument_labels(tool_name: str, arguments: Any) -> list[str]:
    """Return the labels in a call such as `classify(label="refund")`. Other values are data."""
    is_named = isinstance(arguments, Mapping)
    if is_named and (labels := extract_field_labels(arguments)):
        return labels
    values = list(arguments.values()) if is_named else [arguments]
    texts = [value for value in values if isinstance(value, str | list)]
    if _LABELLING_TOOL.search(normalize_name(tool_name)):
        return [label for text in texts for label in extract_labels(text)]
    return [str(text) for text in texts if len(texts) == 1 and _ENUM_VALUE.fullmatch(str(text))]


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | int | float)


def _split_labels(text: str) -> list[str]:
    if len(text) > _MAX_LABELS * MAX_NAME_CHARS:
        return [text]
    parts = [part for part in _DELIMITER.split(text) if part.strip()]
    is_list = all(len(part.split()) <= _MAX_WORDS_IN_LIST for part in parts)
    is_sentence = _SENTENCE.search(" ".join(text.split())) or _SENTENCE_CASE.match(text)
    return parts if is_list and not is_sentence else [text]


def _is_label(text: str) -> bool:
    if len(text) > MAX_NAME_CHARS or len(text.split()) > _MAX_WORDS:
        return False
    if _CODE_OR_DECIMAL.search(text) or _SENTENCE.search(text):
        return False
    return 0 < len(convert_to_step(text)) <= MAX_NAME_CHARS
