"""`check_pool`: load the examples, run each check, and order the findings."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from langchain_core.embeddings import Embeddings

from langchain_sala.errors import ExampleError, InputError
from langchain_sala.evaluation.checking.duplicates import (
    group_similar_questions,
    normalize_solution,
)
from langchain_sala.evaluation.checking.features import Floats, PoolFeatures
from langchain_sala.evaluation.checking.mismatch import (
    MAX_BLOCK_SIZE,
    choose_threshold,
    score_block,
)
from langchain_sala.evaluation.checking.report import CheckReport, Evidence, Finding, FindingKind
from langchain_sala.evaluation.checking.schema import find_sql_errors, find_unused_schema
from langchain_sala.evaluation.grading.databases import DatabaseLocation, open_database
from langchain_sala.examples.conversion import convert_examples
from langchain_sala.examples.entry import Entry
from langchain_sala.examples.keys import Keys, resolve_keys
from langchain_sala.examples.values import compute_content_id, get_value, is_blank
from langchain_sala.llm.workers import Workers
from langchain_sala.selector import SALAExampleSelector
from langchain_sala.solutions import format_solution, read_solution
from langchain_sala.utils.vectors import normalize_vectors

# Mismatches and conflicts have one rank, and are ordered together by score.
_KIND_RANKS = {"broken": 0, "mismatch": 1, "conflict": 1, "duplicate": 2}


@dataclass(frozen=True)
class _CheckedExample:
    """`entry.id` is empty for an example that is not in a selector."""

    index: int
    entry: Entry
    solution: str
    custom_id: Any
    location: str

    def create_finding(self, kind: FindingKind, message: str, *evidence: Evidence) -> Finding:
        example_id = self.custom_id
        if example_id is None:
            example_id = self.entry.id or compute_content_id(self.entry.example)
        return Finding(
            kind,
            self.index,
            example_id,
            message,
            self.location,
            self.entry.question,
            self.solution,
            list(evidence),
        )

    def create_evidence(self, relation: str) -> Evidence:
        return Evidence(relation, self.index, self.location, self.entry.question, self.solution)


def check_pool(
    examples_or_selector: Iterable[Any] | SALAExampleSelector,
    embeddings: Embeddings | None = None,
    database: DatabaseLocation | None = None,
    *,
    input_keys: Sequence[str] | None = None,
    answer_key: str | None = None,
    id_key: str | None = None,
    locations: Sequence[str] | None = None,
    progress: bool = False,
) -> CheckReport:
    """List the examples that are probably wrong. No LLM is called, and nothing is changed.

    Args:
        examples_or_selector: Examples as `from_examples` takes them, or a selector. A selector's
            examples that a correction has superseded are skipped, and get the lowest score.
        embeddings: Also compares questions by meaning. A selector's stored vectors are the default.
        database: A SQLite file or a database URL on which to run each solution's SQL, read-only.
        input_keys: The keys of the question. Inferred as `from_examples` infers them.
        answer_key: The key of the solution. Inferred likewise.
        id_key: The key of each example's own id, which findings then report.
        locations: Where each example came from, such as "pool.csv, line 12".
        progress: Show progress on stderr.
    """
    workers = Workers(progress=progress)
    opened_database = None if database is None else open_database(database)
    if isinstance(selector := examples_or_selector, SALAExampleSelector):
        if input_keys or answer_key or id_key:
            raise InputError(
                "A selector or store has its own keys, so input_keys, answer_key and id_key cannot "
                f"be set; they are {input_keys!r}, {answer_key!r} and {id_key!r}."
            )
        entries, keys = selector.entries(), selector.keys
        selectable_ids = {entry.id for entry in selector.view.list_selectable_entries()}
    else:
        rows = convert_examples(selector)
        keys = resolve_keys(rows, input_keys, answer_key, id_key=id_key)
        entries, selectable_ids = _parse_entries(rows, keys, workers), {""}
    if locations is not None and len(locations) != len(entries):
        raise InputError(f"locations has {len(locations):,} items for {len(entries):,} examples.")
    examples = [
        _create_checked_example(index, entry, keys, locations[index] if locations else None)
        for index, entry in enumerate(entries)
        if entry.id in selectable_ids
    ]
    if not examples:
        return CheckReport([], [], {}, [], [])
    keys.require_answer_key(entries[0].example)

    findings: list[Finding] = []
    unused_schema: tuple[list[str], list[str]] = [], []
    if opened_database:
        errors = find_sql_errors([one.solution for one in examples], opened_database, workers)
        findings += [
            examples[index].create_finding("broken", f"Its SQL fails: {error}")
            for index, error in errors.items()
        ]
        names = (example.entry.names for example in examples)
        unused_schema = find_unused_schema(names, opened_database.list_columns())
    scores_by_index, mismatches = _find_mismatches(examples, embeddings, workers)
    lowest_score = min(scores_by_index.values())
    scores = [scores_by_index.get(index, lowest_score) for index in range(len(entries))]
    findings += [*mismatches, *_find_conflicts_and_duplicates(examples)]
    findings.sort(
        key=lambda finding: (
            rank := _KIND_RANKS[finding.kind],
            -scores[finding.index] if rank == _KIND_RANKS["mismatch"] else finding.index,
        )
    )
    return CheckReport(findings, scores, _find_single_use_names(examples), *unused_schema)


def _parse_entries(rows: Sequence[Any], keys: Keys, workers: Workers) -> list[Entry]:
    def parse_entry(index: int) -> Entry:
        row, names = rows[index], tuple[str, ...]()
        try:
            keys.validate_example(row)
            question = keys.get_question(row)
        except InputError as error:
            raise ExampleError(index, str(error)) from None
        with suppress(InputError):  # A solution past a size limit has no names.
            names = tuple(read_solution(keys.get_solution(row)).names)
        return Entry("", dict(row), question, names=names)

    return workers.map(parse_entry, range(len(rows)), "Parsing solutions", threads=False)


def _create_checked_example(
    index: int, entry: Entry, keys: Keys, location: str | None
) -> _CheckedExample:
    custom_id = get_value(entry.example, keys.id_key) if keys.id_key else None
    custom_id = None if is_blank(custom_id) else custom_id
    if location is None:
        example_id = entry.id if custom_id is None else custom_id
        location = f"example {index}" if example_id == "" else f"id {example_id}"
    try:
        solution = format_solution(keys.get_solution(entry.example))
    except InputError as error:
        raise ExampleError(index, str(error)) from None
    return _CheckedExample(index, entry, solution, custom_id, location)


def _find_mismatches(
    examples: list[_CheckedExample], embeddings: Embeddings | None, workers: Workers
) -> tuple[dict[int, float], list[Finding]]:
    """Return each example's score by index, and a finding for each high one."""
    pairs = [(example.entry.question, example.solution) for example in examples]
    features = PoolFeatures.extract(pairs, _embed_questions(examples, embeddings))
    blocks = list(features.split_blocks(MAX_BLOCK_SIZE))
    results = workers.map(
        lambda indices: score_block(features.select_rows(indices)), blocks, "Scoring", threads=False
    )
    threshold = choose_threshold(np.concatenate([result.scores for result in results]))
    scores, findings = {}, []
    for indices, result in zip(blocks, results, strict=True):
        block = [examples[index] for index in indices]
        for example, score, nearest, best in zip(block, *result, strict=True):
            scores[example.index] = round(float(score), 4)
            if score < threshold:
                continue
            evidence = [block[nearest].create_evidence("Nearest question")]
            if block[best] is not example:
                evidence.append(block[best].create_evidence("Question that this solution fits"))
            message = f"By the rest of the pool, the solution does not fit (score {score:.1f})."
            findings.append(example.create_finding("mismatch", message, *evidence))
    return scores, findings


def _embed_questions(
    examples: list[_CheckedExample], embeddings: Embeddings | None
) -> Floats | None:
    if embeddings is not None:
        questions = [example.entry.question for example in examples]
        return normalize_vectors(embeddings.embed_documents(questions), len(questions))
    vectors = [example.entry.vector for example in examples if example.entry.vector is not None]
    return np.stack(vectors) if len(vectors) == len(examples) else None


def _find_conflicts_and_duplicates(examples: list[_CheckedExample]) -> Iterator[Finding]:
    pairs = [(example.entry.question, example.solution) for example in examples]
    for indices in group_similar_questions(pairs):
        originals: dict[tuple[str, ...], _CheckedExample] = {}
        for example in map(examples.__getitem__, indices):
            original = originals.setdefault(normalize_solution(example.solution), example)
            if original is not example:
                message = "Another example has nearly the same question and the same solution."
                yield example.create_finding(
                    "duplicate", message, original.create_evidence("Original")
                )
        if len(originals) > 1:
            first, second, *_ = originals.values()
            for example in originals.values():
                other = (second if example is first else first).create_evidence("Same question")
                message = "Nearly the same question has a different solution."
                yield example.create_finding("conflict", message, other)


def _find_single_use_names(examples: list[_CheckedExample]) -> dict[str, int]:
    uses = [(name, example.index) for example in examples for name in set(example.entry.names)]
    counts = Counter(name for name, _ in uses)
    return {name: index for name, index in sorted(uses) if counts[name] == 1}
