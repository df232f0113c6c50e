"""The paper's tables 1 and 2 and figures 3 and 4, for one answering model."""

import json
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, cast

from langchain_sala.chains.local_model import LocalChatModel
from langchain_sala.errors import InputError, import_extra
from langchain_sala.evaluation.benchmarks import BENCHMARKS, load_benchmark
from langchain_sala.evaluation.plots import plot_paired_bars
from langchain_sala.evaluation.report import Report
from langchain_sala.evaluation.run import evaluate
from langchain_sala.evaluation.saving import create_directory, write_text
from langchain_sala.evaluation.tables import format_markdown_table, format_with_margin
from langchain_sala.llm.workers import Workers
from langchain_sala.operations.operation import QDMR_OPERATIONS, Steps, get_operation_name
from langchain_sala.selector import SALAExampleSelector

TABLE_1 = ("random", "epr", "bm25", "topk", "dpp", "psl", "lms3", "sala-paper")
TABLE_2 = ("sala-no-dtw-ops", "sala-no-ops", "sala-no-dtw", "sala-paper")
_PREDEFINED_NAMES = {operation.name for operation in QDMR_OPERATIONS}
_PARTS = ("pool", "queries")
_PREDEFINED_LABEL, _INDUCED_LABEL = "13 operations", "with induced operations"

type StepFigures = dict[str, dict[str, float]]
"""For the pool and the queries: the percentage with an induced operation, and mean lengths."""


def run_paper(
    llm: Any,
    out: str | Path,
    *,
    benchmarks: Sequence[str] = tuple(BENCHMARKS),
    data: str | Path | None = None,
    parser_llm: Any = None,
    judge_llm: Any = None,
    local_model: str | None = None,
    pool_limit: int | None = None,
    seeds: int = 5,
    concurrency: int = 16,
    progress: bool = False,
    **options: Any,
) -> str:
    """Run the paper's experiments, write them under `out`, and return the tables as Markdown.

    Args:
        llm: The answering model.
        data: A directory that contains the benchmarks. By default they are downloaded.
        parser_llm: Induces operations and parses questions. The default is `llm`.
        judge_llm: Grades as in the paper. By default, rules grade.
        local_model: The weights for EPR and LMS3, which are left out if there are none.
        pool_limit: Use a seeded sample of each pool, for a trial.
        options: Passed on to `evaluate`, such as `k`, `limit` and `embeddings`.
    """
    import_extra("matplotlib", "eval")
    if not benchmarks or (pool_limit is not None and pool_limit < 1):
        raise InputError(
            f"benchmarks must not be empty and pool_limit must be at least 1, not "
            f"{benchmarks!r} and {pool_limit!r}."
        )
    datasets = {name: load_benchmark(name, data) for name in benchmarks}
    output_directory = create_directory(out)
    has_weights = local_model is not None or isinstance(llm, LocalChatModel)
    table_1_selectors = [name for name in TABLE_1 if has_weights or name not in ("epr", "lms3")]
    reports, figures = {}, {}
    for name, (pool, queries) in datasets.items():
        if pool_limit is not None and pool_limit < len(pool):
            pool = random.Random(0).sample(pool, pool_limit)
        reports[name] = evaluate(
            pool,
            queries,
            selectors=list(dict.fromkeys([*table_1_selectors, *TABLE_2])),
            llm=llm,
            parser_llm=llm if parser_llm is None else parser_llm,
            judge_llm=judge_llm,
            graders=BENCHMARKS[name].rule if judge_llm is None else BENCHMARKS[name].judge,
            local_model=local_model,
            seeds=seeds,
            out=output_directory / name,
            concurrency=concurrency,
            progress=progress,
            **options,
        )
        figures[name] = _compute_step_figures(reports[name], Workers(concurrency, progress))
    text = _format_tables(reports, table_1_selectors)
    write_text(output_directory / "tables.md", text)
    write_text(output_directory / "figures.json", json.dumps(figures, indent=2) + "\n")
    _plot_figures(figures, output_directory)
    return text


def _format_tables(reports: Mapping[str, Report], table_1_selectors: Sequence[str]) -> str:
    def format_table(selectors: Sequence[str]) -> str:
        rows = []
        for selector in selectors:
            scores = [report[selector].estimate(report.graders[0]) for report in reports.values()]
            average = fmean(score.value for score in scores)
            rows.append([selector, *map(format_with_margin, scores), f"{average:.1f}"])
        return format_markdown_table(["selector", *reports, "average"], rows)

    parts = [
        "Accuracy in percent, with 95% intervals. See each benchmark's directory for paired tests.",
        "## Table 1: selectors",
        format_table(table_1_selectors),
        "## Table 2: ablations",
        format_table(TABLE_2),
        "\n".join(
            f"Note on {name}: {note}" for name, report in reports.items() for note in report.notes
        ),
    ]
    if "epr" not in table_1_selectors:
        parts.append("EPR and LMS3 were left out, because they need the model's weights.")
    return "\n\n".join(filter(None, parts)) + "\n"


def _compute_step_figures(report: Report, workers: Workers) -> StepFigures:
    def collect_sequences(name: str) -> dict[str, list[Steps]]:
        selector = cast(SALAExampleSelector, report[name].instance)
        questions = [query.question for query in report.queries]
        parsed = workers.map(selector.steps_of, questions, "parsing queries", threads=True)
        pool = [entry.steps for entry in selector.entries()]
        return {"pool": list(filter(None, pool)), "queries": list(filter(None, parsed))}

    induced, predefined = collect_sequences("sala-paper"), collect_sequences("sala-no-ops")
    return {
        part: {
            "uses induced": 100 * _compute_mean([_uses_induced(steps) for steps in induced[part]]),
            _PREDEFINED_LABEL: _compute_mean(list(map(len, predefined[part]))),
            _INDUCED_LABEL: _compute_mean(list(map(len, induced[part]))),
        }
        for part in _PARTS
    }


def _uses_induced(steps: Steps) -> bool:
    return not _PREDEFINED_NAMES.issuperset(map(get_operation_name, steps))


def _compute_mean(values: Sequence[float]) -> float:
    return fmean(values) if values else 0.0


def _plot_figures(figures: Mapping[str, StepFigures], output_directory: Path) -> None:
    def get_series(part: str, figure: str) -> dict[str, float]:
        return {name: values[part][figure] for name, values in figures.items()}

    percentages = {part: get_series(part, "uses induced") for part in _PARTS}
    plot_paired_bars(
        {"Questions that use an induced operation": percentages},
        "percent",
        output_directory / "figure3.png",
    )
    lengths = {
        f"Steps in the {part}": {
            kind: get_series(part, kind) for kind in (_PREDEFINED_LABEL, _INDUCED_LABEL)
        }
        for part in _PARTS
    }
    plot_paired_bars(lengths, "mean steps for a question", output_directory / "figure4.png")
