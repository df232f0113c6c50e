"""Give entries the steps and names that need no model: those in solutions, or under `steps_key`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from langchain_sala.errors import InputError
from langchain_sala.examples.entry import Entry
from langchain_sala.examples.values import get_value
from langchain_sala.operations.catalogue import list_steps, normalize_step
from langchain_sala.operations.operation import Steps
from langchain_sala.settings import CUSTOM, Settings
from langchain_sala.solutions import (
    READER_VERSION,
    ParsedSolution,
    Reader,
    choose_reader,
    read_solution,
)
from langchain_sala.storage.metadata import PoolMetadata


class StepExtractor:
    """Parses the entries of one change. Equal step sequences share one object, to save memory."""

    def __init__(self, metadata: PoolMetadata, reader: str | Reader | None = None) -> None:
        self._settings, self._catalogue = metadata.settings, metadata.catalogue
        self._reader = reader or self._settings.reader
        self._normalize_steps = cache(self._normalize_uncached)
        self._resolve_steps = cache(self._resolve_uncached)

    def parse_entry(self, entry: Entry) -> Entry:
        """Return `entry` with the steps under its `steps_key`, or else those of its solution."""
        keys = self._settings.keys
        if keys.steps_key is not None:
            steps = self._resolve_steps(tuple(list_steps(get_value(entry.example, keys.steps_key))))
            return self.attach_steps(entry, steps or "none were given")
        solution = keys.get_solution(entry.example)
        # A run's tool calls are not in the notation that the pool's named reader expects.
        is_trace = entry.origin == "run" and not isinstance(solution, str)
        parsed = self.parse_solution(solution, detect=is_trace and self._settings.reader != CUSTOM)
        failure = None if parsed.steps else "its solution shows no readable steps"
        return replace(entry, steps=parsed.steps, names=parsed.names, failure=failure)

    def reparse_entry(self, entry: Entry) -> Entry:
        """Parse a stored entry with the current readers. Steps from another source are retained."""
        if self._settings.source != "solutions" or self._settings.reader == CUSTOM:
            return replace(entry, names=self._extract_entry_names(entry))
        try:
            return self.parse_entry(entry)
        except InputError:  # it exceeds a limit that was added after it was stored
            return entry

    def attach_steps(self, entry: Entry, steps_or_failure: Steps | str) -> Entry:
        """Return `entry` with steps from another source, or with the reason that it has none."""
        names = self._extract_entry_names(entry)
        if isinstance(steps_or_failure, str):
            return replace(entry, steps=(), names=names, failure=steps_or_failure)
        return replace(entry, steps=steps_or_failure, names=names, failure=None)

    def parse_solution(self, solution: Any, *, detect: bool = False) -> ParsedSolution:
        """Parse `solution` with the pool's reader, or if `detect` is set, with a detected one."""
        reader = None if detect else self._reader
        if callable(reader):
            steps = self._normalize_steps(tuple(list_steps(reader(solution))))
            return ParsedSolution(steps, self._extract_names(solution))
        if reader == CUSTOM:
            raise InputError(
                "This pool was built with a function as its reader: pass reader= again."
            )
        parsed = read_solution(solution, reader)
        if not self._settings.preset.reads_names:
            return ParsedSolution(() if parsed.is_label else self._normalize_steps(parsed.steps))
        return ParsedSolution(self._normalize_steps(parsed.steps), parsed.names, parsed.is_label)

    def _extract_entry_names(self, entry: Entry) -> tuple[str, ...]:
        return self._extract_names(self._settings.keys.get_solution(entry.example))

    def _extract_names(self, solution: Any) -> tuple[str, ...]:
        """With steps from another source, a short answer is a result, so it is not a name."""
        if not self._settings.preset.reads_names:
            return ()
        try:
            parsed = read_solution(solution)
        except InputError:
            return ()
        return () if parsed.is_label else parsed.names

    def _normalize_uncached(self, steps: Steps) -> Steps:
        normalized = (self._catalogue.find(step) or normalize_step(step) for step in steps)
        return self._settings.simplify(tuple(normalized))

    def _resolve_uncached(self, steps: Steps) -> Steps:
        return self._settings.simplify(self._catalogue.resolve(steps))


def upgrade_reader_settings(settings: Settings, entries: Sequence[Entry]) -> Settings:
    """Return the settings that a stored pool has once the current readers have parsed it."""
    reader = settings.reader
    # Format 1 stored a detected reader as if the user had named it.
    if not settings.reader_version and reader not in (None, CUSTOM):
        sorted_entries = sorted(entries, key=lambda entry: entry.id)
        solutions = [settings.keys.get_solution(entry.example) for entry in sorted_entries]
        reader = None if choose_reader(solutions) in (reader, "mixed") else reader
    return replace(settings, reader=reader, reader_version=READER_VERSION)
