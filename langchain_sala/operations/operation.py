"""Reasoning operations, and the 13 that come from QDMR (Wolfson et al. 2020)."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from langchain_sala.errors import InputError
from langchain_sala.limits import MAX_NAME_CHARS, check_limit

Steps = tuple[str, ...]
"""A solution's steps in order, each `operation` or `operation:variant`."""

_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")
_ASCII_SEPARATORS = re.compile(r"[\s\x00-/:-@\[-`{-\x7f]+")


def normalize_name(raw: str) -> str:
    """Return `raw` in snake case: `EntityLinking` becomes `entity_linking`."""
    return _ASCII_SEPARATORS.sub("_", _CAMEL_HUMP.sub("_", raw)).strip("_").lower()


def get_operation_name(step: str) -> str:
    """Return `step` without its variant."""
    return step.partition(":")[0]


@dataclass(frozen=True)
class Operation:
    """One kind of reasoning step.

    Attributes:
        name: Lower case, with underscores between words.
        description: What it does. This text is embedded, and shown to an LLM parser.
        variants: What each variant does, by its name.
        example: A question that needs it, which the paper's prompts show.
        sequence: That question's steps, as the model wrote them.
    """

    name: str
    description: str = ""
    variants: Mapping[str, str] = field(default_factory=dict)
    example: str = ""
    sequence: str = ""

    def __post_init__(self) -> None:
        for name in (self.name, *self.variants):
            check_limit(len(name), MAX_NAME_CHARS, "characters in an operation's name")
            if not name or name != normalize_name(name):
                raise InputError(
                    f"{name!r} cannot name an operation or a variant: use lower case and "
                    f"underscores, as in {normalize_name(name) or 'look_up'!r}."
                )

    def get_texts(self) -> dict[str, str]:
        """Return the text to embed for each of its steps."""
        base = self.description or self.name.replace("_", " ")
        variants = {
            f"{self.name}:{name}": f"{base} {text or name}" for name, text in self.variants.items()
        }
        return {self.name: base, **variants}


_SUMMARIES = {
    "count": "It counts them.",
    "sum": "It totals them.",
    "avg": "It averages them.",
    "min": "It takes the minimum.",
    "max": "It takes the maximum.",
}

QDMR_OPERATIONS = (
    Operation("select", "Look up an entity or a set of entities."),
    Operation(
        "filter",
        "Keep the members of a set that meet a condition.",
        {
            "and": "A further condition must hold too.",
            "or": "Another condition may hold instead.",
            "like": "Their text fits a pattern.",
            "between": "They lie in a range.",
            "in": "They appear in a list.",
            "distinct": "Each appears once.",
            "limit": "Only the first few stay.",
        },
    ),
    Operation(
        "project",
        "Look up an attribute of those entities.",
        {"join": "It lies in a related table."},
    ),
    Operation("aggregate", "Reduce all the members of a set to one number.", _SUMMARIES),
    Operation("group", "Work out one number for each group of members.", _SUMMARIES),
    Operation(
        "superlative",
        "Pick the member whose value is the most extreme.",
        {"max": "It is the highest.", "min": "It is the lowest."},
    ),
    Operation(
        "comparative",
        "Keep the members whose value is above, below or equal to another.",
        {"which": "It names the winner among given options."},
    ),
    Operation("union", "Put two sets together into one."),
    Operation("intersection", "Keep what two sets have in common."),
    Operation(
        "discard",
        "Remove from a set the members that another set holds.",
        {"in": "They appear in a list."},
    ),
    Operation(
        "sort",
        "Put the members of a set in order of a value.",
        {"asc": "The smallest comes first.", "desc": "The largest comes first."},
    ),
    Operation(
        "boolean",
        "Decide whether a statement is true or false.",
        {"and": "Both parts must hold.", "or": "Either part may hold."},
    ),
    Operation(
        "arithmetic",
        "Calculate a new number from known numbers.",
        {
            "add": "Add them to get a sum.",
            "subtract": "Subtract one to get a difference.",
            "multiply": "Multiply them to get a product.",
            "divide": "Divide one to get a quotient.",
            "power": "Raise one to a power.",
            "root": "Take the root of one.",
            "modulo": "Take the remainder of a division.",
        },
    ),
)
