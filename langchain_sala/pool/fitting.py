"""When an index is updated and its model refitted, and whether a selection waits for that."""

import time
from concurrent.futures import wait
from contextlib import suppress
from functools import partial

from langchain_sala.errors import StoreError
from langchain_sala.pool.filters import NO_FILTER, Filter
from langchain_sala.pool.index import Index
from langchain_sala.pool.jobs import Wait, Waiting, run_blocking
from langchain_sala.pool.pool import Pool
from langchain_sala.pool.replica import Replica
from langchain_sala.prediction.model import dump_model
from langchain_sala.storage.protocol import Edit, Position

FIT_TIMEOUT_SECONDS = 2.0
"""How long selections wait for a large view's first model, before they select without one."""

COOLDOWN_RATIO = 10
"""After a fit, a large index is not refitted for this many times the fit's duration."""

BULK_FRACTION = 0.2
"""A change to this fraction of a pool refits the model before it returns."""


def update_index(index: Index) -> Waiting[None]:
    """Bring `index` up to the current revision of its source."""
    revision = index.source.revision
    while index.revision < revision:
        yield Wait(index.update_job.start(index.update))


def prepare_index(pool: Pool, index: Index) -> Waiting[None]:
    """Make `index` ready for a selection.

    A small index always waits for a model of its current entries, so its selections depend on
    those entries alone. A large one uses its previous model during a refit.
    """
    yield from update_index(index)
    index.was_used = True
    if not index.needs_fit:
        return
    lacks_model = index.fitted_revision < 0 or 2 * index.fitted_size < len(index)
    if index.is_small or (lacks_model and not index.filter):
        yield from wait_for_fit(pool, index)
    elif lacks_model:
        future = index.fit_job.start(partial(_fit, pool, index))
        yield Wait(future, index.fit_job.get_remaining_seconds(FIT_TIMEOUT_SECONDS))
    elif not index.fit_job.is_cooling_down:
        index.fit_job.start(partial(_fit, pool, index))


def wait_for_fit(pool: Pool, index: Index) -> Waiting[None]:
    revision = index.revision
    # The run in progress may have started before the latest change.
    while index.fitted_revision < revision and index.needs_fit:
        yield Wait(index.fit_job.start(partial(_fit, pool, index)))


def refit_after_change(pool: Pool, replica: Replica, filter: Filter, change_count: int) -> None:
    """Start the work that the next selection through `filter` would otherwise wait for."""
    if (index := pool.find_index(replica, filter)) is None:
        return
    was_used, index.was_used = index.was_used, False
    if not filter and change_count >= BULK_FRACTION * len(replica):
        index.update()
        run_blocking(wait_for_fit(pool, index))
    elif not index.is_small:
        index.update()
        if not index.fit_job.is_cooling_down and index.needs_fit:
            index.fit_job.start(partial(_fit, pool, index))
    elif was_used:  # otherwise a loop of adds would refit after each one
        index.fit_job.start(partial(_fit, pool, index))


def store_model(pool: Pool, index: Index, position: Position) -> None:
    """Store the global index's model, which was fitted at `position` or later."""

    def commit_model() -> None:
        if model := index.model:
            with suppress(StoreError):  # each reader of a read-only store fits its own
                edit = Edit(model=(dump_model(model), position))
                pool.commit(pool.global_replica, position.epoch, edit)

    if pool.store.is_shared and index.source is pool.global_replica.entries:
        future = pool.store_model_job.start(commit_model)
        # A selection may be waiting, and must not wait long for a locked store.
        timeout = pool.store_model_job.get_remaining_seconds(FIT_TIMEOUT_SECONDS)
        wait([future], timeout)


def _fit(pool: Pool, index: Index) -> None:
    started_at, position = time.monotonic(), pool.global_replica.position
    index.update()
    if index.filter and index.fitted_revision < 0:
        _reuse_model(pool, index)
    if not index.needs_fit:
        return
    index.fit()
    finished_at = time.monotonic()
    index.fit_job.cooldown_until = finished_at + COOLDOWN_RATIO * (finished_at - started_at)
    if position and not index.filter and not index.is_small:
        store_model(pool, index, position)


def _reuse_model(pool: Pool, index: Index) -> None:
    """Give a new view a model that was fitted on none but its own entries, if there is one."""
    global_index = pool.find_index(pool.global_replica, NO_FILTER)
    if global_index is not None and index.has_same_entries(global_index):
        model = None if global_index.needs_fit else global_index.model
        # It must not have seen an example that has been deleted since, or one added meanwhile.
        if model and _get_invalidated_revision(pool) <= model.revision <= index.revision:
            index.set_model(model)
    elif not index.is_small:
        subsets = pool.index_cache.list_subsets(index)
        largest = max(subsets, key=lambda subset: subset.fitted_size, default=None)
        if largest is not None and largest.model:
            index.set_model(largest.model, largest.fitted_size)


def _get_invalidated_revision(pool: Pool) -> int:
    position = pool.global_replica.position
    return position.model_invalidated_revision if position else 0
