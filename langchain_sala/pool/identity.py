"""Which examples replace one another.

An example's identity is the value of the pool's `id_key`, or else its question. Among the examples
of a view that share an identity, those of the latest change are selectable. The others are
superseded: they stay stored, and become selectable again if the later ones are deleted.
"""

from collections.abc import Hashable, Iterable, Sequence

from langchain_sala.examples.entry import Entry
from langchain_sala.examples.values import get_value, is_blank


def get_identity(entry: Entry, id_key: str | None) -> Hashable:
    """An example with no value for `id_key`, such as a recorded run, falls back to its question."""
    if id_key is None or is_blank(custom_id := get_value(entry.example, id_key)):
        return entry.question
    return create_id_identity(custom_id)


def create_id_identity(custom_id: object) -> Hashable:
    """Return one identity for 7, 7.0 and "7", since file formats differ in how they read an id."""
    if isinstance(custom_id, float) and custom_id.is_integer():
        custom_id = int(custom_id)
    return ("id", str(custom_id))


def list_latest(versions: Sequence[Entry]) -> Sequence[Entry]:
    """Return the selectable ones among `versions`, which share an identity."""
    if len(versions) < 2:
        return versions
    latest_revision = max(entry.revision for entry in versions)
    return [entry for entry in versions if entry.revision == latest_revision]


def list_selectable(entries: Iterable[Entry], id_key: str | None) -> list[Entry]:
    """Return the entries that are not superseded. `entries` must be in pool order."""
    pairs = [(get_identity(entry, id_key), entry) for entry in entries]
    latest_revisions = {identity: entry.revision for identity, entry in pairs}
    return [entry for identity, entry in pairs if entry.revision == latest_revisions[identity]]
