"""Retry the model calls that left entries without steps or without a vector."""

import logging
import time
from collections.abc import Sequence

from langchain_sala.errors import SALAError
from langchain_sala.examples.entry import Entry
from langchain_sala.pool.pool import Pool
from langchain_sala.pool.replica import Replica
from langchain_sala.storage.protocol import Edit

logger = logging.getLogger(__name__)

MIN_RETRY_SECONDS, MAX_RETRY_SECONDS = 1.0, 600.0


def start_retry(pool: Pool, replica: Replica) -> None:
    """Retry the replica's pending entries in the background, with exponential backoff."""
    if replica.pending_ids and not replica.retry_job.is_cooling_down:
        replica.retry_job.start(lambda: _retry_pending(pool, replica))


def retry_entries(
    pool: Pool, replica: Replica, entries: Sequence[Entry], *, retry_unusable: bool
) -> None:
    """Request the steps or vectors that `entries` lack. A failure leaves the pool unchanged.

    Args:
        retry_unusable: Also retry the entries for which the LLM gave an unusable response.
    """
    epoch, metadata = replica.epoch, replica.metadata
    try:
        updated = pool.builder.retry_entries(entries, metadata, retry_unusable=retry_unusable)
        if updated:
            pool.commit(replica, epoch, Edit(updated=updated))
    except SALAError as error:
        logger.warning("%d examples still have no steps or no vector. %s", len(entries), error)


def _retry_pending(pool: Pool, replica: Replica) -> None:
    try:
        entries = list(filter(None, map(replica.entries.get, replica.pending_ids)))
        with replica.poll_lock:
            replica.pending_ids = frozenset(filter(replica.entries.get, replica.pending_ids))
        retry_entries(pool, replica, entries, retry_unusable=False)
    finally:
        if replica.pending_ids:
            delay = MIN_RETRY_SECONDS * 2 ** min(replica.failed_retry_count, 20)
            replica.retry_job.cooldown_until = time.monotonic() + min(delay, MAX_RETRY_SECONDS)
        replica.failed_retry_count = replica.failed_retry_count + 1 if replica.pending_ids else 0
