"""Explanations for a terminal. Users' text is always wrapped in `Text`, which ignores markup."""

from collections.abc import Iterable, Sequence
from io import StringIO
from typing import TYPE_CHECKING

from rich.console import Console, Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from langchain_sala.rendering import content

if TYPE_CHECKING:
    from langchain_sala.ranking.explanation import Explanation, Match

_STYLES = {"same": "green", "swapped": "yellow", "extra": "cyan", "missing": "red"}


def alignment_text(steps: Sequence[str], match: Match) -> Text:
    """Return the alignment of `match` with `steps`, as in `add, multiply~divide, +add`."""
    return _apply_styles(content.list_diff_segments(steps, match), ", ")


def render_summary_grid(explanation: Explanation) -> Table:
    """Return a table of the question, its predicted steps and names, and their source."""
    summary = Table.grid(
        Column(style="bold", no_wrap=True), Column(overflow="fold"), padding=(0, 2)
    )
    for heading, lines in content.list_summary_rows(explanation):
        summary.add_row(heading, Text("\n".join(lines)))
    return summary


def render_explanation(explanation: Explanation) -> RenderableType:
    summary = render_summary_grid(explanation)
    if not explanation.matches:
        return Group(summary, "", content.NO_MATCHES)
    examples = Table(
        Column("#", justify="right", style="dim"),
        Column("Score", no_wrap=True),
        Column("Example and alignment, in prompt order", overflow="fold"),
        box=None,
        pad_edge=False,
    )
    for index, match in enumerate(explanation.matches):
        match_text = Text(content.sanitize_for_display(match.question) + "\n")
        match_text.append(alignment_text(explanation.steps, match))
        if reason := content.format_reason(match):
            match_text.append(f"\nadds {reason}", "dim")
        examples.add_row(str(index), f"{match.score:.2f}", match_text)
    page = Group(summary, "", examples)
    legend = content.list_legend_segments(explanation)
    return Group(page, "", _apply_styles(legend, "   ")) if legend else page


def render_text(explanation: Explanation) -> str:
    page = StringIO()
    console = Console(file=page, width=100, color_system=None, force_jupyter=False)
    console.print(render_explanation(explanation))
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def _apply_styles(segments: Iterable[content.DiffSegment], separator: str) -> Text:
    return Text(separator).join(Text(segment.text, _STYLES[segment.kind]) for segment in segments)
