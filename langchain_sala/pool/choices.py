"""Derive a selector's options, settings, parser and builder from its arguments and its store."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from langchain_sala.errors import InputError
from langchain_sala.examples.keys import resolve_keys
from langchain_sala.llm.defaults import MAX_CONCURRENCY
from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.operations.methods import check_method
from langchain_sala.pool.arguments import Arguments
from langchain_sala.pool.building.builder import EntryBuilder
from langchain_sala.pool.options import Options
from langchain_sala.prediction.protocol import Parser
from langchain_sala.prediction.registry import get_parser_name, make_parser
from langchain_sala.settings import CUSTOM, Settings, Source, check_count
lazy from langchain_sala.chains.llm_steps import LLMSteps
lazy from langchain_sala.chains.prompts import to_message_templates
lazy from langchain_sala.storage.sql_store import SQLStore

logger = logging.getLogger(__name__)


def get_option_overrides(arguments: Arguments) -> dict[str, Any]:
    """Return the arguments that are selector options. None is a value only for `timeout`."""
    names = {field.name for field in fields(Options)}
    overrides = {
        name: value
        for name, value in arguments.items()
        if name in names and (value is not None or name == "timeout")
    }
    if "parser" in overrides:
        overrides["parser"] = get_parser_name(overrides["parser"])
    return overrides


def choose_build_options(arguments: Arguments, stored: Mapping[str, Any]) -> Options:
    """In `from_examples`, an `llm` parses queries unless the pool uses it for drafts."""
    uses_llm_parser = arguments.get("llm") is not None and stored.get("parser") != "draft"
    defaults = {"parser": "llm"} if uses_llm_parser else {}
    return Options.from_stored(stored, defaults | get_option_overrides(arguments))


def check_stored_filter(arguments: Arguments, stored: Mapping[str, Any], store: SQLStore) -> None:
    """Formats 1 and 2 stored the filter of the first build, which must not be dropped silently."""
    if not (filter := stored.get("filter")) or arguments.get("filter") is not None:
        return
    description = "the same function as filter=" if filter == CUSTOM else f"filter={filter!r}"
    raise InputError(
        f"The {store} was stored with a filter, which is no longer applied by default. Pass "
        f"{description} to select as before, or filter={{}} for all examples. To clear the stored "
        f"filter, call load(store, pool={store.name!r}, filter={{}}).save(store). "
        "On the command line, pass --filter KEY=VALUE, or --filter '*' for all examples."
    )


def choose_parser(arguments: Arguments, options: Options) -> Parser | None:
    parser, llm = arguments.get("parser"), arguments.get("llm")
    if parser is None:
        parser = options.parser
        if parser == CUSTOM or (parser != "local" and llm is None):
            logger.warning(
                "This pool's parser is not stored, so the local parser is used. Pass %s= to "
                "select as before, or parser='local' to silence this warning.",
                "parser" if parser == CUSTOM else "llm",
            )
            parser = "local"
    return make_parser(parser, llm, options.timeout)


def choose_settings(
    examples: Sequence[Mapping[str, Any]], arguments: Arguments, options: Options
) -> Settings:
    """Return the settings of a new pool of `examples`."""
    keys = resolve_keys(
        examples,
        arguments.get("input_keys"),
        arguments.get("answer_key"),
        arguments.get("steps_key"),
        arguments.get("id_key"),
        metadata_keys=[key for key, _ in options.filter.conditions],
    )
    return Settings(
        keys=keys,
        method=check_method(arguments.get("method") or "default"),
        source=_choose_step_source(arguments, options) or "solutions",
        prompts=_convert_prompts(arguments),
    )


def choose_catalogue(arguments: Arguments) -> Catalogue:
    catalogue = arguments.get("catalogue")
    return Catalogue() if catalogue is None else check_catalogue(catalogue)


def check_catalogue(catalogue: object) -> Catalogue:
    if not (isinstance(catalogue, Catalogue) and len(catalogue)):
        raise InputError(f"catalogue must be a Catalogue with operations, not {catalogue!r}.")
    return catalogue


def check_settings_match(
    arguments: Arguments, options: Options, stored: Settings, store: SQLStore
) -> None:
    """Refuse an argument that conflicts with how the stored pool was built."""
    requested, reader = choose_settings([], arguments, options), arguments.get("reader")
    pairs = {
        "method": (arguments.get("method"), stored.method),
        "source of steps": (_choose_step_source(arguments, options), stored.source),
        "reader": (CUSTOM if callable(reader) else reader, stored.reader),
        "prompts": (requested.prompts or None, stored.prompts),
        "input_keys": (requested.keys.input_keys or None, stored.keys.input_keys or None),
        "answer_key": (requested.keys.answer_key, stored.keys.answer_key),
        "steps_key": (requested.keys.steps_key, stored.keys.steps_key),
        "id_key": (requested.keys.id_key, stored.keys.id_key),
    }
    for name, (requested_value, stored_value) in pairs.items():
        if None not in (requested_value, stored_value) and requested_value != stored_value:
            raise InputError(
                f"The {store} was built with {stored_value!r:.80} as its {name}, not "
                f"{requested_value!r:.80}. Open it with load(), choose another pool= name, or "
                "pass replace=True with no filter."
            )


def create_builder(arguments: Arguments, store: SQLStore | None) -> EntryBuilder:
    llm_steps = None
    if arguments.get("llm") is not None:
        max_concurrency = arguments.get("max_concurrency", MAX_CONCURRENCY)
        llm_steps = LLMSteps(
            arguments["llm"],
            cache=arguments.get("cache", True),
            cache_key=arguments.get("cache_key"),
            max_concurrency=check_count(max_concurrency, "max_concurrency"),
            progress=arguments.get("progress", True),
        )
    return EntryBuilder(
        llm=llm_steps,
        embeddings=arguments.get("embeddings"),
        reader=arguments.get("reader"),
        induce=arguments.get("induce", True),
        shared_database=store.database if store and store.database.path is None else None,
        embed_questions=arguments.get("embed_questions", True),
    )


def _choose_step_source(arguments: Arguments, options: Options) -> Source | None:
    """Return the source of steps that the arguments name. An LLM that writes drafts is none."""
    sources: list[Source] = []
    if arguments.get("steps_key"):
        sources.append("given")
    elif arguments.get("llm") is not None and options.parser != "draft":
        sources.append("llm")
    if arguments.get("reader") is not None:
        sources.append("solutions")
    if len(sources) > 1:
        raise InputError(
            "A pool has one source of steps: pass only one of reader, llm and steps_key."
        )
    return sources[0] if sources else None


def _convert_prompts(arguments: Arguments) -> dict[str, list[tuple[str, str]]]:
    if not (prompts := arguments.get("prompts")):
        return {}
    if arguments.get("llm") is None:
        raise InputError("prompts are for an LLM: pass llm= too.")
    return {chain: to_message_templates(prompt, chain) for chain, prompt in prompts.items()}
