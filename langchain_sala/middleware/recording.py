"""Convert a finished turn to a solution of the kind that a pool already contains."""

from collections.abc import Sequence
from typing import Any

from langchain_sala.errors import InputError
from langchain_sala.examples.entry import Entry, Example
from langchain_sala.examples.keys import Keys
from langchain_sala.middleware.runs import FinishedTurn, truncate_arguments
from langchain_sala.solutions import detect_notation

_SAMPLE_SIZE = 20
_CODE_NOTATIONS = {"sql", "cypher", "shell", "program"}
_FINAL_ANSWER_NOTATIONS = {"label", "record"}


def detect_pool_notation(keys: Keys, entries: Sequence[Entry]) -> str:
    """Return the notation of the curated `entries` or, with none, the one that the key names."""
    curated = [entry for entry in entries if entry.origin != "run"][:_SAMPLE_SIZE]
    notations = [detect_notation(keys.get_solution(entry.example)) or "" for entry in curated]
    if keys.is_conversation or "tools" in notations:
        return "tools"
    key_name = str(keys.answer_key).rpartition(".")[2].lower()
    default = key_name if key_name in _CODE_NOTATIONS else "tools"
    return max(notations, key=notations.count, default=default)


def create_solution(turn: FinishedTurn, keys: Keys, notation: str) -> str | list[Example] | None:
    """Return the code that ran last if `notation` is code, and otherwise the calls and answer.

    Returns:
        None if `turn` has no successful call, or ran no code in `notation`.

    Raises:
        InputError: The pool's solutions are of a kind that tool calls cannot stand beside.
    """
    if keys.is_resolved and not keys.answer_key:
        raise InputError("This pool cannot store runs, because it has no answer_key.")
    if notation in _FINAL_ANSWER_NOTATIONS:
        raise InputError(
            f"This pool cannot store runs, because its answer_key={keys.answer_key!r} contains a "
            f"{notation} and a run is a list of tool calls. Record into a separate pool."
        )
    if notation in _CODE_NOTATIONS:
        arguments = (value for call in reversed(turn.calls) for value in call["arguments"].values())
        return next((value for value in arguments if _is_code(value, notation)), None)
    if not turn.calls:
        return None
    answer = [] if turn.answer is None else [{"role": "assistant", "content": turn.answer}]
    return [*map(truncate_arguments, turn.calls), *answer]


def _is_code(value: Any, notation: str) -> bool:
    return isinstance(value, str) and detect_notation(value) == notation
