"""The results that a build and a sync report."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from langchain_sala.examples.entry import Entry
from langchain_sala.llm.usage import Usage
from langchain_sala.pool.identity import get_identity


@dataclass(frozen=True)
class BuildReport:
    """The state of a pool, and what this process has spent on building it.

    Attributes:
        examples: The number of examples in the pool.
        sequences: The number of distinct step sequences that they have.
        failures: The entries with no steps, each with its reason.
        induced: The operations that an LLM added to the catalogue.
        duplicates: Examples that were given more than once.
        deleted: Examples given to `from_examples` that were skipped, because they were deleted.
        superseded: Examples that are not selected, because a later one has their identity.
        reused: LLM results that came from the cache or from another worker.
    """

    examples: int
    sequences: int
    failures: list[Entry] = field(default_factory=list)
    induced: tuple[str, ...] = ()
    duplicates: int = 0
    deleted: int = 0
    superseded: int = 0
    reused: int = 0
    usage: Usage = field(default_factory=Usage)

    def __str__(self) -> str:
        lines = [f"{self.examples:,} examples in {self.sequences:,} step sequences"]
        if self.duplicates:
            lines.append(f"{self.duplicates:,} repeated examples were kept once")
        if self.deleted:
            lines.append(f"{self.deleted:,} examples were deleted earlier, and stay deleted")
        if self.superseded:
            lines.append(f"{self.superseded:,} examples are superseded by a later version")
        if self.usage.calls or self.reused:
            reused = f"; {self.reused:,} earlier results reused" if self.reused else ""
            lines.append(f"{self.usage}{reused}")
        if self.induced:
            lines.append(f"Induced operations: {', '.join(self.induced)}")
        if self.failures:
            lines.append(
                f"{len(self.failures):,} with no steps, selected by their questions, such as:"
            )
            lines += [f"  {e.question[:60]!r}: {e.failure}" for e in self.failures[:3]]
        return "\n".join(lines)


@dataclass(frozen=True)
class SyncResult:
    """The difference between a pool and its source. New entries have no steps here.

    Attributes:
        added_entries: The new examples, apart from `replaced_entries`.
        replaced_entries: The new examples that share their identity with a removed one.
        removed_entries: The removed examples that nothing replaces.
        unchanged: The number of the source's examples that the pool had already.
        deleted: The number of the source's examples that were skipped, because they were deleted.
    """

    added_entries: list[Entry]
    replaced_entries: list[Entry]
    removed_entries: list[Entry]
    unchanged: int
    deleted: int

    @property
    def added(self) -> int:
        return len(self.added_entries)

    @property
    def replaced(self) -> int:
        return len(self.replaced_entries)

    @property
    def removed(self) -> int:
        return len(self.removed_entries)

    def __repr__(self) -> str:
        names = ("added", "replaced", "removed", "unchanged", "deleted")
        return f"SyncResult({', '.join(f'{name}={getattr(self, name)}' for name in names)})"


def create_sync_result(
    new_entries: Sequence[Entry],
    removed_entries: Sequence[Entry],
    id_key: str | None,
    *,
    unchanged: int,
    deleted: int,
) -> SyncResult:
    new_pairs = [(get_identity(entry, id_key), entry.copy()) for entry in new_entries]
    removed_pairs = [(get_identity(entry, id_key), entry.copy()) for entry in removed_entries]
    replaced_identities = dict(new_pairs).keys() & dict(removed_pairs).keys()
    return SyncResult(
        [entry for identity, entry in new_pairs if identity not in replaced_identities],
        [entry for identity, entry in new_pairs if identity in replaced_identities],
        [entry for identity, entry in removed_pairs if identity not in replaced_identities],
        unchanged,
        deleted,
    )
