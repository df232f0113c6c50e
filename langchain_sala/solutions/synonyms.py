"""The function names and words that are synonyms of built-in steps."""

import functools

from langchain_sala.operations.operation import QDMR_OPERATIONS, get_operation_name, normalize_name

ADD = "arithmetic:add"
SUBTRACT = "arithmetic:subtract"
MULTIPLY = "arithmetic:multiply"
DIVIDE = "arithmetic:divide"
POWER = "arithmetic:power"
ROOT = "arithmetic:root"
MODULO = "arithmetic:modulo"
ARITHMETIC_OPERATORS = {
    "+": ADD,
    "-": SUBTRACT,
    "*": MULTIPLY,
    "/": DIVIDE,
    "%": MODULO,
    "^": POWER,
    "**": POWER,
}

# For each step: its function names, then the words that mean it only in a description of a step.
# `number` may mean a count, but `number(x)` does not count.
_SYNONYMS = {
    "aggregate:count": ("count len", "number"),
    "aggregate:sum": ("sum fsum total table_sum", ""),
    "aggregate:avg": ("avg average mean fmean table_average", ""),
    "aggregate:min": ("min minimum table_min", "lowest smallest least fewest shortest"),
    "aggregate:max": ("max maximum table_max", "highest largest most biggest longest"),
    ADD: ("add plus addition", "+ sum total"),
    SUBTRACT: ("subtract sub minus subtraction difference diff", "- −"),
    MULTIPLY: ("multiply mul times multiplication product prod", "* × x"),
    DIVIDE: ("divide div division truediv floordiv quotient", "/ ÷"),
    POWER: ("power pow", ""),
    ROOT: ("sqrt isqrt cbrt root", ""),
    MODULO: ("mod modulo remainder reminder fmod", "%"),  # MathQA spells it "reminder".
    "superlative:max": ("argmax idxmax largest highest longest most", ""),
    "superlative:min": ("argmin idxmin smallest lowest shortest fewest", ""),
    "comparative:which": ("comparison select_between", ""),
    "boolean": ("greater less equal", ""),
    "boolean:and": ("logical_and", ""),
    "boolean:or": ("logical_or", ""),
    "filter": ("where", ""),
    "filter:distinct": ("distinct unique drop_duplicates", ""),
    "project:join": ("merge", ""),
    "group": ("groupby group_by", ""),
    "sort": ("sorted order_by sort_values", ""),
    "intersection": ("intersect", ""),
    "discard": ("exclude", ""),
    "binomial": ("binom comb choose", ""),
    "log": ("ln log2 log10", ""),
}
_STEP_BY_FUNCTION = {name: step for step, (names, _) in _SYNONYMS.items() for name in names.split()}
_VARIANTS = {operation.name: operation.variants for operation in QDMR_OPERATIONS}
# These only print or convert a value, so they are not steps.
_IGNORED_FUNCTIONS = {
    *("print", "answer", "format", "input", "range", "enumerate", "zip", "append", "items"),
    *("int", "float", "str", "list", "tuple", "dict", "cast", "convert", "symbol", "symbols"),
}


def is_built_in(step: str) -> bool:
    return get_operation_name(step) in _VARIANTS


def is_common_function(name: str) -> bool:
    """Return whether programs of any domain have the function `name`, as `count` or `print`."""
    return all(map(is_built_in, get_function_steps(name)))


def get_function_steps(raw_name: str, first_argument: str = "") -> list[str]:
    """Return the step of a call, or `[]`. QDMR's `first_argument` names a variant."""
    step = _normalize_function(raw_name)
    # The first argument of FILTER or PROJECT is free text, which may resemble a variant.
    if first_argument and _VARIANTS.get(step) and step not in ("filter", "project"):
        step = _add_variant(step, first_argument)
    return [step] if step else []


@functools.lru_cache(maxsize=1024)
def _normalize_function(raw_name: str) -> str:
    name = normalize_name(raw_name)
    return "" if name in _IGNORED_FUNCTIONS else _STEP_BY_FUNCTION.get(name, name)


@functools.lru_cache(maxsize=1024)
def _add_variant(operation: str, argument: str) -> str:
    word = normalize_name(argument)
    variants = _VARIANTS[operation]
    variant = next((name for name in list_variants(word) if name in variants), "")
    return f"{operation}:{variant}" if variant else operation


@functools.lru_cache(maxsize=1024)
def list_variants(word: str) -> tuple[str, ...]:
    """Return the variants that `word` may mean, likeliest first: `total` is `sum` or `add`."""
    steps = (step for step in _SYNONYMS if ":" in step and word in list_synonyms(step))
    return tuple(dict.fromkeys(step.partition(":")[2] for step in steps))


def list_synonyms(step: str) -> list[str]:
    """Return the words that name the built-in `step` in a program or a phrase."""
    return " ".join(_SYNONYMS[step]).split()
