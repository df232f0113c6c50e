"""Write a report's files."""

import json
from pathlib import Path
from typing import Any

from langchain_sala.errors import InputError, MissingExtraError
from langchain_sala.evaluation.gate import TRIALS_FILE_NAME
from langchain_sala.evaluation.plots import plot_report
from langchain_sala.evaluation.proxies import PROXIES
from langchain_sala.evaluation.report import Report
from langchain_sala.evaluation.results import SelectorResult, Trial
from langchain_sala.evaluation.tables import as_markdown


def create_directory(path: str | Path, mode: int = 0o777) -> Path:
    try:
        Path(path).mkdir(mode, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"The directory {path} cannot be created: {error.strerror}.") from error
    return Path(path)


def write_text(path: Path, text: str) -> None:
    # A response can contain half a surrogate pair, which is written as JSON would escape it.
    path.write_text(text, encoding="utf-8", errors="backslashreplace")


def save_report(report: Report, directory: Path) -> None:
    """Write the tables, the figures as JSON, every trial, and the plot if matplotlib is there."""
    try:
        plot_report(report, directory / "results.png")
    except MissingExtraError as error:
        report.notes.append(f"No plot was drawn. {error}")
    write_text(directory / "results.md", as_markdown(report))
    write_text(directory / "results.json", json.dumps(report.to_dict(), indent=2) + "\n")
    lines = (
        json.dumps(_serialize_trial(report, result, trial), ensure_ascii=False, default=str) + "\n"
        for result in report.results
        for trial in result.trials
    )
    write_text(directory / TRIALS_FILE_NAME, "".join(lines))


def _serialize_trial(report: Report, result: SelectorResult, trial: Trial) -> dict[str, Any]:
    query = report.queries[trial.position]
    return {
        "selector": result.selector,
        "k": result.k,
        "seed": trial.seed,
        "question": query.question,
        "reference": query.reference,
        "reply": trial.reply.raw if trial.reply else None,
        "tool_calls": trial.reply.tool_calls if trial.reply else [],
        "error": trial.error,
        "outcomes": trial.outcomes,
        "grader_errors": trial.grader_errors,
        **dict.fromkeys(PROXIES),
        **trial.proxy_scores,
        "examples": [{"question": question, "answer": text} for question, text in trial.examples],
    }
