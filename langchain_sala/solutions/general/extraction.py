"""Extract steps and names from tokens and bracket groups.

A step is a word in an operator's position (called, at the head of a group, or after a pipe), a
keyword, or an operator symbol. Every other identifier is a name. Values are neither.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from langchain_sala.solutions import synonyms
from langchain_sala.solutions.general.keywords import (
    APPLICATION_HEADS,
    IGNORED_WORDS,
    KEYWORD_STEPS,
    LITERAL_HEADS,
    OPERATOR_STEPS,
)
from langchain_sala.solutions.general.syntax import Node

_BOUNDARY = Node("")
_OPERAND_KINDS = {"word", "string", "value", "(", "[", "{"}
# `x`, `n0`, the cell range `A1:B9`, and `$limit` outside a key.
_VARIABLE = re.compile(r"[A-Za-z]\d*(?::[A-Z]\d*)?|\$.*|const_\w+")
_FIELD_REFERENCE = re.compile(r"""["']\$([^\W\d][\w.]*)["']""")  # MongoDB's "$price"
# `by` groups, except in `sort by`, `top 5 by` and `group by`.
_STEPS_WITH_BY = {"sort", "filter:limit", "group"}


@dataclass
class Extractor:
    """Collects `steps` and `names` from nodes, with each operator after its arguments."""

    is_prefix: bool = False
    steps: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    _visited_calls: set[tuple[str, Node]] = field(default_factory=set)
    _call_depth: int = 0

    def visit_sequence(self, nodes: Sequence[Node]) -> None:
        padded = [_BOUNDARY, *nodes, _BOUNDARY]
        for previous, node, following in zip(padded, nodes, padded[2:], strict=False):
            if node.kind == "word":
                self._visit_word(previous, node, following)
            elif node.kind == "string":
                self._visit_string(node, following)
            elif node.kind == "operator":
                is_infix = previous.kind in _OPERAND_KINDS and following.kind in _OPERAND_KINDS
                if node.text in OPERATOR_STEPS and (
                    self.is_prefix or (is_infix and not _get_keyword(previous))
                ):
                    self.steps.append(OPERATOR_STEPS[node.text])
            elif node.kind in "([{" and not self._is_call(previous, node):
                self._visit_group(previous, node)

    def _is_call(self, function: Node, arguments: Node) -> bool:
        if function.kind != "word" or self.is_prefix:
            return False
        if arguments.kind == "{":  # GraphQL's `user { email }`, but not the selector in `up{...}`.
            return not arguments.is_attached and not _get_keyword(function)
        if arguments.kind == "[":  # QDMR's `FILTER[...]`, but not the subscript in `up[5m]`.
            return arguments.is_attached and function.text.isupper()
        return arguments.kind == "(" and (arguments.is_attached or not _get_keyword(function))

    def _visit_word(self, previous: Node, word: Node, following: Node) -> None:
        keyword = _get_keyword(word)
        if self._is_call(word, following):
            self._visit_call(word.text, following)
        elif following.text in (":", "=", "=="):
            self._visit_key(word.text)
        elif keyword in KEYWORD_STEPS:
            if keyword != "by" or _STEPS_WITH_BY.isdisjoint(self.steps[-1:]):
                self.steps.append(KEYWORD_STEPS[keyword])
        elif previous.kind == "pipe":
            self._add_function(word.text)
        elif not keyword:
            self._add_name(word.text)

    def _visit_string(self, string: Node, following: Node) -> None:
        if following.text == ":":
            self._visit_key(string.text[1:-1])
        elif reference := _FIELD_REFERENCE.fullmatch(string.text):
            self._add_name(reference[1])

    def _visit_key(self, key: str) -> None:
        if key.startswith("$"):  # MongoDB's `$match`
            self._add_function(key[1:])
        else:
            self._add_name(key)

    def _visit_call(self, path: str, arguments: Node) -> None:
        # A nested formula can only reuse a result by repeating the call, so a repeat is no step.
        if not self._call_depth:
            self._visited_calls.clear()
        if (path, arguments) in self._visited_calls:
            return
        self._visited_calls.add((path, arguments))
        *owners, function = path.split(".")
        for owner in owners:
            self._add_name(owner)
        self._call_depth += 1
        for argument in _split_arguments(arguments.children):
            if arguments.kind == "{" or not _is_free_text(argument):
                self.visit_sequence(argument)
        self._call_depth -= 1
        self._add_function(function, arguments.children[0].text if arguments.children else "")

    def _visit_group(self, previous: Node, group: Node) -> None:
        if self.is_prefix and group.kind != "{":
            self._visit_prefix_form(group.children)
            return
        if group.kind == "{" and group.is_attached and previous.kind == "word":
            self.steps.append("filter")  # PromQL's `up{job="api"}`
        self.visit_sequence(group.children)

    def _visit_prefix_form(self, nodes: Sequence[Node]) -> None:
        match nodes:
            case [Node("word", head), Node("word"), *_] if head in APPLICATION_HEADS:
                self._visit_prefix_form(nodes[1:])
            case [Node("word"), Node("operator", "/"), Node("word"), *_]:  # AMR's `(b / boy)`
                self._visit_prefix_form(nodes[2:])
            case [Node("word", head), *arguments]:
                self.visit_sequence(arguments)
                if head not in LITERAL_HEADS:
                    self._add_function(head.rpartition(".")[2])
            case [Node("operator") as operator, *arguments]:
                self.visit_sequence([*arguments, operator])
            case _:
                self.visit_sequence(nodes)

    def _add_function(self, name: str, first_argument: str = "") -> None:
        steps = synonyms.get_function_steps(name, first_argument)
        if not any(map(synonyms.is_built_in, steps)):
            self._add_name(name)
            steps = [KEYWORD_STEPS.get(step, step) for step in steps]
        self.steps += steps

    def _add_name(self, name: str) -> None:
        if not _VARIABLE.fullmatch(name):
            self.names.append(name)


def _get_keyword(node: Node) -> str:
    """Return `node` in lower case if it is a keyword, or else "". `Count` is a column."""
    word = node.text.lower()
    is_keyword = word in KEYWORD_STEPS or word in IGNORED_WORDS
    return word if is_keyword and not node.text.istitle() else ""


def _split_arguments(nodes: Sequence[Node]) -> Iterator[list[Node]]:
    for is_comma, argument in groupby(nodes, key=lambda node: node.text == ","):
        if not is_comma:
            yield list(argument)


def _is_free_text(argument: Sequence[Node]) -> bool:
    """Return whether `argument` is an unquoted phrase, as in `city(new york)`."""
    return not any(node.children or node.kind == "pipe" for node in argument) and any(
        all(node.kind == "word" and not _get_keyword(node) for node in pair)
        for pair in pairwise(argument)
    )
