"""Charts, drawn without pyplot so that no window or global state is involved."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from langchain_sala.errors import import_extra
from langchain_sala.evaluation.intervals import Estimate
from langchain_sala.evaluation.report import Report

_BLUE, _GREY = "#2a6fb0", "#aeb6bf"
_OTHER_LINE_COLOURS = ("#7f8790", "#e08a1e", "#3d9a50", "#9467bd", "#8c564b", "#d6609a")


def plot_report(report: Report, path: Path) -> None:
    """Plot the selectors' scores or, with several sizes, quality against input tokens."""
    figure = _plot_scores(report) if len(report.sizes) == 1 else _plot_sizes(report)
    figure.savefig(path)


def _create_figure(width: float, height: float) -> Any:
    figure_module = import_extra("matplotlib.figure", "plot")
    return figure_module.Figure((width, height), 150, layout="constrained")


def _compute_error_bars(estimates: Sequence[Estimate]) -> list[list[float]]:
    """Return the margins below and above each estimate, clipped to the range 0 to 100."""
    return [
        [min(estimate.margin, estimate.value) for estimate in estimates],
        [min(estimate.margin, max(100 - estimate.value, 0)) for estimate in estimates],
    ]


def _plot_scores(report: Report) -> Any:
    """Draw one panel for each measure, with a bar and an interval for each selector."""
    names = report.selectors
    figure = _create_figure(1.6 + 3.2 * len(report.measures), 1.5 + 0.36 * len(names))
    panels = figure.subplots(1, len(report.measures), sharey=True, squeeze=False)[0]
    colours = [_BLUE if name == report.primary_selector else _GREY for name in names]
    for panel, measure in zip(panels, report.measures, strict=True):
        estimates = [result.estimate(measure) for result in report.results]
        values, errors = [one.value for one in estimates], _compute_error_bars(estimates)
        bars = panel.barh(range(len(names)), values, xerr=errors, color=colours, capsize=3)
        panel.bar_label(bars, fmt="%.1f", padding=4)
        panel.set_title(report.format_measure(measure), parse_math=False)
        panel.set(xlim=(0, 120), xticks=range(0, 101, 25))
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(range(len(names)), names, parse_math=False)
    panels[0].invert_yaxis()
    caption = f"Percent of {len(report.queries):,} queries, with 95% intervals."
    if "match" in report.measures:
        caption += f"\nMatch and cover use {report.steps_source}."
    if "shown" in report.measures:
        caption += f"\nShown uses {report.names_source}."
    figure.supxlabel(caption, fontsize=9, parse_math=False)
    return figure


def _plot_sizes(report: Report) -> Any:
    """Draw one line for each selector, with a point for each k."""
    figure, measure = _create_figure(7.5, 4.5), report.quality_measure
    panel = figure.subplots()
    for index, name in enumerate(report.selectors):
        is_primary = name == report.primary_selector
        colour = _BLUE if is_primary else _OTHER_LINE_COLOURS[index % len(_OTHER_LINE_COLOURS)]
        tokens = [report[name, k].costs["input_tokens"] for k in report.sizes]
        estimates = [report[name, k].estimate(measure) for k in report.sizes]
        values, errors = [one.value for one in estimates], _compute_error_bars(estimates)
        panel.errorbar(tokens, values, errors, fmt="o-", color=colour, elinewidth=0.8, label=name)
        for k, *point in zip(report.sizes, tokens, values, strict=True):
            offset = (-9, 7) if is_primary else (9, -12)
            style = {"color": colour, "fontsize": 8, "ha": "right" if is_primary else "left"}
            panel.annotate(f"k={k}", point, offset, textcoords="offset points", **style)
    cheapest = report.find_cheapest_size().result
    point = [cheapest.costs["input_tokens"], cheapest.estimate(measure).value]
    label = "cheapest size that is not measurably worse"
    panel.scatter(*point, s=220, facecolors="none", edgecolors="black", label=label)
    panel.set_xlabel("input tokens for each query" + ("" if report.graders else " (estimated)"))
    panel.set_ylabel(f"{report.format_measure(measure)}, percent", parse_math=False)
    panel.set_title(f"{len(report.queries):,} queries, with 95% intervals", fontsize=10)
    panel.margins(0.1)
    panel.set_xlim(left=0)
    panel.spines[["top", "right"]].set_visible(False)
    for text in figure.legend(loc="outside lower center", ncols=4, frameon=False).get_texts():
        text.set_parse_math(False)
    return figure


def plot_paired_bars(
    panels: Mapping[str, Mapping[str, Mapping[str, float]]], unit: str, path: Path
) -> None:
    """Draw two bars for each benchmark. `panels` maps title, series and benchmark to a value."""
    figure = _create_figure(6 * len(panels), 3.8)
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for panel, (title, series) in zip(axes, panels.items(), strict=True):
        styles = zip(series.items(), (-0.2, 0.2), (_GREY, _BLUE), strict=True)
        for (name, values), offset, colour in styles:
            positions = [index + offset for index in range(len(values))]
            bars = panel.bar(positions, list(values.values()), 0.4, color=colour, label=name)
            panel.bar_label(bars, fmt="%.1f", padding=2)
            panel.set_xticks(range(len(values)), list(values))
        panel.set_title(title)
        panel.margins(y=0.12)
        panel.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel(unit)
    axes[0].set_ylim(bottom=0)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(path)
