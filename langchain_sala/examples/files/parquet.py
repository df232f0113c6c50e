"""Read a Parquet file with pyarrow, and convert its values to JSON data."""

import math
from collections import Counter
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from uuid import UUID

from langchain_sala.errors import InputError, import_extra
from langchain_sala.examples.files.rows import Row, format_item_location


def read_parquet_rows(path: Path) -> list[Row]:
    arrow, parquet = import_extra("pyarrow", "parquet"), import_extra("pyarrow.parquet", "parquet")
    with path.open("rb") as stream:
        try:
            table = parquet.ParquetFile(stream).read()
            pandas_indexes = [n for n in table.column_names if n.startswith("__index_level_")]
            records = table.drop_columns(pandas_indexes).to_pylist(maps_as_pydicts="strict")
        except (arrow.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
            cause = " ".join(str(error).split())
            raise InputError(
                f"{path}: Cannot read it as Parquet ({cause:.200}). Export it again."
            ) from error
    for name, count in Counter(table.column_names).items():
        if count > 1:
            raise InputError(f"{path}: {count} columns are named {name!r}. Rename or delete one.")
    rows = []
    for item_number, record in enumerate(records, 1):
        location = format_item_location(path, item_number)
        rows.append((location, {k: _convert_value(v, location, k) for k, v in record.items()}))
    return rows


def _convert_value(value: Any, location: str, column: str) -> Any:
    match value:
        case float() if math.isnan(value):
            return None
        case None | str() | int() | float():
            return value
        case dict():
            return dict(_convert_value(list(value.items()), location, column))
        case list() | tuple():
            return [_convert_value(item, location, column) for item in value]
        case date() | time():
            return value.isoformat()
        case Decimal():
            return format(value, "f")  # a float would lose digits
        case timedelta():
            return value.total_seconds()
        case UUID():
            return str(value)
    raise InputError(
        f"{location}: Column {column!r} contains {type(value).__name__} data, which cannot be "
        "stored. Drop the column or convert it to text."
    )
