"""Answer a question with its best examples in the prompt."""

from typing import Any, Self

from llama_index.core import Settings
from llama_index.core.base.response.schema import Response
from llama_index.core.llms import LLM, ChatMessage
from llama_index.core.prompts import BasePromptTemplate, PromptTemplate
from llama_index.core.query_engine import BaseQueryEngine
from llama_index.core.schema import NodeWithScore, QueryBundle

from langchain_sala import InputError, SALAExampleSelector
from langchain_sala.prompts.text import QUESTION_TEMPLATE, format_example, iter_answered_pairs
from llama_index_sala.models import achat
from llama_index_sala.nodes import convert_to_example
from llama_index_sala.retriever import SALARetriever, get_selector

DEFAULT_PROMPT = (
    "Answer the last question in the manner of any worked examples before it.\n\n{examples}\n\n"
    + QUESTION_TEMPLATE.format(question="{query_str}")
)


class SALAQueryEngine(BaseQueryEngine):
    """Shows whole examples, in order, in one answering call. With none, it still answers.

    Args:
        llm: The answering model. By default `Settings.llm`, if that has been set.
        prompt: Uses `{examples}` and `{query_str}`.
    """

    def __init__(
        self,
        retriever: SALARetriever | SALAExampleSelector,
        llm: LLM | None = None,
        prompt: BasePromptTemplate | str = DEFAULT_PROMPT,
    ) -> None:
        # An unset `Settings.llm` resolves to OpenAI, and has no public way to test for that.
        llm = Settings._llm if llm is None else llm
        if not isinstance(llm, LLM):
            raise InputError(
                f"llm must be a LlamaIndex LLM, not {type(llm).__name__}: "
                "pass llm=, or set Settings.llm."
            )
        if not isinstance(retriever, SALARetriever):
            retriever = SALARetriever(get_selector(retriever))
        super().__init__(retriever.callback_manager)
        self.retriever, self._llm = retriever, llm
        self._update_prompts({"prompt": prompt})

    @classmethod
    def from_args(cls, retriever: SALARetriever | SALAExampleSelector, **options: Any) -> Self:
        """Call the constructor, under the name that `RetrieverQueryEngine` uses."""
        return cls(retriever, **options)

    def retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return self.retriever.retrieve(query_bundle)

    def _query(self, query_bundle: QueryBundle) -> Response:
        nodes = self.retriever.retrieve(query_bundle)
        response = self._llm.chat(self._format_messages(query_bundle, nodes))
        return Response(response.message.content, source_nodes=nodes)

    async def _aquery(self, query_bundle: QueryBundle) -> Response:
        nodes = await self.retriever.aretrieve(query_bundle)
        response = await achat(self._llm, self._format_messages(query_bundle, nodes))
        return Response(response.message.content, source_nodes=nodes)

    def _format_messages(self, query: QueryBundle, nodes: list[NodeWithScore]) -> list[ChatMessage]:
        selector = self.retriever.selector
        selected = (convert_to_example(scored.node, selector.keys) for scored in nodes)
        examples = "\n\n".join(
            format_example(pair) for _, pair in iter_answered_pairs(selected, selector)
        )
        messages = self._prompt.format_messages(examples=examples, query_str=query.query_str)
        system = self._llm.system_prompt
        return [ChatMessage(system, role="system"), *messages] if system else messages

    def _get_prompts(self) -> dict[str, Any]:
        return {"prompt": self._prompt}

    def _get_prompt_modules(self) -> dict[str, Any]:
        return {}

    def _update_prompts(self, prompts: dict[str, Any]) -> None:
        if (prompt := prompts.get("prompt")) is not None:
            template = PromptTemplate(prompt) if isinstance(prompt, str) else prompt
            if not {"examples", "query_str"} <= set(template.template_vars):
                raise InputError(
                    "prompt must have the variables 'examples' and 'query_str', not only "
                    f"{sorted(template.template_vars)}."
                )
            self._prompt: BasePromptTemplate = template
