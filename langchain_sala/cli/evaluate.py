"""`sala eval` and `sala paper`."""

import importlib
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from langchain_sala.cli.options import (
    AnswerKey,
    AsJson,
    BaseUrl,
    InputKeys,
    MaxTokens,
    StepsKey,
    load_encoder,
    load_llm,
    split_names,
)
from langchain_sala.errors import InputError
from langchain_sala.operations.methods import PRESETS
lazy from langchain_sala.evaluation.paper import run_paper
lazy from langchain_sala.evaluation.run import evaluate
lazy from langchain_sala.evaluation.tables import as_markdown
lazy from langchain_sala.examples.files import read_examples

Limit = Annotated[int | None, Option(help="Use only this many queries.")]
Seeds = Annotated[int, Option(help="How many seeds to run the random selector with.")]
JudgeLlm = Annotated[str | None, Option(help="The model that judges answers.")]
ModelUrl = Annotated[str | None, Option(help="Its endpoint, if that is not --base-url.")]
ModelMaxTokens = Annotated[
    int | None, Option(min=1, help="Its default_max_tokens response, in tokens.")
]
Encoder = Annotated[
    str | None, Option(help="A Hugging Face encoder for topk and others. The default is BERT.")
]
LocalModel = Annotated[str | None, Option(help="The Hugging Face model that EPR and LMS3 read.")]
EprExamples = Annotated[int | None, Option(help="Train EPR on this many examples, not on all.")]
Timeout = Annotated[float | None, Option(help="Seconds to wait for a call. For a server, 300.")]
Temperature = Annotated[
    float | None, Option(min=0, help="By default none is sent, because some models accept only 1.")
]
Concurrency = Annotated[int, Option(help="How many calls to a model may run at once.")]


def run_eval_command(
    pool: Annotated[Path, Argument(help="The examples to select from.")],
    queries: Annotated[
        Path | None, Argument(help="The queries. By default, the pool is cross-validated.")
    ] = None,
    selectors: Annotated[
        str | None,
        Option(
            help="Comma-separated: zero-shot, random, bm25, topk, minilm, set-bsr, dpp, psl, "
            "epr, lms3, skill-knn, sala, sala-minilm, sala-embeddings, sala-paper, sala-no-ops, "
            "sala-no-dtw, sala-no-dtw-ops, or your module:function. By default random, bm25, "
            "minilm if it is installed, and sala."
        ),
    ] = None,
    k: Annotated[
        str, Option("--k", "-k", help="How many examples to select, or sizes to compare: 2,4,8.")
    ] = "8",
    limit: Limit = None,
    folds: Annotated[
        int | None, Option(help="Cross-validate the whole pool in this many folds.")
    ] = None,
    seeds: Seeds = 1,
    input_key: InputKeys = None,
    answer_key: AnswerKey = None,
    steps_key: StepsKey = None,
    logic_key: Annotated[
        str | None, Option(help="The reference field for match and cover. No selector sees it.")
    ] = None,
    names_key: Annotated[
        str | None, Option(help="The reference field for shown. No selector sees it.")
    ] = None,
    final_key: Annotated[
        str | None, Option(help="The field of the short answer to grade against.")
    ] = None,
    llm: Annotated[
        str | None, Option(help="Measure the answers of PROVIDER:MODEL, such as openai:MODEL.")
    ] = None,
    base_url: BaseUrl = None,
    max_tokens: MaxTokens = None,
    temperature: Temperature = None,
    instruction: Annotated[
        str | None, Option(help="The answering prompt's system message.")
    ] = None,
    prompt: Annotated[
        Path | None,
        Option(help="A file of your prompt: a system message, or {examples} and {question} too."),
    ] = None,
    graders: Annotated[
        str | None,
        Option(
            help="Comma-separated: numeric, equation, math, choice, boolean, exact, "
            "tool-calls, execution, steps, operators, judge-numeric, judge-text, judge-boolean, "
            "or your module:function."
        ),
    ] = None,
    database: Annotated[
        str | None,
        Option(metavar="URL", help="Grade SQL by its rows on this SQLite or PostgreSQL database."),
    ] = None,
    judge_llm: JudgeLlm = None,
    judge_base_url: ModelUrl = None,
    judge_max_tokens: ModelMaxTokens = None,
    parser_llm: Annotated[
        str | None, Option(help="The model that finds steps. By default they are parsed locally.")
    ] = None,
    parser_base_url: ModelUrl = None,
    parser_max_tokens: ModelMaxTokens = None,
    embeddings: Encoder = None,
    local_model: LocalModel = None,
    epr_examples: EprExamples = None,
    concurrency: Concurrency = 16,
    timeout: Timeout = None,
    out: Annotated[
        Path | None, Option(help="A directory for the tables, the plot and the raw responses.")
    ] = None,
    baseline: Annotated[
        Path | None,
        Option(metavar="RUN", help="An earlier --out. Exit 1 if this run is measurably worse."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare SALA with other selectors on your examples and your model."""
    load_model = _create_model_loader(llm, base_url, temperature)
    report = evaluate(
        read_examples(pool),
        None if queries is None else read_examples(queries),
        selectors=None if selectors is None else _parse_specs(selectors),
        k=_parse_sizes(k),
        limit=limit,
        folds=folds,
        seeds=seeds,
        input_keys=input_key,
        answer_key=answer_key,
        steps_key=steps_key,
        logic_key=logic_key,
        names_key=names_key,
        final_key=final_key,
        llm=load_model(llm, base_url, max_tokens),
        instruction=instruction,
        prompt=None if prompt is None else _read_prompt(prompt),
        graders=None if graders is None else _parse_specs(graders),
        database=database,
        judge_llm=load_model(judge_llm, judge_base_url, judge_max_tokens),
        parser_llm=load_model(parser_llm, parser_base_url, parser_max_tokens),
        embeddings=load_encoder(embeddings),
        local_model=local_model,
        epr_examples=epr_examples,
        out=out,
        baseline=baseline,
        concurrency=concurrency,
        timeout=timeout,
        progress=True,
    )
    if as_json:
        typer.echo(json.dumps(report.to_dict()))
        for note in report.notes:
            typer.echo(f"Note: {note}", err=True)
    else:
        typer.echo(as_markdown(report), nl=False)
    if report.is_worse_than_baseline:
        raise typer.Exit(1)


def run_paper_command(
    llm: Annotated[str, Option(help="The answering model, as PROVIDER:MODEL.")],
    out: Annotated[Path, Option(help="A directory for the tables, figures and responses.")],
    base_url: BaseUrl = None,
    max_tokens: MaxTokens = None,
    parser_llm: Annotated[
        str | None, Option(help="The model that induces and parses. The default is --llm.")
    ] = None,
    parser_base_url: ModelUrl = None,
    parser_max_tokens: ModelMaxTokens = None,
    judge_llm: JudgeLlm = None,
    judge_base_url: ModelUrl = None,
    judge_max_tokens: ModelMaxTokens = None,
    temperature: Temperature = None,
    benchmarks: Annotated[
        str, Option(help="Comma-separated.")
    ] = "gsm8k,svamp,commonsenseqa,strategyqa",
    data: Annotated[
        Path | None, Option(help="A directory of the benchmarks. By default they are downloaded.")
    ] = None,
    k: Annotated[int, Option("--k", "-k", help="How many examples to select.")] = 8,
    limit: Limit = None,
    pool_limit: Annotated[int | None, Option(help="Use only this many of each pool.")] = None,
    seeds: Seeds = 5,
    embeddings: Encoder = None,
    local_model: LocalModel = None,
    epr_examples: EprExamples = None,
    concurrency: Concurrency = 16,
    timeout: Timeout = None,
) -> None:
    """Run the paper's tables 1 and 2 and figures 3 and 4. A full run makes about 100,000 calls."""
    load_model = _create_model_loader(llm, base_url, temperature)
    default_max_tokens = PRESETS["paper"].max_tokens
    tables = run_paper(
        load_model(llm, base_url, max_tokens or default_max_tokens),
        out,
        benchmarks=split_names(benchmarks),
        data=data,
        parser_llm=load_model(
            parser_llm or llm, parser_base_url, parser_max_tokens or default_max_tokens
        ),
        judge_llm=load_model(judge_llm, judge_base_url, judge_max_tokens or default_max_tokens),
        local_model=local_model,
        pool_limit=pool_limit,
        seeds=seeds,
        concurrency=concurrency,
        timeout=timeout,
        progress=True,
        k=k,
        limit=limit,
        embeddings=load_encoder(embeddings),
        epr_examples=epr_examples,
    )
    typer.echo(tables, nl=False)


def _parse_sizes(text: str) -> list[int]:
    try:
        return [int(size) for size in split_names(text)]
    except ValueError:
        raise InputError(f"-k must be integers such as 4 or 2,4,8, not {text!r}.") from None


def _parse_specs(text: str) -> dict[str, Any]:
    return {name: _import_object(name) if ":" in name else name for name in split_names(text)}


def _import_object(path: str) -> Any:
    module, _, attribute = path.partition(":")
    # Last, so that a file in the working directory cannot shadow a library.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{path} cannot be imported: {error}") from error


def _create_model_loader(
    llm: str | None, base_url: str | None, temperature: float | None
) -> Callable[[str | None, str | None, int | None], Any]:
    def load_model(spec: str | None, model_url: str | None, max_tokens: int | None) -> Any:
        if spec is None:
            return None
        # Another provider's model must not send its key to the answering model's endpoint.
        is_same_provider = llm is None or spec.partition(":")[0] == llm.partition(":")[0]
        url = model_url or (base_url if is_same_provider else None)
        return load_llm(spec, url, max_tokens, temperature)

    return load_model


def _read_prompt(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"--prompt {path} cannot be read as UTF-8 text: {error}") from error
