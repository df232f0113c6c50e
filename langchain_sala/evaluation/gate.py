"""Compare a run with an earlier run's `trials.jsonl`, query by query."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from langchain_sala.errors import InputError
from langchain_sala.evaluation.dataset import Dataset, QueryId, TextPair, compute_query_ids
from langchain_sala.evaluation.intervals import Estimate, estimate_paired_difference, pair_scores
from langchain_sala.evaluation.proxies import PROXIES, ProxyScorer
from langchain_sala.evaluation.results import (
    QueryScores,
    SelectorResult,
    average_over_seeds,
    choose_primary_selector,
    get_deciding_measures,
)

TRIALS_FILE_NAME = "trials.jsonl"
_MIN_SCORE_CHANGE = 1e-6


class MeasureChange(NamedTuple):
    """One measure's means in percent on the paired queries, and their paired difference."""

    before: float
    after: float
    difference: Estimate


class QueryChange(NamedTuple):
    """A query, and its (before, after) scores in percent for each measure that changed."""

    question: str
    scores: dict[str, tuple[float, float]]

    @property
    def total_difference(self) -> float:
        return sum(after - before for before, after in self.scores.values())


@dataclass(frozen=True)
class BaselineComparison:
    """One selector at one `k`, against the baseline run.

    Attributes:
        baseline_k: None if the baseline run did not record it.
        changed_queries: The queries whose deciding scores changed, largest loss first.
    """

    selector: str
    k: int
    baseline_selector: str
    baseline_k: int | None
    paired_count: int
    new_count: int
    missing_count: int
    measures: dict[str, MeasureChange]
    changed_queries: list[QueryChange]

    @property
    def worse_measures(self) -> list[str]:
        """The deciding measures that are measurably lower than in the baseline run."""
        deciding = get_deciding_measures(self.measures)
        return [name for name in deciding if self.measures[name].difference.verdict == "worse"]

    @property
    def verdict(self) -> str:
        """Any measurable loss gives "worse", whatever the other measures gained."""
        if self.worse_measures:
            return "worse"
        deciding = get_deciding_measures(self.measures)
        is_better = any(self.measures[name].difference.is_measurable for name in deciding)
        return "better" if is_better else "no measurable difference"

    def to_dict(self) -> dict[str, Any]:
        return {
            "selector": self.selector,
            "k": self.k,
            "verdict": self.verdict,
            "paired_queries": self.paired_count,
            "new_queries": self.new_count,
            "missing_queries": self.missing_count,
            "measures": {
                name: {"before": round(before, 2), "after": round(after, 2)}
                | difference.to_difference_dict()
                for name, (before, after, difference) in self.measures.items()
            },
            "changed": [
                {
                    "question": change.question,
                    "before": {name: round(pair[0], 2) for name, pair in change.scores.items()},
                    "after": {name: round(pair[1], 2) for name, pair in change.scores.items()},
                }
                for change in self.changed_queries
            ],
        }


class _SavedTrial(NamedTuple):
    query_id: QueryId
    examples: list[TextPair]
    proxy_scores: dict[str, float]
    outcomes: dict[str, str]


class BaselineRun:
    """The trials that `evaluate(out=directory)` saved, validated against the current run."""

    def __init__(
        self, path: str | Path, dataset: Dataset, selector: str, sizes: Sequence[int]
    ) -> None:
        path = Path(path)
        self.directory = path.parent if path.is_file() else path
        self._dataset = dataset
        trials = _read_trials(self.directory / TRIALS_FILE_NAME)
        self._selector = selector if selector in trials else choose_primary_selector(trials)
        self._trials_by_k = trials[self._selector]
        # With one size in each run, a change of k is the change that is being gated.
        is_single_size = len(sizes) == len(self._trials_by_k) == 1
        self._baseline_sizes: dict[int, int | None] = (
            {sizes[0]: next(iter(self._trials_by_k))}
            if is_single_size
            else {k: k for k in sizes if k in self._trials_by_k}
        )
        if not self._baseline_sizes:
            raise InputError(
                f"k is {list(sizes)}, but --baseline (baseline) {path} ran with "
                f"k={list(self._trials_by_k)}. Include one of its sizes."
            )
        query_ids = {trial.query_id for run in self._trials_by_k.values() for trial in run}
        if query_ids.isdisjoint(dataset.query_ids):
            raise InputError(
                f"--baseline (baseline) {path} has none of this run's "
                f"{len(dataset.queries):,} queries. Run both on the same queries."
            )

    def compare_results(
        self, results: Sequence[SelectorResult], scorer: ProxyScorer
    ) -> list[BaselineComparison]:
        """Compare each of `results`, one selector's at each k, whose k the baseline has."""
        return [
            self._compare_result(result, scorer)
            for result in results
            if result.k in self._baseline_sizes
        ]

    def _compare_result(self, result: SelectorResult, scorer: ProxyScorer) -> BaselineComparison:
        baseline_k = self._baseline_sizes[result.k]
        trials = self._trials_by_k[baseline_k]
        baseline_scores = self._compute_scores(trials, scorer)
        measures: dict[str, MeasureChange] = {}
        changes: dict[str, dict[QueryId, tuple[float, float]]] = {}
        for measure, scores in result.scores.items():
            query_ids, after, before = pair_scores(scores, baseline_scores.get(measure, {}))
            if query_ids:
                difference = estimate_paired_difference(after, before)
                means = 100 * float(before.mean()), 100 * float(after.mean())
                measures[measure] = MeasureChange(*means, difference)
                changes[measure] = {
                    query_id: (100 * old, 100 * new)
                    for query_id, old, new in zip(
                        query_ids, before.tolist(), after.tolist(), strict=True
                    )
                    if abs(new - old) > _MIN_SCORE_CHANGE
                }
        # Falling back to proxies would pass a run whose accuracy was never compared.
        is_graded_in_both = result.graders and trials[0].outcomes
        if not measures or (is_graded_in_both and measures.keys() <= PROXIES.keys()):
            raise InputError(
                f"This run measured {', '.join(result.scores)}, but --baseline (baseline) "
                f"{self.directory} measured {', '.join(baseline_scores)}. Use the same graders."
            )
        deciding = {measure: changes[measure] for measure in get_deciding_measures(measures)}
        baseline_ids, current_ids = {one.query_id for one in trials}, set(self._dataset.query_ids)
        return BaselineComparison(
            result.selector,
            result.k,
            self._selector,
            baseline_k,
            paired_count=len(current_ids & baseline_ids),
            new_count=len(current_ids - baseline_ids),
            missing_count=len(baseline_ids - current_ids),
            measures=measures,
            changed_queries=self._list_changed_queries(deciding),
        )

    def _compute_scores(self, trials: list[_SavedTrial], scorer: ProxyScorer) -> QueryScores:
        """Recall's weights depend on the pool, so it is recomputed with the current weights."""
        indices = {query_id: index for index, query_id in enumerate(self._dataset.query_ids)}
        return average_over_seeds(
            (
                query_id,
                {**proxy_scores, "recall": scorer.compute_recall(indices[query_id], examples)},
                outcomes,
            )
            for query_id, examples, proxy_scores, outcomes in trials
            if query_id in indices
        )

    def _list_changed_queries(
        self, changes: dict[str, dict[QueryId, tuple[float, float]]]
    ) -> list[QueryChange]:
        changed_queries = []
        for query, query_id in zip(self._dataset.queries, self._dataset.query_ids, strict=True):
            scores = {name: by_id[query_id] for name, by_id in changes.items() if query_id in by_id}
            if scores:
                changed_queries.append(QueryChange(query.question, scores))
        return sorted(changed_queries, key=lambda change: change.total_difference)


def _read_trials(path: Path) -> dict[str, dict[int | None, list[_SavedTrial]]]:
    """Return the trials in `path` by selector and k."""
    trials: dict[str, dict[int | None, list[_SavedTrial]]] = {}
    try:
        records_by_run = defaultdict(list)
        for record in map(json.loads, filter(bytes.strip, path.read_bytes().splitlines())):
            records_by_run[record["selector"], record.get("k"), record["seed"]].append(record)
        for (selector, k, _), records in records_by_run.items():
            query_ids = compute_query_ids([(one["question"], one["reference"]) for one in records])
            saved_trials = map(_parse_trial, query_ids, records, strict=True)
            trials.setdefault(selector, {}).setdefault(k, []).extend(saved_trials)
        if not trials:
            raise ValueError("it is empty")
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"--baseline (baseline) must be the --out directory of an earlier run, but {path} "
            f"cannot be read: {type(error).__name__}: {error}"
        ) from error
    return trials


def _parse_trial(query_id: QueryId, record: dict[str, Any]) -> _SavedTrial:
    scores = {name: float(record[name]) for name in ("match", "shown") if record[name] is not None}
    if "match" in scores:
        scores["cover"] = scores["match"] > 0
    examples = [(example["question"], example["answer"]) for example in record["examples"]]
    return _SavedTrial(query_id, examples, scores, dict(record["outcomes"]))
