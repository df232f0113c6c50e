"""The results of every selector in one evaluation."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from langchain_sala.evaluation.dataset import Query
from langchain_sala.evaluation.gate import BaselineComparison
from langchain_sala.evaluation.intervals import Estimate
from langchain_sala.evaluation.proxies import PROXIES
from langchain_sala.evaluation.results import SelectorResult, choose_primary_selector


class CheapestSize(NamedTuple):
    """A selector's result with the fewest input tokens that is not measurably below its best.

    Attributes:
        difference: `result` minus `best`, in `Report.quality_measure`.
    """

    result: SelectorResult
    best: SelectorResult
    difference: Estimate


@dataclass
class Report:
    """The results of `evaluate`: `report["bm25"]` at the largest k, or `report["bm25", 4]`.

    Attributes:
        steps_source: Where the steps for match and cover came from.
        names_source: Where the names for shown came from.
        notes: The caveats that apply to the figures.
        baseline: The comparison with the baseline run at each k, if one was passed.
    """

    results: list[SelectorResult] = field(repr=False)
    queries: list[Query] = field(repr=False)
    steps_source: str
    names_source: str
    notes: list[str] = field(default_factory=list)
    baseline: list[BaselineComparison] = field(default_factory=list, repr=False)

    def __getitem__(self, key: str | tuple[str, int]) -> SelectorResult:
        selector, k = (key, self.sizes[-1]) if isinstance(key, str) else key
        return {(result.selector, result.k): result for result in self.results}[selector, k]

    @property
    def sizes(self) -> list[int]:
        """The values of k, in ascending order."""
        return sorted({result.k for result in self.results})

    @property
    def selectors(self) -> list[str]:
        return list(dict.fromkeys(result.selector for result in self.results))

    @property
    def primary_selector(self) -> str:
        return choose_primary_selector(self.selectors)

    @property
    def measures(self) -> list[str]:
        return list(self.results[0].scores)

    @property
    def graders(self) -> list[str]:
        return self.results[0].graders

    @property
    def quality_measure(self) -> str:
        """The measure that compares sizes. Match cannot, because it falls as k grows."""
        candidates = (*self.graders, "recall", "shown", "cover")
        return next(measure for measure in candidates if measure in self.measures)

    @property
    def is_worse_than_baseline(self) -> bool:
        return any(comparison.worse_measures for comparison in self.baseline)

    def find_cheapest_size(self, selector: str | None = None) -> CheapestSize:
        """Compare the sizes of `selector`, which defaults to `primary_selector`."""
        measure = self.quality_measure
        results = [self[selector or self.primary_selector, k] for k in self.sizes]
        best = max(results, key=lambda result: result.estimate(measure).value)
        candidates = [one for one in results if one.versus(best, measure).verdict != "worse"]
        cheapest = min(candidates, key=lambda result: result.costs["input_tokens"])
        return CheapestSize(cheapest, best, cheapest.versus(best, measure))

    def get_other_results(self, result: SelectorResult) -> list[SelectorResult]:
        """Return the other selectors' results at the k of `result`."""
        return [other for other in self.results if other.k == result.k and other is not result]

    def format_measure(self, measure: str) -> str:
        if measure in self.graders:
            return f"accuracy ({measure})"
        return f"{measure}@{self.sizes[0]}" if len(self.sizes) == 1 else measure

    def to_dict(self) -> dict[str, Any]:
        """Return what `sala eval --json` prints. Scores are in percent."""
        data: dict[str, Any] = {"results": list(map(self._serialize_result, self.results))}
        if len(self.sizes) > 1:
            cheapest, best, difference = self.find_cheapest_size()
            data["cheapest"] = {
                "selector": cheapest.selector,
                "k": cheapest.k,
                "best_k": best.k,
                "measure": self.quality_measure,
                **difference.to_difference_dict(),
            }
        if self.baseline:
            data["baseline"] = [comparison.to_dict() for comparison in self.baseline]
        return data

    def _serialize_result(self, result: SelectorResult) -> dict[str, Any]:
        # The first grader's key is "accuracy", whatever its name.
        all_keys = {proxy: proxy for proxy in PROXIES} | {
            f"accuracy_{grader}" if index else "accuracy": grader
            for index, grader in enumerate(self.graders)
        }
        measures = {key: measure for key, measure in all_keys.items() if measure in result.scores}
        estimates = {key: result.estimate(measure) for key, measure in measures.items()}
        others = self.get_other_results(result)
        return {
            "selector": result.selector,
            "k": result.k,
            **dict.fromkeys(all_keys),
            **{key: round(estimate.value, 2) for key, estimate in estimates.items()},
            **(result.counts(self.graders[0]) if self.graders else {}),
            **{key: round(cost, 2) for key, cost in result.costs.items()},
            "queries": len(self.queries),
            "logic": self.steps_source,
            "names": self.names_source,
            "margins": {key: round(estimate.margin, 2) for key, estimate in estimates.items()},
            "graders": {grader: result.counts(grader) for grader in self.graders},
            "versus": {
                other.selector: {
                    key: result.versus(other, measure).to_difference_dict()
                    for key, measure in measures.items()
                }
                for other in others
            },
            "verdicts": {other.selector: result.verdict(other) for other in others},
        }
