"""Validate a user's examples and convert them to entries, before any model is called."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_sala.errors import ExampleError, InputError
from langchain_sala.examples import values
from langchain_sala.examples.entry import NODE_KEY, Entry, Origin
from langchain_sala.examples.keys import Keys, resolve_keys
from langchain_sala.pool.filters import Filter
from langchain_sala.settings import Settings


def map_examples[T, U](function: Callable[[T], U], items: Iterable[tuple[int, T]]) -> list[U]:
    """Apply `function` to each (index, item) pair's item. An `InputError` gains the index."""
    results, index = [], 0
    try:
        for index, item in items:  # noqa: B007 (the handler reads index)
            results.append(function(item))
    except InputError as error:
        raise ExampleError(index, str(error)) from None
    return results


def map_entries[T](function: Callable[[Entry], T], entries: Iterable[Entry]) -> list[T]:
    """As `map_examples`, for entries from `create_entries`."""
    return map_examples(function, ((entry.ordinal, entry) for entry in entries))


def resolve_pool_keys(
    settings: Settings, examples: Sequence[Mapping[str, Any]], filter: Filter
) -> Settings:
    """Return `settings` with resolved keys. A pool infers them from its first examples."""
    keys = settings.keys
    if keys.is_resolved or not examples:
        return settings
    # Recorded runs and added examples need no id.
    has_ids = keys.id_key and any(values.has_key(example, keys.id_key) for example in examples)
    resolved = resolve_keys(
        examples,
        keys.input_keys,
        keys.answer_key,
        keys.steps_key,
        keys.id_key if has_ids else None,
        metadata_keys=[key for key, _ in filter.conditions],
    )
    return replace(settings, keys=replace(resolved, id_key=keys.id_key))


def compute_ids(
    examples: Sequence[Mapping[str, Any]], settings: Settings, example_keys: Sequence[str] | None
) -> list[str]:
    """Return each example's content id, and check that it has all of `example_keys`."""
    copy_counts: Counter[str] = Counter()
    keeps_copies = settings.preset.keeps_copies

    def compute_id(example: Mapping[str, Any]) -> str:
        for key in example_keys or ():
            if key not in example:
                raise InputError(
                    f"The key {key!r} of example_keys is missing from {list(example)}."
                )
        if NODE_KEY in example:
            example = {key: value for key, value in example.items() if key != NODE_KEY}
        id_ = values.compute_content_id(example)
        if not keeps_copies:
            return id_
        copy_counts[id_] += 1
        return id_ if copy_counts[id_] == 1 else f"{id_}-{copy_counts[id_]}"

    return map_examples(compute_id, enumerate(examples))


def create_entries(
    examples: Sequence[Mapping[str, Any]],
    ids: Sequence[str],
    settings: Settings,
    *,
    origin: Origin = "added",
    must_serialize: bool = False,
    skipped_ids: Container[str] = (),
) -> list[Entry]:
    """Return an entry with no steps for each distinct id. Its `ordinal` is its example's index."""
    keys, first_indexes = settings.keys, dict[str, int]()
    for index, id_ in enumerate(ids):
        if id_ not in skipped_ids:
            first_indexes.setdefault(id_, index)

    def create_entry(index: int) -> Entry:
        example = examples[index]
        question = keys.get_question(example)
        keys.validate_example(example)
        if origin == "seed":
            _check_custom_id(example, keys)
        if must_serialize:
            values.to_json({"example": example})
        copy = values.copy_example(example)
        return Entry(ids[index], copy, question, origin=origin, ordinal=index)

    return map_examples(create_entry, ((index, index) for index in first_indexes.values()))


def check_custom_ids(examples: Sequence[Mapping[str, Any]], keys: Keys) -> None:
    map_examples(lambda example: _check_custom_id(example, keys), enumerate(examples))


def _check_custom_id(example: Mapping[str, Any], keys: Keys) -> None:
    if keys.id_key is not None and values.is_blank(values.get_value(example, keys.id_key)):
        raise InputError(f"It has no value for id_key={keys.id_key!r}; its keys are {[*example]}.")
