"""Read examples from a file. Input that could be read in two ways is an error."""

import os
from pathlib import Path

from langchain_sala.errors import InputError
from langchain_sala.examples.entry import Example
from langchain_sala.examples.files.delimited import read_delimited_rows
from langchain_sala.examples.files.excel import read_excel_rows
from langchain_sala.examples.files.json_files import read_json_rows
from langchain_sala.examples.files.parquet import read_parquet_rows
from langchain_sala.examples.files.rows import Row
from langchain_sala.examples.files.sql_files import read_sql_rows
from langchain_sala.examples.files.tables import normalize_column_name
from langchain_sala.examples.files.yaml_files import read_yaml_rows

__all__ = ["normalize_column_name", "read_examples", "read_rows"]

_READER_BY_SUFFIX = {
    ".jsonl": read_json_rows,
    ".ndjson": read_json_rows,
    ".json": read_json_rows,
    ".yaml": read_yaml_rows,
    ".yml": read_yaml_rows,
    ".csv": read_delimited_rows,
    ".tsv": read_delimited_rows,
    ".xlsx": read_excel_rows,
    ".xlsm": read_excel_rows,
    ".parquet": read_parquet_rows,
    ".sql": read_sql_rows,
}


def read_examples(path: str | os.PathLike[str]) -> list[Example]:
    """Return the examples in a JSONL, JSON, YAML, CSV, TSV, Excel, Parquet or SQL file, in order.

    CSV, TSV and Excel headers go through `normalize_column_name`. Other keys are unchanged.

    Raises:
        InputError: The file is unreadable, empty or ambiguous. The message gives the location.
    """
    return [example for _, example in read_rows(path)]


def read_rows(path: str | os.PathLike[str]) -> list[Row]:
    """Return a (location, example) pair for each example. A location is "pool.csv, line 12"."""
    path = Path(path)
    read_file = _READER_BY_SUFFIX.get(path.suffix.lower())
    try:
        if path.is_dir():
            raise InputError(f"{path}: This is a directory. Pass the path of one file in it.")
        if read_file is None:
            raise InputError(
                f"{path}: The suffix {path.suffix!r} is not a supported format. "
                f"Save the file as one of {', '.join(_READER_BY_SUFFIX)}."
            )
        rows = read_file(path)
    except OSError as error:
        raise InputError(
            f"{path}: Cannot open the file ({error.strerror}). Check the path and its permissions."
        ) from error
    if not rows:
        raise InputError(f"{path}: The file contains no examples. Add at least one.")
    return rows
