"""Convert rows of cells to examples: find the header, and key each cell by its column's name."""

import re
import unicodedata
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from langchain_sala.errors import InputError
from langchain_sala.examples.fields import is_database_query
from langchain_sala.examples.files.rows import Row
from langchain_sala.examples.key_names import Role, infer_key_role, is_solution_role

MAX_HEADER_INDEX = 20
"""The header is among this many non-empty rows."""

_COLUMN_NAME = re.compile(r"(?![\d. -]+$)[^=*+?？。!;|<>{}$]+")
_PANDAS_INDEX_NAME = re.compile(r"|unnamed:_0(?:\.\d+)?")


class TableRow(NamedTuple):
    """A row in which at least one cell is not blank."""

    location: str
    cells: list[str]

    @property
    def filled_cells(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]


def normalize_column_name(name: str) -> str:
    """Return the key for a header cell: "final_answer" for " Final Answer"."""
    # Format characters, such as a zero-width space, would make two keys that look the same.
    visible = "".join(char for char in name if unicodedata.category(char) != "Cf")
    return unicodedata.normalize("NFC", "_".join(visible.lower().split()))


def convert_table(rows: Sequence[TableRow]) -> list[Row]:
    """Return an example for each row below the header."""
    if not rows:
        return []
    header_index = find_header_index(rows)
    header, *body = rows[header_index:]
    _validate_header(header, rows[:header_index], body[:MAX_HEADER_INDEX])
    index_columns = _find_index_columns(header, body)
    column_by_name = _index_column_names(header, index_columns)
    used_columns = index_columns | set(column_by_name.values())
    # Empty trailing cells are harmless on every row. On one row, they can hide a shifted cell.
    widths = {len(row.cells) for row in body}
    is_rectangular = len(widths) == 1 and min(widths) > max(used_columns, default=0)
    unnamed_columns = sorted(set(range(max(widths, default=0))) - used_columns)
    for location, cells in body:
        column = next((n for n in unnamed_columns if n < len(cells) and cells[n].strip()), None)
        if len(cells) != len(header.cells) and (column is not None or not is_rectangular):
            raise InputError(
                f"{location}: The row has {len(cells)} cell{'s' * (len(cells) > 1)}, but the "
                f"header has {len(header.cells)}. Put double quotes around a cell that contains "
                "the delimiter or a line break, add any missing cell, or delete the row."
            )
        if column is not None:
            raise InputError(
                f"{location}: Column {column + 1} contains {cells[column]!r:.40} but has no name "
                "in the header. Name or delete the column."
            )
        if cells[1:] == header.cells[1:] and cells[0].lstrip("\ufeff") == header.cells[0]:
            raise InputError(f"{location}: This row repeats the header. Delete it.")
    return [(at, {name: cells[n] for name, n in column_by_name.items()}) for at, cells in body]


def find_header_index(rows: Sequence[TableRow]) -> int:
    """Return the index of the first known header, or else of the first row below any title."""
    rows = rows[:MAX_HEADER_INDEX]
    for index, row in enumerate(rows):
        if is_known_header(row):
            return index
    # A title fills one cell, and so does the header of one column of questions or conversations.
    for index, row in enumerate(rows):
        first_name, *other_names = row.filled_cells
        is_input = _infer_column_role(first_name) in (*range(Role.CONTEXT), Role.TRACE)
        if other_names or (is_input and len(first_name.split()) == 1):
            return index
    return 0


def is_known_header(row: TableRow) -> bool:
    """Return whether `row` names a question and a solution."""
    first_role, *roles = sorted(map(_infer_column_role, row.filled_cells))
    return first_role <= Role.TEXT and any(is_solution_role(r) or r is Role.QUERY for r in roles)


def _infer_column_role(cell: str) -> Role:
    is_name = len(cell.split()) <= 3 and "," not in cell and is_column_name(cell)
    return infer_key_role(normalize_column_name(cell)) if is_name else Role.UNKNOWN


def is_column_name(cell: str) -> bool:
    return bool(_COLUMN_NAME.fullmatch(cell)) and not is_database_query(cell)


def _validate_header(
    header: TableRow, titles: Sequence[TableRow], body: Sequence[TableRow]
) -> None:
    """Raise `InputError` if the first example would be lost as a title or as the header."""
    for title in titles:
        if len(title.filled_cells) >= len(header.filled_cells) > 1:
            raise InputError(
                f"{title.location}: This row is above the header, and could be a title or an "
                "example. Delete it, or move it below the header."
            )
    if is_known_header(header):
        return
    is_single_cell = len(header.filled_cells) == 1
    for column, cell in enumerate(header.cells):
        words = cell.split()
        values = [row.cells[column].split() for row in body if column < len(row.cells)] or [[]]
        # A name is shorter than its column's values, and does not start as one of them does.
        is_value = len(words) >= max(3, median(map(len, values)) * 0.7) or any(
            value[:1] == words[:1] and _infer_column_role(cell) is Role.UNKNOWN for value in values
        )
        if words and (is_value or not is_column_name(cell) or (is_single_cell and "," in cell)):
            raise InputError(
                f"{header.location}: {cell!r:.60} looks like data, not a column's name. Start with "
                "a header that names each column in a cell of its own, such as question,answer."
            )


def _find_index_columns(header: TableRow, body: Sequence[TableRow]) -> set[int]:
    """Return the columns of row numbers that pandas or R wrote."""
    return {
        column
        for column, name in enumerate(map(normalize_column_name, header.cells))
        if (name or column == 0)
        and _PANDAS_INDEX_NAME.fullmatch(name)
        and all(len("".join(row.cells[column : column + 1]).split()) <= 1 for row in body)
    }


def _index_column_names(header: TableRow, skipped_columns: set[int]) -> dict[str, int]:
    column_by_name: dict[str, int] = {}
    for column, name in enumerate(map(normalize_column_name, header.cells)):
        if name in column_by_name:
            raise InputError(
                f"{header.location}: Columns {column_by_name[name] + 1} and {column + 1} are both "
                f"named {name!r:.60}. Rename or delete one."
            )
        if name and column not in skipped_columns:
            column_by_name[name] = column
    return column_by_name
