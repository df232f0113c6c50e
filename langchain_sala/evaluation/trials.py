"""The three stages of a trial: select, answer and grade."""

import copy
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from statistics import fmean

from langchain_core.example_selectors import BaseExampleSelector

from langchain_sala.errors import BuildError, InputError
from langchain_sala.evaluation.answering import Answerer, AnswerRequest
from langchain_sala.evaluation.baselines import PrefixSelector
from langchain_sala.evaluation.dataset import Dataset, Query
from langchain_sala.evaluation.graders import format_for_grader
from langchain_sala.evaluation.grading import Grader
from langchain_sala.evaluation.proxies import ProxyScorer
from langchain_sala.evaluation.results import SelectorResult, Trial
from langchain_sala.evaluation.selectors import SelectorBuilder, SelectorFactory, find_llm_selector
from langchain_sala.examples.entry import Example
from langchain_sala.llm.usage import estimate_tokens
from langchain_sala.llm.workers import Workers
from langchain_sala.prompts.text import format_example


def run_selector(
    name: str,
    factory: SelectorFactory,
    dataset: Dataset,
    scorer: ProxyScorer,
    builders: Sequence[SelectorBuilder],
    seeds: Sequence[int],
) -> list[SelectorResult]:
    """Build a selector on each fold's pool, run it on that fold's queries, and group by k."""
    resources = builders[0].resources
    trials: dict[int, list[Trial]] = {k: [] for k in resources.sizes}
    instances: dict[int, BaseExampleSelector] = {}
    build_seconds: list[float] = []
    for fold, builder in zip(dataset.folds, builders, strict=True):
        for seed in seeds if factory.uses_seed else seeds[:1]:
            for k, instances[k], seconds in _build_each_size(name, factory, builder, seed):
                build_seconds.append(seconds)
                trials[k] += resources.workers.map(
                    partial(_run_trial, instances[k], dataset, scorer, seed),
                    fold.query_indices,
                    f"{name}: selecting",
                    threads=factory.calls_llm(resources),
                )
    for k_trials in trials.values():
        k_trials.sort(key=lambda trial: trial.position)
    return [SelectorResult(name, k, trials[k], fmean(build_seconds), instances[k]) for k in trials]


def _build_each_size(
    name: str, factory: SelectorFactory, builder: SelectorBuilder, seed: int
) -> Iterator[tuple[int, BaseExampleSelector, float]]:
    """Yield (k, selector, build seconds). Only a function that takes `k` is built for each."""
    sizes, selector, seconds = builder.resources.sizes, None, 0.0
    for k in sizes:
        if selector is None or factory.takes_k:
            started_at = time.perf_counter()
            selector = factory.build(builder, k, seed)
            seconds = time.perf_counter() - started_at
        if len(sizes) > 1 and not factory.takes_k:
            selector = copy.copy(selector)
            if not hasattr(selector, "k"):
                raise InputError(
                    f"k is {list(sizes)}, but the selector {name!r} has no attribute k. Pass a "
                    "function that takes the examples and k."
                )
            selector.k = k
        yield k, selector, seconds


def _run_trial(
    selector: BaseExampleSelector, dataset: Dataset, scorer: ProxyScorer, seed: int, index: int
) -> Trial:
    query = dataset.queries[index]
    variables = dataset.get_input_variables(query)
    started_at = time.perf_counter()
    selected_examples, used_fallback = _select_examples(selector, variables)
    seconds = time.perf_counter() - started_at
    # A selector that was passed already built may contain the query itself.
    examples = [example for example in selected_examples if not dataset.is_copy(example, query)]
    pairs = list(map(dataset.format_row, examples))
    return Trial(
        index,
        dataset.query_ids[index],
        seed,
        examples=pairs,
        selected_examples=examples,
        proxy_scores=scorer.score_selection(index, examples),
        estimated_tokens=estimate_tokens("\n".join([*map(format_example, pairs), query.question])),
        select_seconds=seconds,
        used_fallback=used_fallback,
    )


def _select_examples(selector: BaseExampleSelector, query: Example) -> tuple[list[Example], bool]:
    """Return the examples, and whether this selection fell back from an LLM to the local parser."""
    if (llm_selector := find_llm_selector(selector)) is None:
        return selector.select_examples(query), False
    explanation = llm_selector.explain(query)
    if isinstance(selector, PrefixSelector):
        examples = selector.select_by_steps(tuple(explanation.steps))
    else:
        examples = [match.example for match in explanation.matches]
    return examples, explanation.fallback is not None


def answer_trials(result: SelectorResult, dataset: Dataset, answerer: Answerer) -> None:
    """Set each trial's `reply`, or its `error`."""
    requests = []
    for trial in result.trials:
        query = dataset.queries[trial.position]
        variables = dataset.get_input_variables(query)
        requests.append(
            AnswerRequest(query.question, variables, trial.selected_examples, trial.examples)
        )
    responses = answerer.answer_all(requests, f"{result.selector}, k={result.k}: answering")
    for trial, response in zip(result.trials, responses, strict=True):
        if isinstance(response, str):
            trial.error = response
        else:
            trial.reply = response


def grade_trials(
    result: SelectorResult,
    dataset: Dataset,
    graders: Mapping[str, Grader],
    workers: Workers,
    *,
    use_threads: bool,
) -> None:
    """Set each trial's outcome under each grader."""

    def grade_trial(trial: Trial) -> None:
        query = dataset.queries[trial.position]
        trial.outcomes = {
            name: _compute_outcome(trial, query, name, grader) for name, grader in graders.items()
        }

    workers.map(grade_trial, result.trials, f"{result.selector}: grading", threads=use_threads)


def _compute_outcome(trial: Trial, query: Query, name: str, grader: Grader) -> str:
    if trial.reply is None:
        return "failed"
    if trial.reply.cut_off:
        return "cut_off"
    if not (trial.reply.text or trial.reply.tool_calls):
        return "empty"
    try:
        verdict = grader(format_for_grader(trial.reply, query, grader), query)
    except BuildError:  # The judge's endpoint is down, so every further call would fail too.
        raise
    except Exception as error:
        trial.grader_errors[name] = f"{type(error).__name__}: {error}"
        return "ungradable"
    if verdict not in (True, False, None):
        raise InputError(
            f"The grader {name!r} must return True, False or None, not {verdict!r:.60}."
        )
    return "ungradable" if verdict is None else "correct" if verdict else "wrong"
