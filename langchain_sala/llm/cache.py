"""Cache each paid call's result as it arrives, so that no call is paid for twice."""

import hashlib
import json
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from itertools import batched
from pathlib import Path
from typing import Any

import platformdirs
import sqlalchemy as sa

from langchain_sala.concurrency.locks import Lock
from langchain_sala.errors import StoreError
from langchain_sala.llm.claims import Claims
from langchain_sala.storage.database import schema
from langchain_sala.storage.database.connection import Database

logger = logging.getLogger(__name__)

type Results = dict[str, Any]

_KEYS_PER_QUERY = 2_000
_KEY_VERSION = 2  # increment it when older results have another form, or are no longer valid


def compute_result_keys(context: object, inputs: Iterable[object]) -> list[str]:
    """Return a hash of `context` and each input. Both must be JSON-compatible."""
    prefix = hashlib.sha256(json.dumps([_KEY_VERSION, context]).encode()).digest()
    return [hashlib.sha256(prefix + json.dumps(value).encode()).hexdigest() for value in inputs]


class ResultCache:
    """An in-memory cache of results by key. Subclasses persist them."""

    def __init__(self) -> None:
        self._results: Results = {}

    def get(self, keys: Sequence[str]) -> Results:
        return {key: self._results[key] for key in keys if key in self._results}

    def put(self, values: Mapping[str, Any]) -> None:
        """Store results. An existing result is never overwritten."""
        for key, value in values.items():
            self._results.setdefault(key, value)

    def claim(self, keys: Sequence[str]) -> AbstractContextManager[list[str]]:
        """Claim, for the duration of the block, the `keys` that no other process has claimed."""
        return nullcontext(list(keys))


class DatabaseCache(ResultCache):
    """Results in a SQLite file, or in PostgreSQL, where workers split a build by claiming keys."""

    def __init__(self, database: Database) -> None:
        super().__init__()
        self._database = database
        self._claims = None if database.path else Claims(database)
        self._write_lock = Lock()

    def get(self, keys: Sequence[str]) -> Results:
        def select_results(connection: sa.Connection) -> Results:
            return {
                key: json.loads(value)
                for batch in batched(keys, _KEYS_PER_QUERY, strict=False)
                for key, value in connection.execute(
                    schema.results.select().where(schema.results.c.key.in_(batch))
                )
            }

        try:
            return self._database.read(select_results) if keys else {}
        except ValueError:
            raise self._database.create_corruption_error(
                "a cached result is not valid JSON"
            ) from None

    def put(self, values: Mapping[str, Any]) -> None:
        if rows := [{"key": key, "value": json.dumps(values[key])} for key in sorted(values)]:
            statement = self._database.insert_new(schema.results)
            with self._write_lock:  # faster than making threads poll for SQLite's own lock
                self._database.write(lambda connection: connection.execute(statement, rows))

    def claim(self, keys: Sequence[str]) -> AbstractContextManager[list[str]]:
        return self._claims.hold(keys) if self._claims else super().claim(keys)


class _BestEffortCache(DatabaseCache):
    """The default cache. Its errors are logged, and do not stop a build."""

    def get(self, keys: Sequence[str]) -> Results:
        try:
            return super().get(keys)
        except StoreError as error:
            _warn_once(str(error))
            return {}

    def put(self, values: Mapping[str, Any]) -> None:
        try:
            super().put(values)
        except StoreError as error:
            _warn_once(str(error))


def get_cache_directory() -> Path:
    directory = os.environ.get("SALA_CACHE_DIR") or platformdirs.user_cache_dir("langchain-sala")
    return Path(directory).expanduser()


def open_user_cache(subdirectory: str = "") -> ResultCache:
    """Open the user's private cache, or an in-memory one if that fails."""
    try:
        return _BestEffortCache(_open_database(get_cache_directory() / subdirectory))
    except (OSError, RuntimeError) as error:  # a user may have no home directory
        _warn_once(str(error))
        return ResultCache()


def open_directory_cache(directory: str | os.PathLike[str]) -> ResultCache:
    """Open the cache in a directory that the user specified."""
    try:
        return DatabaseCache(_open_database(Path(directory).expanduser()))
    except (OSError, StoreError) as error:
        raise StoreError(
            f"cache={os.fspath(directory)!r} cannot be used: {error} "
            "Pass another directory, or cache=False."
        ) from None


def _open_database(directory: Path) -> Database:
    # The file has no size limit, so an integrity check could be slow.
    database = Database(directory / "results.sqlite", verify=False)
    database.open(create=True)
    return database


@cache
def _warn_once(reason: str) -> None:
    logger.warning(
        "LLM results are not being cached. Set SALA_CACHE_DIR to a writable directory. %s", reason
    )
