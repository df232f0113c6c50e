"""`sala index` and `sala info`."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from langchain_sala.cli.files import ExampleFile
from langchain_sala.cli.options import (
    AnswerKey,
    AsJson,
    BaseUrl,
    Filters,
    IdKey,
    IndexPath,
    InputKeys,
    K,
    Llm,
    MaxTokens,
    PoolName,
    StepsKey,
    load_llm,
    parse_filters,
)
from langchain_sala.errors import InputError
from langchain_sala.operations.methods import PRESETS, check_method
from langchain_sala.rendering.content import sanitize_for_display
lazy from langchain_sala.examples.entry import Example
lazy from langchain_sala.examples.keys import Keys
lazy from langchain_sala.examples.messages import read_conversation
lazy from langchain_sala.examples.values import get_value
lazy from langchain_sala.pool.opening import create_store
lazy from langchain_sala.pool.report import SyncResult
lazy from langchain_sala.selector import SALAExampleSelector
lazy from langchain_sala.storage.database.schema import FORMAT

_MAX_QUESTION_CHARS = 100
_COMMON_SEQUENCE_COUNT = 10


def run_index_command(
    file: Annotated[
        Path, Argument(help="Worked examples, as JSONL, JSON, YAML, CSV, TSV, Excel or Parquet.")
    ],
    out: Annotated[str | None, Option(help="A file's path, or a postgresql:// URL.")] = None,
    pool: PoolName = "default",
    filters: Filters = None,
    sync: Annotated[
        bool,
        Option("--sync", help="Follow the file, and keep what was added or recorded later."),
    ] = False,
    replace: Annotated[
        bool, Option("--replace", help="Make the pool contain the file's examples and no others.")
    ] = False,
    llm: Llm = None,
    base_url: BaseUrl = None,
    max_tokens: MaxTokens = None,
    k: K = None,
    input_key: InputKeys = None,
    answer_key: AnswerKey = None,
    steps_key: StepsKey = None,
    id_key: IdKey = None,
    reader: Annotated[
        str | None, Option(help="A reader's name, such as sql. By default, it is detected.")
    ] = None,
    method: Annotated[str | None, Option(help="default, or paper.")] = None,
    induce: Annotated[bool, Option(help="Let the LLM add operations.")] = True,
    cache: Annotated[bool, Option(help="Store the LLM's results in your private cache.")] = True,
    concurrency: Annotated[int, Option(help="How many LLM calls may run at once.")] = 8,
    dry_run: Annotated[
        bool,
        Option(
            "--dry-run",
            help="Change nothing. Print the difference with --sync, or else the LLM's cost.",
        ),
    ] = False,
) -> None:
    """Store a file's examples as a pool. An existing pool keeps the options that are not set."""
    if out is None and (sync or not dry_run):
        raise InputError("--out is required: a file's path, or a postgresql:// URL.")
    if sync and replace:
        raise InputError(
            "Set --sync or --replace, not both. --sync keeps the examples that were added or "
            "recorded later, and --replace removes them."
        )
    source = ExampleFile(file)
    examples = source.examples
    max_tokens = max_tokens or PRESETS[check_method(method or "default")].max_tokens
    options: dict[str, Any] = {
        "llm": load_llm(llm, base_url, max_tokens) if llm else None,
        "k": k,
        **source.resolve_key_options(
            input_key, answer_key=answer_key, steps_key=steps_key, id_key=id_key
        ),
        "reader": reader,
        "method": method,
        "induce": induce,
        "cache": cache,
        "max_concurrency": concurrency,
    }
    scope: dict[str, Any] = {"pool": pool, "filter": parse_filters(filters)}
    with source.locate_errors():
        if sync and out and create_store(out, pool, read_only=True).open_if_present():
            _sync_pool(examples, options, out, scope, dry_run=dry_run)
            return
        if dry_run:
            usage = SALAExampleSelector.estimate(examples, **options)
            prefix = "The pool does not exist yet. Adding " if sync else ""
            typer.echo(f"{prefix}{len(examples):,} examples would take {usage}.")
            return
        selector = SALAExampleSelector.from_examples(
            examples, store=out, replace=replace, **scope, **options
        )
    report = selector.report
    typer.echo(str(report))
    source_count = len(examples) - report.duplicates - report.deleted
    if sync:
        typer.echo(f"{source_count:,} added, 0 replaced, 0 removed, 0 unchanged.")
    elif (other_count := report.examples - source_count) > 0:
        typer.echo(
            f"{other_count:,} of the pool's examples are not in {file}. --sync removes those that "
            "came from a file, and --replace removes all."
        )
    typer.echo(_describe_keys(selector.keys, examples), err=True)


def _sync_pool(
    examples: list[Example],
    options: dict[str, Any],
    store: str,
    scope: dict[str, Any],
    *,
    dry_run: bool,
) -> None:
    if dry_run:
        selector = SALAExampleSelector.load(store, parser="local", read_only=True, **scope)
        if options["id_key"] not in (None, selector.keys.id_key):
            raise InputError(
                f"--id-key is {options['id_key']!r}, but the pool's is {selector.keys.id_key!r}, "
                "which a dry run cannot change. Omit --id-key to see the difference."
            )
    else:
        # This stores the options that are set, and rejects those that contradict the pool's.
        selector = SALAExampleSelector.from_examples([], store=store, **scope, **options)
    result = selector.sync(examples, dry_run=dry_run)
    if dry_run:
        _print_difference(result, selector.keys)
    typer.echo(
        f"{'Dry run: ' if dry_run else ''}{result.added:,} added, {result.replaced:,} replaced, "
        f"{result.removed:,} removed, {result.unchanged:,} unchanged."
    )
    if result.deleted:
        typer.echo(f"{result.deleted:,} of the file's examples were deleted, and stay deleted.")
    if (usage := selector.report.usage).calls:
        typer.echo(str(usage))


def _print_difference(result: SyncResult, keys: Keys) -> None:
    changes = {
        "add": result.added_entries,
        "replace": result.replaced_entries,
        "remove": result.removed_entries,
    }
    for action, entries in changes.items():
        for entry in entries:
            prefix = f"[{get_value(entry.example, keys.id_key)}] " if keys.id_key else ""
            text = sanitize_for_display(prefix + entry.question, _MAX_QUESTION_CHARS)
            typer.echo(f"{action:<9}{text}")


def _describe_keys(keys: Keys, examples: Sequence[Example]) -> str:
    """Return the keys that were used, so that a wrong inference is seen at once."""
    text = f"Question: {', '.join(keys.input_keys)}. Solution: {keys.answer_key or 'none'}."
    conversation = read_conversation(get_value(examples[0], keys.main_key))
    if (
        conversation
        and conversation.system
        and not keys.get_system_prompt(conversation, is_query=False)
    ):
        text += " Prompts omit the system message that all share, so pass it as their prefix."
    return text


def run_info_command(
    path: IndexPath, pool: PoolName = "default", filters: Filters = None, as_json: AsJson = False
) -> None:
    """Describe a stored pool."""
    selector = SALAExampleSelector.load(
        path, pool=pool, parser="local", filter=parse_filters(filters), read_only=True
    )
    settings, report = selector.settings, selector.report
    counts = Counter(" ".join(entry.steps) for entry in selector.entries() if entry.steps)
    properties = {
        "format": FORMAT,
        "examples": report.examples,
        "sequences": report.sequences,
        "without_steps": len(report.failures),
        "k": selector.k,
        "method": settings.method,
        "source": settings.source,
        "reader": settings.reader or ("detected" if settings.source == "solutions" else None),
        "input_keys": settings.keys.input_keys,
        "answer_key": settings.keys.answer_key,
        "id_key": settings.keys.id_key,
        "encoder": selector.catalogue.encoder,
        "operations": list(selector.catalogue.operations),
        "induced": settings.induced,
    }
    if as_json:
        failures = [
            {"id": entry.id, "question": entry.question, "reason": entry.failure}
            for entry in report.failures
        ]
        typer.echo(
            json.dumps(
                {
                    **properties,
                    "commonest": dict(counts.most_common(_COMMON_SEQUENCE_COUNT)),
                    "failures": failures,
                }
            )
        )
        return
    for name, value in properties.items():
        text = ", ".join(value) if isinstance(value, list | tuple) else value
        typer.echo(f"{name.replace('_', ' '):<15}{'none' if text in (None, '') else text}")
    typer.echo("\nThe commonest sequences:")
    for steps, count in counts.most_common(_COMMON_SEQUENCE_COUNT):
        typer.echo(f"{count:>9,}  {steps}")
