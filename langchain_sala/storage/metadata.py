"""A pool's settings, catalogue and options, and updates to them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_sala.errors import InputError
from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.settings import Settings


@dataclass(frozen=True)
class PoolMetadata:
    """A delete retains it, so anything that it takes from an example must be in `redaction`.

    Attributes:
        options: The default options of selectors, as `Options.to_stored` returns them.
    """

    settings: Settings
    catalogue: Catalogue
    options: Mapping[str, Any] = field(default_factory=dict)


type MetadataUpdate = Callable[[PoolMetadata], PoolMetadata]
"""A store applies it to the current metadata, inside the transaction."""


def create_options_update(options: Mapping[str, Any]) -> MetadataUpdate:
    return lambda stored: replace(stored, options={**stored.options, **options})


def create_metadata_update(before: PoolMetadata, after: PoolMetadata) -> MetadataUpdate | None:
    """Return an update that applies the difference, and retains other processes' changes.

    Returns None if the settings and the catalogue are unchanged.
    """
    if after.settings == before.settings and after.catalogue is before.catalogue:
        return None

    def apply_difference(stored: PoolMetadata) -> PoolMetadata:
        catalogue = _rebase_catalogue(stored.catalogue, before.catalogue, after.catalogue)
        settings = _rebase_settings(stored.settings, before.settings, after.settings)
        induced = tuple(name for name in settings.induced if name in catalogue.operations)
        return PoolMetadata(replace(settings, induced=induced), catalogue, stored.options)

    return apply_difference


def _rebase_settings(stored: Settings, before: Settings, after: Settings) -> Settings:
    if stored.keys.is_resolved and len({stored.keys, before.keys, after.keys}) == 3:
        raise InputError(
            f"Another process has just set this pool's keys to input_keys={stored.keys.input_keys} "
            f"and answer_key={stored.keys.answer_key!r}. These examples have other keys."
        )
    changed = {name: value for name, value in vars(after).items() if value != vars(before)[name]}
    return replace(stored, **changed)


def _rebase_catalogue(stored: Catalogue, before: Catalogue, after: Catalogue) -> Catalogue:
    if after is before:
        return stored
    removed_names = before.operations.keys() - after.operations.keys()
    retained = [op for name, op in stored.operations.items() if name not in removed_names]
    edited = [op for name, op in after.operations.items() if op != before.operations.get(name)]
    vectors = {**stored.vectors, **after.vectors} if stored.encoder == after.encoder else None
    return Catalogue([*retained, *edited], encoder=after.encoder, vectors=vectors or after.vectors)
