"""Read CSV and TSV files with the `csv` module."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from langchain_sala.errors import InputError
from langchain_sala.examples.files.rows import Row, format_line_location, read_text
from langchain_sala.examples.files.tables import (
    MAX_HEADER_INDEX,
    TableRow,
    convert_table,
    find_header_index,
    is_column_name,
    is_known_header,
)

_DELIMITERS = ",;\t|"
_EXCEL_DELIMITER_LINE = re.compile(r'(\s*)"?sep=([^\w\r\n" ])"?[,;\t ]*(?=[\r\n])', re.IGNORECASE)


def read_delimited_rows(path: Path) -> list[Row]:
    text = read_text(path)
    # The limit is global to the process, so it is never lowered.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    delimiters = _DELIMITERS
    if match := _EXCEL_DELIMITER_LINE.match(text):
        text, delimiters = match[1] + text[match.end() :], match[2]
    # csv.Sniffer is misled by the commas and semicolons in questions and SQL.
    samples = {delimiter: _read_from_header(path, text, delimiter) for delimiter in delimiters}
    delimiter = max(samples, key=lambda candidate: _score_sample(samples[candidate]))
    # Spaces that start a cell may be a program's indentation, unless the header has them too.
    names = samples[delimiter][0].filled_cells[1:] if samples[delimiter] else []
    is_padded = bool(names) and all(name.startswith(" ") for name in names)
    return convert_table(list(_parse_rows(path, text, delimiter, is_padded=is_padded)))


def _read_from_header(path: Path, text: str, delimiter: str) -> list[TableRow]:
    rows = list(islice(_parse_rows(path, text, delimiter, strict=False), MAX_HEADER_INDEX))
    return rows[find_header_index(rows) :]


def _score_sample(rows: list[TableRow]) -> tuple[int, ...]:
    """Return how well a delimiter splits a header and the `rows` below it. Higher is better."""
    if not rows:
        return ()
    header, *body = rows
    width = len(header.cells)
    matching_row_count = sum(len(row.cells) == width for row in body)
    is_split = width > 1 and matching_row_count > 0
    has_names = all(map(is_column_name, header.filled_cells))
    return is_known_header(header), is_split, has_names, matching_row_count * width


def _parse_rows(
    path: Path, text: str, delimiter: str, *, is_padded: bool = False, strict: bool = True
) -> Iterator[TableRow]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_padded, strict=strict)
    line_number = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                cells = [cell.rstrip(" ") for cell in cells] if is_padded else cells
                yield TableRow(format_line_location(path, line_number), cells)
            line_number = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{format_line_location(path, line_number)}: A cell opens with a quote that is not "
            "closed at the cell's end. Put the whole cell in double quotes, and write each quote "
            'inside it as "".'
        ) from None
