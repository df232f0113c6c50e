"""SALA for LlamaIndex: the same pools as `langchain_sala`, behind native components."""

from langchain_sala.errors import import_extra

import_extra("llama_index.core", "llama-index")

from llama_index_sala.memory import SALAMemoryBlock  # noqa: E402
from llama_index_sala.postprocessor import SALAPostprocessor  # noqa: E402
from llama_index_sala.prompts import with_examples  # noqa: E402
from llama_index_sala.query_engine import SALAQueryEngine  # noqa: E402
from llama_index_sala.retriever import SALARetriever  # noqa: E402

__all__ = [
    "SALAMemoryBlock",
    "SALAPostprocessor",
    "SALAQueryEngine",
    "SALARetriever",
    "with_examples",
]
