"""LlamaIndex models behind LangChain's interfaces, so that the one set of chains serves both."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from llama_index.core.base.embeddings.base import BaseEmbedding
from llama_index.core.llms import LLM, ChatMessage, ChatResponse, CustomLLM
from pydantic import Field, SecretStr

from langchain_sala.llm.finish_reasons import FINISH_REASON_FIELDS
from langchain_sala.llm.identity import get_response_settings

_ROLES = {"human": "user", "ai": "assistant"}


def as_langchain_llm(llm: Any) -> Any:
    """Wrap a LlamaIndex LLM, and return any other value unchanged."""
    if not isinstance(llm, LLM):
        return llm
    name, key = llm.metadata.model_name, getattr(llm, "api_key", None)
    return _LlamaChatModel(
        client=llm,
        model=None if name == "unknown" else name,
        api_key=SecretStr(key) if isinstance(key, str) else None,
    )


def as_langchain_embeddings(model: Any) -> Any:
    return _LlamaEmbeddings(model) if isinstance(model, BaseEmbedding) else model


async def achat(llm: LLM, messages: Sequence[ChatMessage]) -> ChatResponse:
    """Chat without blocking the event loop, which `CustomLLM.achat` does."""
    if not _is_inherited(llm, "achat"):
        return await llm.achat(messages)
    if _is_inherited(llm, "acomplete") or not _is_inherited(llm, "chat"):
        return await asyncio.to_thread(llm.chat, messages)
    assert llm.messages_to_prompt
    completion = await llm.acomplete(llm.messages_to_prompt(messages), formatted=True)
    return ChatResponse(message=ChatMessage(completion.text, role="assistant"), raw=completion.raw)


class _LlamaChatModel(BaseChatModel):
    client: Any = Field(repr=False)
    model: str | None
    api_key: SecretStr | None  # Stored so that it is redacted from error messages.

    @property
    def _llm_type(self) -> str:
        return "llama-index"

    @property
    def _identifying_params(self) -> Mapping[str, Any]:
        settings = get_response_settings(self.client)
        return {**settings, "model": self.model, "kind": type(self.client).__name__}

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **_: Any
    ) -> ChatResult:
        return _convert_response(self.client.chat(_convert_messages(messages)))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **_: Any
    ) -> ChatResult:
        return _convert_response(await achat(self.client, _convert_messages(messages)))


class _LlamaEmbeddings(Embeddings):
    def __init__(self, native: BaseEmbedding) -> None:
        self._native = self.__wrapped__ = native
        # A model with no name is identified by its class and its vectors.
        self.model = None if native.model_name == "unknown" else native.model_name
        self.dimensions = getattr(native, "dimensions", None)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return self._native.get_text_embedding_batch(texts)

    def embed_query(self, text: str) -> list[float]:
        return self._native.get_query_embedding(text)

    async def aembed_documents(self, texts: list[str]) -> list[list[float]]:
        if self._is_blocking("_aget_text_embedding", "_aget_text_embeddings"):
            return await super().aembed_documents(texts)
        return await self._native.aget_text_embedding_batch(texts)

    async def aembed_query(self, text: str) -> list[float]:
        return await self._native.aget_query_embedding(text)

    def _is_blocking(self, *methods: str) -> bool:
        """Return whether `methods` are the base class's, which call the sync ones and block."""
        model_class = type(self._native)
        return all(getattr(model_class, name) is getattr(BaseEmbedding, name) for name in methods)


def _is_inherited(llm: LLM, method: str) -> bool:
    return next(cls for cls in type(llm).__mro__ if method in vars(cls)) is CustomLLM


def _convert_messages(messages: list[BaseMessage]) -> list[ChatMessage]:
    return [ChatMessage(str(m.text), role=_ROLES.get(m.type, m.type)) for m in messages]


def _convert_response(response: ChatResponse) -> ChatResult:
    """Convert `response`, with its finish reason and token usage if the provider reports them."""
    choices = _get_field(response.raw, "choices") or _get_field(response.raw, "candidates")
    choice = choices[0] if choices else response.raw
    response_metadata = {name: _get_field(choice, name) for name in FINISH_REASON_FIELDS}
    response_metadata["incomplete_details"] = {
        "reason": _get_field(_get_field(choice, "incomplete_details"), "reason")
    }
    message = AIMessage(
        response.message.content or "",
        response_metadata=response_metadata,
        additional_kwargs={"refusal": _get_field(_get_field(choice, "message"), "refusal")},
    )
    usage = _get_field(response.raw, "usage")
    input_tokens = _get_field(usage, "prompt_tokens") or _get_field(usage, "input_tokens")
    output_tokens = (
        _get_field(usage, "completion_tokens") or _get_field(usage, "output_tokens") or 0
    )
    if input_tokens:
        message.usage_metadata = {
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "total_tokens": input_tokens + output_tokens,
        }
    return ChatResult(generations=[ChatGeneration(message=message)])


def _get_field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
