"""Read QDMR in words: `return flights ;return #1 from Boston ;return number of #2`."""

import re

from langchain_sala.solutions.synonyms import ADD, DIVIDE, MULTIPLY, SUBTRACT, list_synonyms

_AGGREGATES = {
    name: "|".join(list_synonyms(f"aggregate:{name}"))
    for name in ("count", "sum", "avg", "max", "min")
}
_AGGREGATES["count"] = f"(?:total )?(?:{_AGGREGATES['count']})"
_ARITHMETIC = {
    step: "|".join(filter(str.isalpha, list_synonyms(step)))
    for step in (ADD, SUBTRACT, MULTIPLY, DIVIDE)
}
# The first pattern that matches a phrase gives its step. `#` is a reference to an earlier step.
_STEP_PATTERNS = [
    ("boolean:and", r"if both # and #"),
    ("boolean:or", r"if either # or #"),
    ("boolean", r"(?:if|is|are|was|were|do|does|did) .*#"),
    ("select", r"[^#]*$"),
    ("comparative:which", r"which .*# ?(?:,|or|and) #"),
    *((f"group:{name}", rf"(?:{words}) .*for each") for name, words in _AGGREGATES.items()),
    ("group", r".*for each"),
    *((step, rf"(?:{words}) (?:of|between) # ?(?:,|and) #") for step, words in _ARITHMETIC.items()),
    *((f"aggregate:{name}", rf"(?:{words}) of #$") for name, words in _AGGREGATES.items()),
    *(
        (f"superlative:{name}", rf"# where # is (?:the )?(?:{_AGGREGATES[name]})$")
        for name in ("max", "min")
    ),
    ("comparative", r"# where .*#"),
    ("union", r"#(?: ?(?:,|or|and) #)+$"),
    ("intersection", r".*\b(?:in|of) both # and #"),
    ("discard", r".*\b(?:besides|not in) #"),
    ("sort", r"# (?:sorted|ordered) by"),
    ("filter", r"#"),
]
_COMPILED_PATTERNS = [(step, re.compile(pattern)) for step, pattern in _STEP_PATTERNS]
_REFERENCE = re.compile(r"#\d+")
_PHRASE = re.compile(r"(?:\d+[.)] )?return (?:the )?(.+)")


def extract_decomposition_steps(text: str) -> list[str]:
    if "return" not in text or not _REFERENCE.search(text):
        return []
    steps = []
    for part in filter(str.strip, re.split(r"[;\n]", text)):
        phrase = _PHRASE.match(" ".join(_REFERENCE.sub("#", part).lower().split()))
        if phrase is None:
            return []
        steps.append(
            next(
                (step for step, pattern in _COMPILED_PATTERNS if pattern.match(phrase[1])),
                "project",
            )
        )
    return steps
