"""Run tasks concurrently, with a progress bar."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

from langchain_sala.concurrency.threads import map_unordered
from langchain_sala.llm.defaults import MAX_CONCURRENCY

type ProgressCallback = Callable[[int], None]
"""Advances a progress bar by a number of items."""


def ignore_progress(_item_count: int) -> None:
    """A `ProgressCallback` for when there is no progress bar."""


@dataclass(frozen=True)
class Workers:
    """A concurrency limit, and whether to show progress on stderr.

    Attributes:
        persist_progress: Keep a finished progress bar on a terminal, and write it to a log too.
    """

    concurrency: int = MAX_CONCURRENCY
    progress: bool = False
    persist_progress: bool = False

    def map[Item, Result](
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        label: str,
        *,
        threads: bool,
    ) -> list[Result]:
        """Return `function(item)` for each item, in order. An error skips the unstarted items."""

        def process_item(index: int) -> tuple[int, Result]:
            return index, function(items[index])

        indices = range(len(items))
        results = {}
        with self.show_progress(label, len(items)) as advance:
            for index, result in (
                map_unordered(process_item, indices, self.concurrency)
                if threads
                else map(process_item, indices)
            ):
                results[index] = result
                advance(1)
        return [results[index] for index in indices]

    @contextmanager
    def show_progress(self, label: str, total: int | None) -> Iterator[ProgressCallback]:
        """Show a progress bar during the block, and yield the function that advances it."""
        console = Console(stderr=True)
        is_visible = self.progress and (self.persist_progress or console.is_terminal)
        if not is_visible or total in (0, 1):
            yield ignore_progress
            return
        with Progress(
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            console=console,
            transient=not self.persist_progress,
            redirect_stdout=False,
        ) as progress:
            yield partial(progress.advance, progress.add_task(escape(label), total=total))
