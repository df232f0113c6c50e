"""Read a SQL file in which a comment above each statement is its question."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

lazy import sqlglot
lazy from sqlglot.errors import TokenError
lazy from sqlglot.tokenizer_core import Token

from langchain_sala.errors import InputError
from langchain_sala.examples.files.rows import Row, format_line_location, read_text

_SESSION_KEYWORDS = ("USE", "SET", "PRAGMA", "BEGIN", "COMMIT", "GO")
_SET_OPERATORS = ("UNION", "ALL", "DISTINCT", "INTERSECT", "EXCEPT", "MINUS")
_BLANK_LINE = re.compile(r"\n[ \t]*\n")
_COMMENT_MARKER = re.compile(r"^\s*(?:--+|/\*+|\*+(?!/))|\*+/\s*$|[-=*#_~]{3,}")
_QUESTION_PREFIX = re.compile(
    r"\A(?:(?:q|question|query)\s*(?:\d+\s*[.:)-]?|:)|\d+[.:)](?!\d))\s*", re.IGNORECASE
)


def read_sql_rows(path: Path) -> list[Row]:
    text = read_text(path).replace("\r\n", "\n").replace("\r", "\n")
    try:
        tokens = sqlglot.tokenize(text)
    except TokenError as error:
        raise InputError(
            f"{path}: A quote or a comment is not closed ({' '.join(str(error).split()):.150}). "
            "Close it, and write a quote inside a string as ''."
        ) from None
    rows: list[Row] = []
    previous_end = 0
    for first, last in _split_statements(tokens):
        # A comment on the last line of the previous statement belongs to that statement.
        comments = text[previous_end : first.start]
        question = _extract_question(comments.partition("\n")[2] if previous_end else comments)
        previous_end = last.end + 1
        sql, location = text[first.start : previous_end], format_line_location(path, first.line)
        if first.text.upper() in (*_SESSION_KEYWORDS, ";"):
            continue
        if not question:
            raise InputError(
                f"{location}: The statement {sql!r:.60} has no question. Write it in a comment "
                "above the statement, or delete the statement."
            )
        rows.append((location, {"question": question, "sql": sql}))
    return rows


def _split_statements(tokens: list[Token]) -> Iterator[tuple[Token, Token]]:
    """Yield each statement's first and last token.

    A statement ends at a semicolon, or where a second top-level query starts without one.
    """
    if not tokens:
        return
    first, depth, has_select = tokens[0], 0, False
    for token, following in pairwise(tokens):
        keyword = _get_keyword(token)
        depth += (keyword == "(") - (keyword == ")")
        has_select |= depth == 0 and keyword == "SELECT"
        starts_query = _get_keyword(following) in ("SELECT", "WITH") and following.line > token.line
        is_complete = has_select and depth == 0 and keyword not in _SET_OPERATORS
        if keyword == ";" or (
            starts_query and is_complete and (token.comments or following.comments)
        ):
            yield first, token
            first, depth, has_select = following, 0, False
    yield first, tokens[-1]


def _get_keyword(token: Token) -> str:
    """Return the token's text in upper case, or "" if it is quoted."""
    return token.text.upper() if token.end - token.start + 1 == len(token.text) else ""


def _extract_question(comments: str) -> str:
    """Return the last paragraph of `comments`, since earlier ones are headings."""
    for paragraph in reversed(_BLANK_LINE.split(comments)):
        lines = (_COMMENT_MARKER.sub("", line).strip() for line in paragraph.splitlines())
        if question := _QUESTION_PREFIX.sub("", "\n".join(filter(None, lines))):
            return question
    return ""
