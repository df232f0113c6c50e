"""Collect the additions and removals of one change to a pool, and commit them together."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_sala.examples.entry import Entry, Origin
from langchain_sala.examples.owners import get_owner
from langchain_sala.pool import fitting, retrying
from langchain_sala.pool.building import validation
from langchain_sala.pool.entry_set import EntrySet
from langchain_sala.pool.filters import NO_FILTER
from langchain_sala.pool.identity import get_identity
from langchain_sala.pool.options import Options
from langchain_sala.pool.pool import Pool
from langchain_sala.pool.replica import Replica
from langchain_sala.storage.metadata import PoolMetadata, create_metadata_update
from langchain_sala.storage.protocol import Edit


class Transaction:
    """Call `add` at most once, `remove` as needed, and then `commit`, which alone calls models.

    Attributes:
        new_entries: The added examples that the pool lacks. They have no steps or vectors yet.
        existing_entries: By id, the pool's entries of the added examples that it has already.
        removed_entries: By id, the entries to remove. They leave no tombstones.
        tombstones: The ids of the added seeds that are skipped because they were deleted.
        dropped_tombstones: The tombstones to remove.
    """

    def __init__(self, pool: Pool, replica: Replica, options: Options) -> None:
        self._pool, self._replica, self._options = pool, pool.poll(replica), options
        self._epoch, self._stored_metadata = replica.epoch, replica.metadata
        self._settings = replica.metadata.settings
        self._origin: Origin = "added"
        self._entries_by_owner: dict[str | None, EntrySet] = {replica.owner: replica.entries}
        self.new_entries: list[Entry] = []
        self.existing_entries: dict[str, Entry] = {}
        self.removed_entries: dict[str, Entry] = {}
        self.tombstones: set[str] = set()
        self.dropped_tombstones: set[str] = set()

    def list_visible_entries(self) -> list[Entry]:
        return self._replica.entries.find_entries(self._options.filter)

    def remove(self, entries: Iterable[Entry]) -> None:
        self.removed_entries |= {entry.id: entry for entry in entries}

    def add(
        self, examples: Sequence[Mapping[str, Any]], origin: Origin, *, rebuild: bool = False
    ) -> list[str]:
        """Validate `examples`, and return their ids.

        Args:
            rebuild: Treat the examples that the view can see as new, even stored or deleted ones.
        """
        filter, store = self._options.filter, self._pool.store
        self._origin = origin
        self._settings = validation.resolve_pool_keys(self._settings, examples, filter)
        ids = validation.compute_ids(examples, self._settings, self._options.example_keys)
        for id_, example in zip(ids, examples, strict=True):
            entry = self._get_entry_set(example).get(id_)
            if entry and not (rebuild and filter.accepts(entry)):
                self.existing_entries[id_] = entry
            self.removed_entries.pop(id_, None)
        entries = validation.create_entries(
            examples,
            ids,
            self._settings,
            origin=origin,
            must_serialize=store.is_shared,
            skipped_ids=self.existing_entries,
        )
        if rebuild:
            self.dropped_tombstones = {entry.id for entry in entries if filter.accepts(entry)}
        if origin == "seed" and entries:
            tombstones = store.find_tombstones([entry.id for entry in entries])
            self.tombstones = tombstones - self.dropped_tombstones
        self.new_entries = [entry for entry in entries if entry.id not in self.tombstones]
        return ids

    def commit(self, extra_steps: Sequence[str] = ()) -> None:
        """Find the new entries' steps and vectors, and write everything in one store transaction.

        Args:
            extra_steps: Steps that a run may name although the catalogue lacks them.
        """
        pool, builder = self._pool, self._pool.builder
        new_entries, metadata_update = self.new_entries, None
        if new_entries:
            new_entries = builder.complete_entries(new_entries, self._get_metadata(extra_steps))
            metadata = replace(self._stored_metadata, settings=builder.add_encoder(self._settings))
            metadata_update = create_metadata_update(self._stored_metadata, metadata)
        renewed, relabelled = self._classify_existing_entries()
        edit = Edit(
            added=[*renewed, *new_entries],
            updated=relabelled,
            removed_ids=list(self.removed_entries),
            dropped_tombstones=self.dropped_tombstones,
            metadata_update=metadata_update,
        )
        has_changes = edit.added or edit.updated or edit.removed_ids or edit.dropped_tombstones
        if has_changes:
            pool.commit(self._replica, self._epoch, edit)
        self._retry_failures(new_entries)
        if has_changes:
            fitting.refit_after_change(pool, self._replica, self._options.filter, len(new_entries))

    def _get_entry_set(self, example: Mapping[str, Any]) -> EntrySet:
        """Return the entries that `example` belongs among, without loading other owners'."""
        owner = None if self._replica.owner is None else get_owner(example)
        if owner not in self._entries_by_owner:
            self._entries_by_owner[owner] = self._pool.poll(self._pool.get_replica(owner)).entries
        return self._entries_by_owner[owner]

    def _get_metadata(self, extra_steps: Sequence[str]) -> PoolMetadata:
        """Return the metadata to parse with. Given steps may be those of any visible example."""
        catalogue = self._stored_metadata.catalogue
        if self._settings.source == "given" and self._origin == "run":
            catalogue = catalogue.with_steps(extra_steps)
        elif self._settings.source == "given":
            steps = {step for entry in self.list_visible_entries() for step in entry.steps}
            catalogue = catalogue.with_steps(steps)
        return PoolMetadata(self._settings, catalogue)

    def _classify_existing_entries(self) -> tuple[list[Entry], list[Entry]]:
        """Return the existing entries to add again, and those whose origin alone changes."""
        id_key = self._settings.keys.id_key
        new_identities = {get_identity(entry, id_key) for entry in self.new_entries}
        renewed, relabelled = [], []
        for entry in self.existing_entries.values():
            origin = _merge_origins(entry.origin, self._origin)
            if self._should_renew(entry, get_identity(entry, id_key) in new_identities):
                renewed.append(replace(entry, origin=origin))
            # A selectable seed that is passed to `add_example` is only a duplicate.
            elif origin != entry.origin and entry.origin != "seed":
                relabelled.append(replace(entry, origin=origin))
        return renewed, relabelled

    def _should_renew(self, entry: Entry, has_new_version: bool) -> bool:
        """Return whether `entry` must be added again for this change's examples to be selectable.

        Seeds are added at every start, so they never supersede a later `add_example` or `record`.
        They do supersede other seeds, so that reverting the source takes effect.
        """
        entry_set = self._get_entry_set(entry.example)
        if self._origin == "added" and entry_set is not self._replica.entries:
            return True  # a later version may belong to an owner whose examples are not loaded
        versions = entry_set.list_versions(entry)
        if len(versions) <= 1:
            return has_new_version
        filter = self._options.filter if self._options.filter.accepts(entry) else NO_FILTER
        versions = [v for v in versions if v.id not in self.removed_entries and filter.accepts(v)]
        if self._origin == "seed" and any(
            v.revision > entry.revision and v.origin != "seed" and v.id not in self.existing_entries
            for v in versions
        ):
            return False
        latest_revision = max(version.revision for version in [entry, *versions])
        return has_new_version or any(
            v.revision < latest_revision and v.id in self.existing_entries for v in versions
        )

    def _retry_failures(self, new_entries: Sequence[Entry]) -> None:
        pool, replica, settings = self._pool, self._replica, self._settings
        is_pending = pool.builder.is_pending
        existing = self.existing_entries.values()
        if failed := [entry for entry in existing if entry.failure or is_pending(entry, settings)]:
            retrying.retry_entries(pool, replica, failed, retry_unusable=True)
        if new_entries and not any(is_pending(entry, settings) for entry in new_entries):
            replica.retry_job.cooldown_until = 0  # the models respond again
            retrying.start_retry(pool, replica)


def _merge_origins(stored: Origin, added: Origin) -> Origin:
    """Return the origin of a stored entry that is added again."""
    if added == "run" or stored in (added, "seed_and_added"):
        return stored
    return "seed_and_added" if stored == "seed" else added
