"""Read JSON and JSONL with the `json` module. Each is often saved with the other's suffix."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from langchain_sala.errors import InputError
from langchain_sala.examples.files.documents import extract_rows
from langchain_sala.examples.files.rows import NESTING_ERROR, Row, format_line_location, read_text

# Concatenating files leaves their byte-order marks between the values.
_VALUE_START = re.compile(r"[^\s\ufeff]")
_LINE_ENDING = re.compile(r"\r\n?")
_NEXT_BRACE = re.compile(r'(?:[^"{}]++|"(?:[^"\\]++|\\.)*+")*+([{}])')


def read_json_rows(path: Path) -> list[Row]:
    text = _LINE_ENDING.sub("\n", read_text(path))
    objects: list[dict[str, Any]] = []

    def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(result := dict(pairs)) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise InputError(
                f"The key {key!r:.60} is repeated in {result!r:.80}. Rename or delete one."
            )
        objects.append(result)
        return result

    decoder = json.JSONDecoder(object_pairs_hook=build_object, parse_constant=_parse_constant)
    documents = list(_decode_documents(path, text, decoder))
    line_numbers = _find_object_lines(text) if len(documents) == 1 else ()
    return extract_rows(path, documents, dict(zip(map(id, objects), line_numbers, strict=False)))


def _decode_documents(
    path: Path, text: str, decoder: json.JSONDecoder
) -> Iterator[tuple[str, Any]]:
    """Yield the location and the value of each top-level JSON value."""
    line_number, start, end = 1, 0, 0
    while match := _VALUE_START.search(text, end):
        line_number += text.count("\n", start, match.start())
        start, location = match.start(), format_line_location(path, line_number)
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise _create_syntax_error(path, error, start) from None
        except InputError as error:
            raise InputError(f"{location}: {error}") from None
        except RecursionError:
            raise InputError(f"{location}: {NESTING_ERROR}") from None
        except ValueError:
            raise InputError(f"{location}: A number has too many digits. Quote it.") from None
        yield location, value


def _find_object_lines(text: str) -> Iterator[int]:
    """Yield the first line of each object in valid JSON, in the order in which objects close."""
    open_lines, line_number, offset = [], 1, 0
    while match := _NEXT_BRACE.match(text, offset):
        line_number += text.count("\n", offset, match.end())
        offset = match.end()
        if match[1] == "{":
            open_lines.append(line_number)
        else:
            yield open_lines.pop()


def _create_syntax_error(path: Path, error: json.JSONDecodeError, start: int) -> InputError:
    # A missing bracket or a trailing comma is only detected at the next token, often a line later.
    end = max(start, len(error.doc[: error.pos].rstrip()))
    line_start = error.doc.rfind("\n", 0, end) + 1
    excerpt = error.doc[max(line_start, end - 30) : end + 20].partition("\n")[0].strip()
    location = format_line_location(path, error.doc.count("\n", 0, end) + 1)
    return InputError(
        f"{location}: Invalid JSON near {excerpt!r} ({error.msg.removesuffix(' at')}). Use "
        "straight double quotes, close every bracket, and remove comments and trailing commas."
    )


def _parse_constant(name: str) -> float | None:
    return None if name == "NaN" else float(name)  # a data frame writes NaN for a missing value
