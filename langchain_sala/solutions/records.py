"""Read a JSON record. Its fields are its steps; its keys and categorical values are names."""

import json
import re
from collections.abc import Iterator
from typing import Any

from langchain_sala.examples.key_names import is_solution_key
from langchain_sala.examples.messages import is_conversation
from langchain_sala.limits import MAX_NAME_CHARS, MAX_STEPS
from langchain_sala.solutions import arithmetic, general, programs
from langchain_sala.solutions.base import (
    Confidence,
    ParsedSolution,
    Solution,
    convert_to_step,
    parse_with_best_reader,
)
from langchain_sala.solutions.data import decode_literal
from langchain_sala.solutions.embedded import parse_embedded_code
from langchain_sala.solutions.labels import extract_field_labels, extract_labels

type Record = dict[str, Any]

# Up to three words that start with a letter: `high` or `in_progress`, but no date, id or address.
_CATEGORY = re.compile(r"(?=.{1,40}$)(?!.*\d\d\d)[^\W\d_][\w+#&/-]*+(?:[ .][\w+#&/-]++){0,2}")
_QUERY_OPERATOR = re.compile(r"\$(?!schema|ref|id|defs)[a-z]\w*+")
_DERIVATION_KEY = re.compile(r"step|work|calc|expr|expla|thought|plan|decomp", re.IGNORECASE)
_EMPTY_VALUES: tuple[Any, ...] = (None, "", [], {})


def estimate_confidence(solution: Solution) -> Confidence:
    is_data = not isinstance(solution.data, str) or "```" in solution.data
    return Confidence.CERTAIN if is_data else Confidence.NONE


def parse_solution(solution: Solution) -> ParsedSolution:
    records = _extract_records(solution)
    if not records:
        return ParsedSolution()
    names = list(_iter_names(records))
    if any(map(_QUERY_OPERATOR.fullmatch, names)):
        return _parse_query(records)
    # A derivation in a field, as in {"sql": ...} or {"reasoning": ...}, says more than the keys.
    derivation = parse_embedded_code(records) or _parse_derivation(records)
    labels = [label for record in records for label in _extract_record_labels(record, derivation)]
    steps = derivation.steps or _extract_field_steps(records)
    return ParsedSolution.create(steps, [*names, *labels, *derivation.names])


def _extract_records(solution: Solution) -> list[Record]:
    data = solution.data
    if isinstance(data, str) or is_conversation(data):
        data = decode_literal(solution.blocks[0]) if len(solution.blocks) == 1 else None
    items = data if isinstance(data, list) else [data]
    return items if all(isinstance(item, dict) for item in items) else []


def _parse_query(records: list[Record]) -> ParsedSolution:
    """Parse a MongoDB query in JSON as it is parsed in the shell's syntax."""
    query = general.parse_code(json.dumps(records, ensure_ascii=False))
    collections = [str(record.get("collection") or "") for record in records]
    return ParsedSolution.create(query.steps, [*collections, *query.names])


def _parse_derivation(records: list[Record]) -> ParsedSolution:
    fields = [
        {key: value for key, value in record.items() if _is_derivation(key, value)}
        for record in records
    ]
    return parse_with_best_reader(Solution(fields), (programs, arithmetic))


def _is_derivation(key: str, value: Any) -> bool:
    """Return False for a plain value, such as the size `3 x 4` or the score `10-5`."""
    return is_solution_key(key) or bool(_DERIVATION_KEY.search(key)) or "=" in str(value)


def _extract_record_labels(record: Record, derivation: ParsedSolution) -> list[str]:
    """Return the labels in label fields, or else in the record's only text field."""
    if derivation:
        return []
    texts = [value for value in record.values() if isinstance(value, str | list)]
    return extract_field_labels(record) or list(extract_labels(*texts) if len(texts) == 1 else ())


def _extract_field_steps(records: list[Record]) -> list[str]:
    keys = {key for record in records for key in record if record[key] not in _EMPTY_VALUES}
    steps = [convert_to_step(key.lstrip("$")) for key in sorted(keys)]  # JSON keys have no order.
    steps = [step for step in steps if 0 < len(step) <= MAX_NAME_CHARS]
    return steps if len(steps) <= MAX_STEPS else []


def _iter_names(data: Any, key: str = "") -> Iterator[str]:
    if isinstance(data, dict):
        for inner_key, value in data.items():
            if value not in _EMPTY_VALUES:
                yield inner_key
                yield from _iter_names(value, inner_key)
    elif isinstance(data, list):
        for item in data:
            yield from _iter_names(item, key)
    elif isinstance(data, bool):
        yield f"{key}: {str(data).lower()}"
    elif isinstance(data, str) and _CATEGORY.fullmatch(data):
        yield data
