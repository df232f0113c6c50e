"""The selector as a LangChain retriever."""

from typing import Any, Protocol, Self, runtime_checkable

from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from pydantic import ConfigDict, Field, field_validator

from langchain_sala.examples.entry import Example
from langchain_sala.prompts.text import format_example
from langchain_sala.ranking.explanation import Explanation
from langchain_sala.settings import check_count


@runtime_checkable
class Explainer(Protocol):
    """What the retriever needs of a `SALAExampleSelector`."""

    def with_options(self, *, k: int | None = None, filter: Any = None) -> Self: ...

    def explain(self, query: str, **options: Any) -> Explanation: ...

    async def aexplain(self, query: str, **options: Any) -> Explanation: ...

    def format_text_pair(self, example: Example) -> tuple[str, str]: ...


class SALAExampleRetriever(BaseRetriever):
    """Returns a document for each selected example, in prompt order.

    Its metadata is the example, with `sala_steps` and `sala_score`. `invoke` and `ainvoke` take
    the keywords of `select_examples`.
    """

    selector: Explainer
    k: int | None = None
    filter: Any = Field(None, repr=False)

    model_config = ConfigDict(arbitrary_types_allowed=True, extra="forbid")

    @field_validator("k")
    @classmethod
    def _check_k(cls, k: int | None) -> int | None:
        return None if k is None else check_count(k, "k")

    def _get_relevant_documents(
        self, query: str, *, run_manager: Any, **options: Any
    ) -> list[Document]:
        options.pop("verbose", None)  # an option of BaseRetriever
        return self._create_documents(self._get_selector().explain(query, **options))

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: Any, **options: Any
    ) -> list[Document]:
        options.pop("verbose", None)
        return self._create_documents(await self._get_selector().aexplain(query, **options))

    def _get_selector(self) -> Explainer:
        return self.selector.with_options(k=self.k, filter=self.filter)

    def _create_documents(self, explanation: Explanation) -> list[Document]:
        return [
            Document(
                format_example(self.selector.format_text_pair(match.example)),
                id=match.id,
                metadata={**match.example, "sala_steps": match.steps, "sala_score": match.score},
            )
            for match in explanation.matches
        ]
