"""Parse Python without running it, and without a warning."""

import ast
import re

from langchain_sala.errors import InputError
from langchain_sala.limits import MAX_NESTING, check_limit

_BRACKET = re.compile(r"[()\[\]{}]")
_NUMBER_BEFORE_KEYWORD = (
    r"(?<![\w.])(?:0[xob])?[\d.][\d._]*+(?:e[-+]?\d++)?j?(?=and|else|for|i[fns]|or|not)"
)
_WARNING_PATTERN = re.compile(r"\\|\d\.?j?(?:and|else|for|i[fns]|or|not)")
_TOKEN = re.compile(
    rf"""\#.*+
      | (?P<prefix>\b[a-zA-Z]{{1,2}})?(?P<quote>'''|\"\"\"|'|")(?s:\\.|(?!(?P=quote)).)*+(?P=quote)?
      | (?P<number>{_NUMBER_BEFORE_KEYWORD})""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"""\\(?:(?P<valid>[\n\\'"abfnrtvx0-3])|(?P<unicode>[uUN]))?""")


def parse_python(code: str) -> ast.Module | None:
    """Return the syntax tree of `code`, or None if it is not Python."""
    _check_brackets(code)
    try:
        return ast.parse(_TOKEN.sub(_fix_token, code) if _WARNING_PATTERN.search(code) else code)
    except SyntaxError, ValueError:
        return None
    except RecursionError, MemoryError:
        raise InputError(
            f"Too many levels of nesting in a solution: the limit is {MAX_NESTING}."
        ) from None


def _fix_token(token: re.Match[str]) -> str:
    r"""Rewrite a token that causes a `SyntaxWarning`, such as `'\d'` or `1if`, equivalently.

    Filtering the warnings instead would change them for every thread of the process.
    """
    prefix = (token["prefix"] or "").lower()
    if token["number"]:
        return f"{token[0]} "
    if not token["quote"] or "r" in prefix:
        return token[0]

    def escape_backslash(escape: re.Match[str]) -> str:
        is_valid = escape["valid"] or (escape["unicode"] and "b" not in prefix)
        return escape[0] if is_valid else f"\\{escape[0]}"

    return _ESCAPE.sub(escape_backslash, token[0])


def _check_brackets(text: str) -> None:
    """Raise `InputError` if brackets nest beyond `MAX_NESTING`, before the parser recurses."""
    depth = 0
    for bracket in _BRACKET.findall(text):
        depth = depth + 1 if bracket in "([{" else max(depth - 1, 0)
        check_limit(depth, MAX_NESTING, "levels of nesting in a solution")


def get_dotted_name(node: ast.expr) -> str:
    """Return `node` as "a.b.c", or "" if it contains anything but names and attributes."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else ""
