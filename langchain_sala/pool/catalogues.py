"""The catalogue as a view sees it.

An operation that an LLM induced may come from any example of the pool. A view therefore sees only
the induced operations that its own examples use, with the words of hidden examples redacted.
"""

from functools import lru_cache

from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.operations.operation import get_operation_name
from langchain_sala.pool.index import Index
from langchain_sala.pool.pool import Pool
from langchain_sala.storage.metadata import PoolMetadata
from langchain_sala.storage.redaction import redact_operations


def get_visible_catalogue(pool: Pool, index: Index) -> Catalogue:
    """Return the declared operations that `index` may see, and the steps of its entries."""
    return _redact(pool, index, _add_steps(_drop_unused_operations(index), index.steps))


def get_declared_catalogue(pool: Pool, index: Index) -> Catalogue:
    """Return the declared operations that `index` may see."""
    return _redact(pool, index, _drop_unused_operations(index))


def _drop_unused_operations(index: Index) -> Catalogue:
    if not (index.filter and index.settings.induced):
        return index.catalogue
    unused = set(index.settings.induced).difference(map(get_operation_name, index.steps))
    return _remove_operations(
        index.catalogue, frozenset(unused & index.catalogue.operations.keys())
    )


def _redact(pool: Pool, index: Index, catalogue: Catalogue) -> Catalogue:
    if not (index.filter and index.settings.induced):
        return catalogue
    quoted_words = pool.find_quoted_words(PoolMetadata(index.settings, index.catalogue))
    metadata = PoolMetadata(index.settings, catalogue)
    visible_entries = index.source.find_entries(index.filter)
    return redact_operations(metadata, quoted_words, visible_entries).catalogue


# These are cached so that equal inputs give the same object, which parsers use as a cache key.
@lru_cache(maxsize=64)
def _add_steps(catalogue: Catalogue, steps: frozenset[str]) -> Catalogue:
    return catalogue.with_steps(steps)


@lru_cache(maxsize=64)
def _remove_operations(catalogue: Catalogue, names: frozenset[str]) -> Catalogue:
    return catalogue.without(*names)
