"""Find the examples in the parsed contents of a JSON or YAML file."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from langchain_sala.errors import InputError
from langchain_sala.examples.files.rows import Row, format_item_location, format_line_location
from langchain_sala.examples.key_names import LANGSMITH_KEYS, Role, infer_key_role, is_solution_role
from langchain_sala.examples.messages import read_conversation

_EXAMPLE_LIST_NAME = re.compile(r"example|demo|shot", re.IGNORECASE)
_GROUP_LABEL_KEYS = ("intent", "label", "tag", "category", "name")
_UTTERANCE_KEYS = ("examples", "utterances", "patterns", "training_phrases")
_RASA_ENTITY = re.compile(r"\[([^][]+)](?:\([^()]*\)|\{[^{}]*}|\[[^][]*])")


def extract_rows(
    path: Path, documents: list[tuple[str, Any]], line_by_object_id: Mapping[int, int]
) -> list[Row]:
    """Return the examples in a file's top-level values. A single value may contain many.

    Args:
        documents: Each top-level value, after its location.
        line_by_object_id: The line on which each dict starts, by its `id()`.
    """
    if len(documents) == 1 and (items := _find_examples(*documents[0])) is not None:
        line_numbers = [line_by_object_id.get(id(item), 0) for item in items]
        if all(line_numbers) and len(set(line_numbers)) == len(items):
            locations = [format_line_location(path, number) for number in line_numbers]
        else:
            locations = [format_item_location(path, index + 1) for index in range(len(items))]
        documents = list(zip(locations, items, strict=True))
    rows = []
    for location, value in documents:
        if isinstance(value, list) and read_conversation(value):
            value = {"messages": value}
        if not isinstance(value, dict):
            raise InputError(
                f"{location}: An example must be an object, not {value!r:.40}. "
                'Write it as {"question": ..., "answer": ...}.'
            )
        rows.append((location, value))
    return _ungroup_utterances(rows) or rows


def _find_examples(location: str, value: Any) -> list[Any] | None:
    """Return the examples that `value` contains, or None if it is itself one example."""
    if isinstance(value, list):
        return _split_conversation(value) or value
    if not isinstance(value, dict):
        return None
    match value:
        case {"examples": str(name)} if Path(name).suffix and "\n" not in name:  # LangChain prompt
            raise InputError(f"{location}: The examples are in {name!r:.200}. Read that file.")
        case {"columns": [*names], "data": [[*_], *_] as table}:  # pandas' orient="split"
            if all(isinstance(row, list) and len(row) == len(names) for row in table):
                return [dict(zip(map(str, names), row, strict=True)) for row in table]
    are_questions = all(len(str(key).split()) > 2 or "?" in str(key) for key in value)
    if len(value) > 1 and are_questions and all(isinstance(item, str) for item in value.values()):
        return [{"question": key, "answer": answer} for key, answer in value.items()]
    if (columns := _find_columns(value)) is not None:
        return [dict(zip(value, cells, strict=True)) for cells in zip(*columns, strict=True)]
    if (
        len(value) > 1
        and all(map(_has_question, value.values()))
        and value.keys().isdisjoint(LANGSMITH_KEYS)
    ):
        return list(value.values())  # each example is under its name or number
    if len(value) > 1 and all(map(_is_string_list, value.values())) and not _has_question(value):
        if len(set(map(len, value.values()))) == 1:
            raise InputError(
                f"{location}: The keys {[*value][:3]!r:.80} could be columns or labels. Write a "
                'list of examples, as in [{"text": ..., "label": ...}].'
            )
        return [{"text": text, "label": label} for label, texts in value.items() for text in texts]
    return _select_list(location, value)


def _select_list(location: str, document: dict[str, Any]) -> list[Any] | None:
    """Return the list in `document` that is most like examples. A tie is an error."""
    lists = dict(_iter_object_lists(document))
    ranks = {
        key: (
            _has_question(items[0]) and (_has_solution(items[0]) or _has_conversation(items[0])),
            bool(_EXAMPLE_LIST_NAME.search(key)),
            _has_question(items[0]),
        )
        for key, items in lists.items()
    }
    best_rank = max(ranks.values(), default=())
    if _has_question(document) and not any(best_rank):
        return None
    best_keys = [key for key, rank in ranks.items() if rank == best_rank]
    if len(best_keys) > 1:
        raise InputError(
            f"{location}: The examples could be under {best_keys[0]!r:.60} or "
            f"{best_keys[1]!r:.60}. Keep one list of examples in the file."
        )
    if best_keys:
        return lists[best_keys[0]]
    return [] if [] in document.values() else None


def _iter_object_lists(value: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    """Yield each list of objects, after its path, except conversations, traces and choices."""
    for key, item in value.items():
        if isinstance(item, dict):
            yield from _iter_object_lists(item, f"{prefix}{key}.")
        elif (
            isinstance(item, list)
            and any(isinstance(element, dict) for element in item)
            and infer_key_role(key) not in (Role.TRACE, Role.CHOICES)
            and not read_conversation(item)
        ):
            yield f"{prefix}{key}", item


def _split_conversation(messages: list[Any]) -> list[Any]:
    """Return an example for each user message, if the file is one list of messages."""
    is_chat = all(isinstance(item, dict) and not _has_solution(item) for item in messages)
    conversation = read_conversation(messages) if is_chat else None
    return [
        {"messages": [{"role": "user", "content": exchange.question}, *exchange.messages]}
        for exchange in (conversation.exchanges if conversation else ())
    ]


def _ungroup_utterances(rows: list[Row]) -> list[Row]:
    """Return an example for each utterance that is grouped under an intent, as in Rasa NLU."""
    if any(map(_has_question, (group for _, group in rows))):
        return []
    examples: list[Row] = []
    for location, group in rows:
        label = next((group[key] for key in _GROUP_LABEL_KEYS if key in group), None)
        utterances = next((group[key] for key in _UTTERANCE_KEYS if key in group), None)
        if isinstance(utterances, str):
            lines = (line.strip() for line in utterances.splitlines())
            utterances = [_RASA_ENTITY.sub(r"\1", line[2:]) for line in lines if line[:2] == "- "]
        if label is None or not isinstance(utterances, list):
            continue  # such as a synonym or a lookup table
        for utterance in utterances:
            text = utterance.get("text") if isinstance(utterance, dict) else utterance
            if text is None:
                return []
            examples.append((location, {"text": str(text).strip(), "intent": label}))
    return examples


def _find_columns(value: dict[str, Any]) -> list[list[Any]] | None:
    """Return the columns of a table that was saved by column, as pandas does by default."""
    if len(value) < 2 or not any(infer_key_role(key) <= Role.TEXT for key in value):
        return None
    first = next(iter(value.values()))
    if isinstance(first, dict) and all(str(row).isdigit() for row in first):
        is_table = all(isinstance(c, dict) and c.keys() == first.keys() for c in value.values())
        return [[column[row] for row in first] for column in value.values()] if is_table else None
    is_table = all(isinstance(c, list) and len(c) == len(first) for c in value.values())
    return list(value.values()) if is_table and not read_conversation(first) else None


def _is_string_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _has_question(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    best_role = min(map(infer_key_role, value), default=Role.UNKNOWN)
    is_named = best_role <= Role.QUERY or (best_role is Role.TEXT and _has_solution(value))
    return is_named or _has_conversation(value)


def _has_solution(value: dict[str, Any]) -> bool:
    roles = [infer_key_role(key) for key in value]
    has_code = Role.QUERY in roles and Role.QUESTION in roles
    return has_code or any(is_solution_role(role) and role is not Role.TRACE for role in roles)


def _has_conversation(value: dict[str, Any]) -> bool:
    return any(map(read_conversation, value.values()))
