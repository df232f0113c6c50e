"""Read SQL of any dialect, bare, in a code fence or among prose.

Steps come from sqlglot's tokens, in written order. Names come from its syntax tree.
"""

import functools
import re

from langchain_sala.solutions.base import Confidence, ParsedSolution, Solution
from langchain_sala.solutions.sql.names import extract_names
from langchain_sala.solutions.sql.steps import extract_steps
from langchain_sala.solutions.sql.tokens import tokenize_sql

_STATEMENT_START = (
    r"(?:SELECT\b(?!\[['\"])"
    r"|WITH\s++(?:RECURSIVE\s++)?[^\s(]{1,99}+\s*+(?:\([\w\s,]{1,999}\)\s*+)?AS\s*+\("
    r"|(?:INSERT|REPLACE|MERGE)\s++(?:OR \w++ |IGNORE )?INTO\b|DELETE\s++(?:\w++ )?FROM\b"
    r"|UPDATE\s++(?:\S{1,99}+\s++){1,3}SET\b|(?:CREATE|ALTER|DROP)\s++(?:TABLE|VIEW|INDEX)\b)"
)
# In upper case a statement may start anywhere. Otherwise it must start a line or follow a label.
_START = re.compile(
    rf"\b{_STATEMENT_START}|(?:^|(?<=[:`;]))[ \t(]{{0,40}}+(?i:{_STATEMENT_START})", re.MULTILINE
)
_COMMENTS = r"(?:\s|--.*+|/\*(?:[^*]|\*(?!/))*+\*/)*+"
_STARTS_WITH_SQL = re.compile(rf"(?:```(?:sql)?)?{_COMMENTS}(?i:(?!SELECT[(\[]){_STATEMENT_START})")
_LEADING_COMMENTS = re.compile(rf"\A{_COMMENTS}")
_SPARQL = re.compile(r"\{\s*+(?:\?[a-z]|\w++:\w++ \w++:|<http)")
_END = re.compile(r"\n[ \t\r]*+\n(?=[A-Z][a-z]++,? [a-z])|\n(?=[A-Z][a-z]*+(?::|(?: [a-z]++){3}))")
_PROSE = re.compile(
    r"""\b(?:the|an|your|my|our|me|each|this|that|which|these|those|near|about|(?<!similar\ )to)
    \s++(?!(?:from|as|where|join|on|in|is|and|or|order|group)\b)[a-z] | [a-z]\.\s*+\Z""",
    re.VERBOSE | re.IGNORECASE,
)
_QUOTED = re.compile(r"""'[^']*+'|"[^"]*+"|--.*+""")
_TABLE_KEYWORD = re.compile(r"\b(?:from|into|set|table|view|index)\b", re.IGNORECASE)
_SQL_SYNTAX = re.compile(rf"{_TABLE_KEYWORD.pattern}|[(*+]", re.IGNORECASE)


def estimate_confidence(solution: Solution) -> Confidence:
    if _STARTS_WITH_SQL.match(solution.text):
        return Confidence.CERTAIN
    if not _START.search(solution.text):
        return Confidence.NONE
    # Other notations have a `select` function too.
    return Confidence.MEDIUM if _TABLE_KEYWORD.search(solution.text) else Confidence.LOW


def parse_solution(solution: Solution) -> ParsedSolution:
    return ParsedSolution.concatenate(map(_parse_block, solution.blocks))


# Paraphrases of a question are often adjacent, and have the same query.
@functools.lru_cache(maxsize=32)
def _parse_block(text: str) -> ParsedSolution:
    code = _extract_statements(text)
    if not code:
        return ParsedSolution()
    sql = tokenize_sql(code)
    return ParsedSolution.create(extract_steps(sql.words), extract_names(sql))


def _extract_statements(text: str) -> str:
    """Return the SQL in `text` without the prose around it, or "" if it has none."""
    # A comment may contain "select" or an apostrophe.
    start = _START.search(text := _LEADING_COMMENTS.sub("", text, count=1))
    if start is None or _SPARQL.search(text):
        return ""
    code = _END.split(text[start.start() :], maxsplit=1)[0]
    if text[: start.start()].endswith("`"):
        code = code.partition("`")[0]
    is_upper_case = start[0].strip(" \t(")[:4].isupper()
    if not is_upper_case and _PROSE.search(_QUOTED.sub("", code).partition(";")[0]):
        return ""
    return code if _SQL_SYNTAX.search(code) else ""
