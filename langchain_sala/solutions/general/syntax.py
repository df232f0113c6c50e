"""Parse text in any notation into tokens and nested bracket groups. No input is a syntax error."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from langchain_sala.solutions.data import check_nesting

STRING_PATTERN = (
    r"""(?<!\w)[rb]?'(?:[^'\\\n]|\\.){0,1000}+'|"(?:[^"\\\n]|\\.){0,1000}+"|`[^`\n]{0,1000}+`"""
    r"|(?:(?<=[:(,~])|(?<=[:,~][ ]))/(?![/*])(?:[^/\\\n]|\\.){1,200}+/[a-z]*+"  # A regex literal.
)
COMMENT_PATTERN = r"(?<!\S)(?://|\#)\ .*+|/\*(?s:.*?)(?:\*/|\Z)"
# A colon joins `wdt:P31` and `IN:GET_TIME`, but not a key and its value, as in `{sold:true}`.
_WORD_PATTERN = (
    r"[^\W\d_]++(?:-[^\W_]++)++(?!_)"
    r"|\$?[^\W\d]\w*+(?:\.\w++|:(?!true|false|null|new\b|\w++\()[^\W\d]\w*+)*+"
)
_CODE_TOKEN = re.compile(
    rf"""(?P<comment>{COMMENT_PATTERN})
      | (?P<string>{STRING_PATTERN})
      | (?P<value>(?:(?<![\w)\]])-)?\d\w*+(?:[-.:/]\d\w*+)*+%?|(?<!\w)[?\#]\w++|\$\d++|https?://\S++)
      | (?P<word>{_WORD_PATTERN}|<https?://[^\s>]{{1,200}}+>)
      | (?P<open>[(\[{{]) | (?P<close>[)\]}}])
      | (?P<pipe>\|>|%>%|\|(?![|=~]))
      | (?P<operator>[-=]>|[<>!=|]=|[=!|]~|&&|\|\||\*\*|\S)""",
    re.VERBOSE,
)
# Under a label, as in `[SL:DATE at five ]` or `(NP the dog)`, quotes and operators are only text.
_TEXT_TOKENS = {
    "[": re.compile(r"(?P<open>\[)|(?P<close>\])"),
    "(": re.compile(r"(?P<open>\()|(?P<close>\))|\b(?P<word>[^\W\d_]{2,}+(?:[._]\w\w++)++)"),
}
_HEAD = re.compile(rf"\s*+({_WORD_PATTERN})(?=[\s()\[\]])")
_PREFIX_START = re.compile(
    rf"[(\[][\s(]*+(?:[a-z]\d*+ / |[-+*/<>=]++\s|(?:{_WORD_PATTERN})(?:\s++(?![-+*/<>=|!,])|\]))"
)
_XML_TAG = re.compile(r"<(/?)([^\W\d][\w:.-]*+)([^<>]*+)>([^<]*+)")


class Node(NamedTuple):
    """A token, or a bracket group.

    Attributes:
        kind: "word", "string", "value", "pipe", "operator", or a group's opening bracket.
        text: The token as written, or "" for a group.
        is_attached: No whitespace precedes it.
        children: The contents of a group.
    """

    kind: str
    text: str = ""
    is_attached: bool = False
    children: tuple[Node, ...] = ()


@dataclass
class _OpenGroup:
    bracket: str = ""
    is_attached: bool = False
    token_pattern: re.Pattern[str] = _CODE_TOKEN
    children: list[Node] = field(default_factory=list)


def is_prefix_notation(code: str) -> bool:
    """Return whether operators follow their opening bracket, as in `(f x)` and `[LABEL text]`."""
    return bool(_PREFIX_START.match(code))


def parse_nodes(code: str) -> list[Node]:
    """Return the top-level nodes of `code`. Groups that are open at its end are closed."""
    is_prefix = is_prefix_notation(code)
    stack = [_OpenGroup()]
    offset = 0
    while token := stack[-1].token_pattern.search(code, offset):
        kind, is_attached, offset = str(token.lastgroup), token.start() == offset, token.end()
        if kind == "open":
            stack.append(group := _OpenGroup(token[0], is_attached))
            check_nesting(len(stack) - 1)
            head = _HEAD.match(code, offset) if is_prefix and token[0] in _TEXT_TOKENS else None
            if head and (head[1].isupper() or code[0] == token[0] == "["):
                group.children.append(Node("word", head[1]))
                group.token_pattern, offset = _TEXT_TOKENS[token[0]], head.end()
        elif kind == "close":
            _close_group(stack)
        elif kind != "comment":
            stack[-1].children.append(Node(kind, token[0], is_attached))
    while len(stack) > 1:
        _close_group(stack)
    return stack[0].children


def _close_group(stack: list[_OpenGroup]) -> None:
    if len(stack) > 1:
        group = stack.pop()
        stack[-1].children.append(Node(group.bracket, "", group.is_attached, (*group.children,)))


def convert_markup(markup: str) -> str:
    """Rewrite XML as calls: `<note to="x">two words</note>` becomes `note(to="x", "")`."""

    def convert_tag(tag: re.Match[str]) -> str:
        is_closing, name, attributes, text = tag.groups()
        content = text.strip() if text.strip().isidentifier() else '""'
        if is_closing:
            return "), "
        return (
            f"{name}({attributes[:-1]}), "
            if attributes.endswith("/")
            else (f"{name}({attributes}, {content}, ")
        )

    return _XML_TAG.sub(convert_tag, markup)
