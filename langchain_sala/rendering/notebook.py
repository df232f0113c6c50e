"""Explanations as HTML. Styles are inline and translucent, to suit light and dark themes."""

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

from langchain_sala.rendering import content

if TYPE_CHECKING:
    from langchain_sala.ranking.explanation import Explanation

_BACKGROUNDS = {
    "same": "#2da44e38",
    "swapped": "#e3a00850",
    "extra": "#218bff38",
    "missing": "#fa454940",
}
_CELL = "text-align:left;vertical-align:top;padding:4px 10px;overflow-wrap:anywhere"
_CHIP = "display:inline-block;margin:2px 0;padding:0 6px;border-radius:4px;font-family:monospace"
# Without these classes, MathJax typesets whatever lies between two prices.
_NO_MATH = "tex2jax_ignore mathjax_ignore"


def render_html(explanation: Explanation) -> str:
    summary_rows = [
        _render_row(_render_heading(heading), _render_cell("<br>".join(map(escape, lines))))
        for heading, lines in content.list_summary_rows(explanation)
    ]
    body = _render_table(summary_rows) + _render_examples(explanation)
    return f'<div class="{_NO_MATH}">{body}</div>'


def _render_examples(explanation: Explanation) -> str:
    if not explanation.matches:
        return f"<p>{content.NO_MATCHES}</p>"
    rows = [
        _render_row(
            *map(_render_heading, ("#", "Score", "Example, in prompt order", "Alignment", "Adds"))
        )
    ]
    rows += [
        _render_row(
            _render_heading(str(index)),
            _render_cell(f"{match.score:.2f}"),
            _render_cell(escape(content.sanitize_for_display(match.question))),
            _render_cell(_render_chips(content.list_diff_segments(explanation.steps, match))),
            _render_cell(escape(content.format_reason(match))),
        )
        for index, match in enumerate(explanation.matches)
    ]
    return f"{_render_table(rows)}<p>{_render_chips(content.list_legend_segments(explanation))}</p>"


def _render_chips(segments: Iterable[content.DiffSegment]) -> str:
    return " ".join(
        f'<span style="{_CHIP};background:{_BACKGROUNDS[kind]}">{escape(text)}</span>'
        for kind, text in segments
    )


def _render_table(rows: list[str]) -> str:
    return f'<table style="table-layout:auto;margin:0 0 1em">{"".join(rows)}</table>'


def _render_row(*cells: str) -> str:
    return f"<tr>{''.join(cells)}</tr>"


def _render_heading(text: str) -> str:
    return f'<th style="{_CELL};white-space:nowrap">{text}</th>'


def _render_cell(markup: str) -> str:
    return f'<td style="{_CELL}">{markup}</td>'
