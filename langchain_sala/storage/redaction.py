"""Remove from a pool's metadata what it took from deleted or hidden examples.

Only the operations that an LLM induced can contain examples' text.
"""

import re
from collections.abc import Iterable, Set
from dataclasses import replace

from langchain_sala.examples.entry import Entry
from langchain_sala.operations.operation import Operation, get_operation_name
from langchain_sala.storage.metadata import PoolMetadata
from langchain_sala.utils.tokens import tokenize


def purge_operations(
    metadata: PoolMetadata, removed: Iterable[Entry], remaining: Iterable[Entry]
) -> PoolMetadata:
    """Drop the induced operations that `remaining` lacks, and the words that only `removed` has."""
    return redact_operations(metadata, find_quoted_words(metadata, removed), remaining)


def find_quoted_words(metadata: PoolMetadata, entries: Iterable[Entry]) -> set[str]:
    """Return the words that the induced operations may have copied from `entries`."""
    texts = [text for op in _list_induced(metadata) for text in _get_text_fields(op).values()]
    if not texts:
        return set()
    entries_text = "\n".join(map(_format_entry, entries))
    return {word for word in tokenize(" ".join(texts)) if word.isalnum() and word in entries_text}


def redact_operations(
    metadata: PoolMetadata, quoted_words: Set[str], visible_entries: Iterable[Entry]
) -> PoolMetadata:
    """Drop the induced operations, and redact the `quoted_words`, that `visible_entries` lack.

    Iteration over `visible_entries` stops as soon as nothing is left to drop or redact.
    """
    if not (induced := _list_induced(metadata)):
        return metadata
    unused_names, private_words = {operation.name for operation in induced}, set(quoted_words)
    for entry in visible_entries:
        unused_names.difference_update(map(get_operation_name, entry.steps))
        if private_words:
            text = _format_entry(entry)
            private_words = {word for word in private_words if word not in text}
        if not unused_names and not private_words:
            return metadata
    retained = [_redact_words(op, private_words) for op in induced if op.name not in unused_names]
    return replace(
        metadata,
        settings=replace(metadata.settings, induced=tuple(op.name for op in retained)),
        catalogue=metadata.catalogue.without(*unused_names).with_operations(retained),
    )


def _list_induced(metadata: PoolMetadata) -> list[Operation]:
    operations = metadata.catalogue.operations
    return [operations[name] for name in metadata.settings.induced if name in operations]


def _format_entry(entry: Entry) -> str:
    return f"{entry.question} {entry.example}".casefold()


def _get_text_fields(operation: Operation) -> dict[str, str]:
    fields = vars(operation).items()
    return {name: text for name, text in fields if name != "name" and isinstance(text, str)}


def _redact_words(operation: Operation, words: set[str]) -> Operation:
    if not words:
        return operation
    alternatives = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    pattern = re.compile(f"(?<![a-z])(?:{alternatives})(?![a-z])", re.IGNORECASE)
    redacted = {name: pattern.sub("…", text) for name, text in _get_text_fields(operation).items()}
    return replace(operation, **redacted)  # type: ignore[arg-type]
