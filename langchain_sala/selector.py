"""The LangChain example selector."""

import copy
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, Self, Unpack, cast
from uuid import UUID

from langchain_core.example_selectors.base import BaseExampleSelector
lazy from langchain_core.embeddings import Embeddings
lazy from langchain_core.prompts import ChatPromptTemplate, FewShotPromptTemplate, PromptTemplate

from langchain_sala.concurrency.threads import run_off_loop
from langchain_sala.examples.conversion import convert_examples
from langchain_sala.examples.entry import Entry, Example
from langchain_sala.examples.keys import Keys
from langchain_sala.explaining import explain_selection
from langchain_sala.llm.usage import Usage
from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.operations.methods import Method
from langchain_sala.operations.operation import Steps
from langchain_sala.pool import opening
from langchain_sala.pool.arguments import (
    Arguments,
    BuildExtras,
    Extras,
    check_argument_names,
    check_no_vector_store,
)
from langchain_sala.pool.catalogue_edits import assign_catalogue
from langchain_sala.pool.choices import check_catalogue
from langchain_sala.pool.filters import NO_FILTER, Filter, FilterLike
from langchain_sala.pool.jobs import run_async, run_blocking
from langchain_sala.pool.report import BuildReport, SyncResult
from langchain_sala.pool.view import View
from langchain_sala.prediction.protocol import Parser
from langchain_sala.prompts.text import format_text_pair
from langchain_sala.ranking.explanation import Explanation
from langchain_sala.request import SelectionRequest
from langchain_sala.reranking import rerank_examples
from langchain_sala.settings import Settings
from langchain_sala.storage.locations import Location
lazy from langchain_sala.pool.saving import save_view
lazy from langchain_sala.prompts.templates import create_chat_prompt, create_text_prompt
lazy from langchain_sala.retriever import SALAExampleRetriever

type QueryInput = str | Mapping[str, Any] | Sequence[Any]
"""A question, a prompt's variables, or a list of messages."""

type ExampleId = str | int | UUID


class SALAExampleSelector(BaseExampleSelector):
    """Selects the examples that are solved most like the query.

    Create one with `from_examples` or `load`. Threads may share it.
    """

    def __init__(self, view: View, parser: Parser | None) -> None:
        self._view, self._parser = view, parser

    @classmethod
    def from_examples(
        cls,
        examples: Iterable[Mapping[str, Any]],
        embeddings: Embeddings | None = None,
        *extra_args: object,
        llm: Any = None,
        k: int | None = None,
        input_keys: Sequence[str] | None = None,
        answer_key: str | None = None,
        example_keys: Sequence[str] | None = None,
        steps_key: str | None = None,
        id_key: str | None = None,
        parser: Any = None,
        method: Method | None = None,
        store: Location | None = None,
        **extras: Unpack[BuildExtras],
    ) -> Self:
        """Build a pool of worked examples.

        Args:
            examples: Dicts, each with a question and its solution. LangChain documents and
                LangSmith examples are converted.
            embeddings: Embeds the questions, and the operations' descriptions.
            llm: Finds the steps. Without one, they are extracted from the solutions.
            k: How many examples to select. By default, the stored number, or else 8.
            input_keys: The keys of the question. By default, they are inferred.
            answer_key: The key of the solution. By default, it is inferred.
            example_keys: The keys to return. By default, all.
            steps_key: The key of each example's steps, if they are known.
            id_key: The key of your own id for each example. A later example supersedes
                those with its id or, with no `id_key`, with its question.
            parser: Predicts a query's solution: "llm" (the default with an `llm`), "local",
                "draft" (the `llm` answers once first, and builds nothing), or a function or
                Runnable from a question to a list of steps.
            method: "paper" follows the paper exactly.
            store: A file's path or a postgresql:// URL, where every change is stored. If the pool
                is there already, the examples that it lacks are added, except deleted ones, and
                only the options named here change.
            **extras: The less common options, which docs/reference.md lists.
        """
        check_no_vector_store(extra_args, extras)
        check_argument_names(extras, BuildExtras)
        arguments = Arguments(
            embeddings=embeddings,
            llm=llm,
            k=k,
            input_keys=input_keys,
            answer_key=answer_key,
            example_keys=example_keys,
            steps_key=steps_key,
            id_key=id_key,
            parser=parser,
            method=method,
            store=store,
            **extras,
        )
        return cls(*opening.build_view(convert_examples(examples), arguments))

    @classmethod
    async def afrom_examples(
        cls,
        examples: Iterable[Mapping[str, Any]],
        embeddings: Embeddings | None = None,
        *extra_args: object,
        **options: Any,
    ) -> Self:
        """As `from_examples`, without blocking the event loop."""
        return await run_off_loop(
            lambda: cls.from_examples(examples, embeddings, *extra_args, **options)
        )

    @staticmethod
    def estimate(examples: Iterable[Mapping[str, Any]], **options: Unpack[Arguments]) -> Usage:
        """Return the calls and tokens that `from_examples` would use. No call is made."""
        check_argument_names(options, Arguments)
        return opening.estimate_usage(convert_examples(examples), options)

    @classmethod
    def load(
        cls,
        path_or_url: Location,
        llm: Any = None,
        *,
        embeddings: Embeddings | None = None,
        k: int | None = None,
        example_keys: Sequence[str] | None = None,
        parser: Any = None,
        read_only: bool = False,
        **extras: Unpack[Extras],
    ) -> Self:
        """Open a stored pool, to which every later change is committed.

        Models, functions and filters are not stored, so pass them again. Other options default to
        the stored ones, and those passed here apply only to this selector. With `read_only`,
        nothing is written to the store, not even a migration, and a change raises `StoreError`.
        """
        check_argument_names(extras, Extras)
        arguments = Arguments(
            llm=llm, embeddings=embeddings, k=k, example_keys=example_keys, parser=parser
        )
        arguments.update(cast(Arguments, extras))
        return cls(*opening.load_view(path_or_url, arguments, read_only))

    def save(self, path_or_url: Location, *, pool: str | None = None) -> None:
        """Copy the examples that pass the filter to a store, replacing any pool of that name."""
        name = pool or getattr(self._view.pool.store, "name", opening.DEFAULT_POOL)
        save_view(self._view, opening.create_store(path_or_url, name))

    def select_examples(
        self, input_variables: QueryInput, *, draft: Any = None, **overrides: Any
    ) -> list[Example]:
        """Return copies of the best examples, in prompt order.

        Args:
            input_variables: The question, or a prompt's variables.
            draft: Your own attempt at the solution, such as SQL that has just failed.
            **overrides: As for `with_options`.
        """
        request = self._apply_overrides(overrides)._create_request(input_variables)
        return request.copy_examples(request.run(self._parser, draft))

    async def aselect_examples(
        self, input_variables: QueryInput, *, draft: Any = None, **overrides: Any
    ) -> list[Example]:
        request = await self._apply_overrides(overrides)._acreate_request(input_variables)
        return request.copy_examples(await request.arun(self._parser, draft))

    def select_entries(self, query: QueryInput) -> list[Entry]:
        """As `select_examples`, but return the pool's own entries, which must not be modified."""
        request = self._create_request(query)
        return request.run(self._parser).entries

    async def aselect_entries(self, query: QueryInput) -> list[Entry]:
        request = await self._acreate_request(query)
        return (await request.arun(self._parser)).entries

    def get_entries(self, ids: Iterable[str]) -> dict[str, Entry]:
        """Return the entries among `ids` that pass the filter. They must not be modified."""
        return run_blocking(self._view.get_entries(ids))

    async def aget_entries(self, ids: Iterable[str]) -> dict[str, Entry]:
        return await run_async(self._view.get_entries(ids))

    def explain(self, query: QueryInput, *, draft: Any = None, **overrides: Any) -> Explanation:
        """Return the selection for `query`, with the reasons for each example."""
        request = self._apply_overrides(overrides)._create_request(query)
        return explain_selection(request, request.run(self._parser, draft))

    async def aexplain(
        self, query: QueryInput, *, draft: Any = None, **overrides: Any
    ) -> Explanation:
        request = await self._apply_overrides(overrides)._acreate_request(query)
        return explain_selection(request, await request.arun(self._parser, draft))

    def steps_of(self, query: QueryInput) -> Steps:
        """Return the predicted steps of the solution to `query`."""
        request = self._create_request(query)
        return request.run(self._parser).steps

    def rerank(
        self, query: QueryInput, examples: Iterable[Mapping[str, Any]]
    ) -> list[tuple[int, float]]:
        """Rank any examples, in the pool or not, as (index, score) pairs from best to worst."""
        if not (candidates := convert_examples(examples)):
            return []
        request = self._create_request(query)
        return rerank_examples(request, request.run(self._parser), candidates)

    def with_options(
        self,
        *,
        k: int | None = None,
        filter: FilterLike | None = None,
        min_score: float | None = None,
        min_relevance: float | None = None,
        max_tokens: int | None = None,
    ) -> Self:
        """Return a selector on the same pool with these options. Filters are combined by AND."""
        options = {
            "k": k,
            "min_score": min_score,
            "min_relevance": min_relevance,
            "max_tokens": max_tokens,
        }
        overrides = {name: value for name, value in options.items() if value is not None}
        return self._with_view(self._view.with_options(Filter.from_argument(filter), **overrides))

    def for_user(self, user: str | None) -> Self:
        """Return a selector of one user's examples, or with None, of those that name no user."""
        return self._with_view(self._view.for_user(user))

    def add_example(self, example: Mapping[str, Any]) -> str:
        """Add an example, which can be selected at once, and return its id."""
        return self.add_examples([example])[0]

    async def aadd_example(self, example: Mapping[str, Any]) -> str:
        return await run_off_loop(lambda: self.add_example(example))

    def add_examples(self, examples: Iterable[Mapping[str, Any]]) -> list[str]:
        """Add all of `examples` or, on an error, none. Return their ids, in order.

        Each gets the single values of this selector's filter, and must pass that filter.
        """
        return self._view.add_examples(convert_examples(examples))

    async def aadd_examples(self, examples: Iterable[Mapping[str, Any]]) -> list[str]:
        return await run_off_loop(lambda: self.add_examples(examples))

    def sync(self, examples: Iterable[Mapping[str, Any]], *, dry_run: bool = False) -> SyncResult:
        """Make the pool follow its source, in one transaction.

        Args:
            examples: The whole source, or for a filtered selector, the part within its filter.
                Examples that an earlier source brought and that this one lacks are removed. Those
                from `add_example` or agent memory remain, and deleted ones stay deleted.
            dry_run: Only return the difference.
        """
        return self._view.sync_seeds(convert_examples(examples), dry_run=dry_run)

    async def async_(
        self, examples: Iterable[Mapping[str, Any]], *, dry_run: bool = False
    ) -> SyncResult:
        """As `sync`, without blocking the event loop."""
        return await run_off_loop(lambda: self.sync(examples, dry_run=dry_run))

    def delete(self, ids: ExampleId | Iterable[ExampleId]) -> int:
        """Delete examples that pass the filter, and return how many.

        Args:
            ids: Ids from `add_example`, `entries` or `explain`, or values of the pool's `id_key`.
        """
        is_single = isinstance(ids, str) or not isinstance(ids, Iterable)
        return self._view.delete([ids] if is_single else list(cast(Iterable[ExampleId], ids)))

    async def adelete(self, ids: ExampleId | Iterable[ExampleId]) -> int:
        return await run_off_loop(lambda: self.delete(ids))

    def entries(self) -> list[Entry]:
        """Return copies of the entries that pass the filter, superseded or not, in pool order."""
        return [entry.copy() for entry in self._view.list_entries()]

    @property
    def view(self) -> View:
        """The pool with this selector's options. It is internal to this package."""
        return self._view

    @property
    def parser(self) -> Parser | None:
        """The LLM, draft or function parser, or None if the fitted model predicts alone."""
        return self._parser

    @property
    def k(self) -> int:
        return self._view.options.k

    @k.setter
    def k(self, k: int) -> None:
        self._view = self._view.with_options(NO_FILTER, k=k)

    @property
    def catalogue(self) -> Catalogue:
        """The operations in use. Assign another to add, edit or remove some."""
        return self._view.get_catalogue(self._view.read_index())

    @catalogue.setter
    def catalogue(self, catalogue: Catalogue) -> None:
        assign_catalogue(self._view, check_catalogue(catalogue))

    @property
    def settings(self) -> Settings:
        return self._view.read_settings()

    @property
    def state(self) -> Hashable:
        """Differs after any change to the pool or to `k`, so it can key a cache."""
        index = run_blocking(self._view.prepare_index())
        return index, index.revision, self.k

    @property
    def keys(self) -> Keys:
        return self._view.pool.metadata.settings.keys

    @property
    def report(self) -> BuildReport:
        """Counts of the examples that pass the filter, and the calls and tokens used."""
        return self._view.create_report()

    def format_text_pair(self, example: Example) -> tuple[str, str]:
        """Return `example` as the question and the answer that a prompt shows."""
        example_keys = self._view.options.example_keys
        if example_keys:
            example = {key: example[key] for key in example_keys if key in example}
        return format_text_pair(example, self.keys, example_keys)

    def as_prompt(
        self,
        *,
        prefix: str = "",
        suffix: str | None = None,
        example_prompt: PromptTemplate | None = None,
        **template_options: Any,
    ) -> FewShotPromptTemplate:
        """Return a text prompt in which braces in examples and queries stay text."""
        return create_text_prompt(self, prefix, suffix, example_prompt, template_options)

    def as_chat_prompt(
        self,
        *,
        prefix: str = "",
        suffix: str | None = None,
        example_prompt: Any = None,
        tool_messages: bool = False,
        schema: Any = None,
    ) -> ChatPromptTemplate:
        """Return a chat prompt: `prefix` as the system message, the examples, then the query.

        `tool_messages` shows tool calls and results as native messages. Bind the tools too: some
        APIs refuse them otherwise. `schema` is the one passed to `with_structured_output`, and
        each solution is then shown as a call of it.
        """
        return create_chat_prompt(
            self, prefix, suffix, example_prompt, tool_messages, schema=schema
        )

    def as_retriever(self, **options: Any) -> SALAExampleRetriever:
        """Return a LangChain retriever of the same examples. It takes `k` and `filter`."""
        return SALAExampleRetriever(selector=self, **options)

    def __len__(self) -> int:
        """Return the number of examples that pass the filter."""
        return self._view.count_entries()

    def __bool__(self) -> bool:
        return True  # LangChain's templates test a selector's truth, and an empty pool is valid

    def __repr__(self) -> str:
        # Tracers receive this, so it has no example, model or address, and reads no store.
        pool, options = self._view.pool, self._view.options
        is_size_known = pool.uses_global_replica and not options.filter
        size = f"examples={len(pool.global_replica)}, " if is_size_known else ""
        return f"SALAExampleSelector({size}k={self.k}, method={pool.metadata.settings.method!r})"

    def __copy__(self) -> Self:
        return self._with_view(self._view)

    def __deepcopy__(self, memo: Any) -> Self:
        # Frameworks copy templates freely, so the pool is shared, like a client.
        return copy.copy(self)

    def __reduce__(self) -> NoReturn:
        raise TypeError("A SALAExampleSelector cannot be pickled. Use save() and load().")

    def _with_view(self, view: View) -> Self:
        return type(self)(view, self._parser)

    def _apply_overrides(self, overrides: dict[str, Any]) -> Self:
        return self.with_options(**overrides) if overrides else self

    def _create_request(self, query: QueryInput) -> SelectionRequest:
        return SelectionRequest(query, run_blocking(self._view.prepare_index()), self._view)

    async def _acreate_request(self, query: QueryInput) -> SelectionRequest:
        return SelectionRequest(query, await run_async(self._view.prepare_index()), self._view)
