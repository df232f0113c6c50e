"""Extract the steps of SQL clause by clause, in written order."""

from dataclasses import dataclass, field

from langchain_sala.solutions import synonyms
from langchain_sala.solutions.data import check_nesting
from langchain_sala.solutions.sql.tokens import IDENTIFIER, LITERAL

_CLAUSE_STEPS = {
    "SELECT": "select",
    "FROM": "",
    "JOIN": "project:join",
    "APPLY": "project:join",
    "WHERE": "filter",
    "GROUP BY": "group",
    "PARTITION BY": "group",
    "HAVING": "comparative",
    "QUALIFY": "comparative",
    "ORDER BY": "sort:asc",
    "LIMIT": "filter:limit",
    "FETCH": "filter:limit",
    "UNION": "union",
    "INTERSECT": "intersection",
    "EXCEPT": "discard",
    "MINUS": "discard",
    "SET": "",
    **{verb: verb.lower() for verb in ("INSERT", "UPDATE", "DELETE", "MERGE")},
    **{verb: verb.lower() for verb in ("CREATE", "ALTER", "DROP")},
}
_KEYWORD_STEPS = {
    "AND": "filter:and",
    "OR": "filter:or",
    "BETWEEN": "filter:between",
    "DISTINCT": "filter:distinct",
    "IN": "filter:in",
    "EXISTS": "filter:in",
    "WHEN": "boolean",
    "OVER": "window",
    **dict.fromkeys(("LIKE", "ILIKE", "RLIKE", "REGEXP", "GLOB", "SIMILAR TO"), "filter:like"),
}
_OPERATOR_STEPS = {
    "+": synonyms.ADD,
    "-": synonyms.SUBTRACT,
    "*": synonyms.MULTIPLY,
    "/": synonyms.DIVIDE,
    "%": synonyms.MODULO,
}
_NON_FUNCTIONS = {
    *("AS", "ON", "USING", "NOT", "ALL", "ANY", "SOME", "VALUES", "THEN", "ELSE", "CASE", "TOP"),
    *("FILTER", "LATERAL", "GROUP", "DECIMAL", "NUMERIC", "VARCHAR", "CHAR", "KEY", "CONFLICT"),
    *("EXCEPT", "EXCLUDE", "NVARCHAR", "NUMBER", "OFFSET", "ORDINAL", "TABLE", "WITH"),
    *("RENAME", "SAMPLE", "TABLESAMPLE"),
}
_RESERVED = _NON_FUNCTIONS | _CLAUSE_STEPS.keys() | _KEYWORD_STEPS.keys()
# In these the second word is no step: `* EXCEPT (a)` drops a column, and `FOR UPDATE` only locks.
_IGNORED_PAIRS = {
    *(("*", "EXCEPT"), ("*", "REPLACE"), ("FOR", "UPDATE"), ("DISTINCT", "FROM")),
    *(("ROWS", "BETWEEN"), ("RANGE", "BETWEEN"), ("IF", "EXISTS")),
}
# A name after these is a table, even when a bracket follows it.
_BEFORE_TABLE = {"INTO", "TABLE", "VIEW", "WITH", "RECURSIVE", "REFERENCES", "EXISTS"}


@dataclass
class _Scope:
    """The parser's state within one pair of brackets."""

    clause: str = ""
    sort_index: int | None = None
    in_between: bool = False
    lists_tables: bool = False
    deferred_steps: list[str] = field(default_factory=list)


def extract_steps(words: list[str]) -> list[str]:
    steps: list[str] = []
    scopes = [_Scope()]
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        scope = scopes[-1]
        if (
            word in (")", ";", "UNION", "INTERSECT", "EXCEPT")
            and (before, word) not in _IGNORED_PAIRS
        ):
            steps += scope.deferred_steps
            scope.deferred_steps = []
        if word == "(":
            scopes.append(_Scope())
            check_nesting(len(scopes) - 1)
        elif word == ")" and len(scopes) > 1:
            scopes.pop()
        elif word == "TOP" and after in (LITERAL, "("):
            # TOP is LIMIT, written early.
            scope.deferred_steps.append("filter:limit")
        elif word == "DESC" and scope.sort_index is not None:
            steps[scope.sort_index] = "sort:desc"
        elif word == "AND" and scope.in_between:
            scope.in_between = False
        elif word == "," and scope.clause in ("FROM", "JOIN"):
            # A list of tables is one join, since its join conditions are steps already.
            steps += [] if scope.lists_tables else ["project:join"]
            scope.lists_tables = True
        elif before == "," and after == "(" and len(scopes) == 1 and not scope.clause:
            continue  # In `WITH a AS (...), b(x) AS (...)`, b is no function.
        elif word in _CLAUSE_STEPS and (before, word) not in _IGNORED_PAIRS:
            scope.lists_tables &= word == "JOIN"
            scope.clause = word
            scope.sort_index = len(steps) if word == "ORDER BY" else None
            steps += filter(None, [_CLAUSE_STEPS[word]])
        else:
            scope.in_between |= word == "BETWEEN"
            steps += _get_word_steps(before, word, after)
    return steps + [step for scope in reversed(scopes) for step in scope.deferred_steps]


def _get_word_steps(before: str, word: str, after: str) -> list[str]:
    if word in ("IN", "EXISTS") and before == "NOT":
        return ["discard:in"]
    if (before, word) in _IGNORED_PAIRS or (word, after) == ("DISTINCT", "FROM"):
        return []
    if word in _KEYWORD_STEPS:
        return [_KEYWORD_STEPS[word]]
    if word in _OPERATOR_STEPS:
        follows_value = before in (LITERAL, IDENTIFIER, ")") or (
            before.isidentifier() and before not in _RESERVED
        )
        return [_OPERATOR_STEPS[word]] if follows_value and after not in ("FROM", ",") else []
    if (
        after == "("
        and word.isidentifier()
        and word not in _NON_FUNCTIONS
        and before not in _BEFORE_TABLE
    ):
        return ["boolean"] if word in ("IF", "IIF") else synonyms.get_function_steps(word)
    return []
