"""One selector's trials, and the scores and costs computed from them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, median

import numpy as np
from langchain_core.example_selectors import BaseExampleSelector

from langchain_sala.errors import InputError
from langchain_sala.evaluation.dataset import QueryId, TextPair
from langchain_sala.evaluation.intervals import (
    Estimate,
    estimate_mean,
    estimate_paired_difference,
    pair_scores,
)
from langchain_sala.evaluation.proxies import PROXIES
from langchain_sala.examples.entry import Example
from langchain_sala.llm.responses import Response

UNUSABLE_OUTCOMES = ("empty", "cut_off", "ungradable", "failed")
OUTCOMES = ("correct", "wrong", *UNUSABLE_OUTCOMES)

type QueryScores = dict[str, dict[QueryId, float]]
"""For each measure, a score from 0 to 1 for each query that it does not skip."""


@dataclass
class Trial:
    """One selector on one query, with one seed.

    Attributes:
        position: The query's index in `Report.queries`.
        examples: The question and solution of each example, in prompt order.
        selected_examples: The same examples, as the selector returned them.
        proxy_scores: The score for each of `PROXIES` that the query has a reference for.
        estimated_tokens: The tokens of the examples and the question, estimated from their text.
        used_fallback: Whether the parser LLM gave no steps, so that the local parser was used.
        reply: The model's response.
        error: Why the call to the model failed, if it did.
        outcomes: One of `OUTCOMES` for each grader.
        grader_errors: The exception of each grader that raised one on this response.
    """

    position: int
    query_id: QueryId = field(repr=False)
    seed: int
    examples: list[TextPair]
    selected_examples: list[Example] = field(repr=False)
    proxy_scores: dict[str, float]
    estimated_tokens: int
    select_seconds: float
    used_fallback: bool = False
    reply: Response | None = None
    error: str | None = None
    outcomes: dict[str, str] = field(default_factory=dict)
    grader_errors: dict[str, str] = field(default_factory=dict)


@dataclass(eq=False)
class SelectorResult:
    """One selector's trials at one `k`. `instance` is the selector that was built last."""

    selector: str
    k: int
    trials: list[Trial]
    build_seconds: float
    instance: BaseExampleSelector = field(repr=False)

    @property
    def graders(self) -> list[str]:
        return list(self.trials[0].outcomes)

    @cached_property
    def scores(self) -> QueryScores:
        """The scores for each of `PROXIES` and under each grader's name."""
        return average_over_seeds(
            (trial.query_id, trial.proxy_scores, trial.outcomes) for trial in self.trials
        )

    def estimate(self, measure: str) -> Estimate:
        """Return the mean of `measure` in percent, with its interval."""
        return estimate_mean(np.array(list(self._get_scores(measure).values())))

    def versus(self, other: SelectorResult, measure: str) -> Estimate:
        """Return this result's points above `other`, on the queries that both have.

        Queries are paired by question, so `other` may come from another report.
        """
        query_ids, first, second = pair_scores(
            self._get_scores(measure), other._get_scores(measure)
        )
        if not query_ids:
            raise InputError(
                f"The results of {self.selector!r} and {other.selector!r} have no query in common "
                f"for the measure {measure!r}."
            )
        return estimate_paired_difference(first, second)

    def verdict(self, other: SelectorResult) -> str:
        """Return "better", "worse", "mixed" or "no measurable difference", against `other`.

        Accuracy decides if a model answered. Otherwise a measurable gain in one proxy gives
        "better" only if no other proxy is lower, and "mixed" if one is.
        """
        measures = get_deciding_measures([name for name in self.scores if name in other.scores])
        differences = [self.versus(other, measure) for measure in measures]
        measurable = [difference for difference in differences if difference.is_measurable]
        if any(difference.value > 0 for difference in measurable):
            return "mixed" if any(difference.value < 0 for difference in differences) else "better"
        return "worse" if measurable else "no measurable difference"

    def counts(self, grader: str) -> dict[str, int]:
        """Return the number of trials with each of `OUTCOMES` under `grader`."""
        counts = Counter(trial.outcomes[grader] for trial in self.trials)
        return {outcome: counts[outcome] for outcome in OUTCOMES}

    @cached_property
    def costs(self) -> dict[str, float]:
        """Means for one query, except `latency_seconds` (a median) and `build_seconds`."""
        costs = {
            "examples": fmean(len(trial.examples) for trial in self.trials),
            "build_seconds": self.build_seconds,
            "select_ms": 1000 * fmean(trial.select_seconds for trial in self.trials),
            "input_tokens": fmean(trial.estimated_tokens for trial in self.trials),
        }
        if responses := [trial.reply for trial in self.trials if trial.reply]:
            costs["input_tokens"] = fmean(response.input_tokens for response in responses)
            costs["cached_input_tokens"] = fmean(one.cached_input_tokens for one in responses)
            costs["output_tokens"] = fmean(response.output_tokens for response in responses)
            costs["latency_seconds"] = median(response.seconds for response in responses)
        return costs

    def _get_scores(self, measure: str) -> dict[QueryId, float]:
        if measure not in self.scores:
            raise InputError(
                f"measure must be one of {', '.join(self.scores)} for the result of "
                f"{self.selector!r}, not {measure!r}."
            )
        return self.scores[measure]


def average_over_seeds(
    trials: Iterable[tuple[QueryId, Mapping[str, float], Mapping[str, str]]],
) -> QueryScores:
    """Average (query id, proxy scores, outcomes) triples by measure and query, proxies first."""
    samples: dict[str, dict[QueryId, list[float]]] = {name: defaultdict(list) for name in PROXIES}
    for query_id, proxy_scores, outcomes in trials:
        accuracies = {grader: outcome == "correct" for grader, outcome in outcomes.items()}
        for measure, score in {**proxy_scores, **accuracies}.items():
            samples.setdefault(measure, defaultdict(list))[query_id].append(score)
    return {
        measure: {query_id: fmean(scores) for query_id, scores in by_query.items()}
        for measure, by_query in samples.items()
        if by_query
    }


def get_deciding_measures(measures: Iterable[str]) -> list[str]:
    """Return the first grader among `measures`, or all of them if they are only proxies."""
    measures = list(measures)
    return [measure for measure in measures if measure not in PROXIES][:1] or measures


def choose_primary_selector(names: Iterable[str]) -> str:
    """Return the selector that verdicts are about: SALA if it ran, and otherwise the last."""
    names = list(names)
    variants = ("sala", "sala-minilm", "sala-embeddings", "sala-paper")
    return next((name for name in variants if name in names), names[-1])
