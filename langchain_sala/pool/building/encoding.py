"""Ensure that one encoder embeds all of a pool's operations, and one all of its questions."""

import logging
from collections.abc import Sequence
from functools import cache

from langchain_sala.errors import MissingExtraError
from langchain_sala.examples.entry import Entry
from langchain_sala.llm.embeddings import Embedder
from langchain_sala.operations.catalogue import DEFAULT_ENCODER, FIXED_DISTANCE, Catalogue, Embed
from langchain_sala.storage.metadata import PoolMetadata
lazy from langchain_sala.chains.encoder import MeanPooledEmbeddings

logger = logging.getLogger(__name__)


def embed_operations(catalogue: Catalogue, embedder: Embedder | None) -> Catalogue:
    """Embed the operations that have no vector, with the encoder that embedded the others."""
    is_shipped = catalogue.encoder == DEFAULT_ENCODER
    if embedder is not None and (not is_shipped or embedder.name == DEFAULT_ENCODER):
        return catalogue.embed_texts(
            embedder.embed, catalogue.list_unembedded_texts(bare_names=True)
        )
    if not (texts := catalogue.list_unembedded_texts(bare_names=False)):
        return catalogue
    try:
        if not is_shipped:
            raise MissingExtraError(f"Pass embeddings= with {catalogue.encoder}.")
        return catalogue.embed_texts(load_bert(), texts)
    except MissingExtraError as error:
        logger.warning(
            "%d new steps have no vector, so each has a distance of %s to all others. %s",
            *(len(texts), FIXED_DISTANCE, error),
        )
        return catalogue


def verify_encoder(embedder: Embedder, entries: Sequence[Entry], metadata: PoolMetadata) -> bool:
    """Raise `InputError` if another model made the pool's vectors. Return False if it has none."""
    catalogue = metadata.catalogue
    if catalogue.encoder != DEFAULT_ENCODER:
        for text, vector in catalogue.vectors.items():
            embedder.verify_model(text, vector, catalogue.encoder)
            return True
    for entry in entries:
        if entry.vector is not None:
            encoder = metadata.settings.question_encoder or ""
            embedder.verify_model(entry.question, entry.vector, encoder)
            return True
    return False


@cache
def load_bert() -> Embed:
    return MeanPooledEmbeddings().embed_documents
