"""The caveats that a report lists below its figures."""

from collections.abc import Iterator, Mapping
from itertools import combinations

from langchain_core.example_selectors import BaseExampleSelector

from langchain_sala.evaluation.dataset import Dataset
from langchain_sala.evaluation.proxies import ProxyScorer
from langchain_sala.evaluation.recording import RecordedModel
from langchain_sala.evaluation.report import Report
from langchain_sala.evaluation.results import UNUSABLE_OUTCOMES, SelectorResult
from langchain_sala.evaluation.selectors import Resources, SelectorSpec, find_llm_selector

_MAX_UNUSABLE_FRACTION = 0.05


def describe_split(dataset: Dataset) -> Iterator[str]:
    is_from_pool = dataset.has_queries_from_pool
    if len(dataset.folds) > 1:
        reason = "The pool was cross-validated" if is_from_pool else "Many queries are in the pool"
        yield (
            f"{reason}: the queries ran in {len(dataset.folds)} folds, each against the other "
            "examples."
        )
    elif removed_count := len(dataset.pool) - len(dataset.folds[0].pool):
        reason = "held out as queries" if is_from_pool else "left out as copies of queries"
        yield f"{removed_count:,} of the pool's {len(dataset.pool):,} examples were {reason}."


def describe_proxies(scorer: ProxyScorer, query_count: int) -> Iterator[str]:
    if scored_count := scorer.count_scored_queries("match"):
        yield f"Match and cover use {scorer.steps_source}."
        if skipped_count := query_count - scored_count:
            yield f"Match and cover skip the queries with no steps: {skipped_count:,}."
    if scored_count := scorer.count_scored_queries("shown"):
        yield f"Shown uses {scorer.names_source}."
        if skipped_count := query_count - scored_count:
            yield f"Shown skips the queries with no names: {skipped_count:,}."
    if scored_count := scorer.count_scored_queries("recall"):
        yield "Recall counts the fragments that SALA selects by, so it is biased towards SALA."
        if skipped_count := query_count - scored_count:
            yield f"Recall skips the queries with no solution: {skipped_count:,}."


def describe_selectors(
    specs: Mapping[str, SelectorSpec], dataset: Dataset, resources: Resources
) -> Iterator[str]:
    has_held_out_examples = len(dataset.folds[0].pool) < len(dataset.pool)
    for name, spec in specs.items():
        if isinstance(spec, BaseExampleSelector) and has_held_out_examples:
            yield (
                f"{name} was passed already built, so it may have seen the queries. Their own "
                "copies were dropped from its selections. Pass a function that builds it instead."
            )
    if resources.parser_llm is None and {"sala-no-ops", "sala-no-dtw"} & specs.keys():
        yield "Only a parser LLM induces operations, so leaving them out changes nothing here."


def describe_measures(report: Report) -> Iterator[str]:
    """Yield a note for each measure on which no two results differ measurably."""
    subject = "selectors" if len(report.selectors) > 1 else "sizes"
    pairs = list(combinations(report.results, 2))
    if subject == "selectors":
        pairs = [(first, second) for first, second in pairs if first.k == second.k]
    for measure in report.measures:
        if not pairs or any(first.versus(second, measure).is_measurable for first, second in pairs):
            continue
        values = [result.estimate(measure).value for result in report.results]
        minimum, maximum = f"{min(values):.1f}", f"{max(values):.1f}"
        reason = (
            f"every one scores {minimum}"
            if minimum == maximum
            else f"their differences are within noise (scores from {minimum} to {maximum})"
        )
        yield f"{report.format_measure(measure)} cannot tell the {subject} apart here: {reason}."


def describe_parser_failures(results: list[SelectorResult]) -> Iterator[str]:
    for result in {result.selector: result for result in results}.values():
        if selector := find_llm_selector(result.instance):
            example_count = len(selector.report.failures)
            query_count = sum(trial.used_fallback for trial in result.trials)
            if example_count or query_count:
                yield (
                    f"For {result.selector}, the parser LLM gave no steps for {example_count:,} of "
                    f"the examples and {query_count:,} of the queries. The local parser took those "
                    "queries."
                )


def describe_responses(report: Report, model: RecordedModel | None) -> Iterator[str]:
    if model is None:
        yield "Input tokens are estimated from the text of the examples and the question."
        return
    for selector in report.selectors:
        trials = [t for one in report.results if one.selector == selector for t in one.trials]
        for grader in report.graders:
            unusable_count = sum(trial.outcomes[grader] in UNUSABLE_OUTCOMES for trial in trials)
            if (fraction := unusable_count / len(trials)) > _MAX_UNUSABLE_FRACTION:
                yield (
                    f"{fraction:.0%} of {selector}'s responses could not be graded by {grader}, "
                    "and count as not correct. Read them before trusting its accuracy."
                )
    trials = [trial for result in report.results for trial in result.trials]
    for grader in report.graders:
        if errors := [t.grader_errors[grader] for t in trials if grader in t.grader_errors]:
            yield (
                f"Responses on which {grader} raised an error, and which count as ungradable: "
                f"{len(errors):,}. The first: {errors[0]:.200}"
            )
    if errors := [trial.error for trial in trials if trial.error]:
        yield f"Calls that failed: {len(errors):,}. Run again to retry them. The first: {errors[0]}"
    if any(trial.reply and trial.reply.tokens_estimated for trial in trials):
        yield "The model reports no usage, so tokens are estimated from the text."
    if model.fingerprint is None:
        yield "The model has no name to cache its responses under, so this run cannot be resumed."
