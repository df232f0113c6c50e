"""The result of `check_pool`, as data, terminal output and HTML."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from html import escape
from typing import Any, Literal

lazy from rich.console import Group, RenderableType
lazy from rich.table import Column, Table
lazy from rich.text import Text

from langchain_sala.rendering.content import sanitize_for_display

type FindingKind = Literal["broken", "mismatch", "conflict", "duplicate"]

KIND_COLOURS: dict[FindingKind, str] = {
    "broken": "red",
    "mismatch": "dark_orange",
    "conflict": "magenta",
    "duplicate": "cyan",
}
DEFAULT_DISPLAY_LIMIT = 10
_MAX_LISTED_NAMES = 30
_MAX_TEXT_CHARS = 240
_MAX_LOCATIONS_CHARS = 5_000
_CELL_STYLE = "text-align:left;vertical-align:top;padding:2px 10px;overflow-wrap:anywhere"


@dataclass(frozen=True)
class Evidence:
    """Another example that supports a finding. `relation` says how."""

    relation: str
    index: int
    location: str
    question: str
    solution: str


@dataclass(frozen=True)
class Finding:
    """One problem with one example.

    Attributes:
        index: The example's index among those passed, or in `selector.entries()`.
        id: What `selector.delete` takes: the value of `id_key`, or else the content id.
        message: The reason.
        location: The file and line, or else the id or the index.
    """

    kind: FindingKind
    index: int
    id: Any
    message: str
    location: str
    question: str
    solution: str
    evidence: list[Evidence] = field(default_factory=list)


@dataclass(frozen=True, repr=False)
class CheckReport:
    """What `check_pool` found.

    Attributes:
        findings: The worst first.
        scores: One for each example, in order. The higher, the less its solution fits its question.
        single_use_names: Each name that only one example shows, with that example's index.
        unused_tables: The database's tables that no example shows.
        unused_columns: The other tables' columns that no example shows, as "table.column".
    """

    findings: list[Finding]
    scores: list[float]
    single_use_names: dict[str, int]
    unused_tables: list[str]
    unused_columns: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return what `sala check --json` prints."""
        return asdict(self)

    def render(self, limit: int = DEFAULT_DISPLAY_LIMIT) -> RenderableType:
        """Return the report for a Rich console, detailing `limit` findings of each kind."""
        parts: list[RenderableType] = []
        for finding in self._limit_findings(limit):
            kind = (finding.kind, f"bold {KIND_COLOURS[finding.kind]}")
            grid = Table.grid(Column(style="dim"), Column(overflow="fold"), padding=(0, 2))
            for label, text in _list_rows(finding):
                grid.add_row(f"  {label}", Text(text))
            location = sanitize_for_display(finding.location)
            parts += [Text.assemble(kind, "  ", (location, "bold")), grid, ""]
        return Group(*parts, *map(Text, self._format_footer(limit)))

    def __rich__(self) -> RenderableType:
        return self.render()

    def __repr__(self) -> str:
        return f"<CheckReport: {self._format_summary()}>"

    def __str__(self) -> str:
        return self.format_text()

    def format_text(self, limit: int = DEFAULT_DISPLAY_LIMIT) -> str:
        """Return the content of `render` with no colour and no wrapped lines, for logs."""
        lines = []
        for finding in self._limit_findings(limit):
            lines.append(f"{finding.kind}  {sanitize_for_display(finding.location)}")
            lines += [*(f"  {label:<10}{text}" for label, text in _list_rows(finding)), ""]
        return "\n".join([*lines, *self._format_footer(limit)])

    def _repr_html_(self) -> str:
        rows = []
        for finding in self._limit_findings(DEFAULT_DISPLAY_LIMIT):
            heading = escape(f"{finding.kind}: {sanitize_for_display(finding.location)}")
            rows.append(f'<th colspan="2" style="{_CELL_STYLE};padding-top:1em">{heading}</th>')
            rows += [
                f'<td style="{_CELL_STYLE};white-space:nowrap;opacity:.7">{label}</td>'
                f'<td style="{_CELL_STYLE}">{escape(text)}</td>'
                for label, text in _list_rows(finding)
            ]
        table = "".join(f"<tr>{row}</tr>" for row in rows)
        lines = self._format_footer(DEFAULT_DISPLAY_LIMIT)
        footer = "".join(f"<p>{escape(line)}</p>" for line in lines)
        # Without these classes, MathJax typesets whatever lies between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore"><table>{table}</table>{footer}</div>'

    def _limit_findings(self, limit: int) -> Iterator[Finding]:
        counts = Counter[str]()
        for finding in self.findings:
            counts[finding.kind] += 1
            if counts[finding.kind] <= limit:
                yield finding

    def _format_summary(self) -> str:
        counts = Counter(finding.kind for finding in self.findings)
        totals = ", ".join(f"{counts[kind]:,} {kind}" for kind in KIND_COLOURS if counts[kind])
        return f"{len(self.scores):,} examples checked: {totals or 'no findings'}"

    def _format_footer(self, limit: int) -> Iterator[str]:
        for kind in KIND_COLOURS:
            if locations := [one.location for one in self.findings if one.kind == kind][limit:]:
                yield f"Also {kind} ({len(locations):,}): {_format_locations(locations)}"
        for heading, names in (
            ("Names that only one example shows", list(self.single_use_names)),
            ("Tables that no example shows", self.unused_tables),
            ("Columns that no example shows", self.unused_columns),
        ):
            if names:
                yield f"{heading} ({len(names):,}): {_format_names(names)}"
        yield f"{self._format_summary()}."


def _list_rows(finding: Finding) -> list[tuple[str, str]]:
    """Return the (label, single-line text) rows that every form displays for `finding`."""
    rows = [
        ("question", finding.question),
        ("solution", finding.solution),
        ("reason", finding.message),
    ]
    for evidence in finding.evidence:
        rows.append(("evidence", f"{evidence.relation} ({evidence.location}): {evidence.question}"))
        if evidence.solution != finding.solution:
            rows.append(("", f"→ {evidence.solution}"))
    return [(label, sanitize_for_display(text, _MAX_TEXT_CHARS)) for label, text in rows]


def _format_locations(locations: Sequence[str]) -> str:
    """Join `locations`, with the name of a file that they share only once."""
    prefix = "".join(locations[0].rpartition(", ")[:2])
    others = (location.removeprefix(prefix) for location in locations[1:])
    return sanitize_for_display(", ".join([locations[0], *others]), _MAX_LOCATIONS_CHARS)


def _format_names(names: Sequence[str]) -> str:
    listed = ", ".join(sanitize_for_display(name, 60) for name in names[:_MAX_LISTED_NAMES])
    return f"{listed}, …" if len(names) > _MAX_LISTED_NAMES else listed
