"""Build a new pool, or open a stored one."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_sala.llm.usage import Usage
from langchain_sala.pool import choices, fitting
from langchain_sala.pool.arguments import Arguments
from langchain_sala.pool.building import validation
from langchain_sala.pool.building.builder import EntryBuilder
from langchain_sala.pool.catalogue_edits import extend_catalogue
from langchain_sala.pool.filters import NO_FILTER
from langchain_sala.pool.identity import list_selectable
from langchain_sala.pool.jobs import run_blocking
from langchain_sala.pool.options import UNSTORED_OPTIONS, Options
from langchain_sala.pool.pool import Pool
from langchain_sala.pool.view import SkippedCounts, View
from langchain_sala.prediction.model import dump_model, fit_model
from langchain_sala.prediction.protocol import Parser
from langchain_sala.storage.locations import Location, resolve_file_path
from langchain_sala.storage.memory import MemoryStore
from langchain_sala.storage.metadata import (
    PoolMetadata,
    create_metadata_update,
    create_options_update,
)
from langchain_sala.storage.protocol import Change, Edit, Update
lazy from langchain_sala.storage.sql_store import SQLStore

DEFAULT_POOL = "default"
INDEX_FILE = "index.sala"
"""The file that is used when `store` names a directory."""

MIN_OWNED_COUNT_FOR_PARTIAL_LOAD = 2_000
"""A pool with this many examples that name a user is loaded one user at a time."""

type Examples = Sequence[Mapping[str, Any]]


def build_view(examples: Examples, arguments: Arguments) -> tuple[View, Parser | None]:
    """Build a pool of `examples`. If the store has the pool already, add those that it lacks."""
    store = _create_store_if_named(arguments)
    stored_metadata = store.open_if_present() if store else None
    stored_options = dict(stored_metadata.options) if stored_metadata else {}
    if store:
        choices.check_stored_filter(arguments, stored_options, store)
    if arguments.get("replace") and stored_options.get("parser") == "llm":
        stored_options["parser"] = "local"  # a rebuilt pool uses an LLM only if it is given one
    options = choices.choose_build_options(arguments, stored_options)
    parser = choices.choose_parser(arguments, options)
    builder = choices.create_builder(arguments, store)

    replaces_pool = bool(arguments.get("replace")) and not options.filter
    if stored_metadata is None or replaces_pool:
        view = _create_pool(examples, arguments, options, builder, store, replaces_pool)
        if view is not None:
            return view, parser
    assert store is not None  # it had the pool already, or another worker has just stored it
    return _extend_pool(examples, arguments, builder, store), parser


def load_view(
    location: Location, arguments: Arguments, read_only: bool
) -> tuple[View, Parser | None]:
    store = create_store(location, arguments.get("pool", DEFAULT_POOL), read_only=read_only)
    builder = choices.create_builder(arguments, store)
    with store.database.check_concurrently():
        metadata = store.open()
        choices.check_stored_filter(arguments, metadata.options, store)
        options = Options.from_stored(metadata.options, choices.get_option_overrides(arguments))
        options.check_functions()
        parser = choices.choose_parser(arguments, options)
        view = View(_open_pool(store, builder, metadata), options)
    if not read_only:
        _warm_up(view)
    return view, parser


def estimate_usage(examples: Examples, arguments: Arguments) -> Usage:
    """Return the calls and tokens that building a new pool of `examples` would use."""
    options = choices.choose_build_options(arguments, {})
    settings = choices.choose_settings(examples, arguments, options)
    builder = choices.create_builder(arguments, _create_store_if_named(arguments))
    ids = validation.compute_ids(examples, settings, options.example_keys)
    entries = validation.create_entries(examples, ids, settings)
    return builder.estimate_usage(entries, settings, choices.choose_catalogue(arguments))


def create_store(location: Location, pool_name: str, *, read_only: bool = False) -> SQLStore:
    path = resolve_file_path(location)
    if path and os.path.isdir(path):
        location = path / INDEX_FILE
    return SQLStore(location, pool_name, read_only=read_only)


def _create_store_if_named(arguments: Arguments) -> SQLStore | None:
    if (location := arguments.get("store")) is None:
        return None
    return create_store(location, arguments.get("pool", DEFAULT_POOL))


def _create_pool(
    examples: Examples,
    arguments: Arguments,
    options: Options,
    builder: EntryBuilder,
    sql_store: SQLStore | None,
    replaces_pool: bool,
) -> View | None:
    """Return None if another worker has stored the pool meanwhile."""
    settings = choices.choose_settings(examples, arguments, options)
    ids = validation.compute_ids(examples, settings, options.example_keys)
    entries = validation.create_entries(
        examples, ids, settings, origin="seed", must_serialize=sql_store is not None
    )
    if sql_store:
        sql_store.database.open(create=True)  # an unusable store must fail before any model call

    metadata = builder.create_metadata(entries, settings, choices.choose_catalogue(arguments))
    entries = builder.complete_entries(entries, metadata, is_initial_build=True)
    model = fit_model(list_selectable(entries, settings.keys.id_key), 0, metadata.settings)

    store = sql_store or MemoryStore()
    snapshot = Change(metadata.settings, metadata.catalogue, added=entries)
    stored_snapshot = replace(snapshot, model=dump_model(model) if sql_store and model else None)
    position = store.write(stored_snapshot, options.to_stored(), replace=replaces_pool)
    if position is None:
        return None
    pool = Pool(store, builder, metadata)
    pool.apply_update(pool.global_replica, Update(position, snapshot, is_full_reload=True))
    pool.get_index(pool.global_replica, NO_FILTER).update(model)
    return View(pool, options, skipped=SkippedCounts(duplicates=len(ids) - len(entries)))


def _extend_pool(
    examples: Examples, arguments: Arguments, builder: EntryBuilder, store: SQLStore
) -> View:
    """Give a stored pool the examples that it lacks, and the options that `arguments` name."""
    metadata = store.read_metadata()
    options = choices.choose_build_options(arguments, metadata.options)
    choices.check_settings_match(arguments, options, metadata.settings, store)
    view = View(_open_pool(store, builder, metadata), options)
    _store_named_keys(view, examples, arguments)
    if arguments.get("catalogue") is not None:
        extend_catalogue(view.pool, choices.choose_catalogue(arguments))
    view.add_seeds(examples, replace_visible=bool(arguments.get("replace")))
    if not options.filter:  # a view's options are not the pool's defaults
        _store_named_options(view, arguments, metadata.options)
    _warm_up(view)
    return view


def _open_pool(store: SQLStore, builder: EntryBuilder, metadata: PoolMetadata) -> Pool:
    pool = Pool(store, builder, metadata)
    needs_backfill = builder.backfill([], metadata)[1] != metadata.settings
    limit = MIN_OWNED_COUNT_FOR_PARTIAL_LOAD
    loads_everything = needs_backfill or store.count_owned_entries(limit) < limit
    pool.poll(pool.global_replica if loads_everything else pool.get_metadata_replica())
    return pool


def _warm_up(view: View) -> None:
    """Prepare the view's index now, unless agent memory will use one for each user."""
    pool, replica = view.pool, view.pool.global_replica
    if not replica.is_loaded or view.filter.predicates:
        return
    if any(entry.origin == "run" for entry in replica.entries.find_entries()):
        return
    position, index = replica.position, view.read_index()
    should_store = index.needs_fit and index.is_small and not view.filter
    run_blocking(fitting.prepare_index(pool, index))
    if position and should_store:  # later refits of a small pool are not stored
        fitting.store_model(pool, index, position)


def _store_named_keys(view: View, examples: Examples, arguments: Arguments) -> None:
    """Set the keys that the pool lacks: `id_key` at any time, and the others while it is empty."""
    replica = view.pool.get_metadata_replica()
    metadata, named = replica.metadata, choices.choose_settings([], arguments, view.options).keys
    keys = metadata.settings.keys
    if named.id_key and not keys.id_key:
        keys = replace(keys, id_key=named.id_key)
        validation.check_custom_ids(examples, keys)
    if not keys.is_resolved:
        input_keys = keys.input_keys or named.input_keys
        keys = replace(keys, input_keys=input_keys, answer_key=keys.answer_key or named.answer_key)
    new_metadata = replace(metadata, settings=replace(metadata.settings, keys=keys))
    if update := create_metadata_update(metadata, new_metadata):
        view.pool.commit(replica, replica.epoch, Edit(metadata_update=update))


def _store_named_options(view: View, arguments: Arguments, stored: Mapping[str, Any]) -> None:
    names = choices.get_option_overrides(arguments).keys() - UNSTORED_OPTIONS
    values = view.options.to_stored()
    if changed := {name: values[name] for name in names if values[name] != stored.get(name)}:
        edit = Edit(metadata_update=create_options_update(changed))
        view.pool.commit(view.pool.get_metadata_replica(), view.pool.epoch, edit)
