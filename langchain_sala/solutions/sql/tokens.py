"""Tokenize SQL in the dialect that its syntax indicates."""

import contextlib
import functools
import re
from typing import TYPE_CHECKING, NamedTuple

lazy import sqlglot

if TYPE_CHECKING:  # `NamedTuple` evaluates its annotations, which would load a lazy import.
    from sqlglot import Token

LITERAL = "<literal>"
IDENTIFIER = "<identifier>"

# SQLite accepts every dialect's quoted identifiers: "name", `name` and [name].
_DEFAULT_DIALECT = "sqlite"
_DIALECT_PATTERNS = {
    "bigquery": re.compile(
        r"'''\w|\"\"\"\w|\b[rR]'|\[(?:SAFE_)?(?:OFFSET|ORDINAL)\("
        r"|(?i:(?:DATE|TIMESTAMP)_(?:DIFF|TRUNC)\((?!'))"
    ),
    "postgres": re.compile(r"\$\w*+\$|\s\$\d|\b[eE]'|\w\[\d|(?i:ARRAY)\s?\[|#>"),
    "snowflake": re.compile(r"(?<!\S)// ?[^\W\d]"),
    "mysql": re.compile(
        r"""\\['"]|(?<!\S)(?<!FROM )(?<!JOIN )(?<!INTO )(?<!TABLE )#(?!#|\w++\.\w)"""
        r"|TIMESTAMP(?:ADD|DIFF)\(",
        re.IGNORECASE,
    ),
    "tsql": re.compile(
        r"DATE(?:ADD|PART|NAME|TRUNC)\(|DATEDIFF\(\s*+(?:year|quarter|month|week|day|hour|minute"
        r"|second|yy|yyyy|qq|mm|wk|dd|hh)\s*+,",
        re.IGNORECASE,
    ),
}
# One search that rules out all of `_DIALECT_PATTERNS` for most queries.
_ANY_DIALECT = re.compile(r"""[\\$#\[]|//|'''|\"\"\"|[eErR]'|(?i:add|diff|part|name|trunc)\(""")
# A BigQuery project name may contain hyphens. Quoting it keeps them from being subtractions.
_HYPHENATED_TABLE = re.compile(
    r"(?i)\b((?:FROM|JOIN|INTO|UPDATE)\s++)(\w++(?:-\w++)++)(?=\.[^\W\d])"
)
_FORMAT_PARAMETER = re.compile(r"(?<=[=(,\s])%(?:\(\w++\))?s\b")
_STATEMENT_STARTS = {
    *("SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "MERGE", "CREATE", "ALTER", "DROP", "(", ";")
}


class TokenizedSQL(NamedTuple):
    """SQL statements and their tokens.

    Attributes:
        code: The statements, without any prose after the last semicolon.
        dialect: The name of the sqlglot dialect that produced `tokens`.
        tokens: sqlglot's tokens of `code`.
        words: Each token in upper case. A literal is `LITERAL`, and a quoted or qualified
            identifier is `IDENTIFIER`.
    """

    code: str
    dialect: str
    tokens: list[Token]
    words: list[str]


def tokenize_sql(code: str) -> TokenizedSQL:
    """Tokenize `code` up to its first unclosed quote or the prose after its last statement."""
    code = _HYPHENATED_TABLE.sub(r"\1`\2`", code) if "-" in code else code
    code = _FORMAT_PARAMETER.sub("0", code) if "%" in code else code
    dialect, tokens = _detect_dialect(code)
    placeholders = _get_placeholders()
    words: list[str] = []
    previous = ""
    for token in tokens:
        word = placeholders.get(token.token_type) or token.text.upper()
        if previous == ";" and word not in _STATEMENT_STARTS:
            code = code[: token.start]
            break
        if previous == "." and word.isidentifier():
            word = word if code.startswith("(", token.end + 1) else IDENTIFIER
        elif code[token.start] == '"':
            word = IDENTIFIER
        words.append(previous := word)
    return TokenizedSQL(code, dialect, tokens[: len(words)], words)


def _detect_dialect(code: str) -> tuple[str, list[Token]]:
    """Return the first indicated dialect in which the quotes of `code` balance, and its tokens."""
    if _ANY_DIALECT.search(code):
        for dialect, pattern in _DIALECT_PATTERNS.items():
            if pattern.search(code):
                tokens = _run_tokenizer(code, dialect)
                if tokens and _has_balanced_quotes(code, tokens):
                    return dialect, tokens
    return _DEFAULT_DIALECT, _run_tokenizer(code, _DEFAULT_DIALECT)


def _has_balanced_quotes(code: str, tokens: list[Token]) -> bool:
    after_strings = (
        code[token.end + 1 : token.end + 2] for token in tokens if code[token.end] in "'\""
    )
    remainder = code[tokens[-1].end + 1 :].lstrip()
    return not remainder.startswith(("'", '"', "$")) and not any(map(str.isalnum, after_strings))


def _run_tokenizer(code: str, dialect: str) -> list[Token]:
    tokenizer = get_dialect(dialect).tokenizer()
    # An unclosed quote ends the query. The tokens before it are still valid.
    with contextlib.suppress(sqlglot.TokenError):
        tokenizer.tokenize(code)
    return tokenizer.tokens


@functools.cache
def get_dialect(name: str) -> sqlglot.Dialect:
    return sqlglot.Dialect.get_or_raise(name)


@functools.cache
def _get_placeholders() -> dict[sqlglot.TokenType, str]:
    literals = [kind for kind in sqlglot.TokenType if kind.name.endswith(("STRING", "NUMBER"))]
    return {**dict.fromkeys(literals, LITERAL), sqlglot.TokenType.IDENTIFIER: IDENTIFIER}
