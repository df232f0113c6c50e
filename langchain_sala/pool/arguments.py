"""The keywords of `from_examples` and `load`. docs/reference.md explains each."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

lazy from langchain_core.embeddings import Embeddings

from langchain_sala.errors import InputError
from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.operations.methods import Method
from langchain_sala.pool.filters import FilterLike
from langchain_sala.solutions import Reader
from langchain_sala.storage.locations import Location


class Extras(TypedDict, total=False):
    """The less common keywords of both `from_examples` and `load`."""

    pool: str
    reader: str | Reader | None
    filter: FilterLike | None
    min_score: float | None
    min_relevance: float | None
    embed_questions: bool
    max_tokens: int | None
    count_tokens: Callable[[str], int] | None
    timeout: float | None
    max_concurrency: int
    progress: bool
    cache: bool | Location
    cache_key: str | None


class BuildExtras(Extras, total=False):
    """The less common keywords of `from_examples`."""

    catalogue: Catalogue | None
    induce: bool
    prompts: Mapping[str, Any] | None
    replace: bool


class Arguments(BuildExtras, total=False):
    """Every keyword. One that is missing or None was not passed."""

    embeddings: Embeddings | None
    llm: Any
    k: int | None
    input_keys: Sequence[str] | None
    answer_key: str | None
    example_keys: Sequence[str] | None
    steps_key: str | None
    id_key: str | None
    parser: Any
    method: Method | None
    store: Location | None


def check_argument_names(arguments: Mapping[str, object], schema: type) -> None:
    """Refuse a keyword that is not a field of `schema`, which is one of the classes above."""
    if unknown_names := sorted(arguments.keys() - schema.__annotations__.keys()):
        valid_names = ", ".join(sorted(schema.__annotations__))
        raise TypeError(
            f"Unknown option {unknown_names[0]!r}. The other options are {valid_names}."
        )


def check_no_vector_store(extra_args: Sequence[object], keywords: Mapping[str, object]) -> None:
    """Calls written for SemanticSimilarityExampleSelector pass a vector store class, then k."""
    if extra_args and isinstance(extra_args[0], int):
        raise InputError(f"Pass k by name, as in k={extra_args[0]}.")
    if extra_args or {"vectorstore_cls", "vectorstore_kwargs"} & keywords.keys():
        k = extra_args[1] if len(extra_args) > 1 else 4
        raise InputError(
            "SALAExampleSelector needs no vector store. Drop the vector store class and its "
            f"options, and pass the rest by name, as in from_examples(examples, embeddings, k={k})."
        )
