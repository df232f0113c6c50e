"""Sequence parsing: list the steps that solve a question."""

import hashlib
from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import Runnable

from langchain_sala.chains import prompts
from langchain_sala.chains.chain import ChainInput, create_chain, get_question_variables
from langchain_sala.chains.step_lists import read_step_lists, read_steps
from langchain_sala.llm.defaults import ATTEMPTS, RETRIES
from langchain_sala.llm.validation import create_validated_call
from langchain_sala.operations.catalogue import Catalogue
from langchain_sala.operations.methods import Method, get_preset
from langchain_sala.operations.operation import Steps, get_operation_name


def create_parse_chain(
    llm: Any,
    catalogue: Catalogue | None = None,
    *,
    prompt: prompts.Prompt | None = None,
    method: Method = "default",
    attempts: int = ATTEMPTS,
    retries: int = RETRIES,
) -> Runnable[ChainInput, list[str]]:
    """Create a chain from a question to its steps. It raises `ReplyError` and never guesses.

    Args:
        llm: Any chat model, LLM or Runnable.
        catalogue: The operations to choose from. The 13 of QDMR by default.
        prompt: Uses `{question}`, and may use `{operations}` and `{solution}`.
        method: "paper" asks for a whole program, shows no solution and drops variants.
        attempts: The maximum numeric_id of responses before `ReplyError` is raised.
        retries: The maximum numeric_id of retries after transient errors.
    """
    catalogue, preset = catalogue or Catalogue(), get_preset(method)
    template, operations = prompts.get_prompt("parse", catalogue, preset, prompt)

    def parse_response(text: str) -> list[str]:
        steps = read_steps(text, catalogue)
        return list(steps if preset.keeps_variants else map(get_operation_name, steps))

    return create_chain(
        "parse_steps",
        lambda chain_input: get_question_variables(chain_input, operations, preset),
        template,
        create_validated_call(llm, parse_response, attempts=attempts, retries=retries),
    )


def create_group_parse_chain(
    llm: Any, catalogue: Catalogue, texts: Sequence[str], retries: int
) -> Runnable[Any, list[Steps | None]]:
    """Create a chain that parses `texts` in one call, with None for each invalid result."""
    texts_by_id: dict[str, str] = {}
    for text in texts:
        # Ids are not consecutive, so a model that skips a question cannot shift the others.
        numeric_id = int(hashlib.sha256(text.encode()).hexdigest(), 16) % 9000 + 1000
        while f"q{numeric_id}" in texts_by_id:
            numeric_id += 7
        texts_by_id[f"q{numeric_id}"] = text

    def parse_response(text: str) -> list[Steps | None]:
        return list(map(read_step_lists(text, catalogue, texts_by_id).get, texts_by_id))

    variables = {
        "operations": prompts.format_catalogue(catalogue, get_preset("default")),
        "group": prompts.format_group(texts_by_id),
    }
    prompt = prompts.create_group_parse_prompt(catalogue)
    model_call = create_validated_call(llm, parse_response, attempts=1, retries=retries)
    return create_chain("parse_group", lambda _: variables, prompt, model_call)
