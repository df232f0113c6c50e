"""Why a selection came out as it did."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from langchain_sala.examples.entry import Example
from langchain_sala.operations.catalogue import Catalogue
lazy from langchain_sala.rendering.notebook import render_html
lazy from langchain_sala.rendering.plots import plot_alignments
lazy from langchain_sala.rendering.terminal import render_explanation, render_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.console import RenderableType

type ParserName = Literal["llm", "local", "custom", "draft"]

type WarpingPath = list[tuple[int, int]]
"""A warping path: pairs of (query position, example position), counted from 0."""


@dataclass(frozen=True)
class Match:
    """A chosen example and its alignment with the query's steps.

    Attributes:
        score: The paper's similarity, from 0.5 to 1. It is 0 for an example with no steps.
        distance: The mean distance along `path`.
        path: The warping path, as (query position, example position) pairs from 0.
        names: Those of the explanation's names that this example shows.
        solution_fragments: The probable parts of the solution that it was the first to show.
        question_words: The query's words that it was the first to have, in its question or names.
    """

    id: str
    example: Example
    question: str
    steps: list[str]
    score: float
    distance: float
    path: WarpingPath
    names: list[str]
    solution_fragments: list[str] = field(default_factory=list)
    question_words: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Explanation:
    """One selection, with its reasons. Print it, show it in a notebook, or `plot` it.

    Attributes:
        steps: The query's steps. From the local parser, the likeliest sequence.
        parser: Which parser gave them.
        matches: The chosen examples, in prompt order.
        likely: The local parser's likeliest sequences, each with its probability.
        fallback: Why the LLM gave no steps, if the local parser took over from it.
        names: The names that the solution is expected to use, each with its probability.
    """

    question: str
    steps: list[str]
    parser: ParserName
    matches: list[Match]
    likely: list[tuple[list[str], float]]
    fallback: str | None
    names: list[tuple[str, float]]
    catalogue: Catalogue = field(repr=False, compare=False)
    compute_relevance: Callable[[], float] = field(repr=False, compare=False)

    @cached_property
    def relevance(self) -> float:
        """The fraction of questions that are further from their nearest than the query is."""
        return self.compute_relevance()

    def plot(self, position: int | None = None) -> Figure:
        """Draw the cost matrix and warping path of `matches[position]`, or of up to 12 matches."""
        return plot_alignments(self, position)

    def __str__(self) -> str:
        return render_text(self)

    def __rich__(self) -> RenderableType:
        return render_explanation(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        return render_html(self)
