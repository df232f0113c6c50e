"""The two methods, as presets of the same parts."""

from dataclasses import dataclass
from typing import Any, Literal

from langchain_sala.errors import InputError

Method = Literal["default", "paper"]


@dataclass(frozen=True)
class Preset:
    """Everything in which one method differs from another.

    Attributes:
        ranks_by_alignment: Examples are ranked by DTW alone, and shown from the fewest steps to
            the most. Otherwise they cover the predicted fragments, and the best fit is last.
        keeps_variants: Steps stay `arithmetic:add`, and are not reduced to `arithmetic`.
        keeps_copies: Each copy of an example is kept, and may take a slot.
        shows_solution: An LLM that finds an example's steps is shown its solution.
        needs_vectors: An induced operation must be embedded, not left at a fixed distance.
        uses_programs: Prompts show each operation with a question and its QDMR program, and ask
            for the same, not for names alone.
        samples_questions: Operations are induced from a varied sample, not from every question.
        merges_by_word: A name contains another only by whole words: `discount` lacks `count`.
        groups_examples: An LLM parses several examples in one call.
        parse_tokens: The estimated length of the response that parses one question.
        max_tokens: The limit on responses, where this package creates the model.
        reads_names: Solutions give names and labels too, so a pool need have no steps.
        embeds_questions: `embeddings=` embeds the questions as well as the operations.
    """

    ranks_by_alignment: bool
    keeps_variants: bool
    keeps_copies: bool
    shows_solution: bool
    needs_vectors: bool
    uses_programs: bool
    samples_questions: bool
    merges_by_word: bool
    groups_examples: bool
    parse_tokens: int
    max_tokens: int | None
    reads_names: bool
    embeds_questions: bool


PRESETS: dict[Method, Preset] = {
    "default": Preset(
        ranks_by_alignment=False,
        keeps_variants=True,
        keeps_copies=False,
        shows_solution=True,
        needs_vectors=False,
        uses_programs=False,
        samples_questions=True,
        merges_by_word=True,
        groups_examples=True,
        parse_tokens=25,
        max_tokens=None,
        reads_names=True,
        embeds_questions=True,
    ),
    "paper": Preset(
        ranks_by_alignment=True,
        keeps_variants=False,
        keeps_copies=True,
        shows_solution=False,
        needs_vectors=True,
        uses_programs=True,
        samples_questions=False,
        merges_by_word=False,
        groups_examples=False,
        parse_tokens=100,
        max_tokens=4_096,
        reads_names=False,
        embeds_questions=False,
    ),
}


def check_method(method: Any) -> Method:
    for name in PRESETS:
        if method == name:
            return name
    raise InputError(f"method must be {' or '.join(map(repr, PRESETS))}, not {method!r}.")


def get_preset(method: Any) -> Preset:
    return PRESETS[check_method(method)]
