"""Rerank any retriever's nodes by how they are solved."""

from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.schema import BaseNode, NodeWithScore, QueryBundle
from pydantic import PrivateAttr

from langchain_sala import InputError, SALAExampleSelector
from langchain_sala.concurrency.threads import run_off_loop
from langchain_sala.examples.entry import Example
from langchain_sala.examples.keys import Keys
from langchain_sala.examples.values import get_value, has_key, is_blank
from langchain_sala.settings import check_count
from llama_index_sala.nodes import convert_to_example
from llama_index_sala.retriever import SALARetriever, get_selector


class SALAPostprocessor(BaseNodePostprocessor):
    """Orders nodes from best to worst. Those with no steps keep their order, last.

    Args:
        retriever: Its parser finds the query's steps, and its source of steps the nodes'.
            The nodes need not be in its pool.
        top_n: How many nodes to keep. By default, all.
    """

    top_n: int | None = None
    _selector: SALAExampleSelector = PrivateAttr()

    def __init__(
        self, retriever: SALARetriever | SALAExampleSelector, top_n: int | None = None
    ) -> None:
        super().__init__()
        self.top_n = None if top_n is None else check_count(top_n, "top_n")
        self._selector = get_selector(retriever)

    @classmethod
    def class_name(cls) -> str:
        return "SALAPostprocessor"

    def _postprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        if query_bundle is None:
            raise InputError("Reranking needs the query: pass query_str or query_bundle.")
        examples = [_convert_with_defaults(scored.node, self._selector.keys) for scored in nodes]
        ranked = self._selector.rerank(query_bundle.query_str, examples)
        return [
            NodeWithScore(node=nodes[index].node, score=score)
            for index, score in ranked[: self.top_n]
        ]

    async def _apostprocess_nodes(
        self, nodes: list[NodeWithScore], query_bundle: QueryBundle | None = None
    ) -> list[NodeWithScore]:
        return await run_off_loop(lambda: self._postprocess_nodes(nodes, query_bundle))


def _convert_with_defaults(node: BaseNode, keys: Keys) -> Example:
    """Convert `node`, with defaults for missing parts, so that even an image can be ranked."""
    example = convert_to_example(node, keys)
    for key in filter(None, [keys.answer_key, keys.steps_key]):
        if not has_key(example, key):
            example[key] = None
    if is_blank(get_value(example, keys.main_key)):
        example[keys.main_key] = "(no question)"
    return example
