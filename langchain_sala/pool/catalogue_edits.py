"""Change the operations that a pool has declared."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from langchain_sala.errors import InputError
from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.operations.operation import Operation
from langchain_sala.pool.pool import Pool
from langchain_sala.pool.replica import Replica
from langchain_sala.pool.view import View
from langchain_sala.storage.metadata import PoolMetadata, create_metadata_update
from langchain_sala.storage.protocol import Edit


def assign_catalogue(view: View, catalogue: Catalogue) -> None:
    """Apply to the pool the difference between `catalogue` and the one that `view` sees."""
    pool = view.pool
    replica = pool.poll(pool.get_replica(view.owner))
    metadata, visible = replica.metadata, view.get_catalogue(view.read_index())
    if removed_steps := set(visible.steps) - set(catalogue.steps):
        entries = pool.poll(pool.global_replica).entries.find_entries()
        if used_steps := removed_steps.intersection(s for entry in entries for s in entry.steps):
            raise InputError(
                f"catalogue lacks the step {min(used_steps)!r}, which some examples have. "
                "Delete them first, or build the pool again."
            )
    extracted_steps = set(visible.steps) - set(metadata.catalogue.steps)
    edited = [
        _drop_extracted_variants(operation, extracted_steps)
        for name, operation in catalogue.operations.items()
        if operation != visible.operations.get(name)
    ]
    removed_names = [name for name in metadata.catalogue.operations if name in removed_steps]
    _commit_catalogue(pool, replica, metadata, edited, removed_names)


def extend_catalogue(pool: Pool, catalogue: Catalogue) -> None:
    """Store the new and edited operations of `catalogue`, and remove none."""
    replica = pool.poll(pool.get_metadata_replica())
    metadata = replica.metadata
    declared = metadata.catalogue
    extended = declared.with_operations(catalogue.operations.values()).with_steps(declared.steps)
    _commit_catalogue(pool, replica, metadata, extended.operations.values(), ())


def _drop_extracted_variants(operation: Operation, extracted_steps: set[str]) -> Operation:
    """Steps that only examples have are not stored, so that deleting the examples removes them."""
    variants = {
        name: description
        for name, description in operation.variants.items()
        if description or f"{operation.name}:{name}" not in extracted_steps
    }
    return replace(operation, variants=variants)


def _commit_catalogue(
    pool: Pool,
    replica: Replica,
    metadata: PoolMetadata,
    edited: Iterable[Operation],
    removed_names: Collection[str],
) -> None:
    catalogue = metadata.catalogue.without(*removed_names).with_operations(edited)
    if catalogue.operations != metadata.catalogue.operations:
        new_metadata = replace(metadata, catalogue=pool.builder.embed_catalogue(catalogue))
        update = create_metadata_update(metadata, new_metadata)
        pool.commit(replica, replica.epoch, Edit(metadata_update=update))
