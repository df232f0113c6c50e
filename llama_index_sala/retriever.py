"""The selector as a LlamaIndex retriever."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from llama_index.core.callbacks import CallbackManager
from llama_index.core.indices.base import BaseIndex
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import BaseNode, NodeWithScore, QueryBundle
from llama_index.core.storage.docstore import BaseDocumentStore

from langchain_sala import Explanation, InputError, SALAExampleSelector
from langchain_sala.concurrency.threads import run_off_loop
from langchain_sala.examples.keys import Keys, resolve_keys
from langchain_sala.pool.opening import INDEX_FILE
from langchain_sala.settings import check_count
from llama_index_sala.models import as_langchain_embeddings, as_langchain_llm
from llama_index_sala.nodes import attach_node, convert_to_example, create_scored_node


class SALARetriever(BaseRetriever):
    """Retrieves the examples that are solved most like the query, in prompt order.

    Attributes:
        selector: Explains, adds and deletes. LangChain code may share it.
    """

    def __init__(
        self, selector: SALAExampleSelector, callback_manager: CallbackManager | None = None
    ) -> None:
        super().__init__(callback_manager=callback_manager)
        self.selector = selector

    @classmethod
    def from_defaults(
        cls,
        examples: Iterable[Mapping[str, Any]] | None = None,
        *,
        nodes: Iterable[BaseNode] | None = None,
        index: BaseIndex[Any] | None = None,
        docstore: BaseDocumentStore | None = None,
        llm: Any = None,
        embed_model: Any = None,
        similarity_top_k: int | None = None,
        callback_manager: CallbackManager | None = None,
        **options: Any,
    ) -> Self:
        """Build a pool from one of `examples`, `nodes`, `index` and `docstore`.

        Args:
            llm: Finds the steps. Without one they are read off the solutions, and `Settings.llm`
                is never called.
            embed_model: Embeds the questions. `Settings.embed_model` is never called.
            similarity_top_k: How many examples to retrieve. By default, the stored number, or 8.
            **options: Any others of `SALAExampleSelector.from_examples`.
        """
        if sum(source is not None for source in (examples, nodes, index, docstore)) != 1:
            raise InputError("Pass exactly one of examples=, nodes=, index= and docstore=.")
        if examples is None:
            keys = resolve_keys([], options.get("input_keys"), options.get("answer_key"))
            if nodes is None:
                nodes = _list_stored_nodes(index.docstore if index else docstore)
            examples = _convert_nodes(nodes, keys)
        arguments = _convert_options(llm, embed_model, similarity_top_k, options)
        return cls(SALAExampleSelector.from_examples(examples, **arguments), callback_manager)

    @classmethod
    async def afrom_defaults(cls, *examples: Any, **options: Any) -> Self:
        """As `from_defaults`, without blocking the event loop."""
        return await run_off_loop(lambda: cls.from_defaults(*examples, **options))

    @classmethod
    def from_persist_dir(
        cls,
        persist_dir: str | os.PathLike[str],
        *,
        llm: Any = None,
        embed_model: Any = None,
        similarity_top_k: int | None = None,
        callback_manager: CallbackManager | None = None,
        **options: Any,
    ) -> Self:
        """Open what `persist` wrote, or any file or URL that a selector was saved to."""
        arguments = _convert_options(llm, embed_model, similarity_top_k, options)
        return cls(SALAExampleSelector.load(persist_dir, **arguments), callback_manager)

    def persist(self, persist_dir: str | os.PathLike[str]) -> None:
        """Save the pool in a directory, which `SALAExampleSelector.load` opens too."""
        is_url = "://" in os.fspath(persist_dir)
        self.selector.save(persist_dir if is_url else Path(persist_dir, INDEX_FILE))

    @property
    def similarity_top_k(self) -> int:
        return self.selector.k

    @similarity_top_k.setter
    def similarity_top_k(self, k: int) -> None:
        self.selector = self.selector.with_options(k=k)

    def insert_nodes(self, nodes: Iterable[BaseNode]) -> list[str]:
        """Add nodes, and return the ids that `selector.delete` takes."""
        return self.selector.add_examples(_convert_nodes(nodes, self.selector.keys))

    def _create_nodes(self, explanation: Explanation) -> list[NodeWithScore]:
        return [
            create_scored_node(match, self.selector.format_text_pair(match.example))
            for match in explanation.matches
        ]

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return self._create_nodes(self.selector.explain(query_bundle.query_str))

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return self._create_nodes(await self.selector.aexplain(query_bundle.query_str))


def get_selector(source: SALARetriever | SALAExampleSelector) -> SALAExampleSelector:
    """Return the selector of a retriever, or `source` itself if it is a selector."""
    selector = source.selector if isinstance(source, SALARetriever) else source
    if not isinstance(selector, SALAExampleSelector):
        raise InputError(
            f"Expected a SALARetriever or a SALAExampleSelector, not a {type(source).__name__}."
        )
    return selector


def _convert_options(
    llm: Any, embed_model: Any, k: int | None, options: dict[str, Any]
) -> dict[str, Any]:
    return {
        "llm": as_langchain_llm(llm),
        "embeddings": as_langchain_embeddings(embed_model),
        "k": None if k is None else check_count(k, "similarity_top_k"),
        **options,
    }


def _convert_nodes(nodes: Iterable[BaseNode], keys: Keys) -> list[dict[str, Any]]:
    return [attach_node(convert_to_example(node, keys), node) for node in nodes]


def _list_stored_nodes(docstore: BaseDocumentStore | None) -> list[BaseNode]:
    if not (nodes := list(docstore.docs.values()) if docstore else []):
        raise InputError(
            "The docstore of index= or docstore= contains no nodes. If they are in a vector "
            "store, pass them as nodes=."
        )
    return nodes
