"""The interface between a pool and its store."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from langchain_sala.examples.entry import Entry
from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.settings import Settings
from langchain_sala.storage.metadata import MetadataUpdate

RETAINED_REVISIONS = 10_000
"""A reader that is further behind reloads its examples, so older removal markers are dropped."""


@dataclass(frozen=True)
class Position:
    """A point in a pool's history.

    Attributes:
        epoch: Changes when the pool is replaced.
        token: Distinguishes this revision from one of the same number in a restored backup.
        model_invalidated_revision: The latest revision that removed or updated an entry.
    """

    epoch: str
    revision: int
    token: str = ""
    model_invalidated_revision: int = 0


@dataclass(frozen=True)
class Change:
    """The difference between two revisions of a pool. A snapshot is the change from nothing.

    Attributes:
        settings: The settings after the change, whether or not they changed.
        catalogue: Likewise.
        revision: The pool's revision after the change.
        added: In pool order.
        updated: Existing entries with new steps, vectors or origins, and the same `row_key`.
        removed_row_keys: The `row_key` of each entry that was deleted, or added again.
        model: A serialized fitted model, which a store does not interpret.
    """

    settings: Settings
    catalogue: Catalogue
    revision: int = 0
    added: Sequence[Entry] = ()
    updated: Sequence[Entry] = ()
    removed_row_keys: Sequence[int] = ()
    model: bytes | None = None


@dataclass(frozen=True)
class Update:
    """What a reader lacks.

    Attributes:
        change: None if the reader is up to date.
        is_full_reload: Whether `change` is a snapshot, which replaces all that the reader has.
    """

    position: Position
    change: Change | None = None
    is_full_reload: bool = False


@dataclass(frozen=True)
class Edit:
    """One transaction.

    A tombstone is the id of a deleted seed. It stops the source from adding that example again.

    Attributes:
        added: Each replaces any entry with its id. A seed that has a tombstone is skipped.
        updated: Each replaces the entry with its id and revision, if that still exists.
        deleted_ids: Entries to remove. The seeds among them leave tombstones.
        removed_ids: Entries to remove with no tombstone.
        dropped_tombstones: Tombstones to remove before anything is added.
        model: A serialized model, and the position at which it was fitted. It is stored only if
            no entry has been removed or updated since.
    """

    added: Sequence[Entry] = ()
    updated: Sequence[Entry] = ()
    deleted_ids: Collection[str] = ()
    removed_ids: Collection[str] = ()
    dropped_tombstones: Collection[str] = ()
    metadata_update: MetadataUpdate | None = None
    model: tuple[bytes, Position] | None = None


class Store(Protocol):
    @property
    def is_shared(self) -> bool:
        """Whether other processes can read and change the store."""

    def write(
        self, snapshot: Change, options: Mapping[str, Any], *, replace: bool
    ) -> Position | None:
        """Store a new pool. Return None if one exists already and `replace` is False."""

    def commit(self, epoch: str, edit: Edit) -> int:
        """Apply `edit` as the next revision, and return the number of entries removed."""

    def read(self, owner: str | None, last_position: Position | None) -> Update:
        """Return the changes after `last_position` to `owner`'s examples, or with None, to all."""

    def count_entries(self) -> int: ...

    def find_tombstones(self, ids: Collection[str] | None = None) -> set[str]:
        """Return the tombstones among `ids`, or with None, all tombstones."""
