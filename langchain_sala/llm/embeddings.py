"""Calls to a user's embedding model. While it fails, selection falls back to word matching."""

import asyncio
import inspect
import logging
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from itertools import batched
from typing import TYPE_CHECKING, Any

from tenacity import Retrying

from langchain_sala.concurrency.threads import async_caller, run_in_background
from langchain_sala.errors import InputError
from langchain_sala.llm.circuit_breaker import CircuitBreaker
from langchain_sala.llm.defaults import (
    CALL_TIMEOUT_SECONDS,
    EMBEDDING_BATCH_SIZE,
    EMBEDDING_TIMEOUT_SECONDS,
    MIN_SAME_MODEL_COSINE,
    RETRIES,
)
from langchain_sala.llm.errors import is_fatal, is_transient
from langchain_sala.llm.retry import create_retry_policy
from langchain_sala.utils.vectors import Vector, normalize_vectors

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Reference:
    """A stored text and vector, and the name of the model that produced the vector."""

    text: str
    vector: Vector
    model_name: str


class _ModelMismatchError(InputError):
    """The model is not the one that produced the pool's vectors."""


class Embedder:
    """Embeds questions as unit vectors, with timeouts and retries.

    Queries go through `embed_documents`, like the pool's questions. Many models embed a query
    differently from a document, and similarities across the two kinds are on another scale.

    Attributes:
        name: The model's name, or else its class's. It does not identify the model.
    """

    def __init__(self, embeddings: Embeddings) -> None:
        if not hasattr(embeddings, "embed_documents"):
            raise InputError(
                f"embeddings must be LangChain Embeddings, not a {type(embeddings).__name__}. "
                "Pass a language model as llm=."
            )
        self.name = _get_model_name(embeddings)
        self._model = embeddings
        self._dimension: int | None = None  # of the pool's vectors, once one is known
        self._unverified_references: list[_Reference] = []
        self._logged_reasons: set[str] = set()
        self._has_exhausted_retries = False
        self._query_breaker = CircuitBreaker()

    def embed(self, texts: list[str]) -> list[list[float]]:
        """Return the model's raw vectors. Unlike the other methods, this raises its errors."""
        return self._request_with_retries(texts, RETRIES)

    def embed_questions(self, questions: Sequence[str]) -> dict[str, Vector]:
        """Return a vector for each of the `questions` that could be embedded."""
        vectors: dict[str, Vector] = {}
        # Shortest first, so that oversized questions fail together, after all the others.
        texts = sorted(dict.fromkeys(questions), key=len)
        breaker = CircuitBreaker()
        try:
            for batch in batched(texts, EMBEDDING_BATCH_SIZE, strict=False):
                self._embed_or_split(list(batch), RETRIES, breaker, vectors)
        except CancelledError:
            raise
        except Exception as error:
            self.log_failure(error)
        return vectors

    def embed_query(
        self, question: str, dimension: int, timeout: float | None = EMBEDDING_TIMEOUT_SECONDS
    ) -> Vector | None:
        """Return the vector of `question`, or None if the model fails or exceeds `timeout`."""
        if self._query_breaker.open_reason is None:
            return self._request_query_vector(question, dimension, timeout)
        if self._query_breaker.try_start_probe():
            run_in_background(lambda: self._request_query_vector(question, dimension, timeout))
        return None

    async def aembed_query(
        self, question: str, dimension: int, timeout: float | None = EMBEDDING_TIMEOUT_SECONDS
    ) -> Vector | None:
        if self._query_breaker.open_reason is not None:
            return self.embed_query(question, dimension, timeout)  # it does not block
        references = self._unverified_references
        try:
            raw_vectors = await self._arequest(_add_references([question], references), timeout)
            return self._accept_query_vector(raw_vectors, references, dimension)
        except Exception as error:
            self._record_query_failure(error)
            return None

    def verify_model(self, text: str, vector: Vector, model_name: str) -> None:
        """Check that the model embeds `text` as the stored `vector`.

        If the model is unavailable, the check is repeated with each request until it passes, and
        no vector is used before that.

        Raises:
            InputError: The model produces a different vector.
        """
        references = self._unverified_references = [_Reference(text, vector, model_name)]
        self._dimension = len(vector)
        try:
            self._verify_references(self._request([text], EMBEDDING_TIMEOUT_SECONDS), references)
        except _ModelMismatchError, CancelledError:
            raise
        except Exception as error:
            self.log_failure(error)

    def log_failure(self, error: BaseException) -> None:
        """Warn once until the model recovers. A client's error text may quote a key."""
        reason = str(error) if isinstance(error, InputError) else type(error).__name__
        if reason not in self._logged_reasons:
            self._logged_reasons.add(reason)
            logger.warning("The embeddings failed (%s); falling back to word matching.", reason)

    def _embed_or_split(
        self, texts: list[str], retries: int, breaker: CircuitBreaker, vectors: dict[str, Vector]
    ) -> None:
        """Add the vectors of `texts` to `vectors`, bisecting to isolate any that is rejected."""
        references = self._unverified_references
        try:
            raw_vectors = self._request_with_retries(_add_references(texts, references), retries)
        except CancelledError:
            raise
        except Exception as error:
            if len(texts) == 1:
                breaker.record_failure(type(error).__name__)
            if breaker.open_reason or is_fatal(error) or isinstance(error, TimeoutError):
                raise
            if len(texts) == 1:
                self.log_failure(error)
                return
            # Some servers reject an oversized text with status 500, which was retried already.
            retries = 0 if is_transient(error) else retries
            for half in (texts[: len(texts) // 2], texts[len(texts) // 2 :]):
                self._embed_or_split(half, retries, breaker, vectors)
            return
        breaker.reset()
        raw_vectors = self._verify_references(raw_vectors, references)
        for text, raw_vector in zip(texts, raw_vectors, strict=True):
            try:
                vectors[text] = self._validate_vector(
                    raw_vector, self._dimension or len(raw_vector)
                )
                self._dimension = len(raw_vector)
            except InputError as error:  # some models return zeros for unknown words
                self.log_failure(error)

    def _request_query_vector(
        self, question: str, dimension: int, timeout: float | None
    ) -> Vector | None:
        references = self._unverified_references
        try:
            raw_vectors = self._request(_add_references([question], references), timeout)
            return self._accept_query_vector(raw_vectors, references, dimension)
        except Exception as error:
            self._record_query_failure(error)
            return None

    def _accept_query_vector(
        self, raw_vectors: list[list[float]], references: list[_Reference], dimension: int
    ) -> Vector:
        self._query_breaker.reset()
        [raw_vector] = self._verify_references(raw_vectors, references)
        return self._validate_vector(raw_vector, dimension)

    def _record_query_failure(self, error: Exception) -> None:
        """Only a timeout opens the circuit: other errors delay a query little."""
        self.log_failure(error)
        if isinstance(error, TimeoutError):
            self._query_breaker.record_failure(type(error).__name__, is_timeout=True)
        else:
            self._query_breaker.reset()

    def _request_with_retries(self, texts: list[str], retries: int) -> list[list[float]]:
        """After one request exhausts its retries, others get none until the model responds."""
        policy = create_retry_policy(
            0 if self._has_exhausted_retries else retries, self.log_failure
        )
        try:
            raw_vectors = Retrying(**policy)(self._request, texts, CALL_TIMEOUT_SECONDS)
        except Exception as error:
            self._has_exhausted_retries = is_transient(error)
            raise
        self._has_exhausted_retries = False
        return raw_vectors

    def _request(self, texts: list[str], timeout: float | None) -> list[list[float]]:
        if (caller := async_caller.get()) and hasattr(self._model, "aembed_documents"):
            return caller.run(lambda: self._arequest(texts, timeout))
        if timeout is None:
            return self._model.embed_documents(texts)
        return run_in_background(lambda: self._model.embed_documents(texts)).result(timeout)

    async def _arequest(self, texts: list[str], timeout: float | None) -> list[list[float]]:
        async with asyncio.timeout(timeout):
            return await self._model.aembed_documents(texts)

    def _verify_references(
        self, raw_vectors: list[list[float]], references: list[_Reference]
    ) -> list[list[float]]:
        """Compare the leading vectors with `references`, and return the remaining ones."""
        for reference, raw_vector in zip(references, raw_vectors, strict=False):
            vector, expected = normalize_vectors([raw_vector], 1)[0], reference.vector
            if vector.shape != expected.shape or vector @ expected < MIN_SAME_MODEL_COSINE:
                raise _ModelMismatchError(
                    f"This pool's vectors come from {reference.model_name}, but embeddings "
                    f"({self.name}) produces different ones. Pass the original model, or rebuild "
                    "the pool with the new one."
                )
            self._unverified_references = []
        return raw_vectors[len(references) :]

    def _validate_vector(self, raw_vector: list[float], expected_dimension: int) -> Vector:
        vector: Vector = normalize_vectors([raw_vector], 1)[0]
        if len(vector) != expected_dimension:
            raise InputError(
                f"embeddings returned a vector of dimension {len(vector)}; "
                f"expected {expected_dimension}"
            )
        self._logged_reasons.clear()
        return vector


def _add_references(texts: list[str], references: list[_Reference]) -> list[str]:
    return [*(reference.text for reference in references), *texts]


def _get_model_name(embeddings: Any) -> str:
    names = (getattr(embeddings, field, None) for field in ("model", "model_name", "model_id"))
    name = next((name for name in names if isinstance(name, str)), None)
    if not name:
        return type(inspect.unwrap(embeddings)).__name__
    dimension = getattr(embeddings, "dimensions", None)
    return f"{name} ({dimension} dimensions)" if isinstance(dimension, int) else name
