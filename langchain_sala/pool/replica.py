"""A process's copy of a stored pool, or of one owner's examples in it."""

import math
from collections.abc import Callable

from langchain_sala.concurrency.forks import register_after_fork
from langchain_sala.concurrency.locks import Lock
from langchain_sala.examples.entry import Entry
from langchain_sala.pool.entry_set import EntrySet
from langchain_sala.pool.jobs import Job
from langchain_sala.settings import Settings
from langchain_sala.storage.metadata import PoolMetadata
from langchain_sala.storage.protocol import Position, Update


class Replica:
    """Entries, and the position in the store's history that they reflect.

    Attributes:
        owner: The hash of the user whose examples it contains, or None for all examples.
        entries: Unset until the replica is loaded.
        last_polled_at: The `time.monotonic()` at which the latest read of the store began.
        seen_commit_count: How many of this process's own commits it is known to contain.
        pending_ids: The entries that lack steps or a vector because a model call failed.
        poll_lock: Held from reading an update until it is applied.
    """

    entries: EntrySet

    def __init__(self, owner: str | None) -> None:
        self.owner = owner
        self.position: Position | None = None
        self.last_polled_at = -math.inf
        self.seen_commit_count = 0
        self.pending_ids: frozenset[str] = frozenset()
        self.failed_retry_count = 0
        self.poll_job, self.retry_job = Job(), Job()
        self.poll_lock = Lock()
        self._is_applying = False
        register_after_fork(self._unload_if_corrupt)

    def __len__(self) -> int:
        return len(self.entries) if self.is_loaded else 0

    @property
    def is_loaded(self) -> bool:
        return self.position is not None

    @property
    def epoch(self) -> str:
        assert self.position is not None
        return self.position.epoch

    @property
    def metadata(self) -> PoolMetadata:
        """The settings and the catalogue. The stored options are read only on opening."""
        return self.entries.metadata

    def apply(self, update: Update, is_pending: Callable[[Entry, Settings], bool]) -> None:
        if (change := update.change) is None:
            self.position = update.position
            return
        self._is_applying = True
        if update.is_full_reload:
            self.entries, self.pending_ids = EntrySet(change), frozenset()
        else:
            self.entries.apply(change)
        self.position, self._is_applying = update.position, False
        # Removed entries are dropped from `pending_ids` at the next retry.
        changed = [*change.added, *change.updated]
        if self.pending_ids:
            self.pending_ids = self.pending_ids.difference(entry.id for entry in changed)
        if pending_ids := [entry.id for entry in changed if is_pending(entry, change.settings)]:
            self.pending_ids = self.pending_ids.union(pending_ids)

    def _unload_if_corrupt(self) -> None:
        """A child that was forked in the middle of `apply` loads the replica again."""
        if self._is_applying:
            self.position, self._is_applying = None, False
