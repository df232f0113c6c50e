"""Read code in any notation from its tokens and brackets.

It serves call formulas, S-expressions, bracketed trees, MongoDB, PromQL, KQL, and every notation
that has no specific reader. This module decides whether text is code at all.
"""

import re
from collections.abc import Sequence

from langchain_sala.limits import MAX_NAME_CHARS, MAX_STEPS
from langchain_sala.solutions.base import Confidence, ParsedSolution, Solution
from langchain_sala.solutions.general.extraction import Extractor
from langchain_sala.solutions.general.syntax import (
    COMMENT_PATTERN,
    STRING_PATTERN,
    Node,
    convert_markup,
    is_prefix_notation,
    parse_nodes,
)

QUERY_STAGE = re.compile(
    r"\|\s*+(?:(?:where|summarize|project|extend|stats|timechart|dedup|distinct)\s"
    r"|(?:sort|order) by\b|(?:take|limit|top) \d|count\s*+$)"
)
"""A stage of a piped query language such as KQL, which no shell pipeline or label list has."""

_PUNCTUATION = re.compile(r"[(\[{|<>=]|\w:\S|_[^\W_]++ \S")
_STRING_OR_COMMENT = re.compile(f"{STRING_PATTERN}|{COMMENT_PATTERN}")
_PROSE = re.compile(
    r"""(?<!\S)(?:(?!(?:by|as|and|or|in|on|desc|asc)\b)[A-Za-z][a-z']*+,?\ ){6}
      | (?<!\S)(?:the|an|is|are|was|you|your|we|our|please)\ (?!not\ |null|empty)[a-z]
      | \A[A-Z][a-z']*+,?\ (?!(?:has|in|contains)\b)[a-z]""",
    re.VERBOSE,
)
_LATEX = re.compile(r"\\(?![nrt]\b)[a-zA-Z]{2}")
_EQUATION = re.compile(r"[\d)] ?= ?[-$]?\d")
# One match of the first pattern shows that text is code, and so do two of the second.
_DISTINCTIVE_SYNTAX = re.compile(
    r"""\w\.\w++\([{\["] | \w\.\w++\.\w++\(              # A method call.
      | \w\w\{\w++\ ?[=!] | \{\s*+(?:\$\w++\ ?:|\?\w)    # A selector, operator key or pattern.
      | \w(?:\[|\ offset\ )\d++[smhdwy]\b                # A duration.
      | \b(?:by|without)\ ?\(\w++(?:,\ ?\w++)*+\)(?:\ ?\(|$)
      | [a-z]_[^\W_]++\)*+\ (?:[-+*/<>]|[<>=!]=)\ (?:\d++$|[\w(]{1,99}_)
      | ^\w\w++\ ?[=!]=\ ?\S++$""",
    re.VERBOSE,
)
_COMMON_SYNTAX = re.compile(
    r"""(?<=\w\w)[(\[](?!e?s\)|\d++\])                   # A call, but no plural or citation.
      | \{(?!\w++\}) | :: | -> | => | [=!]= | && | \); | ^=(?=[A-Z])
      | [a-z]\.[a-z]{2} | [a-z]_[a-z] | (?<!\w)[?$@][a-z]
      | \|(?=\ ?[a-z.]\w*+[ (]) | [a-z]\w:(?=[a-z"\[<>])
      | [a-z]\w\ ?[<>=~]=?\ ?(?:""|[a-z]\w++\b(?!\ [-+*/])) | (?<=[a-z]\w)=(?=\w++(?:[;&]|$))
      | (?<=\w\ )\((?=\ )                                # A call in tokenized code.
      | (?<=\S\ )(?:AND|OR|NOT)(?=\ \w++\ ?[:<>=!])""",
    re.VERBOSE,
)
_MIN_COMMON_SYNTAX_COUNT = 2
_MARKUP = re.compile(r"<[^\W\d][^<>]*+>.*(?:</[\w:.-]++>|/>)|<[^\W\d][^<>]*/>", re.DOTALL)
# `wake me at [time : five]`, and a sequence of actions such as `TURN_LEFT MOVE_UP`.
_SLOT_ANNOTATION = re.compile(r"\[([a-z]\w*+) : [^\[\]]++\]")
_ACTION_SEQUENCE = re.compile(r"(?:[^\W\d_]++(?:_[^\W_]++)++\s*+){2,}+")
_SYMBOL = re.compile(r"\w[_.:]\w|[a-z][A-Z]")
_FORMULA_START = re.compile(r"(?:\#?\w++ *+[=.:] *+)?[^\W\d][\w.]*+ ?[(\[]")
# In a formula: the stated result of a call, and the words that number or separate calls.
_CALL_RESULT = re.compile(r"(?<=[)\]]) ?= ?-?[\d.]++%?")
_CALL_SEPARATOR = re.compile(
    r"(?<=\))\s*+(?:EOF|<[a-z]{1,8}>)|(?<![^\s;,])\#?\w++ *+=(?= *+\w++\()"
)


def estimate_confidence(solution: Solution) -> Confidence:
    return Confidence.MEDIUM if _PUNCTUATION.search(solution.text) else Confidence.NONE


def parse_solution(solution: Solution) -> ParsedSolution:
    return ParsedSolution.concatenate(map(_parse_block, solution.blocks))


def has_distinctive_syntax(text: str) -> bool:
    """Return whether `text` has syntax that ordinary values, such as addresses, never have."""
    return bool(QUERY_STAGE.search(text) or _DISTINCTIVE_SYNTAX.search(text))


def parse_formula(code: str) -> ParsedSolution:
    """Parse `code` if it consists of calls, nested or in sequence, or is an S-expression."""
    if is_prefix_notation(code):
        nodes = parse_nodes(code)
        return _extract(nodes, is_prefix=True) if _is_tree(code, nodes) else ParsedSolution()
    if not _FORMULA_START.match(code):
        return ParsedSolution()
    nodes = parse_nodes(_CALL_SEPARATOR.sub(";", _CALL_RESULT.sub("", code)))
    return _extract(nodes) if _is_call_sequence(nodes) else ParsedSolution()


def parse_code(code: str) -> ParsedSolution:
    """Parse `code`, which the caller knows is not prose."""
    return _extract(parse_nodes(code), is_prefix=is_prefix_notation(code))


def _parse_block(text: str) -> ParsedSolution:
    if text.startswith("<") and _MARKUP.fullmatch(text):
        return parse_code(convert_markup(text))
    if formula := parse_formula(text):
        return formula
    actions = text.split() if _ACTION_SEQUENCE.fullmatch(text) else _SLOT_ANNOTATION.findall(text)
    if actions:
        return parse_code(" ".join(f"{action}()" for action in actions))
    parsed = parse_code(text) if _is_code(text) else ParsedSolution()
    # With no identifier, as in `max(3, 4) + sqrt(9)`, it is arithmetic.
    return parsed if parsed.names else ParsedSolution()


def _is_code(text: str) -> bool:
    syntax = _STRING_OR_COMMENT.sub('""', text)
    if _PROSE.search(syntax) or _LATEX.search(syntax):
        return False
    if has_distinctive_syntax(syntax):
        return True
    matches = _COMMON_SYNTAX.findall(syntax)
    # Labels, file names and addresses have underscores and dots too.
    has_punctuation = any(match[1:2] not in ("_", ".") for match in matches)
    is_frequent = len(matches) >= _MIN_COMMON_SYNTAX_COUNT
    return is_frequent and has_punctuation and not _EQUATION.search(syntax)


def _is_tree(code: str, nodes: Sequence[Node]) -> bool:
    """Distinguish `(f (g x))` and `[IN:STOP stop ]` from a remark in brackets."""
    if not all(node.children for node in nodes):
        return False
    children = nodes[0].children
    words = [node.text for node in children if node.kind == "word"]
    if any(map(_SYMBOL.search, words)):
        return True
    is_labelled = bool(words) and (words[0].isupper() or code[0] == "[")
    is_prose = not is_labelled and (_PROSE.search(code) or re.search(r",|[.!?]\)*$", code))
    return any(node.children for node in children) and not is_prose


def _is_call_sequence(nodes: Sequence[Node]) -> bool:
    significant = [node for node in nodes if node.kind not in ("pipe", "value")]
    significant = [node for node in significant if node.text not in (",", ";", ".", ":", "->")]
    functions, arguments = significant[::2], significant[1::2]
    return (
        len(functions) == len(arguments)
        and all(node.kind == "word" for node in functions)
        and all(node.kind in "([" and _is_argument_list(node) for node in arguments)
        and not any(map(_has_arithmetic, arguments))
    )


def _is_argument_list(group: Node) -> bool:
    """Accept `f(x)` and the tokenized `f ( g ( x ) )`, but not `Lisbon (Portugal)`."""
    is_tokenized = not any(node.is_attached for node in group.children)
    return group.is_attached or (is_tokenized and any(node.children for node in group.children))


def _has_arithmetic(node: Node) -> bool:
    return node.text in ("+", "*", "^", "**") or any(map(_has_arithmetic, node.children))


def _extract(nodes: Sequence[Node], *, is_prefix: bool = False) -> ParsedSolution:
    extractor = Extractor(is_prefix)
    extractor.visit_sequence(nodes)
    steps = [step for step in extractor.steps if len(step) <= MAX_NAME_CHARS]
    if extractor.names and not steps:
        steps = ["select"]
    # A long program in an unknown notation is still a valid example: it keeps its names.
    return ParsedSolution.create(steps if len(steps) <= MAX_STEPS else [], extractor.names)
