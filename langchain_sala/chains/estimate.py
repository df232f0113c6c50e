"""Estimate a build's LLM usage without making a call."""

from collections.abc import Sequence

from langchain_sala.chains import prompts
from langchain_sala.chains.discovery import Discovery, ExampleText
from langchain_sala.chains.pool_parsing import PoolParsing
from langchain_sala.chains.samples import format_input
from langchain_sala.llm.runner import Runner
from langchain_sala.llm.usage import Usage, estimate_tokens
from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.settings import Settings

_INDUCTION_RESPONSE_TOKENS = 5


def estimate_usage(
    runner: Runner,
    catalogue: Catalogue,
    settings: Settings,
    examples: Sequence[ExampleText],
    induce: bool,
) -> Usage:
    """Return the usage if every response is valid and nothing is induced. Cache hits are free."""
    usage = Usage(estimated=True)
    if induce:
        discovery = Discovery(runner, catalogue, settings, examples)
        cached_operations = discovery.get_cached_operations()
        induction_prompt = prompts.render_prompt("induce", catalogue, settings)
        for example in discovery.list_uncached_examples() if cached_operations is None else ():
            prompt_tokens = estimate_tokens(induction_prompt + format_input(**example))
            usage += Usage(1, prompt_tokens, _INDUCTION_RESPONSE_TOKENS)
        catalogue = catalogue.with_operations(cached_operations or [])
    parsing = PoolParsing(runner, catalogue, settings, examples)
    response_tokens = settings.preset.parse_tokens
    group_prompt = prompts.create_group_parse_prompt(catalogue).format(
        operations=prompts.format_catalogue(catalogue, settings.preset), group=""
    )
    ungrouped_keys = set(parsing.list_pending_keys())
    for keys in parsing.iter_groups():
        ungrouped_keys.difference_update(keys)
        texts = {f"q{1000 + index}": parsing.format_example(key) for index, key in enumerate(keys)}
        prompt_tokens = estimate_tokens(group_prompt + prompts.format_group(texts))
        usage += Usage(1, prompt_tokens, response_tokens * len(keys))
    single_prompt = prompts.render_prompt("parse", catalogue, settings)
    for key in ungrouped_keys:
        prompt_tokens = estimate_tokens(single_prompt + parsing.format_example(key))
        usage += Usage(1, prompt_tokens, response_tokens)
    return usage
