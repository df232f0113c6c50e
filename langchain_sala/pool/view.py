"""A pool as one selector sees it. A view behaves as a pool that has only the visible examples."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_sala.errors import InputError
from langchain_sala.examples.entry import Entry
from langchain_sala.examples.owners import NO_OWNER, USER_KEY, hash_user, list_user_id_variants
from langchain_sala.llm.usage import Usage
from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.pool import fitting, retrying
from langchain_sala.pool.building import validation
from langchain_sala.pool.catalogues import get_declared_catalogue, get_visible_catalogue
from langchain_sala.pool.filters import ABSENT, Filter
from langchain_sala.pool.identity import create_id_identity, list_selectable
from langchain_sala.pool.index import Index
from langchain_sala.pool.jobs import Waiting, run_blocking
from langchain_sala.pool.options import Options
from langchain_sala.pool.pool import Pool
from langchain_sala.pool.replica import Replica
from langchain_sala.pool.report import BuildReport, SyncResult, create_sync_result
from langchain_sala.pool.transaction import Transaction
from langchain_sala.settings import Settings
from langchain_sala.storage.metadata import PoolMetadata
from langchain_sala.storage.protocol import Edit


@dataclass
class SkippedCounts:
    """How many of the examples given to a selector were not added, by reason."""

    duplicates: int = 0
    deleted: int = 0


@dataclass(frozen=True)
class View:
    """A pool with a selector's options.

    Attributes:
        owner: Set if the filter accepts only one owner's examples, so that no others are loaded.
    """

    pool: Pool
    options: Options
    owner: str | None = None
    skipped: SkippedCounts = field(default_factory=SkippedCounts)

    @property
    def filter(self) -> Filter:
        return self.options.filter

    def with_options(self, extra_filter: Filter, **overrides: Any) -> View:
        options = replace(self.options, filter=self.filter & extra_filter, **overrides)
        skipped = SkippedCounts() if extra_filter else self.skipped
        return View(self.pool, options, self.owner, skipped)

    def for_user(self, user: str | None) -> View:
        """Return the view of one user's examples, or with None, of those that name no user."""
        accepted_values = frozenset(list_user_id_variants(user) if user else [ABSENT])
        defaults = ((USER_KEY, user or ABSENT),)
        user_filter = Filter(((USER_KEY, accepted_values),), defaults=defaults)
        options = self.with_options(user_filter).options
        return View(self.pool, options, hash_user(user) if user else NO_OWNER)

    def prepare_index(self) -> Waiting[Index]:
        """Return the index to select from, up to date and with its model."""
        replica = self.pool.get_replica(self.owner)
        yield from self.pool.refresh(replica, require_latest=False)
        retrying.start_retry(self.pool, replica)
        index = self.pool.get_index(replica, self.filter)
        yield from fitting.prepare_index(self.pool, index)
        return index

    def get_entries(self, ids: Iterable[str]) -> Waiting[dict[str, Entry]]:
        """Return the visible entries among `ids`, as fresh as a selection. They are not copies."""
        replica = self.pool.get_replica(self.owner)
        yield from self.pool.refresh(replica, require_latest=False)
        index, ids = self.pool.find_index(replica, self.filter), list(ids)
        if index is not None and (indexed := index.get_entries_if_current(ids)) is not None:
            return indexed
        entries = map(replica.entries.get, ids)
        return {entry.id: entry for entry in entries if entry and self.filter.accepts(entry)}

    def list_entries(self) -> list[Entry]:
        """Return the visible entries, superseded ones included. They are not copies."""
        return self._read_replica().entries.find_entries(self.filter)

    def list_selectable_entries(self) -> list[Entry]:
        return list_selectable(self.list_entries(), self.pool.metadata.settings.keys.id_key)

    def count_entries(self) -> int:
        if self.filter:
            return len(self.list_entries())
        if self.pool.uses_global_replica:
            return len(self._read_replica())
        return self.pool.store.count_entries()

    def read_index(self) -> Index:
        """Return the up-to-date index, without waiting for its model."""
        index = self.pool.get_index(self._read_replica(), self.filter)
        index.update()
        return index

    def read_metadata(self) -> PoolMetadata:
        """Return the pool's metadata. The store is polled only until the keys are resolved."""
        if not self.pool.metadata.settings.keys.is_resolved:
            self.pool.poll(self._get_target_replica())
        return self.pool.metadata

    def read_settings(self) -> Settings:
        """Return the settings, without the operations that were induced for hidden examples."""
        settings = self.pool.metadata.settings
        if not (self.filter and settings.induced):
            return settings
        declared = self.get_declared_catalogue(self.read_index()).operations
        return replace(settings, induced=tuple(filter(declared.__contains__, settings.induced)))

    def get_catalogue(self, index: Index) -> Catalogue:
        """Return the declared operations and the steps of the entries of `index`."""
        return get_visible_catalogue(self.pool, index)

    def get_declared_catalogue(self, index: Index) -> Catalogue:
        return get_declared_catalogue(self.pool, index)

    def parse_examples(self, index: Index, examples: Sequence[Mapping[str, Any]]) -> list[Entry]:
        """Return an entry with steps for each of `examples`, without adding any to the pool."""
        settings = validation.resolve_pool_keys(index.settings, examples, self.filter)
        ids = validation.compute_ids(examples, settings, None)
        entries = {e.id: e for e in map(index.source.get, ids) if e and self.filter.accepts(e)}
        new_entries = validation.create_entries(examples, ids, settings, skipped_ids=entries)
        metadata = PoolMetadata(settings, index.catalogue)
        entries |= {e.id: e for e in self.pool.builder.parse_entries(new_entries, metadata)}
        return [entries[id_] for id_ in ids]

    def create_report(self) -> BuildReport:
        entries, settings, llm = self.list_entries(), self.read_settings(), self.pool.builder.llm
        return BuildReport(
            examples=len(entries),
            sequences=len({entry.steps for entry in entries} - {()}),
            failures=[entry.copy() for entry in entries if entry.failure],
            induced=settings.induced,
            duplicates=self.skipped.duplicates,
            deleted=self.skipped.deleted,
            superseded=len(entries) - len(list_selectable(entries, settings.keys.id_key)),
            reused=llm.reused if llm else 0,
            usage=llm.usage if llm else Usage(),
        )

    def add_examples(self, examples: Sequence[Mapping[str, Any]]) -> list[str]:
        """Add `examples` within the filter, and return their ids."""
        transaction = Transaction(self.pool, self._get_target_replica(), self.options)
        ids = transaction.add(self._prepare_examples(examples), "added")
        transaction.commit()
        self.skipped.duplicates += len(ids) - len(transaction.new_entries)
        return ids

    def add_seeds(self, examples: Sequence[Mapping[str, Any]], *, replace_visible: bool) -> None:
        """Add the examples of `from_examples`, whether or not they pass the filter."""
        replica = (
            self.pool.get_replica(self.owner) if replace_visible else self._get_target_replica()
        )
        transaction = Transaction(self.pool, replica, self.options)
        if replace_visible:
            transaction.remove(transaction.list_visible_entries())
        ids = transaction.add(examples, "seed", rebuild=replace_visible)
        transaction.commit()
        self.skipped.duplicates += len(ids) - len(set(ids))
        self.skipped.deleted += len(transaction.tombstones)

    def add_run(
        self, example: Mapping[str, Any], steps: Sequence[str], max_runs: int | None
    ) -> str:
        """Add a recorded run, and evict the view's oldest runs beyond `max_runs`."""
        replica = self.pool.get_replica(self.owner)
        transaction = Transaction(self.pool, replica, self.options)
        (id_,) = transaction.add(self._prepare_examples([example]), "run")
        if max_runs is not None and transaction.new_entries:
            runs = self._list_runs(replica)
            transaction.remove(runs[: max(len(runs) + 1 - max_runs, 0)])
        transaction.commit(steps)
        # Other processes may have been recording at the same time.
        if max_runs is not None and (surplus := self._list_runs(replica)[:-max_runs]):
            self.pool.commit(replica, replica.epoch, Edit(removed_ids=[e.id for e in surplus]))
        return id_

    def sync_seeds(self, examples: Sequence[Mapping[str, Any]], *, dry_run: bool) -> SyncResult:
        """Make the view's seeds equal to `examples`, in one transaction."""
        if not examples:
            raise InputError(
                "examples is empty, so sync would remove every example that came from the source. "
                "To do that, call delete."
            )
        transaction = Transaction(self.pool, self.pool.get_replica(self.owner), self.options)
        ids = set(transaction.add(self._prepare_examples(examples), "seed"))
        visible_entries = transaction.list_visible_entries()
        transaction.remove(e for e in visible_entries if e.origin == "seed" and e.id not in ids)
        if not self.filter:  # the source no longer has these, so no restart can add them
            transaction.dropped_tombstones = self.pool.store.find_tombstones() - ids
        if not dry_run:
            transaction.commit()
        return create_sync_result(
            transaction.new_entries,
            list(transaction.removed_entries.values()),
            self.pool.metadata.settings.keys.id_key,
            unchanged=len(transaction.existing_entries),
            deleted=len(transaction.tombstones),
        )

    def delete(self, ids: Sequence[object] | None) -> int:
        """Delete the visible entries that `ids` name, or with None, all visible entries."""
        pool = self.pool
        replica = pool.poll(self._get_target_replica())
        needs_entries = ids is None or self.filter or replica.metadata.settings.keys.id_key
        if needs_entries and replica.owner != self.owner:
            replica = pool.poll(pool.get_replica(self.owner))
        if ids is None:
            deleted_ids = [entry.id for entry in replica.entries.find_entries(self.filter)]
        elif replica.owner == self.owner:
            entries = (entry for id_ in ids for entry in _find_by_any_id(replica, id_))
            deleted_ids = [entry.id for entry in entries if self.filter.accepts(entry)]
        else:  # the store can find content ids, so the entries need not be loaded
            deleted_ids = [id_ for id_ in ids if isinstance(id_, str)]
        if not deleted_ids:
            return 0
        deleted_count = pool.commit(replica, replica.epoch, Edit(deleted_ids=deleted_ids))
        fitting.refit_after_change(pool, replica, self.filter, 0)
        return deleted_count

    def _prepare_examples(
        self, examples: Sequence[Mapping[str, Any]]
    ) -> Sequence[Mapping[str, Any]]:
        if not self.filter:
            return examples
        return validation.map_examples(self.filter.prepare_example, enumerate(examples))

    def _list_runs(self, replica: Replica) -> list[Entry]:
        return [e for e in replica.entries.find_entries(self.filter) if e.origin == "run"]

    def _read_replica(self) -> Replica:
        replica = self.pool.get_replica(self.owner)
        run_blocking(self.pool.refresh(replica, require_latest=True))
        return replica

    def _get_target_replica(self) -> Replica:
        """Return the replica through which this view's changes are made."""
        if self.owner is None:
            return self.pool.get_metadata_replica()
        return self.pool.get_replica(self.owner)


def _find_by_any_id(replica: Replica, id_: object) -> list[Entry]:
    """Return the entry with this content id, or else every version with this `id_key` value."""
    if isinstance(id_, str) and (entry := replica.entries.get(id_)):
        return [entry]
    if replica.metadata.settings.keys.id_key is None:
        return []
    return replica.entries.find_by_identity(create_id_identity(id_))
