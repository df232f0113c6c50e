"""The paper's text encoder."""

import logging
from collections.abc import Iterator
from functools import cached_property
from itertools import batched
from typing import Any

import numpy as np
from langchain_core.embeddings import Embeddings
from numpy.typing import NDArray

from langchain_sala.errors import InputError, import_extra
from langchain_sala.operations.catalogue import DEFAULT_ENCODER

_BATCH_SIZE = 32


class MeanPooledEmbeddings(Embeddings):
    """A Hugging Face encoder's last hidden states, averaged and normalized.

    The model loads on first use. Text is truncated to the model's limit (512 tokens for BERT).
    """

    def __init__(self, model: str = DEFAULT_ENCODER) -> None:
        self._torch = import_extra("torch", "huggingface")
        self._transformers = import_extra("transformers", "huggingface")
        self.model = model

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        vectors = {
            text: self._normalize(states.sum(dim=0)).tolist()
            for text, states in self._compute_hidden_states(texts)
        }
        return [vectors[text] for text in texts]

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]

    def embed_tokens(self, texts: list[str]) -> list[NDArray[np.float32]]:
        """Return each text's unit token vectors, without the first and last (special) tokens."""
        vectors = {
            text: self._normalize(states[1:-1]).float().numpy()
            for text, states in self._compute_hidden_states(texts)
        }
        return [vectors[text] for text in texts]

    def _compute_hidden_states(self, texts: list[str]) -> Iterator[tuple[str, Any]]:
        """Yield each distinct text with its last hidden states, without padding."""
        # Batching texts of similar length minimizes padding.
        sorted_texts = sorted(set(texts), key=lambda text: (len(text), text))
        for batch in batched(sorted_texts, _BATCH_SIZE, strict=False):
            tokenizer, encoder = self._tokenizer_and_encoder
            inputs = tokenizer(list(batch), padding=True, truncation=True, return_tensors="pt")
            with self._torch.inference_mode():
                batch_states = encoder(**inputs).last_hidden_state
            masks = inputs["attention_mask"].bool()
            for text, states, mask in zip(batch, batch_states, masks, strict=True):
                yield text, states[mask]

    def _normalize(self, vectors: Any) -> Any:
        return self._torch.nn.functional.normalize(vectors, dim=-1)

    @cached_property
    def _tokenizer_and_encoder(self) -> tuple[Any, Any]:
        library_logger = logging.getLogger("transformers")
        original_level = library_logger.level
        library_logger.setLevel(logging.ERROR)  # it would list BERT's unused training weights
        try:
            tokenizer = self._transformers.AutoTokenizer.from_pretrained(self.model)
            return tokenizer, self._transformers.AutoModel.from_pretrained(self.model).eval()
        except OSError as error:
            raise InputError(f"Cannot load the encoder model={self.model!r}: {error}") from error
        finally:
            library_logger.setLevel(original_level)
