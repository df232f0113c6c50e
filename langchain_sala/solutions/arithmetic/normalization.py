"""Normalize arithmetic in LaTeX, full-width symbols or words to one notation."""

import re
import unicodedata

from langchain_sala.solutions.arithmetic.expressions import (
    ARGUMENT_SEPARATOR,
    BIG_OPERATORS,
    FACTORIAL,
    FUNCTION_MARKER,
    FUNCTIONS,
)
from langchain_sala.solutions.data import check_nesting

# Done before NFKC, which would turn 5² into 52 and 1½ into 11⁄2.
_SUPERSCRIPT = re.compile(r"(?<=[\d)])[⁰¹²³⁴-⁹]++|(?<=\b[a-ln-z])[²³]")
_VULGAR_FRACTION = re.compile(r"[¼-¾⅐-⅞]")
_SYMBOL_TRANSLATIONS = str.maketrans(
    {
        **dict.fromkeys("×✕✖·⋅∙∗", "*"),
        **dict.fromkeys("−–‒", "-"),
        **dict.fromkeys("⁄∕", "/"),
        **dict.fromkeys("。、—", ";"),
        **dict.fromkeys("[{【", "("),
        **dict.fromkeys("]}】", ")"),
        **dict.fromkeys("$€£¥₹¢°`", ""),
        "≈": "=",
        "∶": ":",
        "∑": f" {FUNCTION_MARKER}sum ",
    }
)
_LATEX_SYMBOLS = {
    **dict.fromkeys(("times", "cdot", "ast"), "*"),
    **dict.fromkeys(("mod", "bmod", "pmod"), " mod "),
    **dict.fromkeys(("implies", "Rightarrow", "iff", "quad"), ";"),
    **dict.fromkeys(("le", "leq", "leqslant", "lt"), " ≤ "),
    **dict.fromkeys(("ge", "geq", "geqslant", "gt"), " ≥ "),
    **dict.fromkeys(("ne", "neq"), " ≠ "),
    **dict.fromkeys(("alpha", "beta", "gamma", "theta", "phi", "lambda", "omega", "infty"), "π"),
    **dict.fromkeys(("rfloor", "rceil", "rvert"), ")"),
    **{name: f" {FUNCTION_MARKER}{name} " for name in FUNCTIONS | BIG_OPERATORS},
    "lfloor": f" {FUNCTION_MARKER}floor(",
    "lceil": f" {FUNCTION_MARKER}ceil(",
    "lvert": f" {FUNCTION_MARKER}abs(",
    "pm": "+",
    "equiv": "=",
    **dict.fromkeys(("\\", "[", "]"), "\n"),
    **dict.fromkeys(("left", "right", "big", "Big", "bigl", "bigr", "!", ",", "$"), ""),
    "div": "÷",
    "approx": "=",
    "pi": "π",
    "sqrt": "√",
    "%": "%",
    "{": "(",
    "}": ")",
}
_LATEX_TOKEN = re.compile(r"\\(?:[a-zA-Z]++|.)|\}\s*+\{|[{}&]")
_TEXT_COMMANDS = {"text", "textbf", "textit", "textrm", "mathrm", "mathbf", "mbox", "boxed"}
_SCRIPT = r"(?:\{(?:[^{}]|\{[^{}]*+\}){0,99}+\}|\\[a-z]++|\w)"
_LATEX_SHORTHAND = [
    (re.compile(r"\\(?:begin|end)\{[\w*]++\}"), "\n"),
    (re.compile(r"\\(?:operatorname|mathrm|text)\{(lcm|gcd)\}"), r"\\\1"),
    (re.compile(r"\\[dt]binom"), r"\\binom"),
    (re.compile(r"\{([^{}\\]{1,40}+)\\choose([^{}]{1,40}+)\}"), r"\\binom{\1}{\2}"),
    (re.compile(r"\\binom *+(\w) *+(\w)"), r"\\binom{\1}{\2}"),
    # The limits of a sum and the base of a logarithm are not steps.
    (
        re.compile(rf"(\\(?:sum|prod|int|lim|log|min|max))(?:\\limits)?(?: ?[_^]{_SCRIPT})++"),
        r"\1 ",
    ),
    (re.compile(r"(\\(?:sin|cos|tan))\^(\d|\{\d\}) ?(\\?[a-z]++|\([^()]{1,40}+\))"), r"(\1 \3)^\2"),
    (re.compile(r"\\\\\s*+&?\s*+="), "="),
    (re.compile(r"\\[dtc]?frac *+(\w) *+(\w)"), r"\\frac{\1}{\2}"),
    (re.compile(r"\\[dtc]?frac *+(\w)\{"), r"\\frac{\1}{"),
    (re.compile(r"(\\[dtc]?frac\{[^{}]*+\}) ?(\w)"), r"\1{\2}"),
    (re.compile(r"(?<=\d) ?\\[dtc]?frac\{(\d++)\}\{(\d++)\}"), r" \1/\2"),
    (re.compile(r"\\sqrt\[\w++\]"), r"\\sqrt"),
    (re.compile(r"\^\{?\\circ\}?|_\{\w*+\}"), ""),
    (re.compile(r"\{,\}"), ","),
]
_OPERATOR_WORDS = {
    **dict.fromkeys(("plus", "加上", "加"), "+"),
    **dict.fromkeys(("minus", "减去", "减"), "-"),
    **dict.fromkeys(("times", "multiplied by", "乘以", "乘"), "*"),
    **dict.fromkeys(("divided by", "除以"), "÷"),
    **dict.fromkeys(("is equal to", "equals", "等于"), "="),
    **dict.fromkeys(("sqrt", "square root of"), "√"),
}
_OPERATOR_WORD = re.compile(rf"(?<![a-z])({'|'.join(_OPERATOR_WORDS)})(?= ?\.?[\d(])")
_REWRITES = [
    (re.compile(r"https?://\S++"), " "),
    (re.compile(r"(?<![\w)])\*\*(?=\S)([^*\n]*+(?:\*(?!\*)[^*\n]*+)*+)\*\*"), r"\1"),  # bold
    (re.compile(r"^[ \t]*+(?:[-*+•]|\d{1,2}[.)]) (?=\S)", re.MULTILINE), ""),  # list markers
    (re.compile(r"\n[ \t]*+=(?!>)"), " ="),  # an equation that continues on the next line
    (re.compile(r"\bRs ?\.? ?"), ""),
    (re.compile(r"% ?of (?=[\d(]|[a-z]\b(?! [a-z]))"), "% * "),
    (re.compile(r"(?<=\d)(/\d++\)?) of (?=[\d(])"), r"\1 * "),
]
_ABSOLUTE_VALUE = re.compile(r"\|(?=\S)([^|\n]{1,40}+)(?<=\S)\|(?= ?[=<>≤≥+])")
_NAMED_FUNCTION = re.compile(rf"(?<![^\W\d])({'|'.join(sorted(FUNCTIONS))})(?:_?\d++)?(?=\()")
_CHOOSE = re.compile(r"\bC(?=\(\w++, ?\w++\))")
# `f(x + 1)` and `p(3)` apply a function, but `x(x + 1)` is a product.
_USER_FUNCTION = re.compile(
    r"(?<![^\W\d])(?:[fgh](?:'|\^\(-1\))?(?=\()|[A-Za-z](?=\(-?\w++(?:, ?-?\w++)*+\)))"
)
_ARGUMENTS = re.compile(
    rf"{FUNCTION_MARKER}[a-z]*+ *+\((?:[^()\n]|\([^()\n]{{0,99}}+\)){{0,99}}+\)"
)
_OPERAND_END = r"(?:(?<=[\d)])|(?<=\b[a-z]))"
_FACTORIAL = re.compile(rf"{_OPERAND_END}!(?!(?<!\d!)=)")
_UNAMBIGUOUS_FACTORIAL = re.compile(
    rf"{_FACTORIAL.pattern}(?: ?[=*/÷+]| - \d|\)[^.\s])|^\W*+\d++!\W*+$"
)


def normalize_arithmetic(text: str) -> str:
    if "\\" in text:
        text = _convert_latex(text)
    if not text.isascii():
        text = _SUPERSCRIPT.sub(r"^\g<0>", text)
        text = unicodedata.normalize("NFKC", _VULGAR_FRACTION.sub(r" \g<0>", text))
    text = _OPERATOR_WORD.sub(
        lambda word: f" {_OPERATOR_WORDS[word[1]]} ", text.translate(_SYMBOL_TRANSLATIONS)
    )
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return _mark_factorials(_mark_functions(text))


def _mark_functions(text: str) -> str:
    if "|" in text:
        text = _ABSOLUTE_VALUE.sub(rf"{FUNCTION_MARKER}abs(\1)", text)
    if "(" not in text:
        return text
    text = _NAMED_FUNCTION.sub(rf"{FUNCTION_MARKER}\1", text)
    text = _USER_FUNCTION.sub(FUNCTION_MARKER, _CHOOSE.sub(f"{FUNCTION_MARKER}binom", text))
    return _ARGUMENTS.sub(lambda call: call[0].replace(",", ARGUMENT_SEPARATOR), text)


def _mark_factorials(text: str) -> str:
    """Mark `!` as a factorial if any is in an expression. `She has 24!` is an exclamation."""
    if "!" in text and _UNAMBIGUOUS_FACTORIAL.search(text):
        text = _FACTORIAL.sub(FACTORIAL, text)
    return text.replace("!=", "≠")


def _convert_latex(text: str) -> str:
    for pattern, replacement in _LATEX_SHORTHAND:
        text = pattern.sub(replacement, text)
    groups: list[str] = []  # The command that each open brace belongs to.
    command = ""

    def convert_token(match: re.Match[str]) -> str:
        nonlocal command
        token, previous = match[0], command
        command = token[1:] if token[0] == "\\" else ""
        if command:
            opens_group = command.endswith("frac") or command in _TEXT_COMMANDS
            return "" if opens_group else _LATEX_SYMBOLS.get(command, " ")
        if token == "{":
            groups.append("frac" if previous.endswith("frac") else previous)
            check_nesting(len(groups))
            return "((" if groups[-1] == "frac" else " " if previous in _TEXT_COMMANDS else "("
        if token == "&" or not groups:
            return " "
        if token != "}":
            return {"frac": ")/(", "binom": ARGUMENT_SEPARATOR}.get(groups[-1], ");(")
        closed = groups.pop()
        return "))" if closed == "frac" else " " if closed in _TEXT_COMMANDS else ")"

    return _LATEX_TOKEN.sub(convert_token, text)
