"""Read Python from its syntax tree, in the order in which it would be evaluated."""

import ast
import re
import sys
from collections.abc import Iterator

from langchain_sala.solutions import dataframes, synonyms
from langchain_sala.solutions.base import Confidence, ParsedSolution, Solution
from langchain_sala.solutions.python_syntax import get_dotted_name, parse_python

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: synonyms.ADD,
    ast.Sub: synonyms.SUBTRACT,
    ast.Mult: synonyms.MULTIPLY,
    ast.MatMult: synonyms.MULTIPLY,
    ast.Div: synonyms.DIVIDE,
    ast.FloorDiv: synonyms.DIVIDE,
    ast.Mod: synonyms.MODULO,
    ast.Pow: synonyms.POWER,
    ast.And: "boolean:and",
    ast.Or: "boolean:or",
}
# "well-known" and "Lisbon (Portugal)" are Python too, so code must assign, call or open a block.
_DETECTION_PATTERN = re.compile(r"=|\w\(|:\s|^return |\w\[|df\.")
_STATEMENT_OR_METHOD = re.compile(r"\b(?:import|def) \w|\bprint\(|\w\.\w++\(|\w\[['\"]| = \w++\(")
# Statements, expressions and built-in functions that other notations do not share.
_PYTHON_SYNTAX = re.compile(
    r"""\b(?:import|def|class|lambda)\ \w | \ for\ [^\n]{1,99}?\ in\  | ```py | \w\[['"]
      | ^[\ \t]*+(?:for|while|if|with|return|await|async)\b
      | ^[\w.,:\[\]\ ]++(?:[-+*/%]|//)?=(?![=~])
      | (?<![\w.(])(?:print|len|sorted|range|str|int|float|list|dict|set|zip|enumerate|open)\(
      | (?<![\w.])(?:np|plt|math|re|os|json|itertools|collections|datetime|random)\.\w++[.(]
      | \.(?:strip|lower|upper|startswith|endswith|append|items)\(""",
    re.VERBOSE | re.MULTILINE,
)
_IGNORED_NODES = (ast.Assert, ast.Import, ast.ImportFrom, ast.arguments, ast.Raise)
_LIBRARIES = {*sys.stdlib_module_names, "np", "plt", "sp", "self"}
_COMMON_METHODS = {name for kind in (str, list, dict, set) for name in dir(kind)}


def estimate_confidence(solution: Solution) -> Confidence:
    is_code = _STATEMENT_OR_METHOD.search(solution.text) and has_python_syntax(solution.text)
    return Confidence.HIGH if is_code else Confidence.LOW


def has_python_syntax(text: str) -> bool:
    """Return whether `text` has syntax that is specific to Python or pandas."""
    return bool(_PYTHON_SYNTAX.search(text)) or dataframes.uses_dataframes(text)


def parse_solution(solution: Solution) -> ParsedSolution:
    return ParsedSolution.concatenate(map(parse_program, solution.blocks))


def parse_program(code: str) -> ParsedSolution:
    tree = parse_python(code) if _DETECTION_PATTERN.search(code) else None
    if tree is None:
        return ParsedSolution()
    nodes = list(ast.walk(tree))
    # `2(3 + 4)` parses as a call, but is arithmetic.
    if any(isinstance(n, ast.Call) and isinstance(n.func, ast.Constant | ast.BinOp) for n in nodes):
        return ParsedSolution()
    if dataframes.uses_dataframes(code):
        columns = list(dataframes.find_columns(nodes))
        steps = _extract_steps(tree, _find_bindings(nodes), is_pandas=True)
        return ParsedSolution.create(steps or ["select"] * bool(columns), columns)
    steps = _extract_steps(tree, _find_bindings(nodes), is_pandas=False)
    functions = [step for step in steps if step != "loop" and not synonyms.is_built_in(step)]
    return ParsedSolution.create(steps, [*_iter_imported_modules(nodes), *functions])


def _extract_steps(tree: ast.AST, bindings: dict[str, ast.AST], is_pandas: bool) -> list[str]:
    steps = []
    pending: list[ast.AST | str] = [tree]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            steps.append(item)
        elif not isinstance(item, _IGNORED_NODES):
            parts = dataframes.expand_node(item) if is_pandas else None
            pending += reversed(parts or list(_expand_node(item, bindings, is_pandas)))
    return steps


def _find_bindings(nodes: list[ast.AST]) -> dict[str, ast.AST]:
    """Map each variable, function and module that the code binds to the node that binds it."""
    bindings: dict[str, ast.AST] = {}
    for node in nodes:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                bindings[node.name] = node
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                bindings.setdefault(name, node)
            case ast.alias():
                bindings.setdefault(node.asname or node.name.partition(".")[0], node)
    return bindings


def _iter_imported_modules(nodes: list[ast.AST]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module


def _expand_node(
    node: ast.AST, bindings: dict[str, ast.AST], is_pandas: bool
) -> Iterator[ast.AST | str]:
    """Yield the children and the steps of `node`, in evaluation order."""
    match node:
        case ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):
            yield from node.body
        case ast.AnnAssign(value=value):
            yield from [value] if value else []
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            yield from node.body
        case ast.For() | ast.AsyncFor() | ast.While():
            yield "loop"
            yield from ast.iter_child_nodes(node)
        case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
            for generator in node.generators:
                yield generator.iter
                for condition in generator.ifs:
                    yield from (condition, "filter")
            element = _get_element(node)
            if not isinstance(element, ast.Name | ast.Constant):
                yield from (element, "project")
        case ast.BinOp() | ast.AugAssign() | ast.BoolOp():
            yield from ast.iter_child_nodes(node)
            if step := _OPERATORS.get(type(node.op)):
                yield step
        case ast.Compare():
            yield from ast.iter_child_nodes(node)
            yield "boolean"
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            yield from ast.iter_child_nodes(node)
            # A function defined here is parsed at its definition, so its calls add no step.
            if not isinstance(bindings.get(name), ast.FunctionDef | ast.AsyncFunctionDef):
                name = name if is_pandas else _get_service_method(node.func, bindings) or name
                yield from synonyms.get_function_steps(name, _get_first_argument(node))
        case _:
            yield from ast.iter_child_nodes(node)


def _get_element(node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> ast.expr:
    if not isinstance(node, ast.DictComp):
        return node.elt
    # `{**d for d in ds}` has a key and no value, and unpacks as `[*xs for xs in rows]` does.
    return node.value or ast.Starred(node.key, ast.Load())


def _get_service_method(function: ast.expr, bindings: dict[str, ast.AST]) -> str:
    """Return the dotted name of a service's method (`uber.ride`), or "" for any other."""
    path = get_dotted_name(function)
    owner, method = path.partition(".")[0], path.rpartition(".")[2]
    is_ordinary = owner in bindings or owner in _LIBRARIES or method in _COMMON_METHODS
    return "" if is_ordinary or synonyms.is_common_function(method) else path


def _get_first_argument(call: ast.Call) -> str:
    match call.args:
        case [ast.Constant(value=str(word)) | ast.Name(id=word), *_]:
            return word
    return ""
