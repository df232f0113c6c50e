"""The content of a rendered explanation, which the terminal, notebook and plot forms share."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from langchain_sala.ranking.explanation import Explanation, Match, WarpingPath


type SegmentKind = Literal["same", "swapped", "extra", "missing"]

NO_MATCHES = "No examples were selected."
LEGEND: dict[SegmentKind, str] = {
    "swapped": "a~b: the example has b in place of a",
    "extra": "+a: only in the example",
    "missing": "-a: only in the query",
}

_MAX_SEQUENCE_LINES = 5
_MAX_NAME_LINES = 12
_PARSER_DESCRIPTIONS = {
    "llm": "the LLM",
    "local": "the local parser",
    "custom": "a custom parser",
    "draft": "the local parser, with a draft",
}
# Control characters drive a terminal, direction marks reorder a line, surrogates cannot be encoded.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class DiffSegment(NamedTuple):
    """One pair of a warping path, written as an edit of the query's steps."""

    kind: SegmentKind
    text: str


def sanitize_for_display(text: str, limit: int = 300) -> str:
    """Return `text` as one line of about `limit` characters at most, with controls escaped."""
    line = " ".join(text.split())
    line = line if len(line) <= limit else line[: limit - 1] + "…"
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], line)


def format_step(step: str) -> str:
    """Return a step's short name. Only the variants of `arithmetic` are clear without it."""
    return sanitize_for_display(step.removeprefix("arithmetic:"), 40)


def list_summary_rows(explanation: Explanation) -> list[tuple[str, list[str]]]:
    """Return each heading above the examples, with its lines."""
    steps = ", ".join(map(sanitize_for_display, explanation.steps))
    likely = [
        f"{probability:4.0%}  {sanitize_for_display(', '.join(map(format_step, sequence)))}"
        for sequence, probability in explanation.likely[:_MAX_SEQUENCE_LINES]
    ]
    rows = [
        ("Question", [sanitize_for_display(explanation.question, 1000)]),
        ("Steps", [steps or "none found"]),
        ("Parsed by", [_PARSER_DESCRIPTIONS[explanation.parser]]),
        ("Fallback", [sanitize_for_display(explanation.fallback)] if explanation.fallback else []),
        ("Likely", likely),
        (
            "Names",
            [_format_name(explanation, *pair) for pair in explanation.names[:_MAX_NAME_LINES]],
        ),
    ]
    return [(heading, lines) for heading, lines in rows if lines]


def format_reason(match: Match) -> str:
    """Return what `match` was selected for, or "" if it was only a close fit."""
    parts = {"solution": match.solution_fragments, "question": match.question_words}
    reasons = [
        f"{source}: {', '.join(sanitize_for_display(text, 60) for text in texts)}"
        for source, texts in parts.items()
        if texts
    ]
    return "; ".join(reasons)


def list_diff_segments(query: Sequence[str], match: Match) -> list[DiffSegment]:
    """Return the alignment of `match` with the steps `query`. No path means that one has none."""
    if not match.path:
        unaligned = [DiffSegment("extra", f"+{format_step(step)}") for step in match.steps]
        return unaligned or [DiffSegment("missing", "no steps")]
    segments = []
    for run in _split_path(match.path):
        aligned_pair = next(((i, j) for i, j in run if query[i] == match.steps[j]), run[0])
        for i, j in run:
            expected, actual = format_step(query[i]), format_step(match.steps[j])
            if (i, j) != aligned_pair:
                is_extra = i == aligned_pair[0]
                segments.append(
                    DiffSegment("extra", f"+{actual}")
                    if is_extra
                    else DiffSegment("missing", f"-{expected}")
                )
            elif query[i] == match.steps[j]:
                segments.append(DiffSegment("same", actual))
            else:
                segments.append(DiffSegment("swapped", f"{expected}~{actual}"))
    return segments


def list_legend_segments(explanation: Explanation) -> list[DiffSegment]:
    """Return the meaning of each mark that the alignments use."""
    aligned = (match for match in explanation.matches if match.steps)
    used = {
        segment.kind
        for match in aligned
        for segment in list_diff_segments(explanation.steps, match)
    }
    return [DiffSegment(kind, text) for kind, text in LEGEND.items() if kind in used]


def _format_name(explanation: Explanation, name: str, probability: float) -> str:
    match_numbers = [f"#{n}" for n, match in enumerate(explanation.matches) if name in match.names]
    shown = f"in {', '.join(match_numbers)}" if match_numbers else "in no example"
    return f"{probability:4.0%}  {sanitize_for_display(name, 60)} ({shown})"


def _split_path(path: WarpingPath) -> Iterator[WarpingPath]:
    """Split a path at its diagonal moves. Within a run, one step faces several."""
    run = path[:1]
    for i, j in path[1:]:
        if i != run[-1][0] and j != run[-1][1]:
            yield run
            run = []
        run.append((i, j))
    yield run
