"""Read an Excel workbook with openpyxl. Cells become text, like those of a CSV file."""

import logging
import re
from collections import defaultdict
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

from langchain_sala.errors import InputError, import_extra
from langchain_sala.examples.files.rows import Row
from langchain_sala.examples.files.tables import (
    TableRow,
    convert_table,
    find_header_index,
    is_known_header,
)
from langchain_sala.examples.key_names import Role, infer_key_role

logger = logging.getLogger(__name__)

# In a number format, these are quoted text, an escaped character, padding and a colour.
_FORMAT_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]')


class _ErrorValue(str):
    """The text of a cell whose formula failed, such as #DIV/0!."""


def read_excel_rows(path: Path) -> list[Row]:
    tables = _read_visible_sheets(path)
    known = [
        name for name, rows in tables.items() if is_known_header(rows[find_header_index(rows)])
    ]
    if len(names := known or list(tables)) > 1:
        raise InputError(
            f"{path}: The sheets {names[0]!r} and {names[1]!r} could both contain the examples. "
            "Put them all on one sheet, or hide the other sheets."
        )
    rows = convert_table(tables[names[0]]) if names else []
    _clear_error_values(rows)
    return rows


def _read_visible_sheets(path: Path) -> dict[str, list[TableRow]]:
    openpyxl = import_extra("openpyxl", "excel")
    with path.open("rb") as stream:
        try:
            # Only the full workbook has formulas and merged ranges. Only the read-only one can be
            # iterated without creating every cell up to the last formatted one, often millions.
            formulas = openpyxl.load_workbook(stream)
            results = openpyxl.load_workbook(stream, data_only=True, read_only=True)
        except Exception as error:  # a corrupt file raises whatever zipfile or the XML parser does
            raise InputError(
                f"{path}: Cannot read it as an Excel workbook ({error!s:.200}). Open it, remove "
                "any password, and save it as .xlsx."
            ) from error
        sheets = [sheet for sheet in formulas.worksheets if sheet.sheet_state == "visible"]
        tables = {sheet.title: _read_sheet(path, results[sheet.title], sheet) for sheet in sheets}
    return {name: rows for name, rows in tables.items() if rows}


def _read_sheet(path: Path, results: Any, formulas: Any) -> list[TableRow]:
    texts_by_row: dict[int, dict[int, str]] = defaultdict(dict)
    results.reset_dimensions()
    for cells in results.iter_rows():
        for cell in (cell for cell in cells if hasattr(cell, "row")):  # a gap has no coordinates
            # A program that writes text such as "=SUM(A:A)" leaves a formula with no result.
            has_result = cell.value is not None or cell.data_type == "str"
            text = _format_cell(cell if has_result else formulas.cell(cell.row, cell.column))
            if text.strip():
                texts_by_row[cell.row][cell.column] = text
    for merged in formulas.merged_cells.ranges:  # a passage merged down belongs to each question
        if text := texts_by_row.get(merged.min_row, {}).get(merged.min_col, ""):
            for row in texts_by_row.keys() & range(merged.min_row, merged.max_row + 1):
                texts_by_row[row][merged.min_col] = text
    columns = range(1, max(map(max, texts_by_row.values()), default=0) + 1)
    return [
        TableRow(f"{path}, sheet {results.title!r}, row {row}", [texts.get(n, "") for n in columns])
        for row, texts in sorted(texts_by_row.items())
    ]


def _format_cell(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case str() if cell.data_type == "e":
            return _ErrorValue(value)
        case str():
            return str(import_extra("openpyxl.utils.escape", "excel").unescape(value))
        case bool():
            return str(value).upper()
        case int() | float() if "%" in cell.number_format:
            is_scaled = "%" in _FORMAT_LITERAL.sub("", cell.number_format)
            suffix = "%" if "%" in re.sub("_.", "", cell.number_format) else ""
            return f"{value * 100 if is_scaled else value:.15g}{suffix}"
        case int() if set(cell.number_format) == {"0"}:
            return str(value).zfill(len(cell.number_format))
        case float():
            return f"{value:.15g}"  # Excel's precision
        case datetime() if value.time() == time():
            return value.date().isoformat()
        case date() | time():
            return value.isoformat()
    return str(getattr(value, "text", value))  # an array formula has its text there


def _clear_error_values(rows: list[Row]) -> None:
    """Blank each error value, or raise `InputError` if it is in a question or a solution."""
    errors = [
        (f"{location}: Column {key!r} contains the error {value}.", example, key)
        for location, example in rows
        for key, value in example.items()
        if isinstance(value, _ErrorValue)
    ]
    for message, example, key in errors:
        if infer_key_role(key) < Role.UNKNOWN or len(example) <= 2:
            raise InputError(f"{message} Correct it, or start it with ' if it is text.")
        example[key] = ""
    if errors:
        logger.warning("%s Cells with errors (%d) are read as blank.", errors[0][0], len(errors))
