"""Heat maps of distances, drawn without pyplot so that no window or global state is involved."""

import math
import textwrap
from collections.abc import Sequence
from io import BytesIO
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from langchain_sala.errors import InputError, import_extra
from langchain_sala.rendering.content import NO_MATCHES, format_step, sanitize_for_display

import_extra("matplotlib", "plot")

from matplotlib.figure import Figure  # noqa: E402

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from langchain_sala.operations.catalogue import Catalogue
    from langchain_sala.ranking.explanation import Explanation

_MAX_PANELS, _PANELS_PER_ROW = 12, 4
_PATH_COLOUR = "#d1242f"
_INCHES_PER_LABEL = 0.16
_INCHES_PER_VALUE = 0.33

type Distances = NDArray[np.float64]


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows a plain `Figure` only once pyplot has been used."""
        image = BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def plot_alignments(explanation: Explanation, position: int | None) -> Figure:
    """Draw the cost matrix and warping path of the match at `position`, or of the best few."""
    matches, query = explanation.matches, explanation.steps
    indices = _choose_match_indices(explanation, position)
    if not indices:
        return _create_message_figure(NO_MATCHES)
    matrices = {
        n: _compute_distances(explanation.catalogue, query, matches[n].steps) for n in indices
    }
    longest = max(max(matrix.shape) for matrix in matrices.values())
    side = min(max(0.42 * longest, 1.6), 7.0 if len(indices) == 1 else 2.6)
    columns, rows = min(len(indices), _PANELS_PER_ROW), math.ceil(len(indices) / _PANELS_PER_ROW)
    figure = _create_figure(max(columns * (side + 1.2) + 1, 5.5), rows * (side + 1.4) + 0.7)
    max_distance = max(matrix.max(initial=0) for matrix in matrices.values())
    for panel_number, (index, matrix) in enumerate(matrices.items(), 1):
        match, panel = matches[index], figure.add_subplot(rows, columns, panel_number)
        panel.set_title(f"Example {index}: score {match.score:.2f}", fontsize=10)
        if _draw_heat_map(
            panel,
            matrix,
            [*map(format_step, query)],
            [*map(format_step, match.steps)],
            side,
            max_distance,
        ):
            path_rows, path_columns = zip(*match.path, strict=True)
            size = min(27 * side / max(matrix.shape) * 2, 24)
            panel.plot(path_columns, path_rows, color=_PATH_COLOUR, linewidth=1.2, zorder=2)
            panel.plot(
                path_columns, path_rows, "o", color=_PATH_COLOUR, mfc="white", markersize=size
            )
            _draw_cell_values(panel, matrix, side, max_distance)
    is_partial = position is None and len(indices) < len(matches)
    note = f"\nThese are the best {len(indices)} of {len(matches)} examples." if is_partial else ""
    figure.supxlabel(f"The example's steps. The red line is the warping path.{note}", fontsize=9)
    figure.supylabel("The query's steps", fontsize=9)
    title = textwrap.fill(
        sanitize_for_display(explanation.question, 160), int(11 * figure.get_figwidth())
    )
    figure.suptitle(title, fontsize=10, parse_math=False)
    return _add_colour_bar(figure)


def plot_catalogue(catalogue: Catalogue, steps: Sequence[str] | None) -> Figure:
    """Draw the distances between `steps`, or between all the operations."""
    names = list(catalogue.operations if steps is None else catalogue.resolve(steps))
    if not names:
        return _create_message_figure("There are no steps to show.")
    matrix = _compute_distances(catalogue, names, names)
    side = min(max(0.4 * len(names), 2.5), 8.5)
    figure = _create_figure(side + 2.8, side + 1.8)
    panel, labels = figure.add_subplot(), [sanitize_for_display(name, 30) for name in names]
    _draw_heat_map(panel, matrix, labels, labels, side, matrix.max())
    _draw_cell_values(panel, matrix, side, matrix.max())
    title = f"Distances between {len(names)} {'operations' if steps is None else 'steps'}"
    panel.set_title(
        f"{title}\n{sanitize_for_display(catalogue.encoder, 50)}", fontsize=10, parse_math=False
    )
    return _add_colour_bar(figure)


def _choose_match_indices(explanation: Explanation, position: int | None) -> list[int]:
    matches = explanation.matches
    if position is None:
        best = sorted(range(len(matches)), key=lambda index: matches[index].distance)
        return sorted(best[:_MAX_PANELS])
    if not -len(matches) <= position < len(matches):
        raise InputError(f"position={position} is out of range for {len(matches)} matches.")
    return [position % len(matches)]


def _compute_distances(
    catalogue: Catalogue, rows: Sequence[str], columns: Sequence[str]
) -> Distances:
    if not rows or not columns:
        return np.zeros((len(rows), len(columns)))
    return catalogue.compute_distances(rows, columns)


def _draw_heat_map(
    panel: Axes,
    matrix: Distances,
    rows: list[str],
    columns: list[str],
    side: float,
    max_distance: float,
) -> bool:
    """Draw `matrix` about `side` inches wide, and return whether it has any cell."""
    if not matrix.size:
        panel.text(0.5, 0.5, "No steps to align", ha="center", va="center", color="grey")
        panel.set(xticks=[], yticks=[])
        return False
    # Square cells would squeeze two steps against a hundred into a line.
    is_elongated = max(matrix.shape) > 5 * min(matrix.shape)
    aspect: Literal["auto", "equal"] = "auto" if is_elongated else "equal"
    panel.imshow(
        matrix, "Blues", vmin=0, vmax=max_distance or 1, aspect=aspect, interpolation="nearest"
    )
    for axis, names in ((panel.xaxis, columns), (panel.yaxis, rows)):
        tick_interval = math.ceil(
            _INCHES_PER_LABEL * (len(names) if is_elongated else max(matrix.shape)) / side
        )
        axis.set_ticks(
            range(0, len(names), tick_interval),
            names[::tick_interval],
            fontsize=8,
            parse_math=False,
        )
    for text in panel.get_xticklabels():
        text.set(rotation=55, horizontalalignment="right", rotation_mode="anchor")
    return True


def _draw_cell_values(panel: Axes, matrix: Distances, side: float, max_distance: float) -> None:
    if side / max(matrix.shape) < _INCHES_PER_VALUE:
        return
    on_path = {(y, x) for line in panel.lines for x, y in np.asarray(line.get_xydata())}
    for (row, column), distance in np.ndenumerate(matrix):
        colour = (
            "white" if distance > 0.6 * max_distance and (row, column) not in on_path else "black"
        )
        text = f"{distance:.2f}" if distance else "0"
        panel.text(column, row, text, ha="center", va="center", fontsize=7, color=colour)


def _add_colour_bar(figure: Figure) -> Figure:
    if images := [image for panel in figure.axes for image in panel.images]:
        figure.colorbar(images[0], ax=figure.axes, label="Distance", shrink=0.7)
    return figure


def _create_message_figure(text: str) -> Figure:
    figure = _create_figure(4, 1)
    figure.text(0.5, 0.5, text, ha="center", va="center")
    return figure


def _create_figure(width: float, height: float) -> Figure:
    return _Figure((width, height), 100, layout="constrained")
