"""Copy the examples that a view can see to a store."""

import logging
from dataclasses import replace

from langchain_sala.errors import StoreError
from langchain_sala.pool.pool import Pool
from langchain_sala.pool.replica import Replica
from langchain_sala.pool.view import View
from langchain_sala.prediction.model import dump_model
from langchain_sala.storage.metadata import PoolMetadata, create_options_update
from langchain_sala.storage.protocol import Edit
from langchain_sala.storage.redaction import purge_operations
from langchain_sala.storage.sql_store import SQLStore

logger = logging.getLogger(__name__)


def save_view(view: View, target: SQLStore) -> None:
    """Replace the pool in `target` with a copy that contains nothing of the hidden examples."""
    pool, options = view.pool, view.options.to_stored()
    target.database.open(create=True)
    if isinstance(pool.store, SQLStore) and target.is_same_as(pool.store, pool.epoch):
        # Every change is stored already, and a copy could drop other processes' changes.
        if not view.filter:
            replica = pool.poll(pool.get_metadata_replica())
            update = create_options_update({**options, "filter": None})
            pool.commit(replica, replica.epoch, Edit(metadata_update=update))
        return

    replica = pool.get_replica(view.owner)
    is_store_available = _try_poll(pool, replica)
    snapshot = replica.entries.create_snapshot(view.filter)
    metadata = PoolMetadata(snapshot.settings, snapshot.catalogue)
    if view.filter and metadata.settings.induced:
        _try_poll(pool, pool.global_replica)
        all_entries = pool.global_replica.entries.find_entries()
        metadata = purge_operations(metadata, all_entries, snapshot.added)
    # A view cannot tell which tombstones are its own.
    tombstones = pool.store.find_tombstones() if is_store_available and not view.filter else set()
    tombstones.difference_update(entry.id for entry in snapshot.added)
    model = _dump_view_model(view, replica, snapshot.revision)
    snapshot = replace(
        snapshot, settings=metadata.settings, catalogue=metadata.catalogue, model=model
    )
    target.write(snapshot, options, replace=True, tombstones=tombstones)
    pool.record_commit()  # the target may be this pool's own file, which had been deleted


def _dump_view_model(view: View, replica: Replica, revision: int) -> bytes | None:
    """Return the view's own model, so that the view and its copy select alike."""
    index, position = view.pool.get_index(replica, view.filter), replica.position
    assert position is not None
    index.update()
    # The model must not contain anything of a deleted example, or of one added after `revision`.
    if index.needs_fit or index.fitted_revision < position.model_invalidated_revision:
        index.fit()
    model = index.model
    return dump_model(model) if model and model.revision <= revision else None


def _try_poll(pool: Pool, replica: Replica) -> bool:
    """A failed poll is tolerated, since saving is how a pool is recovered from a lost store."""
    try:
        pool.poll(replica)
    except StoreError as error:
        if not replica.is_loaded:
            raise
        logger.warning("Saving the last state seen. %s", error)
        return False
    return True
