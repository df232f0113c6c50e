"""Split rows into queries and pools, and hide the reference fields from selectors."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_sala.errors import ExampleError, InputError
from langchain_sala.examples.conversion import convert_examples
from langchain_sala.examples.entry import Example
from langchain_sala.examples.keys import Keys, resolve_keys
from langchain_sala.examples.messages import extract_text
from langchain_sala.examples.values import get_value, has_key
from langchain_sala.prompts.text import format_text_pair
from langchain_sala.solutions import format_solution

type InputRows = Iterable[Any]
"""Dicts, or anything else that `SALAExampleSelector.from_examples` accepts."""
type TextPair = tuple[str, str]
"""An example's question and solution, as a prompt renders them."""
type QueryId = tuple[bytes, int]
"""The hash of a question, and its rank by reference among the queries with that question."""

_FINAL_KEYS = ("final", "final_answer", "answer")
_MAX_QUERIES_FROM_POOL = 500
_MAX_HELD_OUT_FRACTION = 0.25
_DEFAULT_FOLD_COUNT = 5


@dataclass(frozen=True)
class Query:
    """A question to answer, with its references.

    Attributes:
        solution: The worked solution as text, or "".
        final: The short answer, or "".
        row: The whole input row.
    """

    question: str
    solution: str
    final: str
    row: Example

    @property
    def reference(self) -> str:
        """The short answer if there is one, and otherwise the solution."""
        return self.final or self.solution


@dataclass(frozen=True)
class Fold:
    """Some queries, and a pool that contains no copy of them."""

    pool: list[Example]
    query_indices: list[int]


class Dataset:
    """The validated rows of one evaluation. See `evaluate` for the arguments."""

    def __init__(
        self,
        pool: InputRows,
        queries: InputRows | None = None,
        *,
        limit: int | None = None,
        folds: int | None = None,
        input_keys: Sequence[str] | None = None,
        answer_key: str | None = None,
        steps_key: str | None = None,
        logic_key: str | None = None,
        names_key: str | None = None,
        final_key: str | None = None,
    ) -> None:
        if folds is not None and (folds < 2 or queries is not None):
            raise InputError(
                f"--folds (folds) is {folds}. It splits the pool itself, so it must be at least 2, "
                "and it takes no queries."
            )
        self.pool = _validate_rows(pool, "pool")
        self.has_queries_from_pool = queries is None
        query_rows = self.pool if queries is None else _validate_rows(queries, "queries")
        for key in (logic_key, names_key):
            _require_key(key, self.pool, "pool")
        for key in (logic_key, names_key, final_key):
            _require_key(key, query_rows, "queries")
        reference_keys = {logic_key, names_key, final_key}
        self.keys = _resolve_keys(self.pool, input_keys, answer_key, steps_key, reference_keys)
        visible_keys = {*self.keys.input_keys, self.keys.answer_key, steps_key}
        default_final_keys = (
            key
            for key in _FINAL_KEYS
            if key not in visible_keys and any(key in row for row in query_rows)
        )
        self._final_key = final_key or next(default_final_keys, None)
        self._hidden_keys = {logic_key, names_key, self._final_key} - visible_keys

        self._pool_hashes = self._hash_questions(self.pool, "pool")
        query_hashes = self._hash_questions(query_rows, "queries")
        if self.has_queries_from_pool and limit is None and folds is None:
            limit = _MAX_QUERIES_FROM_POOL
        # Sampled by hash, so that a larger limit includes the queries of a smaller one.
        sample = sorted(sorted(range(len(query_rows)), key=query_hashes.__getitem__)[:limit])
        self.queries = [self._create_query(query_rows[index]) for index in sample]
        self.query_ids = compute_query_ids([(q.question, q.reference) for q in self.queries])
        self.folds = self._split_folds([query_hashes[index] for index in sample], folds)

    def get_input_variables(self, query: Query) -> Example:
        """Return the part of `query` that a selector may see."""
        return self.keys.get_query_variables(query.row)

    def is_copy(self, example: Example, query: Query) -> bool:
        """Return whether `example` has the question of `query`, ignoring case and spacing."""
        return hash_question(self.keys.get_question(example)) == hash_question(
            self.keys.get_question(query.row)
        )

    def format_row(self, row: Example) -> TextPair:
        return format_text_pair(_omit_keys(row, self._hidden_keys), self.keys, None)

    def _create_query(self, row: Example) -> Query:
        final = extract_text(get_value(row, self._final_key)) if self._final_key else ""
        solution = format_solution(self.keys.get_solution(row))
        return Query(self.format_row(row)[0], solution, final.strip(), row)

    def _hash_questions(self, rows: list[Example], parameter: str) -> list[bytes]:
        hashes = []
        for row_number, row in enumerate(rows, 1):
            try:
                hashes.append(hash_question(self.keys.get_question(row)))
            except InputError as error:
                raise InputError(f"Row {row_number} of the {parameter}: {error}") from error
        return hashes

    def _split_folds(self, query_hashes: list[bytes], fold_count: int | None) -> list[Fold]:
        if fold_count is None:
            copy_count = sum(map(set(query_hashes).__contains__, self._pool_hashes))
            # Holding out many examples at once would leave a pool unlike the user's, or none.
            is_small_fraction = copy_count <= _MAX_HELD_OUT_FRACTION * len(self.pool)
            fold_count = 1 if is_small_fraction else _DEFAULT_FOLD_COUNT
        visible_rows = [_omit_keys(row, self._hidden_keys) for row in self.pool]
        folds = []
        for held_out in _partition_hashes(query_hashes, fold_count):
            pairs = zip(visible_rows, self._pool_hashes, strict=True)
            pool = [row for row, question_hash in pairs if question_hash not in held_out]
            if not pool:
                raise InputError(
                    "No example is left in the pool once a query's own copies are removed; "
                    f"pool has {len(self.pool):,} rows."
                )
            indices = [index for index, key in enumerate(query_hashes) if key in held_out]
            folds.append(Fold(pool, indices))
        return folds


def hash_question(question: str) -> bytes:
    """Return a hash that is equal for questions that differ only in case and spacing."""
    normalized = "".join(question.casefold().split())
    return hashlib.sha256(normalized.encode(errors="backslashreplace")).digest()


def compute_query_ids(queries: Sequence[TextPair]) -> list[QueryId]:
    """Return an id for each (question, reference) pair that does not depend on their order."""
    ids: dict[int, QueryId] = {}
    counts = Counter[bytes]()
    for index in sorted(range(len(queries)), key=lambda index: queries[index][::-1]):
        question_hash = hash_question(queries[index][0])
        ids[index] = question_hash, counts[question_hash]
        counts[question_hash] += 1
    return [ids[index] for index in range(len(queries))]


def _partition_hashes(hashes: list[bytes], fold_count: int) -> list[set[bytes]]:
    """Split by hash value, so that adding a query moves no other query to another fold."""
    distinct = sorted(set(hashes))
    partitions: list[set[bytes]] = [set() for _ in range(min(fold_count, len(distinct)))]
    for question_hash in distinct:
        partitions[int.from_bytes(question_hash) % len(partitions)].add(question_hash)
    if all(partitions):
        return partitions
    return [set(distinct[start::fold_count]) for start in range(len(partitions))]


def _validate_rows(rows: InputRows, parameter: str) -> list[Example]:
    try:
        examples = list(map(dict, convert_examples(rows)))
    except ExampleError as error:
        raise InputError(f"Row {error.position + 1} of the {parameter}: {error.cause}") from None
    if not examples:
        raise InputError(f"There are no rows in the {parameter}.")
    return examples


def _require_key(key: str | None, rows: list[Example], parameter: str) -> None:
    if key is not None and not any(has_key(row, key) for row in rows):
        existing_keys = ", ".join(map(repr, rows[0]))
        raise InputError(
            f"No row of the {parameter} has the key {key!r}; the first has {existing_keys}."
        )


def _resolve_keys(
    pool: list[Example],
    input_keys: Sequence[str] | None,
    answer_key: str | None,
    steps_key: str | None,
    reference_keys: set[str | None],
) -> Keys:
    """Resolve the keys without `reference_keys`, unless one of them is the only solution."""
    excluded_keys = reference_keys - {*(input_keys or ()), answer_key, steps_key}
    rows = [_omit_keys(row, excluded_keys) for row in pool]
    keys = resolve_keys(rows, input_keys, answer_key, steps_key)
    return keys if keys.answer_key else resolve_keys(pool, keys.input_keys, None, steps_key)


def _omit_keys(row: Example, keys: set[str | None]) -> Example:
    """Return a copy of `row` without `keys`, which may be paths such as "outputs.final"."""
    result = {key: value for key, value in row.items() if key not in keys}
    for outer, _, inner in (key.partition(".") for key in keys if key):
        if inner and isinstance(result.get(outer), dict):
            result[outer] = _omit_keys(result[outer], {inner})
    return result
