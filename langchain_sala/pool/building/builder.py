"""Complete entries: find their steps and names, and embed their questions."""

import logging
from collections.abc import Sequence
from dataclasses import replace

lazy from langchain_core.embeddings import Embeddings

from langchain_sala.errors import InputError
from langchain_sala.examples.entry import Entry
from langchain_sala.llm.embeddings import Embedder
from langchain_sala.llm.errors import is_retryable
from langchain_sala.llm.usage import Usage
from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.pool.building.encoding import embed_operations, load_bert, verify_encoder
from langchain_sala.pool.building.extraction import StepExtractor, upgrade_reader_settings
from langchain_sala.pool.building.validation import map_entries
from langchain_sala.settings import CUSTOM, Settings
from langchain_sala.solutions import (
    READER_VERSION,
    READERS,
    ParsedSolution,
    Reader,
    format_solution,
)
from langchain_sala.storage.metadata import PoolMetadata
lazy from langchain_sala.chains.llm_steps import LLMSteps
lazy from langchain_sala.storage.database.connection import Database

logger = logging.getLogger(__name__)

MAX_PROMPT_SOLUTION_CHARS = 4_000


class EntryBuilder:
    """The models and functions that complete entries. A store cannot contain them.

    Args:
        shared_database: A database server through which workers share LLM results.
    """

    def __init__(
        self,
        *,
        llm: LLMSteps | None,
        embeddings: Embeddings | None,
        reader: str | Reader | None,
        induce: bool,
        shared_database: Database | None,
        embed_questions: bool,
    ) -> None:
        if not (reader is None or callable(reader) or reader in READERS):
            raise InputError(
                f"reader must be a function or one of {', '.join(READERS)}, not {reader!r}."
            )
        self.llm, self.reader, self.shared_database = llm, reader, shared_database
        self.induce, self.embed_questions = induce, embed_questions
        self._embedder = None if embeddings is None else Embedder(embeddings)
        self._has_verified_encoder = self._has_warned = False

    def get_question_embedder(self, settings: Settings) -> Embedder | None:
        return self._embedder if self.embed_questions and settings.preset.embeds_questions else None

    def create_metadata(
        self, entries: Sequence[Entry], settings: Settings, catalogue: Catalogue
    ) -> PoolMetadata:
        """Return a new pool's metadata: its reader, its encoders and any induced operations."""
        reader = CUSTOM if callable(self.reader) else self.reader
        settings = self.add_encoder(replace(settings, reader=reader, reader_version=READER_VERSION))
        catalogue = self._embed_new_catalogue(catalogue, settings)
        if settings.source == "llm" and self.llm and self.induce and entries:
            inputs = _create_chain_inputs(entries, settings)
            if settings.preset.needs_vectors and self._embedder is None:
                load_bert()  # the induced operations will need it, so fail before any call
            induced = self.llm.induce(inputs, settings, catalogue, self.shared_database)
            settings = replace(settings, induced=tuple(operation.name for operation in induced))
            catalogue = self.embed_catalogue(catalogue.with_operations(induced))
        return PoolMetadata(settings, catalogue)

    def add_encoder(self, settings: Settings) -> Settings:
        """Return `settings` with the name of the question encoder, if it has none yet."""
        embedder = self.get_question_embedder(settings)
        if embedder is None or settings.question_encoder:
            return settings
        return replace(settings, question_encoder=embedder.name)

    def embed_catalogue(self, catalogue: Catalogue) -> Catalogue:
        return embed_operations(catalogue, self._embedder)

    def complete_entries(
        self, entries: Sequence[Entry], metadata: PoolMetadata, *, is_initial_build: bool = False
    ) -> list[Entry]:
        """Return `entries` with their steps, names and vectors."""
        entries = self.parse_entries(entries, metadata, is_initial_build=is_initial_build)
        self._report_failures(entries, metadata.settings, is_initial_build)
        return self._embed_entries(entries, metadata.settings)

    def parse_entries(
        self, entries: Sequence[Entry], metadata: PoolMetadata, *, is_initial_build: bool = False
    ) -> list[Entry]:
        """Return `entries` with their steps and names."""
        settings = metadata.settings
        if not entries:
            return []
        if settings.source == "llm":
            return self._parse_with_llm(entries, metadata, is_initial_build)
        # A pool of bare questions needs no answer key. In any other, one was not recognised.
        has_other_keys = len(entries[0].example) > len(settings.keys.input_keys)
        if settings.source == "solutions" and has_other_keys:
            settings.keys.require_answer_key(entries[0].example)
        return map_entries(StepExtractor(metadata, self.reader).parse_entry, entries)

    def read_draft(self, draft: object, settings: Settings, catalogue: Catalogue) -> ParsedSolution:
        """Parse a draft solution in the same way as the pool's own solutions."""
        lacks_reader = settings.reader == CUSTOM and self.reader is None
        extractor = StepExtractor(PoolMetadata(settings, catalogue), self.reader)
        return extractor.parse_solution(draft, detect=lacks_reader)

    def estimate_usage(
        self, entries: Sequence[Entry], settings: Settings, catalogue: Catalogue
    ) -> Usage:
        """Return the calls and tokens that building a pool of `entries` would use."""
        if self.llm is None or settings.source != "llm":
            return Usage()
        inputs, database = _create_chain_inputs(entries, settings), self.shared_database
        return self.llm.estimate(inputs, settings, catalogue, database, induce=self.induce)

    def backfill(
        self, entries: Sequence[Entry], metadata: PoolMetadata
    ) -> tuple[list[Entry], Settings]:
        """Give a stored pool the current readers' steps, and any vectors that it lacks.

        Returns:
            The entries that changed, and the pool's new settings.

        Raises:
            InputError: The pool's vectors come from another embedding model.
        """
        settings, completed = self.add_encoder(metadata.settings), entries
        if self._embedder and not self._has_verified_encoder:
            self._has_verified_encoder = verify_encoder(self._embedder, entries, metadata)
        if settings.reader_version < READER_VERSION:
            settings = upgrade_reader_settings(settings, entries)
            extractor = StepExtractor(replace(metadata, settings=settings))
            completed = list(map(extractor.reparse_entry, entries))
        return _list_changed(self._embed_entries(completed, settings), entries), settings

    def is_pending(self, entry: Entry, settings: Settings) -> bool:
        """Return whether `entry` lacks its steps or its vector because a model was unavailable."""
        lacks_vector = entry.vector is None and self.get_question_embedder(settings) is not None
        return lacks_vector or self._has_retryable_failure(entry)

    def retry_entries(
        self, entries: Sequence[Entry], metadata: PoolMetadata, *, retry_unusable: bool
    ) -> list[Entry]:
        """Request the missing steps and vectors again, and return the entries that changed."""
        completed = entries
        if metadata.settings.source == "llm" and self.llm:
            failed = [
                entry
                for entry in entries
                if entry.failure and (retry_unusable or self._has_retryable_failure(entry))
            ]
            parsed = {entry.id: entry for entry in self.parse_entries(failed, metadata)}
            completed = [parsed.get(entry.id, entry) for entry in entries]
        return _list_changed(self._embed_entries(completed, metadata.settings), entries)

    def _has_retryable_failure(self, entry: Entry) -> bool:
        return self.llm is not None and entry.failure is not None and is_retryable(entry.failure)

    def _embed_new_catalogue(self, catalogue: Catalogue, settings: Settings) -> Catalogue:
        """Embed the operations with the user's model, or if that fails, use the shipped vectors."""
        if self._embedder is not None:
            unembedded = catalogue.for_encoder(self._embedder.name)
            texts = unembedded.list_unembedded_texts(bare_names=True)
            try:
                return unembedded.embed_texts(self._embedder.embed, texts)
            except InputError:
                raise
            except Exception as error:
                if settings.preset.needs_vectors:
                    raise
                self._embedder.log_failure(error)
        return self.embed_catalogue(catalogue)

    def _embed_entries(self, entries: Sequence[Entry], settings: Settings) -> list[Entry]:
        if (embedder := self.get_question_embedder(settings)) is None:
            return list(entries)
        vectors = embedder.embed_questions([e.question for e in entries if e.vector is None])
        return [
            replace(entry, vector=vectors[entry.question]) if entry.question in vectors else entry
            for entry in entries
        ]

    def _parse_with_llm(
        self, entries: Sequence[Entry], metadata: PoolMetadata, is_initial_build: bool
    ) -> list[Entry]:
        if self.llm is None:
            raise InputError("This pool's steps come from an LLM, so adding to it needs llm=.")
        results = self.llm.parse(
            _create_chain_inputs(entries, metadata.settings),
            metadata.settings,
            metadata.catalogue,
            self.shared_database,
            is_initial_build=is_initial_build,
        )
        return list(map(StepExtractor(metadata).attach_steps, entries, results, strict=True))

    def _report_failures(
        self, entries: Sequence[Entry], settings: Settings, is_initial_build: bool
    ) -> None:
        failure_count = sum(1 for entry in entries if entry.failure)
        summary = f"{failure_count:,} of {len(entries):,} examples"
        reads_names = settings.preset.reads_names
        if is_initial_build and not reads_names and 2 * failure_count > len(entries):
            key = settings.keys.steps_key or settings.keys.answer_key
            raise InputError(
                f"No steps can be read from {key!r} in {summary}, and method={settings.method!r} "
                "selects by steps alone. Pass llm= to have a model find them, or set answer_key "
                "if another key contains the reasoning."
            )
        if failure_count and (settings.source == "llm" or not self._has_warned):
            self._has_warned = True
            effect = "selected by their questions" if reads_names else "ranked last"
            logger.warning(
                "%s have no steps, so they are %s. The report lists them.", summary, effect
            )


def _create_chain_inputs(entries: Sequence[Entry], settings: Settings) -> list[dict[str, str]]:
    """Return what the LLM is shown of each entry."""

    def create_chain_input(entry: Entry) -> dict[str, str]:
        solution = settings.keys.get_solution(entry.example)
        is_shown = settings.preset.shows_solution and solution is not None
        text = format_solution(solution)[:MAX_PROMPT_SOLUTION_CHARS] if is_shown else ""
        return {"question": entry.question, "solution": text}

    return map_entries(create_chain_input, entries)


def _list_changed(new_entries: Sequence[Entry], old_entries: Sequence[Entry]) -> list[Entry]:
    return [
        new
        for new, old in zip(new_entries, old_entries, strict=True)
        if new is not old and (new != old or new.vector is not old.vector)
    ]
