"""`evaluate`: validate the arguments, run every selector, and assemble the report."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.prompts import BasePromptTemplate

from langchain_sala.chains.local_model import LocalChatModel
from langchain_sala.errors import InputError
from langchain_sala.evaluation import notes
from langchain_sala.evaluation.answering import (
    Answerer,
    AnswerFunction,
    AnswerRequest,
    ChainAnswerer,
    ModelAnswerer,
    validate_model,
)
from langchain_sala.evaluation.dataset import Dataset, InputRows
from langchain_sala.evaluation.gate import BaselineRun
from langchain_sala.evaluation.graders import GraderSet, prepare_graders
from langchain_sala.evaluation.grading import Grader
from langchain_sala.evaluation.proxies import PROXIES, ProxyScorer
from langchain_sala.evaluation.recording import RecordedModel
from langchain_sala.evaluation.report import Report
from langchain_sala.evaluation.results import SelectorResult, choose_primary_selector
from langchain_sala.evaluation.saving import create_directory, save_report
from langchain_sala.evaluation.selectors import (
    Resources,
    SelectorBuilder,
    SelectorFactory,
    SelectorSpec,
    key_by_name,
    list_default_selectors,
    resolve_factory,
)
from langchain_sala.evaluation.trials import answer_trials, grade_trials, run_selector
from langchain_sala.llm.workers import Workers
from langchain_sala.settings import check_count

# MiniLM may need a download, whose failure should not end a default comparison.
_OPTIONAL_DEFAULT_SELECTORS = ("minilm",)


def evaluate(
    pool: InputRows,
    queries: InputRows | None = None,
    *,
    selectors: SelectorSpec | Iterable[SelectorSpec] | Mapping[str, SelectorSpec] | None = None,
    k: int | Sequence[int] = 8,
    limit: int | None = None,
    folds: int | None = None,
    seeds: int | Sequence[int] = 1,
    input_keys: Sequence[str] | None = None,
    answer_key: str | None = None,
    steps_key: str | None = None,
    logic_key: str | None = None,
    names_key: str | None = None,
    final_key: str | None = None,
    llm: Any = None,
    instruction: str | None = None,
    prompt: str | BasePromptTemplate[Any] | None = None,
    answer: AnswerFunction | None = None,
    graders: str | Grader | Iterable[str | Grader] | Mapping[str, str | Grader] | None = None,
    database: Any = None,
    judge_llm: Any = None,
    parser_llm: Any = None,
    embeddings: Embeddings | None = None,
    local_model: str | None = None,
    epr_examples: int | None = None,
    out: str | Path | None = None,
    baseline: str | Path | None = None,
    concurrency: int = 16,
    timeout: float | None = None,
    progress: bool = False,
) -> Report:
    """Compare example selectors on the same queries.

    Args:
        pool: The examples to select from.
        queries: Rows like the pool's. By default, up to 500 of the pool's own examples.
        selectors: Built-in names, selectors, or functions from a list of examples to a selector.
            A function is also passed `k` and `seed` if it names them. A mapping names each.
            By default: random, bm25, the nearest by embedding if that is installed, and sala.
        k: How many examples to select, or several sizes to compare.
        limit: Use only this many queries.
        folds: Cross-validate the whole pool in this many folds. Small pools get 5 by default.
        seeds: How many seeds to run `random` and seeded functions with, or the seeds themselves.
        input_keys: The keys of the question. Inferred as `SALAExampleSelector` infers them.
        answer_key: The key of the worked solution. Inferred likewise.
        steps_key: The key of steps that the examples already have.
        logic_key: The reference field for match and cover, which no selector sees. By default
            they use steps parsed from the solutions, which favours SALA.
        names_key: The reference field for shown, likewise.
        final_key: The short answer to grade against, which no selector sees. By default it is
            `final`, `final_answer`, or an `answer` beside a solution.
        llm: The answering model. With neither it nor `answer`, no accuracy is measured.
        instruction: The system message of the answering prompt. "" sends none.
        prompt: Your own prompt for `llm`: a system message, or text or a template with
            `{examples}` and `{question}`.
        answer: Your own chain instead of `llm`: a function of the question and the examples, or
            a Runnable that takes `question` and `examples`.
        graders: Names of rules or judges, or functions of the response and the `Query` that
            return True, False or None. By default, the rule that suits the references.
        database: The URL or SQLite file on which the `execution` grader runs queries.
        judge_llm: The model behind `judge-numeric`, `judge-text` and `judge-boolean`.
        parser_llm: Finds the steps for SALA and PSL, and the skills for Skill-KNN.
        embeddings: For `topk`, `dpp`, `skill-knn` and `sala-embeddings`. The default is BERT.
        local_model: The Hugging Face model that EPR and LMS3 read. By default `llm`, if local.
        epr_examples: Train EPR on this many examples, not on all.
        out: A directory for the tables, the plot, the trials and the raw responses.
        baseline: The `out` directory of an earlier run, to compare with query by query.
        concurrency: How many calls to a model may run at once.
        timeout: Seconds to wait for one call. The default is 300, or none for a local model.
        progress: Show progress on stderr.
    """
    seeds = list(range(seeds) if isinstance(seeds, int) else dict.fromkeys(seeds))
    sizes = _validate_sizes(k)
    _validate_counts(limit=limit, folds=folds, seeds=len(seeds))
    _validate_counts(concurrency=concurrency, epr_examples=epr_examples)
    if timeout is not None and not timeout > 0:
        raise InputError(f"timeout must be a number of seconds above 0, not {timeout!r}.")
    for parameter, value in {"llm": llm, "judge_llm": judge_llm, "parser_llm": parser_llm}.items():
        validate_model(value, parameter)
    dataset = Dataset(
        pool,
        queries,
        limit=limit,
        folds=folds,
        input_keys=input_keys,
        answer_key=answer_key,
        steps_key=steps_key,
        logic_key=logic_key,
        names_key=names_key,
        final_key=final_key,
    )
    scorer = ProxyScorer(dataset, logic_key, names_key)
    default_specs = list_default_selectors(embeddings)
    specs = key_by_name(default_specs if selectors is None else selectors, "selectors")
    primary = choose_primary_selector(specs)
    baseline_run = None if baseline is None else BaselineRun(baseline, dataset, primary, sizes)
    output_directory = None if out is None else create_directory(out)
    workers = Workers(concurrency, progress)
    record = partial(
        RecordedModel,
        output_directory=output_directory,
        workers=workers,
        timeout=timeout,
        baseline_directory=baseline_run.directory if baseline_run else None,
    )
    model, judge, parser = (
        None if value is None else record(value) for value in (llm, judge_llm, parser_llm)
    )
    if local_model is None and isinstance(llm, LocalChatModel):
        local_model = llm.model
    resources = Resources(
        dataset.keys, sizes, embeddings, parser, parser or model, local_model, epr_examples, workers
    )
    factories = {name: resolve_factory(spec, resources) for name, spec in specs.items()}

    answerer: Answerer | None = None
    if answer is not None:
        reason = "answer= makes the whole call"
        _reject_arguments(reason, llm=llm, prompt=prompt, instruction=instruction)
        answerer = ChainAnswerer(answer, record)
    elif model is not None:
        answerer = ModelAnswerer(model, prompt, instruction)
        # An invalid prompt must raise before any call to a parser LLM is paid for.
        variables = dataset.get_input_variables(dataset.queries[0])
        answerer.format_messages(AnswerRequest("", variables, [], []))
    else:
        reason = "Grading needs a model to answer, and --llm (llm) is not set"
        _reject_arguments(reason, graders=graders, prompt=prompt, database=database)
    _require_measure(dataset, scorer, has_answerer=answerer is not None)
    grader_set = (
        prepare_graders(graders, dataset.queries, judge, database) if answerer else GraderSet()
    )

    optional_selectors = _OPTIONAL_DEFAULT_SELECTORS if selectors is None else ()
    results, skip_notes = _run_selectors(
        factories, dataset, scorer, resources, seeds, optional_selectors
    )
    if answerer:
        for result in results:
            answer_trials(result, dataset, answerer)
            grade_trials(result, dataset, grader_set.graders, workers, use_threads=bool(judge))
    report = Report(results, dataset.queries, scorer.steps_source, scorer.names_source)
    report.notes += [
        *notes.describe_measures(report),
        *notes.describe_split(dataset),
        *notes.describe_proxies(scorer, len(dataset.queries)),
        *notes.describe_selectors(specs, dataset, resources),
        *skip_notes,
        *notes.describe_parser_failures(results),
        *grader_set.notes,
        *notes.describe_responses(report, answerer.model if answerer else None),
    ]
    if baseline_run:
        report.baseline = baseline_run.compare_results([report[primary, k] for k in sizes], scorer)
    if output_directory:
        _save_unless_baseline_regresses(report, output_directory, baseline_run)
    return report


def _run_selectors(
    factories: Mapping[str, SelectorFactory],
    dataset: Dataset,
    scorer: ProxyScorer,
    resources: Resources,
    seeds: Sequence[int],
    optional_selectors: Sequence[str],
) -> tuple[list[SelectorResult], list[str]]:
    """Return all results, and a note for each optional selector that could not be built."""
    builders = [SelectorBuilder(fold.pool, resources) for fold in dataset.folds]
    results, skip_notes = {}, []
    # Selectors that call no LLM run first, so that their errors come before any paid call.
    for name in sorted(factories, key=lambda name: factories[name].calls_llm(resources)):
        try:
            results[name] = run_selector(name, factories[name], dataset, scorer, builders, seeds)
        except InputError as error:
            if name not in optional_selectors:
                raise
            skip_notes.append(f"{name} was left out. {error}")
    return [result for name in factories for result in results.get(name, [])], skip_notes


def _save_unless_baseline_regresses(
    report: Report, output_directory: Path, baseline_run: BaselineRun | None
) -> None:
    """Saving a failed run over its own baseline would make the next run pass."""
    is_baseline = baseline_run is not None and output_directory.samefile(baseline_run.directory)
    if is_baseline and report.is_worse_than_baseline:
        report.notes.append(f"The gate failed, so the baseline in {output_directory} is unchanged.")
    else:
        save_report(report, output_directory)


def _validate_sizes(k: int | Sequence[int]) -> tuple[int, ...]:
    sizes = list(k) if isinstance(k, Iterable) and not isinstance(k, str) else [k]
    if not sizes:
        raise InputError(f"k must be a number or a list of at least one number, not {k!r}.")
    return tuple(sorted({check_count(size, "k") for size in sizes}))


def _validate_counts(**counts: int | None) -> None:
    for parameter, count in counts.items():
        if count is not None:
            check_count(count, parameter)


def _reject_arguments(reason: str, **arguments: Any) -> None:
    if parameters := [name for name, value in arguments.items() if value is not None]:
        raise InputError(f"{reason}, so {' and '.join(parameters)} cannot be used.")


def _require_measure(dataset: Dataset, scorer: ProxyScorer, *, has_answerer: bool) -> None:
    if has_answerer:
        dataset.keys.require_answer_key(dataset.pool[0])
    elif not any(map(scorer.count_scored_queries, PROXIES)):
        raise InputError(
            "There is nothing to measure: no query has a solution, and no model answers. Name a "
            "reference field with --logic-key (logic_key), or set --llm (llm)."
        )
