"""Read pandas, with the same steps as the equivalent SQL. Columns are its names."""

import ast
import re
from collections.abc import Iterator

from langchain_sala.solutions import synonyms
from langchain_sala.solutions.data import create_word_set

_DETECTION_PATTERN = re.compile(
    r"""\b(?:pd|df\d*+|df_\w++)[.\[] | _df[.\[] | \bimport\ pandas | \.i?loc\[
      | \.(?:sort_values|value_counts|nunique|isin|dropna|fillna|pivot_table|idxmax|idxmin)\(
      | (?<!heapq)\.(?:drop_duplicates|nlargest|nsmallest)\(
      | \.merge\(\w++,\ ?(?:on|how|left_on)=
      | (?<!itertools)\.groupby\( | \b(\w++)\[[(~]*+\1(?:\[['"]|\.\w++\ ?[<>=!])
      | \[['"][^'"\n]{1,99}+['"]\]\.(?:mean|sum|max|min|median|unique|str|dt)\b""",
    re.VERBOSE,
)
_METHOD_STEPS = {
    **dict.fromkeys(("query", "dropna"), ("filter",)),
    **dict.fromkeys(("head", "tail"), ("filter:limit",)),
    **dict.fromkeys(("contains", "startswith", "endswith", "match"), ("filter:like",)),
    **dict.fromkeys(("pivot_table", "resample"), ("group",)),
    "isin": ("filter:in",),
    "between": ("filter:between",),
    "join": ("project:join",),
    "concat": ("union",),
    "size": ("aggregate:count",),
    "nunique": ("filter:distinct", "aggregate:count"),
    "value_counts": ("group", "aggregate:count"),
    "nlargest": ("sort:desc", "filter:limit"),
    "nsmallest": ("sort:asc", "filter:limit"),
}
_IGNORED_METHODS = create_word_set("""
    reset_index tolist to_list to_dict to_frame to_string astype copy item read_csv DataFrame
    isna isnull notna notnull eq ne gt ge lt le
""")
_AGGREGATING_METHODS = ("agg", "aggregate", "transform")
_AGGREGATES = create_word_set("count size nunique sum mean median min max std var first last")
_COLUMN_METHODS = create_word_set("""
    groupby sort_values nlargest nsmallest drop_duplicates value_counts set_index pivot pivot_table
    drop explode melt
""")
_COLUMN_KEYWORDS = create_word_set("by on left_on right_on subset columns index values id_vars")
_ACCESSORS = create_word_set(
    "loc iloc at iat shape size str dt values index columns dtypes empty T plot"
)
_FRAME = re.compile(r"df\d*|df_\w+|\w+_df")
_QUERY_TOKEN = re.compile(r"""'[^']*+'|"[^"]*+"|@\w++|`([^`]++)`|\b([^\W\d]\w*+)(?!\()""")
_QUERY_KEYWORDS = create_word_set("and or not in True False str dt")
_MASK_OPERATORS = {ast.BitAnd: "filter:and", ast.BitOr: "filter:or"}


def uses_dataframes(code: str) -> bool:
    return bool(_DETECTION_PATTERN.search(code))


def expand_node(node: ast.AST) -> list[ast.AST | str] | None:
    """Return the children and steps of `node`, or None if pandas gives it no special meaning."""
    match node:
        case ast.Subscript(value=ast.Attribute(attr="shape", value=frame)):
            return [frame, "aggregate:count"]
        case ast.Subscript(value=frame, slice=ast.Tuple(elts=[rows, *_]) | rows) if _is_mask(rows):
            return [frame, "filter", rows]
        case ast.Compare():
            return [*ast.iter_child_nodes(node)]
        case ast.BinOp(op=ast.BitAnd() | ast.BitOr()):
            return [node.left, _MASK_OPERATORS[type(node.op)], node.right]
        case ast.UnaryOp(op=ast.Invert()):
            return ["discard", node.operand]
        case ast.Call(func=ast.Attribute(attr=method)):
            steps = _get_method_steps(method, node)
            return None if steps is None else [*ast.iter_child_nodes(node), *steps]
    return None


def _is_mask(node: ast.AST) -> bool:
    match node:
        case (
            ast.Compare() | ast.UnaryOp(op=ast.Invert()) | ast.BinOp(op=ast.BitAnd() | ast.BitOr())
        ):
            return True
        case ast.Call(func=ast.Attribute(attr=method)):
            return method not in ("idxmax", "idxmin", "argmax", "argmin")
        case ast.Name(id=name):
            return "mask" in name or "cond" in name
    return False


def _get_method_steps(method: str, call: ast.Call) -> tuple[str, ...] | None:
    if method in ("sort_values", "sort_index"):
        orders = [keyword.value for keyword in call.keywords if keyword.arg == "ascending"]
        is_descending = any(value is False for order in orders for value in _list_constants(order))
        return ("sort:desc" if is_descending else "sort:asc",)
    if method in _AGGREGATING_METHODS:
        words = [word for word in _list_argument_strings(call) if word in _AGGREGATES]
        return tuple(
            step
            for word in words
            for step in _METHOD_STEPS.get(word) or synonyms.get_function_steps(word)
        )
    return () if method in _IGNORED_METHODS else _METHOD_STEPS.get(method)


def find_columns(nodes: list[ast.AST]) -> Iterator[str]:
    methods = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        match node:
            case ast.Subscript(slice=key):
                yield from _list_strings(key)
            case ast.Attribute(value=ast.Name(id=frame), attr=column) if _FRAME.fullmatch(frame):
                if id(node) not in methods and column not in _ACCESSORS:
                    yield column
            case ast.Call(func=ast.Attribute(attr=method)):
                yield from _iter_argument_columns(method, node)


def _iter_argument_columns(method: str, call: ast.Call) -> Iterator[str]:
    positional = [word for argument in call.args for word in _list_strings(argument)]
    if method == "query":
        identifiers = (
            quoted or bare for text in positional for quoted, bare in _QUERY_TOKEN.findall(text)
        )
        yield from (word for word in identifiers if word not in _QUERY_KEYWORDS)
    elif method in _AGGREGATING_METHODS:
        yield from (word for word in _list_argument_strings(call) if word not in _AGGREGATES)
    elif method in _COLUMN_METHODS:
        yield from positional
    for keyword in call.keywords:
        if keyword.arg in _COLUMN_KEYWORDS:
            yield from _list_strings(keyword.value)


def _list_argument_strings(call: ast.Call) -> list[str]:
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    return [word for argument in arguments for word in _list_strings(argument)]


def _list_strings(node: ast.AST | None) -> list[str]:
    return [value for value in _list_constants(node) if isinstance(value, str)]


def _list_constants(node: ast.AST | None) -> list[object]:
    """Return the constants in `node`: a constant, or nested lists and dicts of them."""
    match node:
        case ast.Constant(value=value):
            return [value]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [value for item in items for value in _list_constants(item)]
        case ast.Dict(keys=keys, values=values):
            return [value for item in (*keys, *values) for value in _list_constants(item)]
    return []
