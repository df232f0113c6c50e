"""A pool in use: its store, and this process's replicas and indexes of it."""

import logging
import time
from collections import OrderedDict
from contextlib import suppress
from dataclasses import replace

from langchain_sala.concurrency.locks import Lock
from langchain_sala.errors import StoreError
from langchain_sala.examples.owners import NO_OWNER
from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.pool.building.builder import EntryBuilder
from langchain_sala.pool.filters import NO_FILTER, Filter
from langchain_sala.pool.index import Index
from langchain_sala.pool.index_cache import (
    MAX_CACHED_EXAMPLES,
    MAX_CACHED_VIEWS,
    MIN_CACHED_VIEWS,
    IndexCache,
)
from langchain_sala.pool.jobs import Job, Wait, Waiting, run_blocking
from langchain_sala.pool.replica import Replica
from langchain_sala.storage import redaction
from langchain_sala.storage.metadata import PoolMetadata, create_metadata_update
from langchain_sala.storage.protocol import Edit, Store, Update

logger = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 1.0
"""A selection polls a shared store if the previous poll is older than this."""

POLL_TIMEOUT_SECONDS = 2.0
"""How long selections wait for a poll before they use the entries that are already loaded."""

_UNUSED_OWNER = "-"
"""No example has this owner, so its replica loads only the metadata."""


class Pool:
    """Each change is committed to the store and read back, so that all processes apply it alike.

    Attributes:
        global_replica: Contains every example. It is loaded only when that is needed.
        metadata: The settings and catalogue at the latest poll.
        epoch: The store's epoch at the latest poll.
    """

    def __init__(self, store: Store, builder: EntryBuilder, metadata: PoolMetadata) -> None:
        self.store, self.builder, self.metadata = store, builder, metadata
        self.epoch = ""
        self.global_replica = Replica(None)
        self.index_cache = IndexCache()
        self.store_model_job = Job()
        self._global_index: Index | None = None
        self._ownerless_replicas = {owner: Replica(owner) for owner in (NO_OWNER, _UNUSED_OWNER)}
        self._user_replicas: OrderedDict[str, Replica] = OrderedDict()
        self._commit_count = 0
        self._quoted_words: tuple[Catalogue | None, set[str]] = None, set()
        self._store_error: StoreError | None = None
        self._lock = Lock()

    @property
    def uses_global_replica(self) -> bool:
        """False if it is not loaded, or if this process serves single users of a shared store."""
        return self.global_replica.is_loaded and not (self.store.is_shared and self._user_replicas)

    def get_replica(self, owner: str | None) -> Replica:
        """Return the replica of `owner`, or with None the global one. It may not be loaded yet."""
        if owner is None:
            return self.global_replica
        if owner in self._ownerless_replicas:
            return self._ownerless_replicas[owner]
        with self._lock:
            if owner not in self._user_replicas:
                self._evict_user_replicas()
                self._user_replicas[owner] = Replica(owner)
            self._user_replicas.move_to_end(owner)
            return self._user_replicas[owner]

    def get_metadata_replica(self) -> Replica:
        """Return the replica that is cheapest to poll for the metadata and the epoch."""
        return self.get_replica(None if self.uses_global_replica else _UNUSED_OWNER)

    def get_index(self, replica: Replica, filter: Filter) -> Index:
        """Return the index of a loaded replica's entries that pass `filter`. It may be behind."""
        if filter:
            return self.index_cache.get_index(replica.owner, replica.entries, filter)
        with self._lock:
            index = self._global_index = self.find_index(replica, filter)
            if index is None:
                index = self._global_index = Index(replica.entries, NO_FILTER)
            return index

    def find_index(self, replica: Replica, filter: Filter) -> Index | None:
        """As `get_index`, but return None if the index does not exist yet."""
        if not replica.is_loaded:
            return None
        if filter:
            return self.index_cache.find_index(replica.owner, replica.entries, filter)
        index = self._global_index
        if index is None or index.source is not replica.entries or index.is_corrupt:
            return None
        return index

    def find_quoted_words(self, metadata: PoolMetadata) -> set[str]:
        """Return the words that the induced operations share with any example of the pool."""
        catalogue, words = self._quoted_words
        if catalogue is None or catalogue.operations != metadata.catalogue.operations:
            run_blocking(self.refresh(self.global_replica, require_latest=True))
            entries = self.global_replica.entries.find_entries()
            words = redaction.find_quoted_words(metadata, entries)
            self._quoted_words = metadata.catalogue, words
        return words

    def poll(self, replica: Replica) -> Replica:
        """Bring `replica` up to date now, or raise `StoreError`."""
        with replica.poll_lock:
            polled_at, commit_count = time.monotonic(), self._commit_count
            update = self.store.read(replica.owner, replica.position)
            if update.is_full_reload:
                update = self._backfill(update, replica.owner)
            self.apply_update(replica, update)
            replica.last_polled_at, replica.seen_commit_count = polled_at, commit_count
        self._store_error = None
        return replica

    def apply_update(self, replica: Replica, update: Update) -> None:
        replica.apply(update, self.builder.is_pending)
        self.metadata, self.epoch = replica.metadata, replica.epoch

    def commit(self, replica: Replica, epoch: str, edit: Edit) -> int:
        """Commit `edit`, poll `replica`, and return the number of examples removed."""
        removed_count = self.store.commit(epoch, edit)
        self.record_commit()
        self._try_poll(replica)  # the edit is durable, so a failed poll must not raise
        return removed_count

    def record_commit(self) -> None:
        """Make every replica poll before its next use."""
        with self._lock:
            self._commit_count += 1

    def refresh(self, replica: Replica, *, require_latest: bool) -> Waiting[None]:
        """Poll `replica` if that is due. If the store fails, a loaded replica stays in use.

        Args:
            require_latest: Wait for this process's own commits with no timeout.
        """
        commit_count, stale_before = self._commit_count, time.monotonic() - POLL_INTERVAL_SECONDS
        while True:
            is_behind = replica.seen_commit_count < commit_count
            is_stale = self.store.is_shared and replica.last_polled_at < stale_before
            if replica.is_loaded and not is_stale and (self._store_error or not is_behind):
                return
            future = replica.poll_job.start(lambda: self._try_poll(replica))
            yield Wait(future, self._get_poll_timeout(replica, require_latest and is_behind))
            if not future.done():
                message = f"The {self.store} did not respond in {POLL_TIMEOUT_SECONDS} seconds."
                self._record_store_error(StoreError(f"{message} It is slow or locked."))
            if error := self._store_error:
                if replica.is_loaded:
                    return
                raise StoreError(str(error))

    def _get_poll_timeout(self, replica: Replica, require_latest: bool) -> float | None:
        """Return the seconds to wait for a poll of `replica`, or None to wait until it ends."""
        if self._store_error and replica.is_loaded:
            return 0
        can_serve_stale = replica.is_loaded and self.store.is_shared and not require_latest
        if not self._store_error and not can_serve_stale:
            return None
        return replica.poll_job.get_remaining_seconds(POLL_TIMEOUT_SECONDS)

    def _try_poll(self, replica: Replica) -> None:
        polled_at = time.monotonic()
        try:
            self.poll(replica)
        except StoreError as error:
            replica.last_polled_at = polled_at
            self._record_store_error(error)

    def _record_store_error(self, error: StoreError) -> None:
        if self._store_error is None:
            logger.warning("Selecting from the last state seen. %s", error)
        self._store_error = error

    def _backfill(self, update: Update, owner: str | None) -> Update:
        """Add the steps and vectors that a snapshot lacks, and store them if the store allows."""
        snapshot = update.change
        assert snapshot is not None
        metadata = PoolMetadata(snapshot.settings, snapshot.catalogue)
        updated, settings = self.builder.backfill(snapshot.added, metadata)
        metadata_update = create_metadata_update(metadata, replace(metadata, settings=settings))
        if not (updated or metadata_update):
            return update
        # New settings describe every owner's examples, so one owner's replica cannot store them.
        if owner is None or metadata_update is None:
            with suppress(StoreError):
                edit = Edit(updated=updated, metadata_update=metadata_update)
                self.store.commit(update.position.epoch, edit)
                self.record_commit()
                return self.store.read(owner, None)
        updated_by_id = {entry.id: entry for entry in updated}
        entries = [updated_by_id.get(entry.id, entry) for entry in snapshot.added]
        model = None if updated else snapshot.model
        snapshot = replace(snapshot, settings=settings, added=entries, model=model)
        return replace(update, change=snapshot)

    def _evict_user_replicas(self) -> None:
        replicas = self._user_replicas
        example_count = sum(map(len, replicas.values()))
        while len(replicas) >= MAX_CACHED_VIEWS or (
            example_count > MAX_CACHED_EXAMPLES and len(replicas) > MIN_CACHED_VIEWS
        ):
            example_count -= len(replicas.popitem(last=False)[1])
