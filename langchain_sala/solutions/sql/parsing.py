"""Parse tokenized SQL with sqlglot, without logging."""

import contextlib
import logging
from contextvars import ContextVar

lazy from sqlglot import exp

from langchain_sala.solutions.sql.tokens import TokenizedSQL, get_dialect

# These cover the syntax that SQLite's parser rejects, such as `TOP 5` and `payload:field`.
_FALLBACK_DIALECTS = ("tsql", "snowflake")
# This bounds backtracking, which is exponential in `date(date(...))` and in JOINs without ON.
_MAX_NODES_PER_TOKEN = 20

# sqlglot logs the text of any statement that it does not support. Only our own calls are muted.
_is_parsing = ContextVar("is_parsing_sql", default=False)
logging.getLogger("sqlglot").addFilter(lambda _: not _is_parsing.get())


def parse_statements(sql: TokenizedSQL) -> list[exp.Expr]:
    """Return the syntax tree of each statement, or `[]` if no dialect can parse them all."""
    max_nodes = _MAX_NODES_PER_TOKEN * len(sql.tokens)
    for name in dict.fromkeys((sql.dialect, *_FALLBACK_DIALECTS)):
        dialect = get_dialect(name)
        # Besides `ParseError`, invalid input raises `RecursionError`, `IndexError` and others.
        with _is_parsing.set(True), contextlib.suppress(Exception):
            tokens = sql.tokens if name == sql.dialect else dialect.tokenize(sql.code)
            trees = list(filter(None, dialect.parser(max_nodes=max_nodes).parse(tokens, sql.code)))
            if not any(isinstance(tree, exp.Command) for tree in trees):
                return trees
    return []
