"""Remake the vectors that ship for the built-in steps. Run it after editing an operation."""

from pathlib import Path

import langchain_sala
from langchain_sala.chains.encoder import MeanPooledEmbeddings
from langchain_sala.operations.catalogue import Catalogue

catalogue = Catalogue(vectors={})
encoder = MeanPooledEmbeddings(catalogue.encoder)
catalogue = catalogue.embed_texts(
    encoder.embed_documents, catalogue.list_unembedded_texts(bare_names=True)
)
(Path(langchain_sala.__file__).parent / "data" / "catalogue.npz").write_bytes(catalogue.to_bytes())
