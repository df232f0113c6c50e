"""Extract tool calls that are written as text: in tags, in fences, as ReAct actions or Python."""

import ast
import builtins
import re
import sys

from langchain_sala.examples.messages import ToolCall, iter_events
from langchain_sala.solutions import synonyms
from langchain_sala.solutions.data import decode_literal, extract_code_blocks, normalize_solution
from langchain_sala.solutions.dataframes import uses_dataframes
from langchain_sala.solutions.python_syntax import get_dotted_name, parse_python

_TAGGED_CALL = re.compile(r"<(?:tool_call|functioncall)>((?:[^<]|<(?!/?tool_call|functioncall))*+)")
_ACTION = re.compile(
    r"""^Action(?:\ \d++)?:\ *+(?P<tool>[\w.-]++)
    (?: [\[(](?P<inline>.*+) | [\w ]*+\r?\nAction(?:\ \d++)?\ Input:?(?P<input>.*+) )""",
    re.MULTILINE | re.VERBOSE,
)
_PYTHON_CALL = re.compile(r"\s*+\[?\s*+[^\W\d][\w.]*+\(")
# A method of one of these is code and not a tool. `db` is MongoDB's, and `g` is Gremlin's.
_LIBRARIES = {*sys.stdlib_module_names, "np", "numpy", "plt", "sympy", "db", "g"}


def may_contain_calls(text: str) -> bool:
    has_marker = "```" in text or "call>" in text or "Action" in text
    return has_marker or bool(_PYTHON_CALL.match(text)) or text.startswith(("{", "["))


def extract_text_calls(text: str) -> list[ToolCall]:
    tagged = _TAGGED_CALL.findall(text)
    bodies = tagged or extract_code_blocks(text) or [text]
    calls = [call for body in bodies for call in _parse_calls(body, bool(tagged))]
    return calls or [
        ToolCall(
            action["tool"],
            decode_literal((action["input"] or action["inline"] or "").strip(" \r])")),
        )
        for action in _ACTION.finditer(text)
        if action["tool"].lower() != "finish"
    ]


def _parse_calls(body: str, is_tagged: bool) -> list[ToolCall]:
    if _PYTHON_CALL.match(body):
        return _parse_python_calls(body.strip())
    return [
        event
        for event in iter_events(normalize_solution(body), is_tagged)
        if isinstance(event, ToolCall)
    ]


def _parse_python_calls(code: str) -> list[ToolCall]:
    """Parse `[uber.ride(to="Oslo"), ...]`. Return `[]` if `code` contains anything else."""
    tree = None if uses_dataframes(code) else parse_python(code)
    nodes: list[ast.AST] = []
    for statement in tree.body if tree else []:
        match statement:
            case ast.Expr(value=ast.List(elts=items) | ast.Tuple(elts=items)):
                nodes += items
            case _:
                nodes.append(statement.value if isinstance(statement, ast.Expr) else statement)
    calls = [call for node in nodes if (call := _parse_python_call(node))]
    return calls if len(calls) == len(nodes) else []


def _parse_python_call(node: ast.AST) -> ToolCall | None:
    if not isinstance(node, ast.Call) or not (name := get_dotted_name(node.func)):
        return None
    try:
        positional = [ast.literal_eval(argument) for argument in node.args]
        keywords = {keyword.arg: ast.literal_eval(keyword.value) for keyword in node.keywords}
    except ValueError, TypeError, OverflowError:
        return None
    if keywords and not positional:
        return ToolCall(name, normalize_solution(keywords))
    if "." in name:
        is_tool = name.partition(".")[0] not in _LIBRARIES
    else:
        is_function = hasattr(builtins, name) or synonyms.is_common_function(name)
        is_tool = not is_function and any(isinstance(argument, str) for argument in positional)
    return (
        ToolCall(name, normalize_solution([*positional, *filter(None, [keywords])]))
        if is_tool
        else None
    )
