"""Induce a pool's operations and parse its examples with an LLM."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from langchain_sala.chains.discovery import Discovery, ExampleText
from langchain_sala.chains.estimate import estimate_usage
from langchain_sala.chains.pool_parsing import PoolParsing
from langchain_sala.errors import StoreError
from langchain_sala.llm.cache import (
    DatabaseCache,
    ResultCache,
    open_directory_cache,
    open_user_cache,
)
from langchain_sala.llm.defaults import MAX_FAILURES, MAX_INDUCTION_FAILURES
from langchain_sala.llm.model import as_model, get_stall_timeout
from langchain_sala.llm.runner import Runner
from langchain_sala.llm.usage import Usage
from langchain_sala.llm.workers import Workers
from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.operations.operation import Operation, Steps
from langchain_sala.settings import Settings
from langchain_sala.storage.database.connection import Database

logger = logging.getLogger(__name__)


@dataclass
class LLMSteps:
    """An LLM, the options for calling it, and its usage so far.

    Each method's `shared_database` is a PostgreSQL store, whose workers then share the results.

    Attributes:
        reused: The number of results that came from the cache.
    """

    llm: Any = field(repr=False)
    cache: bool | str | os.PathLike[str]
    cache_key: str | None
    max_concurrency: int
    progress: bool
    reused: int = 0

    def __post_init__(self) -> None:
        self._model = as_model(self.llm, get_stall_timeout(self.llm))

    @property
    def usage(self) -> Usage:
        return self._model.usage

    def induce(
        self,
        examples: Sequence[ExampleText],
        settings: Settings,
        catalogue: Catalogue,
        shared_database: Database | None,
    ) -> list[Operation]:
        cache = self._open_cache(shared_database)
        with self._open_runner(cache, "Inducing operations", MAX_INDUCTION_FAILURES) as runner:
            return Discovery(runner, catalogue, settings, examples).run()

    def parse(
        self,
        examples: Sequence[ExampleText],
        settings: Settings,
        catalogue: Catalogue,
        shared_database: Database | None,
        *,
        is_initial_build: bool,
    ) -> list[Steps | str]:
        """Return each example's steps, or a failure reason for `llm.errors.is_retryable`."""
        with self._open_runner(self._open_cache(shared_database), "Parsing examples") as runner:
            return PoolParsing(runner, catalogue, settings, examples, is_initial_build).run()

    def estimate(
        self,
        examples: Sequence[ExampleText],
        settings: Settings,
        catalogue: Catalogue,
        shared_database: Database | None,
        *,
        induce: bool,
    ) -> Usage:
        """Estimate a build's usage, without creating tables in `shared_database`."""
        is_uninitialized = shared_database is not None and not _has_store(shared_database)
        cache = ResultCache() if is_uninitialized else self._open_cache(shared_database)
        with self._open_runner(cache, "Estimating") as runner:
            return estimate_usage(runner, catalogue, settings, examples, induce)

    @contextmanager
    def _open_runner(
        self, cache: ResultCache, job_name: str, max_invalid_responses: int = MAX_FAILURES
    ) -> Iterator[Runner]:
        runner = Runner(
            self._model,
            cache,
            [self._model.fingerprint, self.cache_key],
            Workers(self.max_concurrency, self.progress, persist_progress=True),
            job_name,
            max_invalid_responses=max_invalid_responses,
        )
        yield runner
        self.reused += runner.cache_hit_count

    def _open_cache(self, shared_database: Database | None) -> ResultCache:
        if not (self.cache and self._is_identifiable):
            return ResultCache()
        if shared_database:
            return DatabaseCache(shared_database)
        if isinstance(self.cache, bool):
            return open_user_cache()
        return open_directory_cache(self.cache)

    @cached_property
    def _is_identifiable(self) -> bool:
        if self._model.fingerprint or self.cache_key:
            return True
        logger.warning(
            "llm (a %s) has no model name, so its results are not cached. Pass cache_key=.",
            type(self.llm).__name__,
        )
        return False


def _has_store(database: Database) -> bool:
    try:
        database.open(create=False)
    except StoreError:
        return False
    return True
