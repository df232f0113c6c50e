"""An example with its location in a file, and the text that the text formats parse."""

from pathlib import Path

from langchain_sala.errors import InputError
from langchain_sala.examples.entry import Example
from langchain_sala.limits import MAX_NESTING

type Row = tuple[str, Example]
"""A location, such as "pool.csv, line 2", and the example there."""

NESTING_ERROR = f"Values are nested more than {MAX_NESTING} levels deep. Flatten them."


def format_line_location(path: Path, line_number: int) -> str:
    return f"{path}, line {line_number}"


def format_item_location(path: Path, item_number: int) -> str:
    return f"{path}, item {item_number}"


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file, with its line endings unchanged."""
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = len(error.object[: error.start + 1].splitlines())
        raise _create_encoding_error(path, line_number) from None
    if "\0" in text[:4]:  # UTF-16 without a byte-order mark
        raise _create_encoding_error(path, 1)
    if text.lstrip().startswith("```") or text.rstrip().endswith("\n```"):
        line_number = text.count("\n", 0, text.index("```")) + 1
        raise InputError(
            f"{format_line_location(path, line_number)}: The examples are inside a Markdown code "
            "fence. Delete the ``` lines and any text outside them."
        )
    return text


def _create_encoding_error(path: Path, line_number: int) -> InputError:
    return InputError(
        f"{format_line_location(path, line_number)}: This is not UTF-8 text. "
        'Save the file with the UTF-8 encoding (in a spreadsheet, as "CSV UTF-8").'
    )
