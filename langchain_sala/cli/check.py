"""`sala check`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
lazy from rich.console import Console

from langchain_sala.cli.files import ExampleFile
from langchain_sala.cli.options import (
    AnswerKey,
    AsJson,
    Filters,
    IdKey,
    InputKeys,
    PoolName,
    load_encoder,
    parse_filters,
    split_names,
)
from langchain_sala.errors import InputError
from langchain_sala.evaluation.checking.report import DEFAULT_DISPLAY_LIMIT, KIND_COLOURS
lazy from langchain_sala.evaluation.checking.check import check_pool
lazy from langchain_sala.selector import SALAExampleSelector

_SQLITE_HEADER = b"SQLite format 3\0"


def run_check_command(
    source: Annotated[
        str,
        Argument(metavar="FILE_OR_STORE", help="A file of examples, or a store's file or URL."),
    ],
    database: Annotated[
        str | None,
        Option(
            metavar="URL", help="Run each solution's SQL on this SQLite or PostgreSQL database."
        ),
    ] = None,
    fail_on: Annotated[
        list[str] | None,
        Option(metavar="KINDS", help="Exit 1 on these too: mismatch, conflict, duplicate."),
    ] = None,
    embeddings: Annotated[
        str | None, Option(help="A Hugging Face encoder, to compare questions by meaning too.")
    ] = None,
    input_key: InputKeys = None,
    answer_key: AnswerKey = None,
    id_key: IdKey = None,
    pool: PoolName = "default",
    filters: Filters = None,
    limit: Annotated[
        int, Option(min=0, help="How many findings of each kind to print in full.")
    ] = DEFAULT_DISPLAY_LIMIT,
    as_json: AsJson = False,
) -> None:
    """List wrong, conflicting, duplicate and broken examples. Exits 1 if any is broken."""
    failing_kinds = {"broken", *split_names(",".join(fail_on or []))}
    if unknown_kinds := failing_kinds - KIND_COLOURS.keys():
        raise InputError(f"--fail-on takes {', '.join(KIND_COLOURS)}, not {min(unknown_kinds)!r}.")
    options: dict[str, Any] = {
        "embeddings": load_encoder(embeddings),
        "database": database,
        "progress": True,
    }
    if _is_store(source):
        selector = SALAExampleSelector.load(
            source, pool=pool, parser="local", filter=parse_filters(filters), read_only=True
        )
        keys: dict[str, Any] = {"input_keys": input_key, "answer_key": answer_key, "id_key": id_key}
        report = check_pool(selector, **options, **keys)
    elif filters:
        raise InputError(f"--filter applies to a store, but {source} is a file of examples.")
    else:
        file = ExampleFile(Path(source))
        keys = file.resolve_key_options(input_key, answer_key=answer_key, id_key=id_key)
        with file.locate_errors():
            report = check_pool(file.examples, locations=file.locations, **options, **keys)
    if as_json:
        typer.echo(json.dumps(report.to_dict(), default=str))
    elif (console := Console(highlight=False)).is_terminal:
        console.print(report.render(limit))
    else:
        typer.echo(report.format_text(limit))
    if any(finding.kind in failing_kinds for finding in report.findings):
        raise typer.Exit(1)


def _is_store(source: str) -> bool:
    if not (path := Path(source).expanduser()).is_file():
        return "://" in source
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
