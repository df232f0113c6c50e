"""Convert entries and metadata to table rows and back. Corrupt rows raise `ValueError`."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import batched
from operator import attrgetter
from typing import Any
from zlib import crc32

import numpy as np
lazy from langchain_core.messages import messages_from_dict

from langchain_sala.examples import values
from langchain_sala.examples.entry import Entry
from langchain_sala.examples.keys import Keys
from langchain_sala.examples.owners import NO_OWNER, get_owner
from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.settings import Settings
from langchain_sala.storage.database.schema import examples
from langchain_sala.storage.metadata import PoolMetadata

type Record = dict[str, Any]

METADATA_BLOBS = ("settings", "catalogue", "options")
"""A delete retains these blobs. Any other is derived from the examples, and is erased."""

MODEL_BLOB = "parser"

TOMBSTONE, REMOVAL_MARKER = "deleted", "removed"
"""The `origin` of the two kinds of row that have no body."""

ENTRY_COLUMNS = [
    examples.c[name]
    for name in ("revision", "position", "id", "checksum", "body", "vector", "origin")
]
"""The columns that `decode_entries` needs."""

PAGE_ROW_COUNT = 64
"""Rows are decoded so few at a time that they are freed before the garbage collector runs."""

_VECTOR_DTYPE = np.dtype("<f4")


def encode_metadata(metadata: PoolMetadata) -> dict[str, bytes]:
    return {
        "settings": metadata.settings.to_json().encode(),
        "catalogue": metadata.catalogue.to_bytes(),
        "options": values.to_json(metadata.options).encode(),
    }


def decode_blobs(rows: Iterable[Any]) -> dict[str, bytes]:
    blobs = {}
    for row in rows:
        if crc32(row.data) != row.checksum:
            raise ValueError(f"the row {row.name!r} of sala_parts fails its checksum")
        blobs[row.name] = row.data
    return blobs


def decode_metadata(blobs: Mapping[str, bytes]) -> PoolMetadata:
    if missing_names := set(METADATA_BLOBS) - blobs.keys():
        raise ValueError(f"sala_parts lacks the row {min(missing_names)!r}")
    return _parse_metadata(*(blobs[name] for name in METADATA_BLOBS))


@lru_cache(maxsize=8)  # so that all replicas of a pool share one catalogue
def _parse_metadata(settings: bytes, catalogue: bytes, options: bytes) -> PoolMetadata:
    return PoolMetadata(
        Settings.from_json(settings.decode()),
        Catalogue.from_bytes(catalogue),
        values.from_json(options.decode(), dict),
    )


def encode_entry(entry: Entry, changed_at: int) -> Record:
    # Most questions equal one of the example's values. Its key saves a load from deriving them.
    question_keys = (
        key
        for key, value in entry.example.items()
        if isinstance(value, str) and value == entry.question
    )
    fields = {
        "example": entry.example,
        "question_key": next(question_keys, None),
        "steps": list(entry.steps),
        "names": list(entry.names),
        "failure": entry.failure,
    }
    body = values.to_json(fields)
    vector = None if entry.vector is None else entry.vector.astype(_VECTOR_DTYPE).tobytes()
    return {
        "id": entry.id,
        "revision": entry.revision,
        "position": entry.ordinal,
        "changed_at": changed_at,
        "owner": get_owner(entry.example),
        "origin": entry.origin,
        "body": body,
        "vector": vector,
        "checksum": _compute_checksum(entry.id, entry.revision, body, vector),
    }


def encode_tombstone(id_: str) -> Record:
    return _encode_empty_row(id_, TOMBSTONE, NO_OWNER, 0)


def encode_removal_marker(entry: Entry, changed_at: int) -> Record:
    """Return the row that tells readers to drop `entry`. It names the row, not the content."""
    owner = truncate_owner_hash(get_owner(entry.example))
    return _encode_empty_row(str(entry.row_key), REMOVAL_MARKER, owner, changed_at)


def truncate_owner_hash(owner: str) -> str:
    """Return enough of `owner` for a replica to find its markers, but too little to identify it."""
    return owner[:3]


def decode_entries(rows: Iterable[Sequence[Any]], keys: Keys) -> tuple[list[Entry], list[int]]:
    """Return the entries of `rows` in pool order, and the row keys of its removal markers."""
    entries, removed_row_keys = [], []
    interned: dict[Any, Any] = {}  # many entries have equal steps, names and origins
    for page in batched(rows, PAGE_ROW_COUNT, strict=False):
        bodies = iter(_parse_bodies(page))
        for revision, ordinal, id_, _, body, vector, origin in page:
            if body is None:
                if origin == REMOVAL_MARKER:
                    removed_row_keys.append(int(id_))
                continue
            fields = next(bodies)
            example, question_key = fields["example"], fields.get("question_key")
            steps, names = tuple(fields["steps"]), tuple(fields.get("names", ()))
            entry = Entry(
                id_,
                example,
                keys.get_question(example) if question_key is None else example[question_key],
                interned.setdefault(steps, steps),
                fields["failure"],
                revision,
                interned.setdefault(names, names),
                None if vector is None else np.frombuffer(vector, _VECTOR_DTYPE),
                interned.setdefault(origin, origin),
                ordinal,
            )
            entries.append(entry)
    return sorted(entries, key=attrgetter("revision", "ordinal")), removed_row_keys


def rebuild_message(fields: dict[str, Any]) -> Any:
    return messages_from_dict([{"type": fields["type"], "data": fields}])[0]


def _encode_empty_row(id_: str, origin: str, owner: str, changed_at: int) -> Record:
    return {
        "id": id_,
        "revision": 0,
        "position": 0,
        "changed_at": changed_at,
        "owner": owner,
        "origin": origin,
        "body": None,
        "vector": None,
        "checksum": _compute_checksum(id_, 0, None, None),
    }


def _parse_bodies(rows: Iterable[Sequence[Any]]) -> list[dict[str, Any]]:
    """Parse the bodies as one JSON text, which is faster and lets examples share key strings."""
    bodies = []
    for revision, _, id_, checksum, body, vector, _ in rows:
        if _compute_checksum(id_, revision, body, vector) != checksum:
            raise ValueError(f"example {id_} fails its checksum")
        if body is not None:
            bodies.append(body)
    text = f'{{"bodies":[{",".join(bodies)}]}}'
    parsed_bodies: list[dict[str, Any]] = values.from_json(text, rebuild_message)["bodies"]
    return parsed_bodies


def _compute_checksum(id_: str, revision: int, body: str | None, vector: bytes | None) -> int:
    return crc32(vector or b"", crc32(f"{id_} {revision} {body}".encode()))
