"""One query from a caller: embed and parse it, select for it, and apply the selector's options."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from langchain_sala.examples.entry import Entry, Example
from langchain_sala.llm.embeddings import Embedder
from langchain_sala.llm.tracing import arun_in_span, run_in_span
from langchain_sala.llm.usage import estimate_tokens
from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.operations.operation import Steps
from langchain_sala.pool.index import Index
from langchain_sala.pool.view import View
from langchain_sala.prediction.fitted.vocabulary import SolvedQuestion
from langchain_sala.prediction.follow_ups import (
    MAX_SAMPLE_QUESTIONS,
    FollowUpDetector,
    create_detector,
    get_query_question,
)
from langchain_sala.prediction.protocol import Parser, ParserResult
from langchain_sala.prompts.text import format_text_pair
from langchain_sala.ranking.alignment import EntryAlignments
from langchain_sala.ranking.dtw import compute_similarity
from langchain_sala.ranking.relevance import compute_relevance
from langchain_sala.selection import Selection, select_entries
from langchain_sala.settings import Settings
from langchain_sala.solutions import ParsedSolution, format_solution
from langchain_sala.utils.vectors import Vector

_NO_PARSER_RESULT = ParserResult()


class SelectionRequest:
    """It implements the parsers' `Request` protocol."""

    def __init__(self, query: Any, index: Index, view: View) -> None:
        self.index, self.view, self.options = index, view, view.options
        self.tokenized_question = get_query_question(
            query, index.settings.keys, self._get_follow_up_detector
        )
        self.question = self.tokenized_question.text

    def run(self, parser: Parser | None, draft: object = None) -> Selection:
        """Select, in one span of any trace. A `draft` takes the place of the parser's call."""

        def select() -> Selection:
            if embedder := self._get_embedder():
                self._set_vector(embedder.embed_query(self.question, *self._embedding_limits))
            if draft is not None:
                return self._select(self.read_draft(draft))
            return self._select(
                parser.parse(self) if parser and len(self.index) else _NO_PARSER_RESULT
            )

        return run_in_span(self.question, select, self._summarize)

    async def arun(self, parser: Parser | None, draft: object = None) -> Selection:
        async def select() -> Selection:
            if embedder := self._get_embedder():
                self._set_vector(
                    await embedder.aembed_query(self.question, *self._embedding_limits)
                )
            if draft is not None:
                return self._select(self.read_draft(draft))
            return self._select(
                await parser.aparse(self) if parser and len(self.index) else _NO_PARSER_RESULT
            )

        return await arun_in_span(self.question, select, self._summarize)

    def copy_examples(self, selection: Selection) -> list[Example]:
        return [self.options.copy_for_caller(entry.example) for entry in selection.entries]

    def compute_relevance(self) -> float:
        with self.index.lock:
            return compute_relevance(self.index.table, self.tokenized_question)

    @property
    def settings(self) -> Settings:
        return self.index.settings

    @property
    def catalogue(self) -> Catalogue:
        return self.view.get_catalogue(self.index)

    def predict_sequences(self) -> list[tuple[Steps, float]]:
        question, parsed = self.tokenized_question, _NO_PARSER_RESULT
        return select_entries(self.index, question, parsed, 1, lambda _: True).list_sequences()

    def select_text_pairs(self) -> list[tuple[str, str]]:
        return list(map(self._format_text_pair, self._select(_NO_PARSER_RESULT).entries))

    def read_draft(self, draft: object) -> ParserResult:
        solution = self.read_solution(draft)
        if self.is_unknown_label(solution):
            return ParserResult(fallback="the draft is not one of the pool's labels")
        if not solution:
            return ParserResult(fallback="the draft has no steps or names")
        # Steps that came from an LLM or from steps_key cannot be compared with a reader's.
        steps = solution.steps if self.settings.source == "solutions" else ()
        solved = SolvedQuestion(self.question, format_solution(draft), steps, solution.names)
        return ParserResult("draft", steps, solved)

    def read_solution(self, solution: object) -> ParsedSolution:
        return self.view.pool.builder.read_draft(solution, self.settings, self.index.catalogue)

    def is_unknown_label(self, solution: ParsedSolution) -> bool:
        """Any short text reads as a label, which means nothing unless the pool has it too."""
        return solution.is_label and self.index.steps.isdisjoint(solution.steps)

    def _select(self, parsed: ParserResult) -> Selection:
        options = self.options
        accept = self._create_entry_filter()
        selection = select_entries(self.index, self.tokenized_question, parsed, options.k, accept)
        if options.min_relevance and self.compute_relevance() < options.min_relevance:
            return replace(selection, entries=[], choices=[])
        if min_score := options.min_score:
            entries, choices = selection.entries, selection.choices
            distances = EntryAlignments(self.index.catalogue, selection.steps, entries).distances
            retained = [i for i, d in enumerate(distances) if compute_similarity(d) >= min_score]
            return replace(
                selection,
                entries=[entries[i] for i in retained],
                choices=[choices[i] for i in retained],
            )
        return selection

    def _create_entry_filter(self) -> Callable[[Entry], bool]:
        """Return a function that accepts entries while they fit `max_tokens` and are no repeats."""
        accepted_by_question: dict[str, list[Entry]] = {}
        remaining_tokens = self.options.max_tokens
        count_tokens = self.options.count_tokens or estimate_tokens

        def accept(entry: Entry) -> bool:
            nonlocal remaining_tokens
            accepted = accepted_by_question.setdefault(entry.question, [])
            if accepted and any(self._is_repeat(entry, other) for other in accepted):
                return False
            if remaining_tokens is not None:
                token_count = count_tokens("\n".join(self._format_text_pair(entry)))
                if token_count > remaining_tokens:
                    return False
                remaining_tokens -= token_count
            accepted.append(entry)
            return True

        return accept

    def _is_repeat(self, entry: Entry, other: Entry) -> bool:
        """Return whether two entries with the same question look the same in a prompt."""
        is_same = self._format_text_pair(entry) == self._format_text_pair(other)
        return is_same and entry.steps == other.steps and not self.settings.preset.keeps_copies

    def _format_text_pair(self, entry: Entry) -> tuple[str, str]:
        example = self.options.copy_for_caller(entry.example)
        return format_text_pair(example, self.settings.keys, self.options.example_keys)

    @property
    def _embedding_limits(self) -> tuple[int, float | None]:
        """The dimension that the query's embedding must have, and the timeout for it."""
        return self.index.table.questions.vector_dimension or 0, self.options.timeout

    def _get_embedder(self) -> Embedder | None:
        """Return None if the pool has no embeddings to compare the query's with."""
        if not (self.index.table.questions.vector_dimension and len(self.index)):
            return None
        return self.view.pool.builder.get_question_embedder(self.settings)

    def _set_vector(self, vector: Vector | None) -> None:
        self.tokenized_question = self.tokenized_question._replace(vector=vector)

    def _get_follow_up_detector(self) -> FollowUpDetector:
        def create() -> FollowUpDetector:
            rows = table.get_live_rows()[:MAX_SAMPLE_QUESTIONS].tolist()
            return create_detector([table[row] for row in rows], self.settings.keys)

        with self.index.lock:
            table = self.index.table
            return table.get_cached("follow-up detector", create)

    def _summarize(self, selection: Selection) -> dict[str, Any]:
        ids = [entry.id for entry in selection.entries]
        return {"ids": ids, "examples": self.copy_examples(selection)}
