"""What one view selects from: a table of its selectable entries, and a model fitted on them."""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import partial

from langchain_sala.concurrency.locks import Lock
from langchain_sala.examples.entry import Entry
from langchain_sala.examples.keys import Keys
from langchain_sala.examples.values import is_blank
from langchain_sala.operations.operation import Steps
from langchain_sala.pool.entry_set import Delta, EntrySet
from langchain_sala.pool.filters import Filter
from langchain_sala.pool.identity import get_identity, list_latest, list_selectable
from langchain_sala.pool.jobs import Job
from langchain_sala.prediction.model import FittedModel, fit_model, restore_model
from langchain_sala.prompts.text import format_text_pair
from langchain_sala.ranking.table import CandidateTable
from langchain_sala.settings import Settings

MAX_SMALL_SIZE = 350
"""Up to this many selectable entries, the table and the model are rebuilt after every change."""

REFIT_FRACTION = 0.25
"""A larger index is refitted once this fraction of its entries has changed, or one is removed."""


class Index:
    """Follows the entries of `source` that pass `filter`, and contains nothing of the others.

    Attributes:
        lock: Hold it while using `table`.
        model: None before the first fit, or if there are no entries.
        revision: The revision of `source` at the latest `update`, or -1 before the first.
        fitted_revision: The revision whose entries the model was fitted on, or -1.
        fitted_size: How many entries that was.
        was_used: Whether a selection has used the index since it last changed.
    """

    def __init__(self, source: EntrySet, filter: Filter) -> None:
        self.source, self.filter = source, filter
        self.settings, self.catalogue = source.metadata.settings, source.metadata.catalogue
        self.table = create_table([], self.settings)
        self.model: FittedModel | None = None
        self.revision = self.fitted_revision = -1
        self.fitted_size = 0
        self.was_used = False
        self.update_job, self.fit_job = Job(), Job()
        self.lock, self._update_lock = Lock(), Lock()
        self._entries: dict[str, Entry] = {}
        self._versions: dict[Hashable, tuple[Entry, ...]] = {}
        self._sequence_counts: Counter[Steps] = Counter()
        self._steps: frozenset[str] | None = None
        self._size = self._removed_row_count = self._unfitted_change_count = 0
        self._changed_revision = self._invalidated_revision = -1

    def __len__(self) -> int:
        """Return the number of selectable entries."""
        return self._size

    @property
    def is_small(self) -> bool:
        return self._size <= MAX_SMALL_SIZE

    @property
    def is_corrupt(self) -> bool:
        """Whether this process was forked in the middle of an update."""
        return self._update_lock.was_abandoned

    @property
    def steps(self) -> frozenset[str]:
        """The steps of the selectable entries."""
        with self.lock:
            if self._steps is None:
                self._steps = frozenset(step for steps in self._sequence_counts for step in steps)
            return self._steps

    @property
    def needs_fit(self) -> bool:
        if self.fitted_revision >= self._changed_revision and not self._unfitted_change_count:
            return False
        if self.is_small or self.fitted_revision < max(self._invalidated_revision, 0):
            return True
        return self._unfitted_change_count > REFIT_FRACTION * self.fitted_size

    def update(self, stored_model: FittedModel | None = None) -> None:
        """Apply the changes of `source`, and use `stored_model` or any model that they bring."""
        with self._update_lock:
            if self.revision == self.source.revision:
                return
            delta = self.source.read_delta(self.filter, self.revision, self._entries)
            settings = delta.metadata.settings
            stored_model = restore_model(delta.model) if delta.model else stored_model
            differences = self._apply_entries(delta)
            if self.revision < 0:
                self._rebuild(settings, stored_model)
                self._changed_revision = delta.entries[-1].revision if delta.entries else -1
            elif settings.keys != self.settings.keys:
                self._rebuild(settings, None)
                self._changed_revision = self._invalidated_revision = delta.revision
            elif differences:
                self._update_table(*self._apply_versions(differences), settings)
                self._changed_revision = delta.revision
            self.settings, self.catalogue = settings, delta.metadata.catalogue
            if stored_model:
                self.set_model(stored_model)
            self.revision = delta.revision

    def fit(self) -> None:
        """Fit the model on the selectable entries. Selections and updates continue meanwhile."""
        with self._update_lock:
            entries, revision = self._list_selectable(), self.revision
            change_count = self._unfitted_change_count
        model = fit_model(entries, revision, self.settings)
        with self._update_lock:
            if revision >= self.fitted_revision:
                self.model, self.fitted_revision, self.fitted_size = model, revision, len(entries)
                self._unfitted_change_count = max(self._unfitted_change_count - change_count, 0)

    def set_model(self, model: FittedModel, size: int | None = None) -> None:
        """Use a model that was fitted elsewhere, on `size` of this index's entries.

        `size` defaults to all the entries that the index had at the model's revision.
        """
        revision = model.revision
        with self._update_lock:
            if revision > self.fitted_revision:
                if size is None:
                    size = sum(entry.revision <= revision for entry in self._list_selectable())
                self.model, self.fitted_revision, self.fitted_size = model, revision, size
                self._unfitted_change_count = self._size - size

    def get_entries_if_current(self, ids: Sequence[str]) -> dict[str, Entry] | None:
        """Return the entries among `ids`, superseded or not, or None if an update is due."""
        revision = self.revision
        entries = {id_: entry for id_ in ids if (entry := self._entries.get(id_))}
        return entries if revision == self.source.revision else None

    def has_same_entries(self, other: Index) -> bool:
        with self._update_lock, other._update_lock:
            return self.revision == other.revision and self._entries.keys() == other._entries.keys()

    def _apply_entries(self, delta: Delta) -> list[tuple[Entry | None, Entry | None]]:
        """Update `_entries`, and return the (old, new) pairs that differ."""
        entries = self._entries
        differences: list[tuple[Entry | None, Entry | None]] = [
            (entries.pop(id_), None) for id_ in delta.removed_ids if id_ in entries
        ]
        # A capped memory evicts a run at every change, which does not warrant a refit.
        if any(old and old.origin != "run" for old, _ in differences):
            self._invalidated_revision = delta.revision
        for new in delta.entries:
            if (old := entries.get(new.id)) is new:
                continue
            if old and old.revision == new.revision:  # new steps or vector, in the same position
                self._invalidated_revision = delta.revision
            elif old:
                del entries[new.id]
            entries[new.id] = new
            differences.append((old, new))
        return differences

    def _apply_versions(
        self, differences: list[tuple[Entry | None, Entry | None]]
    ) -> tuple[list[Entry], list[Entry]]:
        """Update `_versions`. Return the entries that stop being selectable, and that start."""
        previous: dict[Hashable, tuple[Entry, ...]] = {}
        for old, new in differences:
            entry = new or old
            assert entry is not None
            identity = get_identity(entry, self.settings.keys.id_key)
            versions = self._versions.pop(identity, ())
            previous.setdefault(identity, versions)
            others = tuple(version for version in versions if version is not old)
            if new or others:
                self._versions[identity] = (*others, new) if new else others
        before = {e.id: e for versions in previous.values() for e in list_latest(versions)}
        after = {e.id: e for key in previous for e in list_latest(self._versions.get(key, ()))}
        return (
            [entry for entry in before.values() if after.get(entry.id) is not entry],
            [entry for entry in after.values() if before.get(entry.id) is not entry],
        )

    def _update_table(self, removed: list[Entry], added: list[Entry], settings: Settings) -> None:
        self._unfitted_change_count += len(removed) + len(added)
        self._removed_row_count += len(removed)
        size = self._size + len(added) - len(removed)
        if min(size, self._size) <= MAX_SMALL_SIZE or self._removed_row_count > size:
            self._rebuild(settings, None)
            return
        with self.lock:
            self.table.remove([entry.id for entry in removed])
            self.table.add(added)
            self._sequence_counts -= Counter(entry.steps for entry in removed)
            self._sequence_counts.update(entry.steps for entry in added)
            self._size, self._steps = size, None

    def _rebuild(self, settings: Settings, model: FittedModel | None) -> None:
        """Build the table from `_entries`. Selections use the previous one meanwhile."""
        self.settings, self._versions = settings, {}
        for entry in self._entries.values():
            identity = get_identity(entry, settings.keys.id_key)
            self._versions[identity] = (*self._versions.get(identity, ()), entry)
        entries = self._list_selectable()
        table = create_table(entries, settings, model)
        with self.lock:
            self.table, self._size, self._removed_row_count = table, len(entries), 0
            self._sequence_counts, self._steps = Counter(entry.steps for entry in entries), None

    def _list_selectable(self) -> list[Entry]:
        if len(self._versions) == len(self._entries):
            return list(self._entries.values())
        return list_selectable(self._entries.values(), self.settings.keys.id_key)


def create_table(
    entries: Sequence[Entry], settings: Settings, model: FittedModel | None = None
) -> CandidateTable:
    postings = model.postings if model else None
    return CandidateTable(entries, postings, partial(_has_no_solution, settings.keys))


def _has_no_solution(keys: Keys, entry: Entry) -> bool:
    """Return whether a prompt would show no answer. An empty list of tool calls is an answer."""
    if entry.steps:
        return False
    solution = keys.get_solution(entry.example)
    if not is_blank(solution) or solution in ([], ()):
        return False
    return keys.answer_key is None or is_blank(format_text_pair(entry.example, keys, None)[1])
