"""Check a pool's SQL against a database, and its names against the schema."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from langchain_sala.errors import InputError
from langchain_sala.evaluation.grading.databases import QueryError, ReadOnlyDatabase
from langchain_sala.evaluation.grading.execution import find_queries
from langchain_sala.evaluation.grading.extraction import find_code
from langchain_sala.llm.workers import Workers

# A write or a misspelt SELECT, as opposed to a sentence that declines to answer.
_OTHER_STATEMENT = re.compile(
    r"\s*[a-z]+\s.*?\b(?:from|into|set|table)\b.*[^.?!\s]\s*", re.IGNORECASE | re.DOTALL
)


def find_sql_errors(
    solutions: Sequence[str], database: ReadOnlyDatabase, workers: Workers
) -> dict[int, str]:
    """Return the database's error for the index of each solution whose SQL fails."""
    candidates = {solution: _find_statements(solution) for solution in solutions}
    if solutions and not any(candidates.values()):
        raise InputError(
            f"--database (database) is set, but none of the {len(solutions):,} solutions contains "
            f"SQL. The first is {solutions[0]!r:.80}."
        )

    def find_error(solution: str) -> str | None:
        errors = []
        for sql in candidates[solution]:
            try:
                database.fetch_rows(sql)
            except QueryError as error:
                errors.append(str(error))
            else:
                return None
        return errors[0] if errors else None

    results = workers.map(find_error, list(candidates), "Running SQL", threads=False)
    errors = dict(zip(candidates, results, strict=True))
    return {index: error for index, solution in enumerate(solutions) if (error := errors[solution])}


def find_unused_schema(
    names_by_example: Iterable[Sequence[str]], columns_by_table: Mapping[str, Sequence[str]]
) -> tuple[list[str], list[str]]:
    """Return the tables that no example names, and the other tables' unnamed columns.

    A column counts as used if one example names both it and its table.
    """
    tables = {table.casefold() for table in columns_by_table}
    names_by_table = defaultdict[str, set[str]](set)
    for names in names_by_example:
        normalized = {part for name in names for part in (name, *name.split("."))}
        normalized = {name.casefold() for name in normalized}
        for table in tables & normalized:
            names_by_table[table] |= normalized
    unused_tables = [table for table in columns_by_table if table.casefold() not in names_by_table]
    unused_columns = [
        f"{table}.{column}"
        for table, columns in columns_by_table.items()
        if table.casefold() in names_by_table
        for column in columns
        if column.casefold() not in names_by_table[table.casefold()]
    ]
    return unused_tables, unused_columns


def _find_statements(solution: str) -> list[str]:
    text = find_code(solution) or solution
    return find_queries(solution) or ([text] if _OTHER_STATEMENT.fullmatch(text) else [])
