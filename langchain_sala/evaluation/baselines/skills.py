"""Skill-KNN (An et al. 2023): nearest neighbours by the skills that an LLM names."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.prompts import ChatPromptTemplate

from langchain_sala.concurrency.locks import Lock
from langchain_sala.errors import BuildError
from langchain_sala.evaluation.baselines.dense import TopKSelector
from langchain_sala.llm.cache import ResultCache
from langchain_sala.llm.defaults import BUILD_RETRIES, MAX_CONCURRENCY
from langchain_sala.llm.errors import CallError
from langchain_sala.llm.model import as_model, get_stall_timeout
from langchain_sala.llm.responses import TRUNCATED
from langchain_sala.llm.runner import Runner
from langchain_sala.llm.validation import create_validated_call
from langchain_sala.llm.workers import Workers

_PROMPT = ChatPromptTemplate(
    [
        ("system", "Name the skills that a question needs, in one sentence. Do not answer it."),
        ("human", "A tray holds 6 rows of 4 buns, and 5 are sold. How many are left?"),
        ("ai", "Multiply to find a total, then subtract a part."),
        ("human", "Which customer placed the most orders last year?"),
        ("ai", "Filter by date, count within groups, then take the largest."),
        ("human", "Could a violin fit inside a shoebox?"),
        ("ai", "Recall the sizes of two things, then compare them."),
        ("human", "{question}"),
    ]
)


class SkillKNNSelector(TopKSelector):
    """The nearest by an embedding of the skills that `llm` says each question needs.

    It makes one call for each pool question and one for each query.
    """

    def __init__(
        self,
        examples: Iterable[Mapping[str, Any]],
        embeddings: Embeddings,
        llm: Any,
        *,
        max_concurrency: int = MAX_CONCURRENCY,
        **options: Any,
    ) -> None:
        super().__init__(examples, _SkillEmbeddings(embeddings, llm, max_concurrency), **options)


class _SkillEmbeddings(Embeddings):
    def __init__(self, embeddings: Embeddings, llm: Any, max_concurrency: int) -> None:
        self._embeddings = embeddings
        model, workers = as_model(llm, get_stall_timeout(llm)), Workers(max_concurrency)
        self._chain = _PROMPT | create_validated_call(
            model, _remove_truncation_mark, attempts=1, retries=BUILD_RETRIES
        )
        self._runner = Runner(
            model, ResultCache(), None, workers, "Naming skills", max_invalid_responses=math.inf
        )
        self._embedding_lock = Lock()  # Tokenizers are not thread-safe.

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self._embeddings.embed_documents(self._name_skills(texts))

    def embed_query(self, text: str) -> list[float]:
        [skills] = self._name_skills([text])
        with self._embedding_lock:
            return self._embeddings.embed_query(skills)

    def _name_skills(self, questions: list[str]) -> list[str]:
        """Return each question's skills, or the question itself if the response is unusable."""
        inputs = {question: {"question": question} for question in questions}
        results = self._runner.map(self._chain, inputs)
        for failure in (result for result in results.values() if isinstance(result, CallError)):
            if failure.is_transient or (failure.response is None and not self._runner.result_count):
                raise BuildError(f"Skill-KNN's model failed: {failure}")
        skills = {question: text for question, text in results.items() if isinstance(text, str)}
        return [skills.get(question) or question for question in questions]


def _remove_truncation_mark(text: str) -> str:
    return text.replace(TRUNCATED, "").strip()
