"""Convert a solution of any type to JSON-compatible data, and extract its text."""

import ast
import json
import re
from collections.abc import Mapping
from enum import Enum
from typing import Any

from langchain_sala.errors import InputError
from langchain_sala.examples.messages import get_object_fields, iter_output_strings
from langchain_sala.limits import MAX_NESTING, MAX_SOLUTION_CHARS, check_limit
from langchain_sala.solutions.python_syntax import parse_python

_LITERAL_START = re.compile(r"""\s*+(?:\[\s*+[\[{("']|\{\s*+["'])""")
_MEMORY_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_CODE_FENCE = re.compile(r"```(?:([\w+-]*+)[ \t\r]*+\n)?(.*?)(?:```|\Z)", re.DOTALL)
_OUTPUT_LANGUAGES = {"output", "result", "console", "stdout"}


def create_word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def normalize_solution(solution: Any) -> Any:
    """Copy `solution` as lists, dicts and scalars. A list or dict in a string is decoded."""
    if isinstance(solution, bytes):
        try:
            solution = solution.decode()
        except UnicodeDecodeError as error:
            raise InputError(f"solution is bytes, but not UTF-8 text: {error}.") from error
    if isinstance(solution, str):
        _check_length(solution)
        solution = decode_literal(solution)
        if isinstance(solution, str):
            return solution
    value_count = 0

    def copy_value(value: Any, depth: int) -> Any:
        nonlocal value_count
        # Counting every value keeps lists that share their items from multiplying the work.
        value_count += 1
        check_limit(value_count, MAX_SOLUTION_CHARS, "values in a solution")
        check_nesting(depth)
        if isinstance(value, Enum):
            return copy_value(value.value, depth + 1)
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, Mapping):
            return {str(key): copy_value(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [copy_value(item, depth + 1) for item in value]
        if isinstance(value, set | frozenset):  # Its iteration order differs between processes.
            return sorted((copy_value(item, depth + 1) for item in value), key=str)
        if callable(getattr(value, "tolist", None)) and not isinstance(value, type):
            return copy_value(value.tolist(), depth + 1)
        if fields := get_object_fields(value):
            return copy_value(fields, depth + 1)
        # An object's default text contains its address, which differs between runs.
        return _MEMORY_ADDRESS.sub("", str(value))

    return copy_value(solution, 0)


def decode_literal(text: str) -> Any:
    """Decode a list or dict in JSON or Python syntax. Return any other `text` unchanged."""
    if not _LITERAL_START.match(text):
        return text
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        tree = parse_python(text.strip())
    match tree:
        case ast.Module(body=[ast.Expr(value=literal)]):
            try:
                return ast.literal_eval(literal)
            except ValueError, TypeError, OverflowError:
                pass
    return text


def extract_solution_text(data: Any) -> str:
    """Join the strings of `data`, one per line. For a conversation, only the assistant's."""
    text = data if isinstance(data, str) else "\n".join(iter_output_strings(data))
    _check_length(text)
    return text


def extract_code_blocks(text: str) -> list[str]:
    """Return the code in the fences of `text`, without the blocks that show its output."""
    fences = _CODE_FENCE.findall(text)
    return [code for language, code in fences if language.lower() not in _OUTPUT_LANGUAGES]


def check_nesting(depth: int) -> None:
    check_limit(depth, MAX_NESTING, "levels of nesting in a solution")


def _check_length(text: str) -> None:
    check_limit(len(text), MAX_SOLUTION_CHARS, "characters in a solution")
