"""Format a report as Markdown that is also readable in a terminal."""

from collections.abc import Iterator, Sequence

from langchain_sala.evaluation.gate import BaselineComparison
from langchain_sala.evaluation.intervals import Estimate
from langchain_sala.evaluation.proxies import PROXIES
from langchain_sala.evaluation.report import Report
from langchain_sala.evaluation.results import (
    UNUSABLE_OUTCOMES,
    SelectorResult,
    get_deciding_measures,
)
from langchain_sala.rendering.content import sanitize_for_display

_COST_COLUMNS = {
    "examples": "examples",
    "select_ms": "select ms",
    "input_tokens": "tokens in",
    "cached_input_tokens": "of which cached",
    "output_tokens": "tokens out",
    "latency_seconds": "latency s",
}
_MAX_LISTED_QUERIES = 20
_MAX_QUESTION_CHARS = 60


def format_markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    cells = [
        [" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in (header, *rows)
    ]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths, strict=True))} |" for row in cells)


def format_with_margin(estimate: Estimate, sign: str = "") -> str:
    return f"{estimate.value:{sign}.1f} ± {estimate.margin:.1f}"


def as_markdown(report: Report) -> str:
    """Return the scores, costs, paired comparisons, verdicts and notes of `report`."""
    sections = [
        f"{len(report.queries):,} queries. Scores are in percent, with 95% intervals.",
        _format_scores(report),
        _format_list(_explain_measures(report)),
        _format_costs(report),
        *(_format_unusable_counts(report, grader) for grader in report.graders),
        _format_differences(report),
        _format_list(_format_verdicts(report)),
        _format_cheapest_size(report) if len(report.sizes) > 1 else "",
        _format_list(f"Note: {note}" for note in report.notes),
        *(text for one in report.baseline for text in _format_baseline(report, one)),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def _format_list(items: Iterator[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _format_result_name(report: Report, result: SelectorResult) -> str:
    return result.selector if len(report.sizes) == 1 else f"{result.selector}, k={result.k}"


def _explain_measures(report: Report) -> Iterator[str]:
    for measure in report.measures:
        default = f"the share of the model's responses that the {measure} grader passes"
        yield f"{report.format_measure(measure)}: {PROXIES.get(measure, default)}."


def _format_scores(report: Report) -> str:
    return format_markdown_table(
        ["selector", *map(report.format_measure, report.measures)],
        [
            [
                _format_result_name(report, result),
                *(format_with_margin(result.estimate(measure)) for measure in report.measures),
            ]
            for result in report.results
        ],
    )


def _format_costs(report: Report) -> str:
    keys = [key for key in _COST_COLUMNS if any(key in one.costs for one in report.results)]
    return format_markdown_table(
        ["for each query", *(_COST_COLUMNS[key] for key in keys)],
        [
            [
                _format_result_name(report, result),
                *(f"{result.costs[key]:.1f}" if key in result.costs else "" for key in keys),
            ]
            for result in report.results
        ],
    )


def _format_unusable_counts(report: Report, grader: str) -> str:
    return format_markdown_table(
        [f"responses ({grader})", "all", *(name.replace("_", " ") for name in UNUSABLE_OUTCOMES)],
        [
            [
                _format_result_name(report, result),
                str(len(result.trials)),
                *(str(result.counts(grader)[outcome]) for outcome in UNUSABLE_OUTCOMES),
            ]
            for result in report.results
        ],
    )


def _pair_with_primary(report: Report) -> list[tuple[SelectorResult, SelectorResult]]:
    """Return (the primary selector's result at the same k, result) for every other result."""
    primary = report.primary_selector
    return [(report[primary, one.k], one) for one in report.results if one.selector != primary]


def _format_differences(report: Report) -> str:
    rows = [
        [
            _format_result_name(report, other),
            *(format_with_margin(primary.versus(other, name), "+") for name in report.measures),
        ]
        for primary, other in _pair_with_primary(report)
    ]
    header = [f"{report.primary_selector} minus", *map(report.format_measure, report.measures)]
    return format_markdown_table(header, rows) if rows else ""


def _format_verdicts(report: Report) -> Iterator[str]:
    """Yield a sentence for each other result, with the measures that decided its verdict."""
    for primary, other in _pair_with_primary(report):
        verdict = primary.verdict(other)
        differences = {
            report.format_measure(measure): primary.versus(other, measure)
            for measure in get_deciding_measures(report.measures)
        }
        if verdict in ("better", "worse"):
            summary = f"{primary.selector} is {verdict} than {other.selector}"
            differences = {name: one for name, one in differences.items() if one.is_measurable}
        else:
            summary = "mixed results" if verdict == "mixed" else verdict
            summary += f" between {primary.selector} and {other.selector}"
        if len(report.sizes) > 1:  # The table above has the figures, for many more rows.
            yield f"Verdict at k={other.k}: {summary} in {', '.join(differences)}."
        else:
            yield f"Verdict: {summary} in {_format_named_differences(differences)}."


def _format_named_differences(differences: dict[str, Estimate]) -> str:
    return ", ".join(
        f"{name} ({format_with_margin(difference, '+')} points)"
        for name, difference in differences.items()
    )


def _format_cheapest_size(report: Report) -> str:
    cheapest, best, difference = report.find_cheapest_size()
    measure = report.format_measure(report.quality_measure)
    summary = (
        f"Cheapest size for {cheapest.selector}: k={cheapest.k}, at "
        f"{cheapest.costs['input_tokens']:,.0f} input tokens."
    )
    if cheapest is best:
        return f"{summary} No smaller size is within noise of its {measure}."
    return (
        f"{summary} It is not measurably worse than k={best.k}, at "
        f"{best.costs['input_tokens']:,.0f}, in {_format_named_differences({measure: difference})}."
    )


def _format_baseline(report: Report, comparison: BaselineComparison) -> Iterator[str]:
    baseline_size = f" at k={comparison.baseline_k}" if comparison.baseline_k else ""
    yield (
        f"{comparison.selector} at k={comparison.k}, against the baseline run's "
        f"{comparison.baseline_selector}{baseline_size}: {comparison.paired_count:,} queries are "
        f"paired, {comparison.new_count:,} are new and {comparison.missing_count:,} are missing."
    )
    yield format_markdown_table(
        ["measure", "baseline", "now", "difference"],
        [
            [
                report.format_measure(measure),
                f"{change.before:.1f}",
                f"{change.after:.1f}",
                format_with_margin(change.difference, "+"),
            ]
            for measure, change in comparison.measures.items()
        ],
    )
    yield from _format_changed_queries(report, comparison)
    if comparison.worse_measures:
        differences = {
            report.format_measure(measure): comparison.measures[measure].difference
            for measure in comparison.worse_measures
        }
        yield f"Gate failed: worse than the baseline in {_format_named_differences(differences)}."
    elif comparison.verdict == "better":
        yield "Gate passed: better than the baseline."
    else:
        yield "Gate passed: no measurable difference from the baseline."


def _format_changed_queries(report: Report, comparison: BaselineComparison) -> Iterator[str]:
    changes = comparison.changed_queries
    if not changes:
        yield "No query's score changed."
        return
    loss_count = sum(change.total_difference < 0 for change in changes)
    summary = f"Queries that changed: {len(changes):,}, of which {loss_count:,} got worse."
    if len(changes) > _MAX_LISTED_QUERIES:
        summary += f" These are the worst {_MAX_LISTED_QUERIES}; --json lists all."
    yield summary
    measures = get_deciding_measures(comparison.measures)
    rows = [
        [
            sanitize_for_display(question, _MAX_QUESTION_CHARS),
            *("{:.0f} → {:.0f}".format(*scores[m]) if m in scores else "" for m in measures),
        ]
        for question, scores in changes[:_MAX_LISTED_QUERIES]
    ]
    yield format_markdown_table(["query", *map(report.format_measure, measures)], rows)
