"""Read Cypher clause by clause, with the same steps as the equivalent SQL."""

import re

from langchain_sala.solutions import synonyms
from langchain_sala.solutions.base import Confidence, ParsedSolution, Solution
from langchain_sala.solutions.data import check_nesting

_NODE_PATTERN = r"(?:\w++\s*+=\s*+)?(?:\w*Paths?\s*+)?\(\s*+\w*+\s*+[:){]"
_START = re.compile(
    rf"""(?:^|(?<=[:`]))[ \t]*+(?:(?:EXPLAIN|PROFILE)\s++)?
    (?: (?:WITH\s[^\n:`]{{1,200}}?\s)?(?i:(?:OPTIONAL\s++)?MATCH|MERGE|CREATE)\s*+{_NODE_PATTERN}
      | UNWIND\s | LOAD\ CSV\s | CALL\s++(?:\{{|\w++\.[\w.]++\() )""",
    re.MULTILINE | re.VERBOSE,
)
_DETECTION_PATTERN = re.compile(
    r"\(\s*+\w*+\s*+:|\)\s*+<?-[-\[]|\b(?:RETURN|YIELD|DELETE)\b|\)\s++return\b"
)
_END = re.compile(r"\n[ \t\r]*+\n(?=[A-Z][a-z]++,? [a-z])")
_TOKEN = re.compile(
    r"""(?P<comment>//.*+|/\*(?s:.*?)(?:\*/|\Z))
      | (?P<value>'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|\$\w++|\d\w*+(?:\.\d++)?)
      | `[^`]*+` | (?i:ORDER\s++BY\b) | \w++ | <?--?>?(?=\s*+[\[(])|=~|\S""",
    re.VERBOSE,
)
_LITERAL = "<value>"
# The two kinds of braces: `(:Boat {name: "Ann"})`, or `date({year: 2020})`.
_PROPERTIES = "properties"
_MAP = "map"
_KEYWORD_STEPS = {
    "MATCH": "select",
    "WHERE": "filter",
    "AND": "filter:and",
    "OR": "filter:or",
    "XOR": "filter:or",
    "NOT": "discard",
    "EXISTS": "filter:in",
    "DISTINCT": "filter:distinct",
    "STARTS": "filter:like",
    "ENDS": "filter:like",
    "=~": "filter:like",
    "WITH": "project",
    "RETURN": "project",
    "ORDER BY": "sort:asc",
    "LIMIT": "filter:limit",
    "UNION": "union",
    "WHEN": "boolean",
    "CREATE": "insert",
    "MERGE": "merge",
    "SET": "update",
    "REMOVE": "update",
    "DELETE": "delete",
    "UNWIND": "unwind",
}
_EXPRESSION_KEYWORDS = {*_KEYWORD_STEPS, "THEN", "ELSE", "YIELD", "IN"}
_AGGREGATES = {"COUNT", "SUM", "AVG", "MIN", "MAX", "COLLECT"}


def estimate_confidence(solution: Solution) -> Confidence:
    if _START.match(solution.text.lstrip()):
        return Confidence.CERTAIN
    return Confidence.HIGH if _START.search(solution.text) else Confidence.NONE


def parse_solution(solution: Solution) -> ParsedSolution:
    queries = [_tokenize(code) for block in solution.blocks if (code := _extract_query(block))]
    return ParsedSolution.concatenate(
        ParsedSolution.create(_extract_steps(tokens), _extract_names(tokens)) for tokens in queries
    )


def _extract_query(text: str) -> str:
    start = _START.search(text)
    if start is None or not _DETECTION_PATTERN.search(text):
        return ""
    return _END.split(text[start.start() :], maxsplit=1)[0]


def _tokenize(code: str) -> list[str]:
    matches = _TOKEN.finditer(code)
    return [_LITERAL if token["value"] else token[0] for token in matches if not token["comment"]]


def _extract_steps(tokens: list[str]) -> list[str]:
    words = [" ".join(token.upper().split()) for token in tokens]
    steps: list[str] = []
    sort_index = None
    in_relationship = False
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        if word in ("[", "]"):
            in_relationship = word == "[" and before in ("-", "<-")
        if before in (".", ":", "AS", "STARTS", "ENDS") or after == ":":
            continue
        if (before, word) in (("CSV", "WITH"), ("ON", "CREATE"), ("ON", "MATCH")):
            continue
        if word in _KEYWORD_STEPS:
            sort_index = len(steps) if word == "ORDER BY" else sort_index
            steps.append(_KEYWORD_STEPS[word])
        elif word in ("DESC", "DESCENDING") and sort_index is not None:
            steps[sort_index] = "sort:desc"
        elif word in _AGGREGATES and after in ("(", "{"):
            steps += synonyms.get_function_steps(word)
        elif not in_relationship and _is_arithmetic(before, word, after):
            steps.append(synonyms.ARITHMETIC_OPERATORS[word])
    return steps


def _is_arithmetic(before: str, word: str, after: str) -> bool:
    """Return False for the symbols in `count(*)`, `RETURN *`, `> -1`, `+=` and `(a)-[r]-(b)`."""
    if word not in synonyms.ARITHMETIC_OPERATORS or after == "=":
        return False
    if word == "-" and (after == "[" or (before, after) == ("]", "(")):
        return False
    is_variable = before.strip("`").isidentifier() and before not in _EXPRESSION_KEYWORDS
    return is_variable or before in (_LITERAL.upper(), ")", "]")


def _extract_names(tokens: list[str]) -> list[str]:
    """Return labels and relationship types, which follow a colon, and properties."""
    names = []
    brackets = [""]
    in_labels = False
    padded = ["", "", *tokens, "", ""]
    for index, token in enumerate(tokens):
        earlier, before, _, after, later = padded[index : index + 5]
        if token.isidentifier() or token.startswith("`"):
            in_labels &= before in (":", "|", "&")
            is_key = brackets[-1] == _PROPERTIES and after == ":"
            is_property = before == "." and earlier != ")" and after not in ("(", ".")
            if in_labels or is_key or is_property:
                names.append(token.strip("`"))
            continue
        if token in ("(", "[", "{"):
            brackets.append(token)
            check_nesting(len(brackets) - 1)
            if token == "{" and (later == ":" or after == "."):
                describes_node = brackets[-2] in ("(", "[") and (in_labels or earlier == "(")
                brackets[-1] = _PROPERTIES if describes_node else _MAP
        elif token in (")", "]", "}") and len(brackets) > 1:
            brackets.pop()
        starts_labels = token == ":" and brackets[-1] not in (_PROPERTIES, _MAP)
        in_labels = starts_labels or (in_labels and token in ("|", "&"))
    return names
