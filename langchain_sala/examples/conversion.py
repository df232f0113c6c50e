"""Convert LangChain documents, LangSmith examples and records to example dicts."""

from collections.abc import Iterable, Mapping
from typing import Any

from langchain_sala.errors import ExampleError, InputError
from langchain_sala.examples.key_names import is_question_key, is_solution_key
from langchain_sala.examples.values import dump_records, is_record, parse_structured


def convert_examples(items: Iterable[Any]) -> list[Mapping[str, Any]]:
    """Return `convert_example` of each item. An `ExampleError` gives an invalid item's index."""
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise InputError(f"examples must be an iterable of dicts, not a {type(items).__name__}.")
    examples = []
    for index, item in enumerate(items):
        try:
            examples.append(convert_example(item))
        except InputError as error:
            raise ExampleError(index, str(error)) from None
    return examples


def convert_example(item: Any) -> Mapping[str, Any]:
    """Return `item` as an example. A mapping is returned unchanged.

    Args:
        item: A mapping, a LangChain `Document`, a LangSmith `Example`, or an instance of a
            Pydantic model or dataclass whose fields are the example's keys.
    """
    if isinstance(item, Mapping):
        return item
    if hasattr(item, "page_content") and hasattr(item, "metadata"):
        return _convert_document(item)
    if type(item).__module__.startswith("langsmith.") and hasattr(item, "inputs"):
        return _convert_langsmith_example(item)
    if is_record(item) and isinstance(fields := dump_records(item), Mapping):
        return fields
    raise InputError(
        "An example must be a dict, a LangChain Document or a LangSmith Example, "
        f"not a {type(item).__name__} ({item!r:.40})."
    )


def _convert_langsmith_example(item: Any) -> dict[str, Any]:
    """Omit the timestamps and the dataset id, so that an unchanged example keeps its content id."""
    example_id = {} if item.id is None else {"id": str(item.id)}
    outputs = getattr(item, "outputs", None) or getattr(item, "reference_outputs", None)
    fields = {"inputs": item.inputs or {}, "outputs": outputs, "metadata": item.metadata or {}}
    return example_id | fields


def _convert_document(document: Any) -> dict[str, Any]:
    """Return the metadata, with `page_content` as the question or answer that it lacks."""
    text, metadata = document.page_content, dict(document.metadata)
    if _is_joined_from_values(text, metadata):
        return metadata
    if isinstance(fields := parse_structured(text), dict):
        # Filters trust the metadata, so the text cannot override it.
        return fields | metadata
    # `query` in the metadata is the code that answers the text.
    if not any(is_question_key(key) and key != "query" for key in metadata):
        return {"question": text, **metadata}
    has_solution = any(is_solution_key(key) or key == "query" for key in metadata)
    return metadata if has_solution else {**metadata, "answer": text}


def _is_joined_from_values(text: str, metadata: Mapping[str, Any]) -> bool:
    """Return whether `text` is some values of `metadata`, sorted by key and joined by spaces.

    That is how `SemanticSimilarityExampleSelector` indexes the example that is in the metadata.
    """
    text += " "
    offsets = {0}
    for key in sorted(metadata, key=str):
        if isinstance(value := metadata[key], str):
            offsets |= {n + len(value) + 1 for n in offsets if text.startswith(f"{value} ", n)}
    return len(text) in offsets
