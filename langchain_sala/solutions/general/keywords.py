"""The keywords and operators that have the same meaning in most query languages."""

from langchain_sala.solutions import synonyms
from langchain_sala.solutions.data import create_word_set

KEYWORD_STEPS = {
    **{name: f"aggregate:{name}" for name in ("count", "sum", "avg", "min", "max")},
    **dict.fromkeys(("by", "without", "group"), "group"),
    **dict.fromkeys(("sort", "order"), "sort"),
    **dict.fromkeys(("limit", "take", "top"), "filter:limit"),
    **dict.fromkeys(("like", "contains", "has", "startswith", "endswith"), "filter:like"),
    **dict.fromkeys(("where", "filter"), "filter"),
    **dict.fromkeys(("not", "unless"), "discard"),
    **{name: f"filter:{name}" for name in ("and", "or", "in", "between", "distinct")},
    **{name: f"sort:{name}" for name in ("asc", "desc")},
    "select": "select",
    "union": "union",
    "join": "project:join",
    "if": "boolean",
    **dict.fromkeys(("for", "while"), "loop"),
}
"""The step of each word that is a keyword when it is neither called nor a key."""

OPERATOR_STEPS = {
    **synonyms.ARITHMETIC_OPERATORS,
    **dict.fromkeys(("<", ">", "<=", ">="), "comparative"),
    **dict.fromkeys(("!=", "!~"), "discard"),
    **dict.fromkeys(("=~", "|~", "|="), "filter:like"),
    "&&": "filter:and",
    "||": "filter:or",
}

IGNORED_WORDS = create_word_set("""
    as const def do else end false fn from func function is let none null on public return
    static then this true var void with
""")
"""Keywords and constants that are neither steps nor names."""

APPLICATION_HEADS = create_word_set("call apply funcall invoke")
"""In `(call f x)`, the operator is `f`."""

LITERAL_HEADS = create_word_set("string number quote var")
"""In `(string height)`, the head only gives its argument a type."""
