"""The bundled pools, and the word-based selection that the demo compares with SALA's."""

import json
from importlib import resources

from langchain_sala.errors import InputError
from langchain_sala.examples.entry import Entry, Example
from langchain_sala.explaining import describe_matches
from langchain_sala.pool.options import Options
from langchain_sala.ranking.explanation import Explanation, Match
from langchain_sala.ranking.words import Postings, WordIndex
from langchain_sala.utils.tokens import tokenize

_FILES = {"maths": "demo.jsonl", "sql": "demo_sql.jsonl"}


def demo_examples(kind: str = "maths") -> list[Example]:
    """Return a model-written pool.

    Args:
        kind: "maths" is word problems, each with a `question`, a worked `answer` and a `final`.
            "sql" is questions about a music shop's database, each with its `sql`.
    """
    if kind not in _FILES:
        raise InputError(f"kind must be {' or '.join(map(repr, _FILES))}, not {kind!r}.")
    lines = (
        resources.files("langchain_sala").joinpath("data", _FILES[kind]).read_bytes().splitlines()
    )
    return [json.loads(line) for line in lines]


def select_by_word_overlap(entries: list[Entry], explanation: Explanation) -> list[Match]:
    """Return as many examples as `explanation` has, by their word overlap with its question."""
    words = WordIndex(Postings.from_entries(entries))
    ranked = (-words.compute_similarities(tokenize(explanation.question))).argsort(kind="stable")
    selected = [entries[row] for row in ranked[: len(explanation.matches)]]
    names = [name for name, _ in explanation.names]
    return describe_matches(
        explanation.catalogue, selected, tuple(explanation.steps), names, Options()
    )
